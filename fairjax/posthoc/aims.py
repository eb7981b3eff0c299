"""Which rates a step equalises between the groups, for the metric that selects.

Each rate is how often a class is predicted among some rows of a group: those of that class (recall),
those of the other classes (false positives), or all (selection).
"""

from typing import Any

import numpy as np

from fairjax.metrics import METRICS

RATES = ("recall", "false positives", "selection")
RECALL, FALSE_POSITIVES, SELECTION = range(len(RATES))


def aim_of(metric: str, positive: int | None, n_classes: int) -> np.ndarray:
    """Return booleans, [rates, classes]. A metric that is no gap in these rates asks for equal recall."""
    aim, gap = np.zeros((len(RATES), n_classes), bool), METRICS.get(metric)
    rates = [RATES.index(rate.name) for rate in getattr(gap, "rates", ()) if rate.name in RATES]
    one_class = getattr(gap, "positive", "ignored") != "ignored" and positive in range(n_classes)
    aim[rates or [RECALL], positive if one_class else slice(None)] = True
    return aim


def by_rate(in_class: Any, in_group: Any) -> Any:
    """Return [rates, classes, groups], from sums over a group's rows of each class and over all its rows."""
    xp = in_class.__array_namespace__()
    return xp.stack(xp.broadcast_arrays(in_class, in_group - in_class, in_group))


def centred(values: np.ndarray, counted: np.ndarray) -> np.ndarray:
    """Subtract the mean over the groups that are counted. The others get 0."""
    means = (values * counted).sum(axis=-1, keepdims=True) / counted.sum(axis=-1, keepdims=True).clip(1)
    return counted * (values - means)

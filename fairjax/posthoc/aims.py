"""Which rates a step equalises between the groups, for the metric that selects.

Each rate is how often a class is predicted among some rows of a group: those of that class (recall),
those of the other classes (false positives), or all (selection).
"""

from typing import Any

import numpy as np

RECALL, FALSE_POSITIVES, SELECTION = range(3)
RATES = {
    "eo_gap": [RECALL],
    "fpr_gap": [FALSE_POSITIVES],
    "equalised_odds": [RECALL, FALSE_POSITIVES],
    "demographic_parity": [SELECTION],
}


def aim_of(metric: str, positive: int | None, n_classes: int) -> np.ndarray:
    """[rates, classes] of booleans. GAP, and any metric not named above, asks for equal recall."""
    aim = np.zeros((3, n_classes), bool)
    one_class = metric in RATES and positive in range(n_classes)
    aim[RATES.get(metric, [RECALL]), positive if one_class else slice(None)] = True
    return aim


def by_rate(in_class: Any, in_group: Any) -> Any:
    """[rates, classes, groups], from sums over a group's rows of each class, and over all its rows."""
    xp = in_class.__array_namespace__()
    return xp.stack(xp.broadcast_arrays(in_class, in_group - in_class, in_group))


def centred(values: np.ndarray, counted: np.ndarray) -> np.ndarray:
    """Less their mean over the groups where they count, and 0 elsewhere."""
    means = (values * counted).sum(axis=-1, keepdims=True) / counted.sum(axis=-1, keepdims=True).clip(1)
    return counted * (values - means)

"""Fairness metrics on plain arrays of labels, predictions, scores and groups. Only `leakage` needs JAX.

An undefined metric is NaN. `group` is one value per row, or a table whose rows stand for intersections. A row
with a `sample_weight` of 2 counts as two rows.

With two classes `score` is one value per row, and a high one stands for the class `score_of`: by default 1 or
true. With more it is a table or a mapping with a column for each class, or a matrix if the labels are its
column numbers.

>>> gap(y=[0, 0, 0, 0, 1, 1, 1, 1], prediction=[0, 0, 0, 1, 1, 1, 1, 0], group=list("FFMMFFMM"))
0.5
>>> auc([0, 0, 1, 1], [0.1, 0.4, 0.35, 0.8])
0.75
"""

from collections.abc import Callable
from typing import TYPE_CHECKING

from fairjax.metrics.functions import ALIASES, function_of, identity_aucs, intervals, loss_gap, loss_range
from fairjax.metrics.probes import leakage
from fairjax.metrics.registry import METRICS
from fairjax.metrics.tally import Tally
from fairjax.metrics.tradeoff import dto, pareto_area, pareto_front, raw_dto, select

__all__ = [
    "METRICS",
    "Tally",
    "dto",
    "identity_aucs",
    "intervals",
    "leakage",
    "loss_gap",
    "loss_range",
    "pareto_area",
    "pareto_front",
    "raw_dto",
    "select",
]

globals().update({name: function_of(name) for name in (*METRICS, *ALIASES)})
__all__ += [*METRICS, *ALIASES]

if TYPE_CHECKING:

    def __getattr__(name: str) -> Callable[..., float]: ...

"""Fairness metrics on plain arrays of labels, predictions and groups. Only `leakage` needs JAX."""

from fairjax.metrics.comparing import intervals
from fairjax.metrics.probes import leakage
from fairjax.metrics.scores import (
    accuracy,
    demographic_parity,
    equalised_odds,
    fpr_gap,
    gap,
    loss_gap,
    loss_range,
    macro_f1,
    tnr_gap,
    tpr_gap,
    worst_group_accuracy,
)
from fairjax.metrics.tally import Tally
from fairjax.metrics.tradeoff import dto, pareto_area, pareto_front, select

__all__ = [
    "Tally",
    "accuracy",
    "demographic_parity",
    "dto",
    "equalised_odds",
    "fpr_gap",
    "gap",
    "intervals",
    "leakage",
    "loss_gap",
    "loss_range",
    "macro_f1",
    "pareto_area",
    "pareto_front",
    "select",
    "tnr_gap",
    "tpr_gap",
    "worst_group_accuracy",
]

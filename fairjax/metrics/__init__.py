"""Fairness metrics on plain arrays of labels, predictions, scores and groups. Only `leakage` needs JAX."""

from fairjax.metrics.comparing import intervals
from fairjax.metrics.of_scores import auc, average_precision, calibration_error, identity_aucs
from fairjax.metrics.probes import leakage
from fairjax.metrics.scores import (
    accuracy,
    balanced_accuracy,
    demographic_parity,
    equalised_odds,
    fpr_gap,
    gap,
    loss_gap,
    loss_range,
    macro_f1,
    tnr_gap,
    tpr_gap,
    worst_cell_recall,
    worst_group_accuracy,
    worst_identity_recall,
)
from fairjax.metrics.tally import Tally
from fairjax.metrics.tradeoff import dto, pareto_area, pareto_front, select

__all__ = [
    "Tally",
    "accuracy",
    "auc",
    "average_precision",
    "balanced_accuracy",
    "calibration_error",
    "demographic_parity",
    "dto",
    "equalised_odds",
    "fpr_gap",
    "gap",
    "identity_aucs",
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
    "worst_cell_recall",
    "worst_group_accuracy",
    "worst_identity_recall",
]

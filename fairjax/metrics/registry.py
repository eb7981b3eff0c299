"""The figures that a model can be judged by."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Metric:
    title: str
    """As it stands in the middle of a sentence."""
    higher_is_better: bool
    needs_scores: bool = False


METRICS: dict[str, Metric] = {
    "accuracy": Metric("accuracy", True),
    "balanced_accuracy": Metric("balanced accuracy", True),
    "macro_f1": Metric("macro F1", True),
    "auc": Metric("AUC", True, needs_scores=True),
    "average_precision": Metric("average precision", True, needs_scores=True),
    "calibration_error": Metric("calibration error", False, needs_scores=True),
    "gap": Metric("GAP", False),
    "eo_gap": Metric("equal-opportunity gap", False),
    "fpr_gap": Metric("FPR gap", False),
    "equalised_odds": Metric("equalised-odds gap", False),
    "demographic_parity": Metric("demographic-parity gap", False),
    "worst_group_accuracy": Metric("worst-group accuracy", True),
    "worst_cell_recall": Metric("worst-cell recall", True),
    "worst_identity_recall": Metric("worst-identity recall", True),
}

PERFORMANCES = ("accuracy", "balanced_accuracy", "macro_f1", "auc", "average_precision")
"""Those that measure the task, and ignore the groups."""

"""The figures that a model can be judged by."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Figure:
    title: str
    """As it stands in the middle of a sentence."""
    higher_is_better: bool
    needs_scores: bool = False


FIGURES: dict[str, Figure] = {
    "accuracy": Figure("accuracy", True),
    "balanced_accuracy": Figure("balanced accuracy", True),
    "macro_f1": Figure("macro F1", True),
    "auc": Figure("AUC", True, needs_scores=True),
    "average_precision": Figure("average precision", True, needs_scores=True),
    "calibration_error": Figure("calibration error", False, needs_scores=True),
    "gap": Figure("GAP", False),
    "eo_gap": Figure("equal-opportunity gap", False),
    "fpr_gap": Figure("FPR gap", False),
    "equalised_odds": Figure("equalised-odds gap", False),
    "demographic_parity": Figure("demographic-parity gap", False),
    "worst_group_accuracy": Figure("worst-group accuracy", True),
    "worst_cell_recall": Figure("worst-cell recall", True),
    "worst_identity_recall": Figure("worst-identity recall", True),
}

PERFORMANCES = ("accuracy", "balanced_accuracy", "macro_f1", "auc", "average_precision")
"""Those that measure the task, and ignore the groups."""

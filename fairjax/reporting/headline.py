"""The two figures that a comparison is about, as every view names them."""

from dataclasses import dataclass
from typing import Any

from fairjax.metrics.figures import FIGURES, Figure
from fairjax.results.comparison import Comparison
from fairjax.results.flips import FLIP_RATE

SHOWN = FIGURES | {FLIP_RATE: Figure("flip rate", False)}
MEANINGS = {
    "gap": "is how much more often a class is recognised in one group than in another: the root mean "
    "square of the classes' differences in recall",
    FLIP_RATE: "is how often swapping a text's identity terms changes the prediction",
    "balanced_accuracy": "is the mean of the classes' recalls, so a rare class counts like a common one",
    "eo_gap": "is the difference between the groups in the recall of the advantaged class",
    "fpr_gap": "is the difference between the groups in how often a class is predicted wrongly",
    "equalised_odds": "is the larger of the groups' differences in recall and in false positives",
    "demographic_parity": "is the difference between the groups in how often a class is predicted",
    "worst_group_accuracy": "is the lowest accuracy of any group",
    "worst_cell_recall": "is the lowest recall of any class in any group",
    "worst_identity_recall": "is the lowest recall of any class within any identity",
}


@dataclass(frozen=True)
class Shown:
    key: str

    @property
    def title(self) -> str:
        return SHOWN[self.key].title

    @property
    def opening(self) -> str:
        """To begin a sentence with."""
        return self.title[0].upper() + self.title[1:]

    @property
    def rises(self) -> bool:
        """Whether higher is better."""
        return SHOWN[self.key].higher_is_better

    @property
    def heading(self) -> str:
        return f"{self.title} % {'↑' if self.rises else '↓'}"

    @property
    def meaning(self) -> str:
        return f"{self.opening} {MEANINGS[self.key]}."

    def as_cost(self, values: Any) -> Any:
        """With 0 as the best."""
        return 1 - values if self.rises else values


def headline_of(comparison: Comparison) -> tuple[Shown, Shown]:
    """What must be kept, and what is to be made fair."""
    performance, fairness = comparison.rule.headline
    return Shown(performance), Shown(fairness)


def reference_of(comparison: Comparison) -> str:
    return "your model" if comparison.dataset.has_scores else "the standard model"

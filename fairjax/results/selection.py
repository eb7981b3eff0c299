"""The rules that choose a setting or a candidate. They are given dev scores, and nothing else."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from fairjax.metrics.tally import Tally
from fairjax.metrics.tradeoff import RULES, falls_short, select
from fairjax.system.errors import InputError, unknown

# Each takes the counts and the advantaged class. Lower is fairer.
METRICS: dict[str, Callable[[Tally, int | None], np.ndarray]] = {
    "gap": lambda tally, _: tally.gap,
    "eo_gap": Tally.tpr_gap,
    "fpr_gap": Tally.fpr_gap,
    "equalised_odds": Tally.equalised_odds,
    "demographic_parity": Tally.demographic_parity,
    "worst_group_accuracy": lambda tally, _: 1 - tally.worst_group_accuracy,
}
NEED_POSITIVE = ("eo_gap",)


@dataclass(frozen=True)
class Scores:
    """Dev scores, one entry per candidate. The accuracy of one that failed is NaN."""

    accuracy: np.ndarray
    unfairness: np.ndarray
    chance: float
    """The accuracy that a model must exceed to count as having learnt something."""

    @property
    def learnt(self) -> np.ndarray:
        return self.accuracy > self.chance


@dataclass(frozen=True)
class Rule:
    select: str = "constrained"
    metric: str = "gap"
    tolerance: float = 0.02

    def check(self, positive: int | None) -> None:
        if self.select not in RULES:
            raise unknown("selection rule", self.select, RULES)
        if self.metric not in METRICS:
            raise unknown("metric", self.metric, METRICS)
        if self.metric in NEED_POSITIVE and positive is None:
            raise InputError(f"--metric {self.metric} needs --positive, to name the advantaged class.")
        if not 0 <= self.tolerance < 1:
            raise InputError(f"--tolerance is a fraction, such as 0.02 for 2 points, not {self.tolerance}.")

    def scores(self, tally: Tally, positive: int | None) -> Scores:
        """From the counts of several candidates on the same rows."""
        return Scores(tally.accuracy, METRICS[self.metric](tally, positive), float(tally.chance_accuracy))

    def choose(self, scores: Scores, reference: float) -> int:
        """The best candidate's position. `reference` is the standard model's accuracy."""
        options = {"reference": reference, "tolerance": self.tolerance}
        return select(scores.accuracy, scores.unfairness, self.select, eligible=scores.learnt, **options)

    def misses_floor(self, accuracy: np.ndarray, reference: float) -> np.ndarray:
        """Whether a candidate can only have been chosen because none was accurate enough."""
        return (self.select == "constrained") & falls_short(accuracy, reference, self.tolerance)

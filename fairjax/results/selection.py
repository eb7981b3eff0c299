"""The rules that choose a setting or a candidate. They are given dev scores, and nothing else."""

from collections.abc import Callable, Sequence
from dataclasses import astuple, dataclass

import numpy as np

from fairjax.metrics.ranking import CLEARLY, decision_evidence
from fairjax.metrics.tally import Tally
from fairjax.metrics.tradeoff import RULES, falls_short, pick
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
    decisions: np.ndarray
    """How clearly the predicted classes follow the true ones within the groups, in standard errors."""
    ranking: np.ndarray
    """The same for the scores."""

    @staticmethod
    def stack(each: Sequence["Scores"]) -> "Scores":
        return Scores(*np.transpose([astuple(one) for one in each]))

    def mean(self) -> "Scores":
        return Scores(*np.mean(astuple(self), axis=1))

    def at(self, position: int) -> "Scores":
        return Scores(*np.array(astuple(self))[:, position])

    @property
    def learnt(self) -> np.ndarray:
        return np.isfinite(self.accuracy) & (self.ranking > CLEARLY)

    @property
    def decisive(self) -> np.ndarray:
        """False where a low GAP comes for free, as from always predicting the commonest class."""
        return self.learnt & (self.decisions > CLEARLY)


@dataclass(frozen=True)
class Rule:
    select: str = "constrained"
    metric: str = "gap"
    tolerance: float = 0.02

    def check(self, positive: int | None, own_metrics: Sequence[str] = ()) -> None:
        if self.select not in RULES:
            raise unknown("selection rule", self.select, RULES)
        if self.metric not in (*METRICS, *own_metrics):
            raise unknown("metric", self.metric, (*METRICS, *own_metrics))
        if self.metric in NEED_POSITIVE and positive is None:
            raise InputError(f"--metric {self.metric} needs --positive, to name the advantaged class.")
        if not 0 <= self.tolerance < 1:
            raise InputError(f"--tolerance is a fraction, such as 0.02 for 2 points, not {self.tolerance}.")

    @property
    def has_own_metric(self) -> bool:
        return self.metric not in METRICS

    def scores(self, tally: Tally, positive: int | None) -> Scores:
        """From candidates' counts on the same rows, which give neither a ranking nor a user's metric."""
        accuracy = tally.accuracy
        unfairness = (
            np.full_like(accuracy, np.nan) if self.has_own_metric else METRICS[self.metric](tally, positive)
        )
        return Scores(accuracy, unfairness, decision_evidence(tally), np.full_like(accuracy, np.inf))

    def choose(self, scores: Scores, reference: float) -> int:
        """The best candidate's position. `reference` is the standard model's accuracy."""
        if self.select == "dto" and (scores.unfairness < 0).any():
            raise InputError(f"--select dto takes 0 as the best {self.metric}, but it is negative here.")
        accuracy = np.where(scores.learnt | ~scores.learnt.any(), scores.accuracy, np.nan)
        return pick(accuracy, scores.unfairness, self.select, reference, self.tolerance, scores.decisive)

    def contenders(self, scores: Scores, reference: float) -> np.ndarray:
        """The positions of the candidates whose unfairness could decide the choice."""
        floors = {
            "constrained": reference,
            "paper": scores.accuracy.max(),
            "dto": -np.inf,
            "accuracy": np.inf,
        }
        return np.flatnonzero(
            scores.decisive & ~falls_short(scores.accuracy, floors[self.select], self.tolerance)
        )

    def misses_floor(self, accuracy: np.ndarray, reference: float) -> np.ndarray:
        """Whether a candidate can only have been chosen because none was accurate enough."""
        return (self.select == "constrained") & falls_short(accuracy, reference, self.tolerance)

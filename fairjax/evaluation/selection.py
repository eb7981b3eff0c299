"""The rules that choose a setting or a candidate. They are given dev scores, and nothing else."""

from collections.abc import Mapping, Sequence
from dataclasses import astuple, dataclass, fields, replace
from typing import Any

import numpy as np

from fairjax.data.dataset import Dataset
from fairjax.metrics.operating import parse_point
from fairjax.metrics.ranking import CLEARLY, LEAST_VARIETY, decision_evidence, variety
from fairjax.metrics.registry import METRICS, NO_ORDER, OF_ORDER, with_role
from fairjax.metrics.tally import Tally
from fairjax.metrics.tradeoff import RULES, falls_short, pick
from fairjax.store import codec
from fairjax.system.errors import InputError, unknown

AP = "average_precision"
ALWAYS_STORED = ("select", "metric", "tolerance")
# Decisions are best for a measure if each class weighs its share of the rows to the minus this power.
WEIGHT_POWERS = {"balanced_accuracy": 1.0, "macro_f1": 0.5}


@dataclass(frozen=True)
class Scores:
    """Dev scores, one entry per candidate. The performance of one that failed is NaN."""

    performance: np.ndarray
    unfairness: np.ndarray
    decisions: np.ndarray
    """How clearly the predicted classes follow the true ones within the groups, in standard errors."""
    ranking: np.ndarray
    """The same for the scores."""
    variety: np.ndarray
    """Near 0 for a model that almost always gives one answer, and about 1 for a usual one."""

    @staticmethod
    def stack(each: Sequence["Scores"]) -> "Scores":
        return Scores(*np.transpose([astuple(one) for one in each]))

    def mean(self) -> "Scores":
        return Scores(*np.mean(astuple(self), axis=1))

    def at(self, position: int) -> "Scores":
        return Scores(*np.array(astuple(self))[:, position])

    @property
    def learnt(self) -> np.ndarray:
        return np.isfinite(self.performance) & (self.ranking > CLEARLY)

    @property
    def is_near_constant(self) -> np.ndarray:
        return self.variety < LEAST_VARIETY

    @property
    def is_usable(self) -> np.ndarray:
        """Whether a model may be recommended."""
        return self.learnt & ~self.is_near_constant

    @property
    def decisive(self) -> np.ndarray:
        """False where a low GAP comes for free, as from always predicting the commonest class."""
        return self.is_usable & (self.decisions > CLEARLY)


@dataclass(frozen=True)
class Rule:
    """How to choose. The defaults here are what a stored rule means by leaving a field out."""

    select: str = "constrained"
    metric: str = "gap"
    tolerance: float = 0.02
    performance: str = "accuracy"
    at: str | None = None
    max_gap: float | None = None
    blind: bool = False
    """Whether the recommended model must do without the group."""
    order: Sequence[str] = ()
    """The ranked methods, in the order of preference for ties on dev. Without it, the leader wins."""
    counts_flips: bool = False
    """Whether the recommendation counts a prediction that a swap of terms changes as unfair."""
    balance: float = 0.0
    """The power in the class weights that every model's decisions are set for. At 0 they stay as they are."""
    switched: bool = False
    """Whether balanced accuracy took accuracy's place, because `standard` did not beat the majority class."""
    median: bool = False
    """Whether every model predicts the median of its probabilities, which has the least absolute error."""
    baseline: str = "standard"
    """The row that the table's paired changes are taken from."""

    @staticmethod
    def asked(dataset: Dataset, options: Mapping[str, Any]) -> "Rule":
        """Return the rule among a caller's options, with the default metrics for this data."""
        given = {one.name: options[one.name] for one in fields(Rule) if options.get(one.name) is not None}
        given["metric"] = given.get("metric") or ("gap" if dataset.has_groups else "worst_identity_recall")
        given["performance"] = given.get("performance") or "accuracy"
        return Rule(**given)

    @staticmethod
    def read(described: Mapping[str, Any]) -> "Rule":
        return Rule(**codec.RULE.read(codec.RULE.write(Rule()) | dict(described)))

    def described(self) -> dict[str, Any]:
        """Describe the rule for the plan, without defaults, so that a new field changes no stored result."""
        values, defaults = (codec.RULE.write(one) | {"order": list(one.order)} for one in (self, Rule()))
        return {name: one for name, one in values.items() if name in ALWAYS_STORED or one != defaults[name]}

    @property
    def for_models(self) -> "Rule":
        """Without the fields that decide only which of the models is recommended."""
        return replace(self, blind=False, order=(), counts_flips=False, switched=False, baseline="standard")

    @property
    def moves_decisions(self) -> bool:
        """Whether every model gets an operating point."""
        return bool(self.at or self.balance or self.median)

    def check(self, dataset: Dataset, user_metrics: Sequence[str] = ()) -> None:
        if self.select not in RULES:
            raise unknown("selection rule", self.select, RULES)
        if self.metric not in (choices := [*with_role("fairness"), *user_metrics]):
            raise unknown("metric", self.metric, choices)
        if self.performance not in (choices := with_role("performance")):
            raise unknown("performance", self.performance, choices)
        needs = METRICS[self.headline[1]].needs
        if needs == "positive" and dataset.positive is None:
            raise InputError(f"--metric {self.metric} needs --positive, to name the advantaged class.")
        if needs == "identity" and not dataset.identities:
            raise InputError(f"--metric {self.metric} needs --identity. For groups, take worst_cell_recall.")
        if ordered := [name for name in self.headline if name in OF_ORDER]:
            if dataset.scale is None:
                raise InputError(f"{ordered[0]} {NO_ORDER}, with at least three classes.")
            if self.select == "dto":
                raise InputError(f"--select dto takes metrics from 0 to 1, and {ordered[0]} is not one.")
        if not 0 <= self.tolerance < 1:
            raise InputError(f"--tolerance is a fraction, such as 0.02 for 2 points, not {self.tolerance}.")
        if self.blind and dataset.reads_group:
            raise InputError("The group is among --columns, so no model is blind. Leave out it or --blind.")
        if self.at is not None:
            parse_point(self.at)
        if dataset.score_of is None and (self.at or (self.performance, dataset.shape[0]) == (AP, 2)):
            asking = "--at" if self.at else f"--performance {AP}"
            raise InputError(f"{asking} needs --score-of in compare, to name the class that is flagged.")
        if self.max_gap is not None:
            self._check_limit(self.max_gap)

    def _check_limit(self, limit: float) -> None:
        if not 0 < limit < (np.inf if self.metric in OF_ORDER else 1):
            raise InputError(f"--max-gap is a fraction above 0, such as 0.05 for 5 points, not {limit}.")
        if self.has_user_metric or METRICS[self.metric].higher_is_better:
            raise InputError(f"--max-gap limits one of the built-in gaps, and {self.metric} is not one.")
        if self.select != "constrained":
            raise InputError(f"--max-gap is a rule of its own. Leave out it or --select {self.select}.")

    @property
    def allowance(self) -> str:
        """The tolerance in words."""
        if self.performance in OF_ORDER:
            return f"{100 * self.tolerance:g}% of the classes' range"
        return "1 point" if self.tolerance == 0.01 else f"{100 * self.tolerance:g} points"

    @property
    def has_user_metric(self) -> bool:
        return self.metric not in METRICS

    @property
    def headline(self) -> tuple[str, str]:
        """The two built-in metrics that the tables and plots show. GAP stands in for a user's metric."""
        return self.performance, "gap" if self.has_user_metric else self.metric

    @property
    def always_measured(self) -> list[str]:
        """The metrics that every table of runs has."""
        return list(dict.fromkeys(["accuracy", "gap", *self.headline]))

    @property
    def needs_scores(self) -> bool:
        return METRICS[self.performance].needs_scores

    def as_performance(self, value: Any, dataset: Dataset) -> Any:
        """Return the performance on accuracy's scale. An error counts as a share of the classes' range."""
        return value if self.performance not in OF_ORDER else 1 - value / np.ptp(dataset.scale)  # type: ignore[arg-type]

    def scores(self, tally: Tally, positive: int | None) -> Scores:
        """Score candidates from their counts. What needs their probabilities or a user's code is NaN."""
        missing = np.full_like(tally.accuracy, np.nan)
        performance, fairness = (METRICS[name] for name in self.headline)
        value = missing if self.has_user_metric else fairness.of_tally(tally, positive)
        return Scores(
            missing if self.needs_scores else performance.of_tally(tally, positive),
            1 - value if fairness.higher_is_better else value,
            decision_evidence(tally),
            np.full_like(missing, np.inf),
            variety(tally),
        )

    def choose(self, scores: Scores, reference: float, margin: float = 0.0) -> int:
        """Return the best candidate's position.

        `reference` is the standard model's performance, and `margin` how far under `max_gap` to stay.
        """
        if self.select == "dto" and (scores.unfairness < 0).any():
            raise InputError(f"--select dto takes 0 as the best {self.metric}, but it is negative here.")
        performance = np.where(scores.learnt | ~scores.learnt.any(), scores.performance, np.nan)
        if self.max_gap is None:
            return pick(
                performance, scores.unfairness, self.select, reference, self.tolerance, scores.decisive
            )
        if (under := scores.decisive & (scores.unfairness <= self.max_gap - margin)).any():
            return int(np.where(under, performance, -np.inf).argmax())
        return pick(performance, scores.unfairness, "constrained", reference, 1.0, scores.decisive)

    def contenders(self, scores: Scores, reference: float) -> np.ndarray:
        """Return the positions of the candidates whose unfairness could decide the choice."""
        floors = {
            "constrained": reference,
            "paper": np.fmax.reduce(np.where(scores.learnt, scores.performance, np.nan)),
            "dto": -np.inf,
            "accuracy": np.inf,
        }
        is_short = falls_short(scores.performance, floors[self.select], self.tolerance)
        return np.flatnonzero(scores.decisive & ~is_short)

    def misses_floor(self, performance: np.ndarray, reference: float) -> np.ndarray:
        """Return whether a candidate can only have been chosen because none performed well enough."""
        has_floor = self.select == "constrained" and self.max_gap is None
        return has_floor & falls_short(performance, reference, self.tolerance)

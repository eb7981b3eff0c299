"""Recommending a method on the dev rows, and the verdict of the test rows on it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from fairjax.evaluation.imbalance import majority_class
from fairjax.evaluation.outcomes import Outcome
from fairjax.evaluation.scorecard import VERDICTS, Scorecard
from fairjax.evaluation.selection import Rule, Scores
from fairjax.metrics.evaluation import FLIP_RATE, changes, is_gain
from fairjax.metrics.registry import METRICS
from fairjax.metrics.resampling import Sample
from fairjax.metrics.uncertainty import ONE_SIDED, Estimate, Interval

# A measured gap counts as none only if noise can explain it, and it is smaller than this.
SMALL_GAP = 0.03


@dataclass(frozen=True)
class Choice:
    method: str | None
    """None if every model has learnt nothing, or is near-constant."""
    leader: str | None = None
    """The one with the best dev metrics."""
    ties: tuple[str, ...] = ()
    """Those that dev cannot tell from the leader, with it. Empty if there are none."""
    limit: str = ""
    """Under --max-gap, whether the method is `shown` to meet it on dev, `seems` to, or `misses` it."""


@dataclass(frozen=True, eq=False)
class Recommender:
    outcomes: Mapping[str, Outcome]
    rule: Rule
    _estimates: dict[tuple[str, str], Estimate] = field(default_factory=dict)

    def choice(self, blind: bool) -> Choice:
        usable = [name for name, one in self.outcomes.items() if not (blind and one.needs_group)]
        return self.choice_among(usable or list(self.outcomes))

    def _dev_scores(self, names: Sequence[str]) -> Scores:
        return Scores.stack([self.outcomes[name].dev for name in names])

    def choice_among(self, names: Sequence[str]) -> Choice:
        names = [name for name in names if self.outcomes[name].dev.is_usable]
        if "standard" in names:
            names = [name for name in names if name == "standard" or not self.changes_nothing(name)]
        if not names:
            return Choice(None)
        scores = self._dev_scores(names)
        if self.rule.max_gap is not None:
            return self._under_limit(names, scores, self.rule.max_gap)
        if self.rule.counts_flips and not self.rule.has_user_metric:
            scores = replace(scores, unfairness=scores.unfairness + self._flip_rates(names))
        leader = names[self.rule.choose(scores, self._reference)]
        contenders = self.rule.contenders(scores, self._reference)
        rivals = [names[n] for n in contenders if np.isfinite(scores.unfairness[n])]
        can_tie = self.rule.select in ("constrained", "paper") and not self.rule.has_user_metric
        if not (self.rule.order and can_tie and leader in rivals):
            return Choice(leader, leader)
        return self._among_ties(leader, rivals, dict(zip(names, scores.unfairness, strict=True)))

    def _among_ties(self, leader: str, rivals: list[str], unfairness: Mapping[str, float]) -> Choice:
        # The leader is the best of several, so its lead needs a stricter level.
        alpha, ranked = ONE_SIDED / max(len(rivals) - 1, 1), list(self.rule.order)

        def is_beaten(name: str) -> bool:
            # The leader may flip as often, so flips are tested against every method that is fairer in all.
            fairer = [one for one in rivals if one == leader or unfairness[one] < unfairness[name]]
            return any(self.beats(leader, name, metric, alpha) for metric in self.rule.headline) or (
                self.rule.counts_flips
                and name != leader
                and any(self.beats(one, name, FLIP_RATE, alpha) for one in fairer)
            )

        # Having no rank is no evidence against a method, so one that leads keeps its lead.
        order = dict.fromkeys([*([] if leader in ranked else [leader]), *ranked, *rivals])
        ties = [name for name in order if name in rivals and not is_beaten(name)]
        preferred = ties
        if self.has_no_gap and "standard" in rivals:
            # With nothing to close, only better performance is a reason to leave the standard model.
            better = [name for name in ties if self.beats(name, "standard", self.rule.performance, alpha)]
            preferred = [*better, *(name for name in ties if name == "standard"), *ties]
        return Choice(preferred[0], leader, tuple(ties) if len(ties) > 1 else ())

    def changes_nothing(self, method: str) -> bool:
        """Return whether a repair, or a rule on the standard model, changes no dev decision."""
        outcome, standard = self.outcomes[method], self.outcomes["standard"]
        if self.rule.has_user_metric or self.rule.needs_scores:  # other probabilities may be the gain
            return False
        is_same_network = outcome.selected[0][0].history == standard.selected[0][0].history
        if not (outcome.dataset.has_scores or is_same_network):
            return False
        return bool((_dev_decisions(outcome) == _dev_decisions(standard)).all())

    def best_with_group(self) -> str | None:
        """Return what the rule picks among the methods that need the group, if any of them learnt."""
        aware = [name for name, one in self.outcomes.items() if one.needs_group and one.dev.is_usable]
        return aware[self.rule.choose(self._dev_scores(aware), self._reference)] if aware else None

    def best_without_inference(self) -> str | None:
        """Return what the rule picks among the methods that neither need the group nor infer it."""
        names = [name for name, one in self.outcomes.items() if not (one.needs_group or one.infers_group)]
        return self.choice_among(names).method

    @property
    def _reference(self) -> float:
        return float(self.outcomes["standard"].dev.performance)

    def _flip_rates(self, names: Sequence[str]) -> np.ndarray:
        return np.nan_to_num([self._estimate(name, FLIP_RATE).by_seed.mean() for name in names])

    def interval(self, method: str, metric: str, alpha: float = 0.05) -> Interval:
        """Return a metric's interval on the dev rows."""
        return self._estimate(method, metric).interval(alpha)

    @cached_property
    def shows_no_gap(self) -> bool:
        """Whether noise alone could explain the standard model's dev gap."""
        metric = self.rule.metric
        if self.rule.has_user_metric or METRICS[metric].higher_is_better or self.outcomes["standard"].failed:
            return False
        return self.interval("standard", metric).low <= 0

    @property
    def has_no_gap(self) -> bool:
        return self.shows_no_gap and self.interval("standard", self.rule.metric).value < SMALL_GAP

    def _under_limit(self, usable: list[str], scores: Scores, limit: float) -> Choice:
        if self.rule.counts_flips:  # the limit holds for flips too, if any model under it allows that
            under = scores.decisive & (scores.unfairness <= limit)
            if (steady := under & (self._flip_rates(usable) <= limit)).any():
                scores = replace(scores, unfairness=np.where(steady, scores.unfairness, np.inf))
        leader = usable[self.rule.choose(scores, self._reference)]
        under = scores.decisive & (scores.unfairness <= limit)
        shown = [
            bool(seems) and self.interval(name, self.rule.metric, ONE_SIDED / under.sum()).high <= limit
            for name, seems in zip(usable, under, strict=True)
        ]
        if not any(shown):
            return Choice(leader, leader, limit="seems" if under.any() else "misses")
        best = self.rule.choose(replace(scores, unfairness=np.where(shown, 0.0, np.inf)), 0.0)
        return Choice(usable[best], leader, limit="shown")

    def beats(self, one: str, other: str, metric: str, alpha: float = ONE_SIDED) -> bool:
        if one == other:
            return False
        change = self._estimate(one, metric).minus(self._estimate(other, metric))
        return is_gain(metric, change.interval(alpha).verdict)

    def _estimate(self, method: str, metric: str) -> Estimate:
        if (method, metric) not in self._estimates:
            [estimate] = self.outcomes[method].predictions("dev").estimates(self._sample, [metric]).values()
            self._estimates[method, metric] = estimate.over_rows()
        return self._estimates[method, metric]

    @cached_property
    def _sample(self) -> Sample:
        """A row that is dev in several folds keeps its unit, and so counts once."""
        dataset = self.outcomes["standard"].dataset
        return dataset.sample(dataset.rows_of("dev"))


def _dev_decisions(outcome: Outcome) -> np.ndarray:
    """Return those of the models that would be shipped. The stored dev predictions are cross-fitted."""
    pairs = zip(outcome.folds, outcome.selected, strict=True)
    return np.hstack(
        [[run.logits("dev", fold, outcome.code).argmax(1) for run in runs] for fold, runs in pairs]
    )


SHIP, KEEP, UNDECIDED = "ship", "keep", "not enough evidence"
LEAST_SLACK = 0.01


@dataclass(frozen=True)
class Verdict:
    kind: str
    changes: Mapping[str, Interval]
    """By metric: the recommended model less the standard one, on the test rows."""
    gains: tuple[str, ...] = ()
    """The metrics in which it is significantly better."""
    harms: tuple[str, ...] = ()
    """Those in which it is significantly worse, for performance by more than the tolerance."""
    misses_limit: bool = False
    """Whether neither dev nor test shows that it meets --max-gap."""


def verdict_of(recommender: Recommender, choice: Choice, tested: Scorecard) -> Verdict:
    """Test the one model that dev chose, which needs no correction for the number of methods."""
    outcomes, rule = recommender.outcomes, recommender.rule
    is_testable = not (tested.dataset.hides_test or outcomes["standard"].failed)
    if choice.method is None or not (is_testable and outcomes[choice.method].dev.decisive):
        return Verdict(UNDECIDED, {})
    meets_limit = rule.max_gap is None or choice.limit == "shown"
    misses_limit = not (meets_limit or tested.rows[choice.method][f"test_{rule.metric}_high"] <= rule.max_gap)
    if choice.method == "standard":
        is_open = misses_limit or (recommender.shows_no_gap and not recommender.has_no_gap)
        return Verdict(UNDECIDED if is_open else KEEP, {}, misses_limit=misses_limit)

    metrics = [rule.headline[1], *([FLIP_RATE] if rule.counts_flips else []), rule.performance]
    pair = {name: tested.estimates[name] for name in ("standard", choice.method)}
    changed = changes(pair, "standard", metrics)[choice.method]
    if rule.has_user_metric:  # it takes GAP's place
        tests = (VERDICTS + len(tested.metrics.names)) * (len(tested.estimates) - 1)
        change = changes(pair, "standard", [rule.metric], tests)[choice.method][rule.metric]
        changed = {rule.metric: change} | {name: one for name, one in changed.items() if name != "gap"}

    significant = {name: one.verdict for name, one in changed.items() if one.verdict != "unclear"}
    gains = tuple(name for name, side in significant.items() if is_gain(name, side))
    # The other rules, and a limit, may give up any performance on purpose.
    allowed = rule.tolerance if rule.select == "constrained" and rule.max_gap is None else np.inf
    ends = np.array(changed[rule.performance])
    gained = rule.as_performance(ends, tested.dataset) - rule.as_performance(0, tested.dataset)
    is_tolerated = not gained.max() < -allowed
    harms = tuple(n for n in significant if n not in gains and not (n == rule.performance and is_tolerated))
    # A method may use up the tolerance on dev, and so exceeds it a little on half of all test sets.
    may_cost_more = gained[0] < -(allowed + max(allowed, LEAST_SLACK))
    if harms:
        kind = KEEP if outcomes["standard"].dev.is_usable else UNDECIDED
    else:
        kind = SHIP if gains and not (misses_limit or may_cost_more) else UNDECIDED
    return Verdict(kind, changed, gains, harms, misses_limit)


def of_majority_class(standard: Outcome, metric: str) -> Interval:
    """Return what always answering with the commonest training class scores on the test rows."""
    if metric == FLIP_RATE:
        return Interval(0.0, np.nan, np.nan)
    dataset = standard.dataset
    sample = dataset.sample(standard.test_rows)
    prediction = np.full((1, len(standard.test_rows)), majority_class(dataset))
    if metric == "accuracy":
        return sample.estimate(metric, prediction).interval()
    # The other metrics of a constant answer are mostly exact, such as a GAP of 0.
    scores = np.eye(dataset.shape[0])[prediction] if METRICS[metric].needs_scores else None
    return Interval(float(sample.values(metric, prediction, scores)[0]), np.nan, np.nan)

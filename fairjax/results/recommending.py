"""Choosing among the methods, on dev rows alone, without taking noise for a difference."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from fairjax.metrics.figures import FIGURES
from fairjax.metrics.resampling import Sample
from fairjax.metrics.uncertainty import Estimate, Interval
from fairjax.results.evaluation import Outcome
from fairjax.results.selection import Rule, Scores

# The questions here have one side, so this two-sided level errs 5% of the time.
ALPHA = 0.1
# A measured gap counts as none only if noise can explain it, and it is smaller than this.
SMALL_GAP = 0.03


@dataclass(frozen=True)
class Choice:
    method: str | None
    """None if no model learnt anything."""
    leader: str | None = None
    """The one with the best dev figures."""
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
        usable = usable or list(self.outcomes)
        scores = Scores.stack([self.outcomes[name].dev for name in usable])
        reference = float(self.outcomes["standard"].dev.performance)
        best = self.rule.choose(scores, reference)
        if not scores.learnt[best]:
            return Choice(None)
        leader = usable[best]
        if self.rule.max_gap is not None:
            return self._under_limit(usable, scores, leader, self.rule.max_gap)
        rivals = [
            usable[n] for n in self.rule.contenders(scores, reference) if np.isfinite(scores.unfairness[n])
        ]
        can_tie = self.rule.select in ("constrained", "paper") and not self.rule.has_own_metric
        if not (self.rule.order and can_tie and leader in rivals):
            return Choice(leader, leader)
        # The leader is the luckiest of several, so it must lead by more.
        alpha = ALPHA / max(len(rivals) - 1, 1)
        ties = [
            name
            for name in self.rule.order
            if name in rivals
            and not any(self.beats(leader, name, figure, alpha) for figure in self.rule.headline)
        ]
        preferred = ties
        if self.has_no_gap and "standard" in rivals:
            # With nothing to close, only better performance is a reason to leave the standard model.
            better = [name for name in ties if self.beats(name, "standard", self.rule.performance, alpha)]
            preferred = [*better, *(name for name in ties if name == "standard"), *ties]
        return Choice(preferred[0], leader, tuple(ties) if len(ties) > 1 else ())

    def best_with_group(self) -> str | None:
        """What the rule picks among the methods that need the group, if any of them learnt."""
        aware = [name for name, one in self.outcomes.items() if one.needs_group and one.dev.learnt]
        if not aware:
            return None
        scores = Scores.stack([self.outcomes[name].dev for name in aware])
        return aware[self.rule.choose(scores, float(self.outcomes["standard"].dev.performance))]

    def interval(self, method: str, figure: str, alpha: float = 0.05) -> Interval:
        """On dev."""
        return self._estimate(method, figure).interval(alpha)

    @cached_property
    def shows_no_gap(self) -> bool:
        """Whether noise alone could explain the standard model's dev gap."""
        metric = self.rule.metric
        if self.rule.has_own_metric or FIGURES[metric].higher_is_better or self.outcomes["standard"].failed:
            return False
        return self.interval("standard", metric).low <= 0

    @property
    def has_no_gap(self) -> bool:
        return self.shows_no_gap and self.interval("standard", self.rule.metric).value < SMALL_GAP

    def _under_limit(self, usable: list[str], scores: Scores, leader: str, limit: float) -> Choice:
        under = scores.decisive & (scores.unfairness <= limit)
        shown = [
            bool(seems) and self.interval(name, self.rule.metric, ALPHA / under.sum()).high <= limit
            for name, seems in zip(usable, under, strict=True)
        ]
        if not any(shown):
            return Choice(leader, leader, limit="seems" if under.any() else "misses")
        best = self.rule.choose(replace(scores, unfairness=np.where(shown, 0.0, np.inf)), 0.0)
        return Choice(usable[best], leader, limit="shown")

    def beats(self, one: str, other: str, figure: str, alpha: float = ALPHA) -> bool:
        if one == other:
            return False
        verdict = self._estimate(one, figure).minus(self._estimate(other, figure)).interval(alpha).verdict
        return verdict == ("higher" if FIGURES[figure].higher_is_better else "lower")

    def _estimate(self, method: str, figure: str) -> Estimate:
        if (method, figure) not in self._estimates:
            outcome = self.outcomes[method]
            scores = outcome.scores_on("dev") if FIGURES[figure].needs_scores else None
            own = self._sample.estimate(figure, outcome.dev_prediction, scores)
            # The choice is among models that are trained already, so only the rows are in doubt.
            self._estimates[method, figure] = replace(own, by_seed=own.by_seed.mean(keepdims=True))
        return self._estimates[method, figure]

    @cached_property
    def _sample(self) -> Sample:
        """A row that is dev in several folds keeps its unit, and so counts once."""
        dataset = self.outcomes["standard"].dataset
        return dataset.sample(np.concatenate([split.dev for split in dataset.splits]))

"""Running post-hoc steps, and choosing among their candidates."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy.special import softmax

from fairjax.core.adjustments import adjusted, averaged
from fairjax.core.identity import is_own
from fairjax.core.parts import key_of, overrides
from fairjax.core.posthoc import Adjustment, Candidates, Dev, Ensemble, PostHoc, is_tuned
from fairjax.core.revisions import under_revision
from fairjax.core.setup import Trained, predictor_of, with_predictor
from fairjax.results.judging import Judge
from fairjax.system.errors import InputError, blaming


@dataclass(frozen=True)
class Adjusted:
    """A model after some steps, with what they reported."""

    model: Trained
    details: dict[str, float] = field(default_factory=dict)
    arrays: dict[str, np.ndarray] = field(default_factory=dict)
    is_balanced: bool = False
    """Whether a step that was told the class weights has set its decisions."""


@dataclass(frozen=True)
class Tuner:
    """It works on a team of models: one seed's, or those of all seeds until an ensemble joins them."""

    judge: Judge
    revision: str

    def running(self, step: PostHoc) -> Any:
        return under_revision(self.revision if is_own(step) else None)

    def fit(self, step: PostHoc, models: Sequence[Adjusted]) -> Sequence[Any]:
        with self.running(step):
            return step.fit_all([_as_seen_by(step, one.model) for one in models])

    def after(self, step: PostHoc, before: Adjusted, change: Adjustment) -> Adjusted:
        predictor = adjusted(predictor_of(_as_seen_by(step, before.model)), step, change, self.revision)
        with blaming(f"The details of the step {step.name} must be single numbers, and reading them"):
            details = {
                name if "." in name else key_of(step, name): float(v) for name, v in change.details.items()
            }
        arrays = {name: np.asarray(array) for name, array in change.arrays.items()}
        decides = is_tuned(step) and (change.gains is not None or change.thresholds is not None)
        model = with_predictor(before.model, predictor)
        return Adjusted(
            model, before.details | details, before.arrays | arrays, before.is_balanced or decides
        )

    def tuned(
        self,
        steps: Sequence[PostHoc],
        team: Sequence[Adjusted],
        fitted: Sequence[Any] | None,
        marked: np.ndarray,
    ) -> Sequence[Adjusted]:
        """The team after the steps, which see the marked dev rows. The first may be `fitted` already."""
        for step in steps:
            if isinstance(step, Ensemble):
                team = [joined(team)]
            else:
                pairs = zip(team, self.fit(step, team) if fitted is None else fitted, strict=True)
                team = [self._after_best(step, *pair, marked) for pair in pairs]
            fitted = None
        return team

    def at_point(self, before: Adjusted, marked: np.ndarray) -> Adjusted:
        """With the operating point that `--at` or the measure of performance asks for, if any."""
        rule = self.judge.rule
        if not (rule.at or (rule.balance and not before.is_balanced)):
            return before
        rows = self.judge.rows(marked)
        point = self.judge.point(np.asarray(before.model.outputs(rows.index).logits), rows)
        model = with_predictor(before.model, predictor_of(before.model).replace(point=point))
        details = {"at.offset": float(point.sum())} if rule.at else {}
        return replace(before, model=model, details=before.details | details)

    def candidates(self, step: PostHoc, before: Adjusted, fitted: Any, marked: np.ndarray) -> Candidates:
        judge, rows = self.judge, self.judge.rows(marked)
        worth = judge.worth(lambda: np.asarray(before.model.outputs(rows.index).logits), rows)
        dev = Dev(
            rows, judge.fold.dataset.shape, lambda own: self._choose(own, marked), judge.rule.metric, worth
        )
        with self.running(step):
            offered = step.candidates(_as_seen_by(step, before.model), fitted, dev)
            if isinstance(offered, Candidates):
                return offered
            with blaming(f"The step {step.name} must offer a list of fairjax.Adjustment, and listing them"):
                listed = [offered] if isinstance(offered, Adjustment) else list(offered)
        if not listed:
            raise InputError(
                f"The step {step.name} offers no candidate. fairjax.Adjustment() changes nothing."
            )

        def logits(position: int) -> np.ndarray:
            return np.asarray(
                predictor_of(self.after(step, before, listed[position]).model).outputs(*inputs).logits
            )

        inputs, kept = (judge.fold.near_x, judge.fold.dataset.g, rows.index), None
        if any(getattr(one, name, None) is not None for one in listed for name in ("gains", "thresholds")):
            kept = softmax(predictor_of(before.model).logits(*inputs), axis=1)
        return Candidates(len(listed), listed.__getitem__, logits, probabilities=kept)

    def _after_best(self, step: PostHoc, model: Adjusted, fitted: Any, marked: np.ndarray) -> Adjusted:
        offered = self.candidates(step, model, fitted, marked)
        return self.after(step, model, offered.adjustment(self._choose(offered, marked)))

    def _choose(self, offered: Candidates, marked: np.ndarray) -> int:
        return (
            0 if offered.count == 1 else self.judge.choose(self.judge.of_candidates(offered, marked), marked)
        )


def _as_seen_by(step: PostHoc, model: Trained) -> Trained:
    """The logits that a step's `apply` returns become the probabilities, so it must start from those."""
    predictor = predictor_of(model)
    if overrides(step, PostHoc, "apply") and predictor.has_decision_rule and not predictor.steps:
        return with_predictor(model, predictor.replace(steps_read_probabilities=True))
    return model


def joined(team: Sequence[Adjusted]) -> Adjusted:
    """The ensemble. What its members' steps reported is averaged."""
    predictor = averaged([predictor_of(one.model) for one in team])
    details = {
        name: float(np.mean([one.details.get(name, np.nan) for one in team])) for name in team[0].details
    }
    return Adjusted(with_predictor(team[0].model, predictor), details | {"ensemble.members": len(team)})

"""Running one seed's post-hoc steps, and choosing among their candidates."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from fairjax.core.adjustments import adjusted
from fairjax.core.identity import is_own
from fairjax.core.parts import key_of
from fairjax.core.posthoc import Adjustment, Candidates, Dev, PostHoc
from fairjax.core.revisions import under_revision
from fairjax.core.setup import Trained, predictor_of, with_predictor
from fairjax.data.folds import Fold
from fairjax.results.own_metrics import OwnMetrics
from fairjax.results.selection import Rule, Scores
from fairjax.system.errors import InputError, blaming


@dataclass(frozen=True)
class Adjusted:
    """A model after some steps, with what they reported."""

    model: Trained
    details: dict[str, float] = field(default_factory=dict)
    arrays: dict[str, np.ndarray] = field(default_factory=dict)


@dataclass(frozen=True)
class Tuner:
    fold: Fold
    rule: Rule
    metrics: OwnMetrics
    reference: np.ndarray
    """How often the standard model is right on each dev row, for a floor on just the rows in use."""
    revision: str

    def running(self, step: PostHoc) -> Any:
        return under_revision(self.revision if is_own(step) else None)

    def fit(self, step: PostHoc, models: Sequence[Adjusted]) -> Sequence[Any]:
        with self.running(step):
            return step.fit_all([one.model for one in models])

    def after(self, step: PostHoc, before: Adjusted, change: Adjustment) -> Adjusted:
        predictor = adjusted(predictor_of(before.model), step, change, self.revision)
        with blaming(f"The details of the step {step.name} must be single numbers, and reading them"):
            details = {
                name if "." in name else key_of(step, name): float(v) for name, v in change.details.items()
            }
        arrays = {name: np.asarray(array) for name, array in change.arrays.items()}
        return Adjusted(
            with_predictor(before.model, predictor), before.details | details, before.arrays | arrays
        )

    def tuned(self, steps: Sequence[PostHoc], model: Adjusted, fitted: Any, marked: np.ndarray) -> Adjusted:
        """The model after the steps, which see the dev rows under the mask. The first is fitted already."""
        for number, step in enumerate(steps):
            offered = self.candidates(step, model, self.fit(step, [model])[0] if number else fitted, marked)
            model = self.after(step, model, offered.adjustment(self._choose(offered, marked)))
        return model

    def candidates(self, step: PostHoc, before: Adjusted, fitted: Any, marked: np.ndarray) -> Candidates:
        dev = self._dev(marked)
        with self.running(step):
            offered = step.candidates(before.model, fitted, dev)
            if isinstance(offered, Candidates):
                return offered
            with blaming(f"The step {step.name} must offer a list of fairjax.Adjustment, and listing them"):
                listed = [offered] if isinstance(offered, Adjustment) else list(offered)
        if not listed:
            raise InputError(
                f"The step {step.name} offers no candidate. fairjax.Adjustment() changes nothing."
            )

        def logits(position: int) -> np.ndarray:
            predictor = predictor_of(self.after(step, before, listed[position]).model)
            return predictor.logits(self.fold.x, self.fold.dataset.g, dev.rows.index)

        return Candidates(len(listed), listed.__getitem__, logits)

    def scores(self, offered: Candidates, marked: np.ndarray, all_of_them: bool = False) -> Scores:
        """A user's metric may be slow, so by default it is taken only where it could decide."""
        dev, dataset = self._dev(marked), self.fold.dataset
        tally = offered.tally or dev.tally(
            np.stack([offered.logits(n).argmax(axis=1) for n in range(offered.count)])
        )
        scores = self.rule.scores(tally, dataset.positive)
        if not self.rule.has_own_metric:
            return scores
        unfairness = np.full(offered.count, np.nan)
        for n in range(offered.count) if all_of_them else self.rule.contenders(scores, self._floor(marked)):
            unfairness[n] = self.metrics.of_logits(
                self.rule.metric, dataset, dev.rows.index, offered.logits(int(n))
            )
        return replace(scores, unfairness=unfairness)

    def _choose(self, offered: Candidates, marked: np.ndarray) -> int:
        return (
            0 if offered.count == 1 else self.rule.choose(self.scores(offered, marked), self._floor(marked))
        )

    def _floor(self, marked: np.ndarray) -> float:
        return float(self.reference[marked].mean())

    def _dev(self, marked: np.ndarray) -> Dev:
        index = self.fold.split.dev[marked]
        rows = self.fold.rows(index, np.ones(len(index), np.float32))
        return Dev(rows, self.fold.dataset.shape, lambda offered: self._choose(offered, marked))

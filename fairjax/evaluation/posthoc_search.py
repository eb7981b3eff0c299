"""Running post-hoc steps on stored runs, and choosing among their candidates with cross-fitted dev scores."""

import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import takewhile
from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import softmax

from fairjax import catalog
from fairjax.evaluation.judging import Judge
from fairjax.model.batch import Rows
from fairjax.model.predictor import Average
from fairjax.model.transforms import AsProbabilities, LeastCost, OperatingPoint, Transform, UserStep
from fairjax.parts.code import Code
from fairjax.parts.method import Trained, predictor_of, with_predictor
from fairjax.parts.posthoc import Adjustment, Candidates, Dev, Ensemble, PostHoc, adjusted, is_tuned
from fairjax.parts.settings import key_of, overrides
from fairjax.parts.wrappers import is_user_part
from fairjax.store.records import Record, scored
from fairjax.system.compiled import under_revision
from fairjax.system.errors import InputError, blaming
from fairjax.system.files import atomic, digest, link_or_copy
from fairjax.system.threads import one_blas_thread


@dataclass(frozen=True)
class Adjusted:
    """A model after some steps, with what they reported."""

    model: Trained
    details: dict[str, float] = field(default_factory=dict)
    arrays: dict[str, np.ndarray] = field(default_factory=dict)
    is_balanced: bool = False
    """Whether a step that was told the class weights has set its decisions."""

    def logits(self, rows: Rows) -> np.ndarray:
        return np.asarray(self.model.outputs(rows.index, hidden=False).logits)

    def with_transform(self, transform: Transform, params: Any) -> "Adjusted":
        predictor = predictor_of(self.model).with_transform(transform, params)
        return replace(self, model=with_predictor(self.model, predictor))


@dataclass(frozen=True)
class Tuner:
    """It works on a team of models: one seed's, or those of all seeds until an ensemble joins them."""

    judge: Judge
    revision: str

    def running(self, step: PostHoc) -> Any:
        return under_revision(self.revision if is_user_part(step) else None)

    def fit(self, step: PostHoc, models: Sequence[Adjusted]) -> Sequence[Any]:
        with self.running(step):
            return step.fit_all([_as_seen_by(step, one.model) for one in models])

    def after(self, step: PostHoc, before: Adjusted, change: Adjustment) -> Adjusted:
        predictor = adjusted(predictor_of(_as_seen_by(step, before.model)), step, change, self.revision)
        with blaming(f"The details of the step {step.name} must be single numbers, and reading them"):
            details = {n if "." in n else key_of(step, n): float(one) for n, one in change.details.items()}
        arrays = {name: np.asarray(array) for name, array in change.arrays.items()}
        is_balanced = before.is_balanced or (is_tuned(step) and change.is_decision_rule)
        model = with_predictor(before.model, predictor)
        return Adjusted(model, before.details | details, before.arrays | arrays, is_balanced)

    def tuned(
        self,
        steps: Sequence[PostHoc],
        team: Sequence[Adjusted],
        fitted: Sequence[Any] | None,
        marked: np.ndarray,
    ) -> Sequence[Adjusted]:
        """Return the team after steps that see the marked dev rows. The first may be `fitted` already."""
        for step in steps:
            if isinstance(step, Ensemble):
                team = [joined(team)]
            else:
                pairs = zip(team, self.fit(step, team) if fitted is None else fitted, strict=True)
                team = [self._after_best(step, *pair, marked) for pair in pairs]
            fitted = None
        return team

    def at_point(self, before: Adjusted, marked: np.ndarray) -> Adjusted:
        """Add the operating point that `--at` or the measure of performance asks for, if any."""
        rule = self.judge.rule
        if rule.median and not before.is_balanced:
            return before.with_transform(LeastCost(), self.judge.absolute_errors)
        if not (rule.at or (rule.balance and not before.is_balanced)):
            return before
        rows = self.judge.rows(marked)
        point = self.judge.point(before.logits(rows), rows)
        details = {"at.offset": float(point.sum())} if rule.at else {}
        return replace(before.with_transform(OperatingPoint(), point), details=before.details | details)

    def candidates(self, step: PostHoc, before: Adjusted, fitted: Any, marked: np.ndarray) -> Candidates:
        judge, rows = self.judge, self.judge.rows(marked)
        weights = judge.class_weights(lambda: before.logits(rows), rows)
        dev = Dev(rows, judge.fold.dataset.shape, partial(self._choose, marked), judge.rule.metric, weights)
        with self.running(step), nullcontext() if is_user_part(step) else one_blas_thread():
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
            after = self.after(step, before, listed[position])
            return np.asarray(predictor_of(after.model).outputs(*inputs).logits)

        inputs, kept = (judge.fold.near_x, judge.fold.dataset.g, rows.index), None
        if any(isinstance(one, Adjustment) and one.is_decision_rule for one in listed):
            kept = softmax(predictor_of(before.model).logits(*inputs), axis=1)
        return Candidates(len(listed), listed.__getitem__, logits, probabilities=kept)

    def _after_best(self, step: PostHoc, model: Adjusted, fitted: Any, marked: np.ndarray) -> Adjusted:
        offered = self.candidates(step, model, fitted, marked)
        return self.after(step, model, offered.adjustment(self._choose(marked, offered)))

    def _choose(self, marked: np.ndarray, offered: Candidates) -> int:
        if offered.count == 1:
            return 0
        return self.judge.choose(self.judge.of_candidates(offered, marked), marked)


def _as_seen_by(step: PostHoc, model: Trained) -> Trained:
    """Return the model that a step sees. One with `apply` starts from the probabilities."""
    predictor = predictor_of(model)
    has_rule = any(one.is_decision_rule for one in predictor.transforms)
    if overrides(step, PostHoc, "apply") and has_rule and not predictor.all(UserStep):
        return with_predictor(model, predictor.with_transform(AsProbabilities()))
    return model


def joined(team: Sequence[Adjusted]) -> Adjusted:
    """Return the ensemble. What its members' steps reported is averaged."""
    predictor = Average.of([predictor_of(one.model) for one in team])
    details = {
        name: float(np.mean([one.details.get(name, np.nan) for one in team])) for name in team[0].details
    }
    return Adjusted(with_predictor(team[0].model, predictor), details | {"ensemble.members": len(team)})


@dataclass(frozen=True)
class Adjuster:
    """The steps of one setting, on one fold."""

    described: Sequence[Mapping[str, Any]]
    """As the plan has them."""
    tuner: Tuner
    code: Code

    @property
    def steps(self) -> list[PostHoc]:
        return [catalog.find_step(step, self.code) for step in self.described]

    @property
    def uses_dev(self) -> bool:
        return self.tuner.judge.rule.moves_decisions or self.has_tuned_step

    @cached_property
    def has_tuned_step(self) -> bool:
        """This is known without a user's code."""
        return any(
            step["tuned"] if "class" in step else is_tuned(catalog.find_step(step, self.code))
            for step in self.described
        )

    @property
    def is_ensemble(self) -> bool:
        return any(step["name"] == Ensemble.name and "class" not in step for step in self.described)

    def records(
        self,
        runs: Sequence[Record],
        seeds: Sequence[int],
        trusted: bool,
        refit: bool,
        advance: Callable[[float], None],
    ) -> list[Record]:
        """Return the setting's records after the steps: one for each seed, or the ensemble's.

        The store keeps them. Only running a user's step or metric tells what it does, so its stored results
        serve only where they are `trusted`. With `refit`, none does. `advance` takes shares of the work.
        """
        judge, bases = self.tuner.judge, [_together(runs)] if self.is_ensemble else runs
        paths = [self._path(base) for base in bases]
        has_user_step = any("class" in step for step in self.described)
        user_code = has_user_step or (self.uses_dev and judge.rule.has_user_metric)
        # A user's metric needs cross-fitted logits, which a record without a version lacks.
        needs_logits = bool(judge.metrics.names) and self.uses_dev

        def is_stale(path: Path) -> bool:
            if refit or not path.exists() or (user_code and not trusted):
                return True
            return needs_logits and not Record.load(path).version

        if stale := [n for n, base in enumerate(bases) if not base.failed and is_stale(paths[n])]:
            started, used = time.perf_counter(), range(len(runs)) if self.is_ensemble else stale
            models, fitted, steps = self.fitted([runs[n] for n in used], [seeds[n] for n in used])
            shared_seconds = (time.perf_counter() - started) / len(stale)
            for place, n in enumerate(stale):
                team = slice(None) if self.is_ensemble else slice(place, place + 1)
                base = replace(bases[n], path=paths[n], seconds=bases[n].seconds + shared_seconds)
                self._finish(
                    base, models[team], fitted[team], steps, lambda share: advance(share / len(stale))
                )
        else:
            advance(1)
        pairs = zip(bases, paths, strict=True)
        return [
            base if base.failed else _on_top_of(base, Record.load(path), user_code) for base, path in pairs
        ]

    def fitted(
        self, bases: Sequence[Record], seeds: Sequence[int]
    ) -> tuple[Sequence[Adjusted], list[Any], list[PostHoc]]:
        """Return the models after the leading untuned steps, the next step's fits, and the steps left."""
        tuner, steps = self.tuner, self.steps
        models: Sequence[Adjusted] = [
            Adjusted(base.trained(seed, tuner.judge.fold, self.code))
            for base, seed in zip(bases, seeds, strict=True)
        ]
        fixed = list(takewhile(lambda step: not is_tuned(step), steps))
        models, rest = tuner.tuned(fixed, models, None, tuner.judge.everyone), steps[len(fixed) :]
        return models, list(tuner.fit(rest[0], models)) if rest else [], rest

    def _path(self, base: Record) -> Path:
        judge = self.tuner.judge
        context = judge.context if self.uses_dev else []
        if judge.rule.balance and not self.described:  # there is no choice for the rest of the rule to make
            context = [judge.rule.balance]
        version = [base.version] if base.version else []
        return base.path.with_stem(digest(base.path.stem, list(self.described), *context, *version))

    def _finish(
        self,
        base: Record,
        team: Sequence[Adjusted],
        fitted: Sequence[Any],
        steps: Sequence[PostHoc],
        advance: Callable[[float], None],
    ) -> None:
        tuner, fold = self.tuner, self.tuner.judge.fold
        dataset, dev = fold.dataset, fold.split.dev

        def tuned_on(marked: np.ndarray) -> Adjusted:
            tuned = tuner.at_point(tuner.tuned(steps, team, fitted, marked)[0], marked)
            advance(1 / (1 + len(tuner.judge.held_out)) if self.uses_dev else 1)
            return tuned

        started = time.perf_counter()
        final = tuned_on(tuner.judge.everyone)
        seconds, predictor, crossed = time.perf_counter() - started, predictor_of(final.model).sealed(), None
        if self.uses_dev:
            # The best of many candidates looks too good on the rows that chose it. So each dev row is
            # scored by the choice that the other dev rows make.
            crossed = predictor.logits(fold.near_x, dataset.g, dev).copy()
            for held_out in tuner.judge.held_out:
                chosen = predictor_of(tuned_on(~held_out).model)
                crossed[held_out] = chosen.logits(fold.near_x, dataset.g, dev[held_out])
        scores, arrays = scored(predictor, fold, crossed)
        record = replace(base, **scores, seconds=base.seconds + seconds, details=final.details)
        record.save(predictor, final.arrays | arrays)


def _together(runs: Sequence[Record]) -> Record:
    """Return the record that an ensemble's starts from. One failed member makes it fail."""
    if failed := [run for run in runs if run.failed]:
        return failed[0]
    return replace(
        runs[0],
        seconds=sum(run.seconds for run in runs),
        version=digest([[run.path.stem, run.version] for run in runs]),
    )


def _on_top_of(base: Record, adjusted: Record, may_change: bool) -> Record:
    """Join the records. One that may be rewritten gets a second name, so earlier `Results` keep theirs."""
    path = adjusted.path
    if may_change:
        with atomic(path := path.with_stem(digest(path.stem, adjusted.version))) as scratch:
            link_or_copy(str(adjusted.path), str(scratch))
    return replace(adjusted, path=path, details=base.details | adjusted.details)

"""Applying post-hoc steps to stored runs, with dev scores that do not flatter them."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import takewhile
from pathlib import Path
from typing import Any

import numpy as np

from fairjax import catalog
from fairjax.core.code import Code
from fairjax.core.posthoc import Ensemble, PostHoc, is_tuned
from fairjax.core.setup import predictor_of
from fairjax.results.tuning import Adjusted, Tuner
from fairjax.store.records import Record, scored
from fairjax.system.files import atomic, digest, link_or_copy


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

    @cached_property
    def uses_dev(self) -> bool:
        """Known without a user's code."""
        return self.tuner.judge.rule.moves_decisions or any(
            step["tuned"] if "class" in step else is_tuned(catalog.find_step(step, self.code))
            for step in self.described
        )

    @property
    def is_ensemble(self) -> bool:
        return any(step["name"] == Ensemble.name and "class" not in step for step in self.described)

    def records(
        self, runs: Sequence[Record], seeds: Sequence[int], trusted: bool, refit: bool
    ) -> list[Record]:
        """The setting's records after the steps: one for each seed, or the ensemble's. The store keeps them.

        Nothing tells what a user's step or metric would do but running it. So its stored results serve
        only where they are `trusted`. With `refit`, no stored result does.
        """
        judge, bases = self.tuner.judge, [_together(runs)] if self.is_ensemble else runs
        paths = [self._path(base) for base in bases]
        own_code = any("class" in step for step in self.described) or (
            self.uses_dev and judge.rule.has_own_metric
        )
        # Format 1 did not keep the cross-fitted logits that a user's metric needs.
        needs_logits = bool(judge.metrics.names) and self.uses_dev

        def is_stale(path: Path) -> bool:
            return (
                refit
                or not path.exists()
                or (own_code and not trusted)
                or (needs_logits and not Record.load(path).version)
            )

        if stale := [n for n, base in enumerate(bases) if not base.failed and is_stale(paths[n])]:
            started, used = time.perf_counter(), range(len(runs)) if self.is_ensemble else stale
            models, fitted, steps = self.fitted([runs[n] for n in used], [seeds[n] for n in used])
            shared_seconds = (time.perf_counter() - started) / len(stale)
            for place, n in enumerate(stale):
                team = slice(None) if self.is_ensemble else slice(place, place + 1)
                base = replace(bases[n], path=paths[n], seconds=bases[n].seconds + shared_seconds)
                self._finish(base, models[team], fitted[team], steps)
        pairs = zip(bases, paths, strict=True)
        return [
            base if base.failed else _on_top_of(base, Record.load(path), own_code) for base, path in pairs
        ]

    def fitted(
        self, bases: Sequence[Record], seeds: Sequence[int]
    ) -> tuple[Sequence[Adjusted], list[Any], list[PostHoc]]:
        """The models after the leading steps that tune nothing, the next step's fits, and the steps left."""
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
        self, base: Record, team: Sequence[Adjusted], fitted: Sequence[Any], steps: Sequence[PostHoc]
    ) -> None:
        tuner, fold = self.tuner, self.tuner.judge.fold
        dataset, dev = fold.dataset, fold.split.dev

        def tuned_on(marked: np.ndarray) -> Adjusted:
            return tuner.at_point(tuner.tuned(steps, team, fitted, marked)[0], marked)

        started = time.perf_counter()
        final = tuned_on(tuner.judge.everyone)
        seconds, predictor, crossed = time.perf_counter() - started, predictor_of(final.model).sealed(), None
        if self.uses_dev:
            # The best of many candidates is partly lucky on the rows that chose it. So each dev row is
            # scored by the choice that the other dev rows make.
            crossed = predictor.logits(fold.near_x, dataset.g, dev).copy()
            for held_out in tuner.judge.held_out:
                chosen = predictor_of(tuned_on(~held_out).model)
                crossed[held_out] = chosen.logits(fold.near_x, dataset.g, dev[held_out])
        scores, arrays = scored(predictor, fold, crossed)
        record = replace(base, **scores, seconds=base.seconds + seconds, details=final.details)
        record.save(predictor, final.arrays | arrays)


def _together(runs: Sequence[Record]) -> Record:
    """What an ensemble's record starts from. One member that failed makes it fail."""
    if failed := [run for run in runs if run.failed]:
        return failed[0]
    return replace(
        runs[0],
        seconds=sum(run.seconds for run in runs),
        version=digest([[run.path.stem, run.version] for run in runs]),
    )


def _on_top_of(base: Record, adjusted: Record, may_change: bool) -> Record:
    """One that may be written again gets a second name, so that earlier `Results` keep theirs."""
    path = adjusted.path
    if may_change:
        with atomic(path := path.with_stem(digest(path.stem, adjusted.version))) as scratch:
            link_or_copy(str(adjusted.path), str(scratch))
    return replace(adjusted, path=path, details=base.details | adjusted.details)

"""Applying post-hoc steps to stored runs, with dev scores that do not flatter them."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from itertools import takewhile
from pathlib import Path
from typing import Any

import numpy as np

from fairjax import catalog
from fairjax.core.code import Code
from fairjax.core.posthoc import PostHoc, is_tuned
from fairjax.core.setup import predictor_of
from fairjax.data.splits import divide
from fairjax.results.tuning import Adjusted, Tuner
from fairjax.store.records import Record, scored
from fairjax.system.files import atomic, digest, link_or_copy

CROSS_FITTING_FOLDS = 5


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
        return any(
            step["tuned"] if "class" in step else is_tuned(catalog.find_step(step, self.code))
            for step in self.described
        )

    def records(self, bases: Sequence[Record], seeds: Sequence[int], trusted: bool) -> list[Record]:
        """The records of the setting's seeds after the steps. They are kept in the store too.

        Nothing tells what a user's step or metric would do but running it. So its stored results serve
        only where they are `trusted`.
        """
        paths = [self._path(base) for base in bases]
        own_code = any("class" in step for step in self.described) or (
            self.uses_dev and self.tuner.rule.has_own_metric
        )
        # Format 1 did not keep the cross-fitted logits that a user's metric needs.
        needs_logits = bool(self.tuner.metrics.names) and self.uses_dev

        def is_stale(path: Path) -> bool:
            return (
                not path.exists()
                or (own_code and not trusted)
                or (needs_logits and not Record.load(path).version)
            )

        if stale := [n for n, base in enumerate(bases) if not base.failed and is_stale(paths[n])]:
            started = time.perf_counter()
            models, fitted, steps = self.fitted([bases[n] for n in stale], [seeds[n] for n in stale])
            shared_seconds = (time.perf_counter() - started) / len(stale)
            for n, model, own in zip(stale, models, fitted, strict=True):
                self._finish(
                    replace(bases[n], path=paths[n], seconds=bases[n].seconds + shared_seconds),
                    model,
                    own,
                    steps,
                )
        pairs = zip(bases, paths, strict=True)
        return [
            base if base.failed else _on_top_of(base, Record.load(path), own_code) for base, path in pairs
        ]

    def fitted(
        self, bases: Sequence[Record], seeds: Sequence[int]
    ) -> tuple[list[Adjusted], Sequence[Any], list[PostHoc]]:
        """The models after the leading steps that tune nothing, the next step's fits, and the steps left."""
        tuner, steps = self.tuner, self.steps
        models = [
            Adjusted(base.trained(seed, tuner.fold, self.code))
            for base, seed in zip(bases, seeds, strict=True)
        ]
        fixed = list(takewhile(lambda step: not is_tuned(step), steps))
        for step in fixed:
            models = [tuner.after(step, *pair) for pair in zip(models, tuner.fit(step, models), strict=True)]
        rest = steps[len(fixed) :]
        return models, tuner.fit(rest[0], models) if rest else [None] * len(models), rest

    def _path(self, base: Record) -> Path:
        context = [asdict(self.tuner.rule), self.tuner.reference] if self.uses_dev else []
        version = [base.version] if base.version else []
        return base.path.with_stem(digest(base.path.stem, list(self.described), *context, *version))

    def _finish(self, base: Record, model: Adjusted, fitted: Any, steps: Sequence[PostHoc]) -> None:
        tuner, fold = self.tuner, self.tuner.fold
        dataset, dev = fold.dataset, fold.split.dev
        started = time.perf_counter()
        final = tuner.tuned(steps, model, fitted, np.ones(len(dev), bool))
        seconds, predictor, crossed = time.perf_counter() - started, predictor_of(final.model).sealed(), None
        if steps:
            # The best of many candidates is partly lucky on the rows that chose it. So each dev row is
            # scored by the choice that the other dev rows make.
            crossed = predictor.logits(fold.x, dataset.g, dev).copy()
            cells = dataset.y[dev] * dataset.shape[1] + dataset.g[dev]
            rounds = divide(cells, dataset.units[dev], (1.0,) * CROSS_FITTING_FOLDS)
            for held_out in (rounds == one for one in np.unique(rounds) if (rounds != one).any()):
                chosen = predictor_of(tuner.tuned(steps, model, fitted, ~held_out).model)
                crossed[held_out] = chosen.logits(fold.x, dataset.g, dev[held_out])
        scores, arrays = scored(predictor, fold, crossed)
        record = replace(base, **scores, seconds=base.seconds + seconds, details=final.details)
        record.save(predictor, final.arrays | arrays)


def _on_top_of(base: Record, adjusted: Record, may_change: bool) -> Record:
    """One that may be written again gets a second name, so that earlier `Results` keep theirs."""
    path = adjusted.path
    if may_change:
        with atomic(path := path.with_stem(digest(path.stem, adjusted.version))) as scratch:
            link_or_copy(str(adjusted.path), str(scratch))
    return replace(adjusted, path=path, details=base.details | adjusted.details)

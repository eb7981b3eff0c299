"""Applying post-hoc steps to stored runs, with dev scores that do not flatter them."""

import time
from collections.abc import Callable, Sequence
from dataclasses import asdict, replace

import numpy as np

from fairjax.core.predictor import score
from fairjax.data.folds import Fold
from fairjax.data.splits import divide
from fairjax.metrics.tally import Tally
from fairjax.posthoc.base import Choose, PostHoc, Trained, Tune, Tuned
from fairjax.results.selection import Rule
from fairjax.store.records import Record, score_split
from fairjax.system.files import digest

CROSS_FITTING_FOLDS = 5


def adjust(
    bases: Sequence[Record], steps: Sequence[PostHoc], fold: Fold, rule: Rule, reference: np.ndarray
) -> list[Record]:
    """The records of one setting's seeds after the steps. They are kept in the store too.

    `reference` says, for each dev row, how often the standard model is right. The accuracy floor
    is then taken on just the rows that a choice is made on.
    """
    recipe = [step.to_json() for step in steps]
    context = [asdict(rule), reference] if any(step.uses_dev for step in steps) else []
    paths = [base.path.with_stem(digest(base.path.stem, recipe, *context)) for base in bases]
    if missing := [seed for seed, base in enumerate(bases) if not base.failed and not paths[seed].exists()]:
        started = time.perf_counter()
        models = [_trained(bases[seed], seed, fold) for seed in missing]
        tuners = steps[0].prepare(models)
        shared_seconds = (time.perf_counter() - started) / len(missing)

        def chooser(rows: np.ndarray) -> Choose:
            def choose(tally: Tally) -> int:
                return rule.choose(rule.scores(tally, fold.dataset.positive), float(reference[rows].mean()))

            return choose

        for seed, model, tune in zip(missing, models, tuners, strict=True):
            base = replace(bases[seed], path=paths[seed], seconds=bases[seed].seconds + shared_seconds)
            _finish(base, model, tune, steps, chooser, fold)
    return [base if base.failed else Record.load(path) for base, path in zip(bases, paths, strict=True)]


def _trained(base: Record, seed: int, fold: Fold) -> Trained:
    index, weight = base.extra("row_index"), base.extra("row_weight")
    assert index is not None and weight is not None
    return Trained(
        base.predictor(fold.frozen), seed, fold.rows(index, weight), fold.split.dev, fold.x, fold.dataset
    )


def _finish(
    base: Record,
    model: Trained,
    first: Tune,
    steps: Sequence[PostHoc],
    chooser: Callable[[np.ndarray], Choose],
    fold: Fold,
) -> None:
    def tune_on(rows: np.ndarray) -> Tuned:
        tuned = first(rows, chooser(rows))
        for step in steps[1:]:
            after = step.prepare([replace(model, predictor=tuned.predictor)])[0](rows, chooser(rows))
            tuned = Tuned(after.predictor, tuned.details | after.details, tuned.extras | after.extras)
        return tuned

    dataset, dev = fold.dataset, fold.split.dev
    started = time.perf_counter()
    tuned = tune_on(np.ones(len(dev), bool))
    seconds = time.perf_counter() - started
    scores = score_split(tuned.predictor, fold.x, dataset, fold.split)
    if any(step.uses_dev for step in steps):
        # The best of many candidates is partly lucky on the rows that chose it. So each dev row is
        # scored by the choice that the other dev rows make.
        cells = dataset.y[dev] * dataset.shape[1] + dataset.g[dev]
        parts = divide(cells, dataset.units[dev], (1.0,) * CROSS_FITTING_FOLDS)
        for held_out in (parts == part for part in np.unique(parts) if (parts != part).any()):
            logits = tune_on(~held_out).predictor.logits(fold.x, dataset.g, dev[held_out])
            scores["dev_prediction"][held_out], scores["dev_loss"][held_out] = score(
                logits, dataset.y[dev[held_out]]
            )
    record = replace(
        base,
        **scores,
        needs_group=tuned.predictor.needs_group,
        seconds=base.seconds + seconds,
        details=base.details | {name: float(value) for name, value in tuned.details.items()},
    )
    record.save(tuned.predictor, **tuned.extras)

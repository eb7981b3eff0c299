"""`fairjax.evaluate`: trained models on any labelled rows, with the table and report of `compare`."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import softmax

from fairjax.api.opening import load_model
from fairjax.api.planning import says_none
from fairjax.api.presenting import Evaluation
from fairjax.data.dataset import Dataset, MultiLabel, Swapped
from fairjax.data.featurizers import ScoreFeaturizer, TextFeaturizer
from fairjax.data.held_out import ONE_LABEL, HeldOut, held_out_of, read_held_out
from fairjax.data.pairs import changed_texts, read_pairs
from fairjax.data.spec import DataSpec
from fairjax.evaluation.scorecard import Scorecard
from fairjax.evaluation.selection import Rule
from fairjax.evaluation.user_metrics import UserMetric, UserMetrics
from fairjax.intake.containers import text_table
from fairjax.intake.names import are_named, has_columns
from fairjax.metrics.evaluation import FLIP_RATE, Predictions
from fairjax.metrics.ranking import CLEARLY, ranking_evidence
from fairjax.model.predictor import score as predicted_and_loss
from fairjax.reporting.files import write_scorecard
from fairjax.store import codec
from fairjax.store.saved_model import Model
from fairjax.system.errors import InputError, about, listing, unknown
from fairjax.system.files import atomic, digest
from fairjax.system.progress import showing

# A Dataset has made these choices already.
SETTLED = (
    *("label", "group", "identity", "sample_weight", "text", "features", "score"),
    *("split_by", "positive", "score_of", "missing", "encoding", "delimiter"),
)


def evaluate(
    models: Any,
    data: Any = None,
    *,
    label: Any = None,
    group: Any = None,
    identity: Any = None,
    sample_weight: Any = None,
    text: Any = None,
    features: Any = None,
    score: Any = None,
    split_by: Any = None,
    positive: Any = None,
    score_of: Any = None,
    missing: str | None = None,
    encoding: str | None = None,
    delimiter: str | None = None,
    title: str | None = None,
    baseline: str | None = None,
    metric: str | None = None,
    performance: str = "accuracy",
    metrics: Mapping[str, UserMetric] | None = None,
    swap: Any = None,
    out: str | Path | None = None,
    progress: bool = True,
) -> Evaluation:
    """Score trained models on labelled rows, such as a shifted test set. Nothing is trained or selected.

    Args:
        models: Maps each name to a `Model`, to a saved model's folder, or to a list of those, which are the
            seeds of one method. A single model needs no name.
        data: A file or a DataFrame, all of whose rows are scored. Without it, pass arrays in place of the
            columns' names. Or a `Dataset`, whose test rows are scored.
        label: The classes. It and the arguments up to `title` are those of `fairjax.load`.
        text: The texts, unless they are in the column that the models were trained on.
        features: Precomputed features, for models that take them.
        score: The scores, for a repair, unless they are in the columns that it was fitted on.
        baseline: The model that the others are compared with. By default it is `standard`, or else the first.
        metric: The fairness metric of the table and the plots, as in `fairjax.compare`.
        performance: Their measure of performance.
        metrics: Your own, by name, as in `fairjax.compare`.
        swap: Identity terms, as in `fairjax.compare`. Every model then shows its flip rate.
        out: A new folder for report.html, the tables and the plots.
        progress: Show progress on stderr.

    >>> import fairjax
    >>> run = fairjax.stepper(data := fairjax.generate(600, 200, 200, width=8), settings={"width": 16})
    >>> fairjax.evaluate({"untrained": run.model(run.init())}, data).summary["method"].tolist()
    ['untrained']
    """
    spec, seeds = DataSpec.among(locals() | {"baseline": None}), _as_seeds(models)
    baseline = baseline or ("standard" if "standard" in seeds else next(iter(seeds)))
    if baseline not in seeds:
        raise unknown("baseline", baseline, seeds)
    if out is not None and Path(out).exists():
        raise InputError(f"{out} already exists. Choose a new folder for the report.")
    user_metrics, every = UserMetrics.of(metrics), [model for of_name in seeds.values() for model in of_name]
    with showing(progress):
        rows, codes = _rows(spec, every).with_classes([model.classes for model in every])
        rule = Rule.asked(rows.dataset, {"metric": metric, "performance": performance})
        rule.check(rows.dataset, user_metrics.names)
        scorer, each = _Scorer(rows, swap, user_metrics), iter(codes)
        scored = {name: scorer.scored(name, some, [next(each) for _ in some]) for name, some in seeds.items()}
    card = Scorecard(
        dataset=scorer.dataset,
        rule=rule,
        models={name: predictions for name, (predictions, _) in scored.items()},
        facts={name: facts for name, (_, facts) in scored.items()},
        baseline=baseline,
        of_scores=any(isinstance(model._featurizer, ScoreFeaturizer) for model in every),
        metrics=user_metrics,
        notes=list(dict.fromkeys(scorer.notes)),
    )
    _ = card.summary  # a user's metrics are measured now, while their code is what it was
    if out is not None:
        with atomic(Path(out).absolute()) as scratch:
            scratch.mkdir()
            write_scorecard(card, scratch)
    return Evaluation(card)


def _as_seeds(models: Any) -> dict[str, list[Model]]:
    def listed(given: Any) -> list[Model]:
        items = given if isinstance(given, list | tuple) else [given]
        if not items or not all(isinstance(item, Model | str | Path) for item in items):
            raise InputError(
                'models maps names to models, their folders or lists of those, as in {"mine": model}. '
                "To measure another model's predictions or scores, use fairjax.audit."
            )
        opened = [item if isinstance(item, Model) else load_model(item) for item in items]
        if not all(isinstance(model, Model) for model in opened):
            raise InputError(ONE_LABEL)
        return opened

    if isinstance(models, Mapping) and models:
        return {str(name): listed(given) for name, given in models.items()}
    seeds = listed(models)
    if len(names := {model.method for model in seeds}) > 1:
        raise InputError(
            f"A list holds the seeds of one method, not {listing(sorted(names))}. Pass a mapping."
        )
    return {seeds[0].method: seeds}


def _rows(spec: DataSpec, models: Sequence[Model]) -> HeldOut:
    if isinstance(spec.data, MultiLabel):
        raise InputError(ONE_LABEL)
    if not isinstance(spec.data, Dataset):
        featurizers = [model._featurizer.main for model in models]
        texts = {tuple(one.wanted) for one in featurizers if isinstance(one, TextFeaturizer)}
        wanted = [name for model in models for name in model._wanted]
        return read_held_out(spec, wanted, texts.pop() if len(texts) == 1 else ())
    if given := [name for name in SETTLED if getattr(spec, name) is not None]:
        raise InputError(f"A Dataset has its own {given[0]}. Leave that argument out, or pass a table.")
    return held_out_of(replace(spec.data, title=spec.title or spec.data.title))


def _count_training_rows(model: Model, positions: np.ndarray, y: np.ndarray) -> int:
    """Count the rows that the model was trained on, if they come from the table of its training.

    That shows in labels which agree at every shared position, and change too often for that to be chance.
    """
    if model._training_rows is None:
        return 0
    trained, labels = model._training_rows
    _, then, now = np.intersect1d(trained, positions, return_indices=True)
    is_same_table = np.array_equal(labels[then], y[now]) and np.count_nonzero(np.diff(y[now])) >= 10
    return len(now) if is_same_table else 0


class _Scorer:
    """Runs models on the rows. Those that have the same featurizer share its work."""

    def __init__(self, rows: HeldOut, swap: Any, metrics: UserMetrics):
        self._rows, self._metrics, self._pairs = rows, metrics, None
        if swap is not None and not says_none(swap):
            self._pairs = read_pairs(swap)
        self._encoded: dict[str, tuple[Any, Any]] = {}
        self.dataset, self.notes = rows.dataset, list[str]()

    def scored(
        self, name: str, seeds: Sequence[Model], codes: Sequence[np.ndarray]
    ) -> tuple[Predictions, dict[str, Any]]:
        """Return a method's predictions and its facts. `codes` are those of each model's classes."""
        runs = [self._run(name, model, known) for model, known in zip(seeds, codes, strict=True)]
        classes, loss, scores, flips = (np.stack(arrays) for arrays in zip(*runs, strict=True))
        dataset, rows = self.dataset, np.arange(len(self.dataset.y))
        of_scores = partial(self._metrics.estimate, dataset, rows, lambda: scores, name)
        others = {metric: partial(of_scores, metric) for metric in self._metrics.names}
        if dataset.swapped:
            others[FLIP_RATE] = partial(dataset.sample(rows[dataset.swapped.changed]).share, flips)
        evidence = [
            ranking_evidence(np.log(one.clip(1e-300)), dataset.y, dataset.g, dataset.units) for one in scores
        ]
        if not (learnt := np.mean(evidence) > CLEARLY):
            self.notes.append(
                f"The scores of {name} are near chance within the groups, so a low GAP means nothing."
            )
        first = seeds[0]
        infers = not first.needs_group and any(one.infers_group for one in first._predictor.transforms)
        facts = {"needs_group": first.needs_group, "status": "ok" if learnt else "learnt nothing"}
        facts |= {"infers_group": infers, "ensemble": "members" in first._predictor.params}
        return Predictions(classes, lambda: scores, loss, others), facts

    def _run(self, name: str, model: Model, codes: np.ndarray) -> tuple[np.ndarray, ...]:
        """Return each row's predicted class, loss and probabilities, and whether a swap flips it."""
        y, table = self.dataset.y, self._rows.table_for(model._featurizer)
        g = model._group_codes(table, self._groups_for(model, table), [], strict=False)
        if g is not None and (g < 0).any():
            self.notes.append(
                f"{name} scored the rows of a group that it does not know as a mix of all groups."
            )
        x, swapped = self._inputs(model, table)
        if len(x) != len(y):
            raise InputError(f"There are {len(y):,} labels, but {len(x):,} rows of inputs.")
        with about("model", None if name == model.method else name):
            logits = model._logits(x, g)
        position = np.full(len(self.dataset.classes), len(codes))
        position[codes] = np.arange(len(codes))
        if len(lacking := np.unique(y[position[y] == len(codes)])):
            lacked = listing(self.dataset.class_names[code] for code in lacking)
            self.notes.append(f"{name} does not know the class {lacked}. Those rows count as wrong.")
        if seen := _count_training_rows(model, self.dataset.source_rows, position[y]):
            self.notes.append(
                f"{seen:,} of these {len(y):,} rows have the position and the label of training rows. If "
                "they are those rows, they flatter the metrics. Score the models on new rows."
            )
        predicted, loss = predicted_and_loss(logits, position[y])
        scores = np.zeros((len(y), len(position)))
        scores[:, codes] = softmax(logits.astype(float), axis=1)
        flips = np.zeros(0, bool)
        if self.dataset.swapped:
            changed = self.dataset.swapped.changed
            after = model._logits(swapped, None if g is None else g[changed]).argmax(axis=1)
            flips = after != predicted[changed]
        return codes[predicted], loss, scores, flips

    def _groups_for(self, model: Model, table: pd.DataFrame | None) -> pd.DataFrame | None:
        """Return the groups that a model decides by, if the table lacks them."""
        groups, own = self._rows.groups, model.group_columns
        if groups is None or (table is not None and has_columns(table, own)):
            return None
        are_others = are_named(list(groups)) and are_named(own) and not has_columns(groups, own)
        if model._predictor.needs_group and are_others:
            raise InputError(
                f"The model {model.method} decides by {listing(map(repr, own))}, which these rows lack. Pass "
                f"a table that has it, or rename {listing(map(repr, groups))} if that is the same attribute."
            )
        return groups

    def _inputs(self, model: Model, table: pd.DataFrame | None) -> tuple[Any, Any]:
        """Return the model's input for all rows, and for the texts that a swap changes."""
        featurizer, encoder = model._featurizer, model._featurizer.encoder
        key = digest(codec.write_featurizer(featurizer), encoder and encoder.fingerprint)
        if key not in self._encoded:
            scored = model._with_scores(table, self._rows.groups, {}) if model._source else table
            scored = table if scored is table or scored is None or table is None else scored.join(table)
            x, notes = featurizer.encode(scored, self._rows.features)
            self.notes += notes
            self._encoded[key] = x, self._swapped(model, table) if self._pairs else None
        return self._encoded[key]

    def _swapped(self, model: Model, table: pd.DataFrame | None) -> Any:
        if not isinstance(featurizer := model._featurizer, TextFeaturizer):
            raise InputError(
                f"Swapping terms needs models that read the texts themselves, unlike {model.method}."
            )
        assert table is not None and self._pairs
        texts = changed_texts(featurizer.texts_in(table), self._pairs)
        changed = np.isin(np.arange(len(table)), list(texts))
        self.dataset = replace(self.dataset, swapped=Swapped("", np.empty(0), changed))
        swapped = text_table(pd.Series(texts, name=featurizer.column), featurizer.column)
        return featurizer.encode(swapped, None).x

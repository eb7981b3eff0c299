"""The data for `repair`: what `load` gives, with a user's scores as the input."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from fairjax.data.assembly import assemble
from fairjax.data.dataset import Dataset
from fairjax.data.inputs import Inputs
from fairjax.data.request import Request
from fairjax.data.roles import Roles
from fairjax.data.scored import Scores
from fairjax.intake.score_checks import check_confidence, check_direction, check_threshold
from fairjax.intake.scores import by_class_name, class_order, per_class, read_scores
from fairjax.metrics.operating import check_reach, parse_point
from fairjax.system.errors import InputError, listing


def load_scores(
    data: Any = None,
    *,
    label: Any,
    score: Any,
    threshold: float | None = None,
    score_of: Any = None,
    group: Any = None,
    identity: Any = None,
    sample_weight: Any = None,
    text: Any = None,
    features: Any = None,
    columns: Sequence[str] | None = None,
    split: Any = None,
    split_by: Any = None,
    folds: int | None = None,
    positive: Any = None,
    missing: str | None = None,
    encoder: str | Path | None = None,
    pooling: str | None = None,
    max_length: int | None = None,
    prefix: str | None = None,
    allow_pickle: bool = False,
    encoding: str | None = None,
    delimiter: str | None = None,
    title: str | None = None,
    at: str | None = None,
) -> Dataset:
    """As `load`, but `text`, `features` and `columns` may all be left out. Its inputs are `Scores`.

    If the models are set `at` an operating point later, no threshold is needed.
    """
    if score is None:
        raise InputError("Name the model's scores with --score.")
    request = Request(
        label=label,
        group=group,
        identity=identity,
        weight=sample_weight,
        text=text,
        features=features,
        columns=columns,
        split=split,
        split_by=split_by,
        folds=folds,
        positive=positive,
        score_of=score_of,
        missing=missing,
        encoder=encoder,
        pooling=pooling,
        max_length=max_length,
        prefix=prefix,
        score=score,
    )
    dataset, roles = assemble(data, request, allow_pickle, encoding, delimiter, title)
    if untrained := dataset.class_names[dataset.trained_shape[0] :]:
        raise InputError(
            f"No training row has the class {listing(untrained)}, so its scores cannot be fitted."
        )
    notes = list(dataset.notes)
    inputs = _scores(dataset, roles, threshold, at, notes)
    return replace(dataset, inputs=inputs, notes=tuple(dict.fromkeys(notes)))


def _scores(
    dataset: Dataset, roles: Roles, threshold: float | None, at: str | None, notes: list[str]
) -> Scores:
    classes, score_of = dataset.classes, dataset.score_of
    named = by_class_name(roles.score_names, roles.label)
    scores = read_scores(roles.scores, classes, score_of, named, threshold)
    check_confidence(scores, dataset.y, score_of, notes)
    check_direction(scores, dataset.y, classes, score_of, notes)
    if threshold is None and at and scores.ndim == 1:
        threshold = float(scores.mean())  # any would do
    else:
        check_threshold(scores, threshold, score_of, notes)
    if at and score_of is not None and len(classes) == 2:
        own = per_class(scores, score_of)[:, score_of]
        for split in dataset.splits:
            _check_point(dataset, at, own[split.dev], split.dev, notes)
    order = [0] if scores.ndim == 1 else class_order(named, classes)
    if scores.ndim == 2 and threshold is not None:  # of two columns, one decides
        scores, order = scores[:, score_of], [order[score_of or 0]]
    names = [str(roles.scores[position].name) for position in order]
    if len(set(names)) < len(names):
        raise InputError(
            f"Each class needs its own column of scores, but they are {listing(map(repr, names))}."
        )
    return Scores(
        scores=scores,
        names=names,
        given_in_order=order == sorted(order),
        threshold=None if threshold is None else float(threshold),
        score_of=score_of if scores.ndim == 1 else None,
        classes=classes,
        y=dataset.y,
        weight=dataset.weight,
        other=None if type(dataset.inputs) is Inputs else dataset.inputs,
    )


def check_stored_point(dataset: Dataset, at: str | None) -> None:
    """For a new `at` in a repair's folder, whose inputs begin with logits that rank as the scores do."""
    if at and dataset.has_scores and dataset.score_of is not None and len(dataset.classes) == 2:
        for split in dataset.splits:
            logits = dataset.inputs.encode(split.train).x[split.dev, :2]
            _check_point(
                dataset, at, logits[:, dataset.score_of] - logits[:, 1 - dataset.score_of], split.dev, []
            )


def _check_point(dataset: Dataset, at: str, scores: np.ndarray, dev: np.ndarray, notes: list[str]) -> None:
    """The point is set on the dev rows."""
    weight = None if dataset.weight is None else dataset.weight[dev]
    check_reach(*parse_point(at), scores, dataset.y[dev] == dataset.score_of, weight, notes)

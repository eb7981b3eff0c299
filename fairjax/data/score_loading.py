"""The data for `repair`: what `load` gives, with a user's scores as the input."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from fairjax.data.assembly import assemble
from fairjax.data.dataset import Dataset
from fairjax.data.inputs import Inputs
from fairjax.data.request import Request
from fairjax.data.roles import Roles
from fairjax.data.scored import Scores
from fairjax.intake.scores import check_direction, check_threshold, class_order, read_scores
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
    title: str | None = None,
    at_point: bool = False,
) -> Dataset:
    """As `load`, but `text`, `features` and `columns` may all be left out. Its inputs are `Scores`.

    If the models are set `at_point` later, no threshold is needed.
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
    dataset, roles = assemble(data, request, allow_pickle, encoding, title)
    if untrained := dataset.class_names[dataset.trained_shape[0] :]:
        raise InputError(
            f"No training row has the class {listing(untrained)}, so its scores cannot be fitted."
        )
    notes = list(dataset.notes)
    inputs = _scores(dataset, roles, threshold, at_point, notes)
    return replace(dataset, inputs=inputs, notes=tuple(notes))


def _scores(
    dataset: Dataset, roles: Roles, threshold: float | None, at_point: bool, notes: list[str]
) -> Scores:
    classes, score_of = dataset.classes, dataset.score_of
    scores = read_scores(roles.scores, classes, score_of, roles.score_names)
    check_direction(scores, dataset.y, classes, score_of, notes)
    if threshold is None and at_point and scores.ndim == 1:
        threshold = float(scores.mean())  # any would do
    check_threshold(scores, threshold, score_of, notes)
    order = [0] if scores.ndim == 1 else class_order(roles.score_names, classes)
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

"""From a request and a table to a `Dataset`: the rows that are kept, their codes, splits and inputs."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from fairjax.data import checks
from fairjax.data.dataset import EVERYONE, Dataset
from fairjax.data.features import read_features, vector_column
from fairjax.data.inputs import Columns, Features, Inputs, Texts
from fairjax.data.memory import check_memory
from fairjax.data.request import Request
from fairjax.data.roles import Roles, gather
from fairjax.data.sources import open_source
from fairjax.data.splits import TEST, TRAIN, assign_split, parse_split, split_codes, strata
from fairjax.intake.cells import complete_rows, is_blank, texts_of
from fairjax.intake.labels import MOST_CLASSES, MOST_GROUPS, class_by_name, encode, encode_groups, find_class
from fairjax.intake.matrices import column_names
from fairjax.intake.people import read_identities, read_weights
from fairjax.intake.scores import find_score_class
from fairjax.intake.truth import checked_labels
from fairjax.system.errors import InputError, listing
from fairjax.text.embedding import Embedder
from fairjax.text.reading import Groups


def assemble(
    data: Any,
    request: Request,
    allow_pickle: bool,
    encoding: str | None,
    delimiter: str | None,
    title: str | None,
) -> tuple[Dataset, Roles]:
    """The data set, and the columns of the rows that it kept."""
    source = open_source(
        {} if data is None else data, request.wanted, allow_pickle, encoding, delimiter, only_wanted=True
    )
    table, notes = None if data is None else source.table, list(source.notes)
    request = request.completed(source, notes)
    roles = gather(table, request)
    matrix = None if request.features is None else read_features(request.features, table, len(roles.label))
    roles = _with_checked_labels(roles, request, notes)
    kept = np.flatnonzero(complete_rows(roles.never_empty, str(request.missing), notes, roles.groups))
    roles = roles.take(kept)
    features = None if matrix is None else _features(matrix, kept, table, request)
    dataset = _divided(_coded(roles, kept, title or source.title, notes), roles, request)
    checks.refuse_unusable(dataset)
    notes += [*checks.row_notes(dataset), *checks.cell_notes(dataset)]
    if roles.split_by is not None:
        notes += checks.overlap_notes(dataset.units, dataset.splits, repr(roles.split_by.name))
    inputs = _inputs(dataset, roles, request, features, notes)
    return replace(dataset, notes=tuple(notes), inputs=inputs), roles


def _with_checked_labels(roles: Roles, request: Request, notes: list[str]) -> Roles:
    """Benchmarks publish their test rows without labels. The labelled rows are then divided anew."""
    parts = None if roles.split is None else split_codes(roles.split)
    label = checked_labels(roles.label, request.missing, notes, score_names=roles.score_names, parts=parts)
    if parts is None or not (parts == TEST).any() or not is_blank(label)[parts == TEST].all():
        return replace(roles, label=label)
    if request.missing == "error":
        raise InputError(
            f"No test row has a label in column {label.name!r}. Pass --missing drop to leave those rows out, "
            "and to divide the others anew."
        )
    notes.append("No test row has a label, so the labelled rows were divided anew.")
    return replace(roles, label=label, split=None)


def _coded(roles: Roles, kept: np.ndarray, title: str, notes: list[str]) -> Dataset:
    """Without splits or inputs."""
    y, classes = encode(roles.label, MOST_CLASSES, notes)
    g, groups = encode_groups(roles.groups, MOST_GROUPS, notes) if roles.groups else (y * 0, [EVERYONE])
    return Dataset(
        title=title,
        y=y,
        g=g,
        parts=np.empty((0, len(y)), np.int8),
        units=roles.units(),
        source_rows=kept,
        classes=tuple(classes),
        groups=tuple(groups),
        label_column=str(roles.label.name),
        group_columns=tuple(str(column.name) for column in roles.groups),
        positive=None,
        notes=(),
        inputs=Inputs(),
        weight=None if roles.weight is None else _with_mean_one(read_weights(roles.weight)),
        membership=read_identities(roles.identities) if roles.identities else None,
        identities=tuple(str(column.name) for column in roles.identities),
    )


def _with_mean_one(weight: np.ndarray) -> np.ndarray | None:
    """Equal weights are no weights, and give exactly the same results."""
    weight = weight / weight.max()
    return None if weight.min() == 1 else weight / weight.mean()


def _divided(dataset: Dataset, roles: Roles, request: Request) -> Dataset:
    given = None if roles.split is None else parse_split(roles.split)
    cells = strata(dataset.y, dataset.g, dataset.membership, dataset.weight)
    parts = assign_split(cells, dataset.units, dataset.g >= 0, given, request.folds)
    trained = (parts == TRAIN).any(axis=0)
    y, classes = _trained_first(dataset.y, dataset.classes, trained)
    g, groups = _trained_first(dataset.g, dataset.groups, trained)
    return replace(
        dataset,
        y=y,
        g=g,
        parts=parts,
        classes=classes,
        groups=groups,
        positive=find_class(class_by_name(request.positive, roles.label), classes),
        score_of=find_score_class(request.score_of, classes, roles.label),
    )


def _trained_first(
    codes: np.ndarray, names: tuple[Any, ...], trained: np.ndarray
) -> tuple[np.ndarray, tuple[Any, ...]]:
    order = np.argsort(~np.isin(np.arange(len(names)), codes[trained]), kind="stable")
    renumbered = np.append(np.argsort(order), -1).astype(np.int32)
    return renumbered[codes], tuple(names[code] for code in order)


def _features(matrix: np.ndarray, kept: np.ndarray, table: pd.DataFrame | None, request: Request) -> Features:
    vectors = vector_column(table, request.features)
    if len(kept) < len(matrix) and not matrix.flags.owndata:  # a mapped file, which would now be read whole
        check_memory(len(kept), matrix.shape[1])
    return Features(
        matrix if len(kept) == len(matrix) else matrix[kept],
        request.pooling or "mean",
        column_names(request.features),
        None if vectors is None else str(vectors.name),
    )


def _inputs(
    dataset: Dataset, roles: Roles, request: Request, features: Features | None, notes: list[str]
) -> Inputs:
    if roles.text is not None:
        notes += checks.repeated_text_notes(roles.text, dataset.splits, is_drawn=roles.split is None)
        training = texts_of(roles.text.iloc[np.flatnonzero((dataset.parts == TRAIN).any(axis=0))])
        embedder = Embedder.of(request.encoder, request.pooling, request.max_length, request.prefix, training)
        notes += embedder.notes
        groups = Groups(dataset.g, dataset.group_names) if dataset.has_groups else None
        return Texts(roles.text, embedder, request.finetune, groups)
    inputs: Features | Columns
    if features is not None:
        inputs, flag = features, "the features"
    elif roles.columns:
        inputs, flag = Columns(roles.columns, dataset.splits), "--columns"
        notes += inputs.notes()
    else:
        return Inputs()
    for kind, names in (("group", dataset.group_columns), ("identity", dataset.identities)):
        if used := [repr(name) for name in inputs.column_names if name in names]:
            notes.append(
                f"The {kind} {listing(used)} is among {flag}, so every model needs it at prediction."
            )
    return replace(inputs, reads_identity=not set(inputs.column_names).isdisjoint(dataset.identities))

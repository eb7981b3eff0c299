"""`fairjax.load`: from a table or arrays to a `Dataset`, with its rows, codes, splits and inputs."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fairjax.data import checks
from fairjax.data.dataset import EVERYONE, Dataset
from fairjax.data.features import check_memory, read_features, vector_column
from fairjax.data.featurizers import MatrixFeaturizer, TextFeaturizer
from fairjax.data.inputs import Columns, Features, Inputs, NoInputs, Scores, TextInputs
from fairjax.data.named.source import Source
from fairjax.data.sources import open_source
from fairjax.data.spec import DataSpec
from fairjax.data.splits import TEST, TRAIN, assign_split, parse_split, split_codes, strata
from fairjax.intake.cells import complete_rows, is_blank, texts_of
from fairjax.intake.labels import MOST_CLASSES, MOST_GROUPS, class_by_name, encode, encode_groups, find_class
from fairjax.intake.matrices import column_names
from fairjax.intake.names import file_columns
from fairjax.intake.people import identity_columns, read_identities, read_weights
from fairjax.intake.roles import Roles, read_columns
from fairjax.intake.scores import (
    by_class_name,
    check_confidence,
    check_direction,
    check_threshold,
    class_order,
    find_score_class,
    per_class,
    read_scores,
)
from fairjax.intake.truth import checked_labels
from fairjax.metrics.operating import check_reach, parse_point
from fairjax.system.errors import InputError, listing
from fairjax.text.embedding import Embedder
from fairjax.text.reading import Groups


def load(
    data: Any = None,
    *,
    label: Any = None,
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
    score_of: Any = None,
    missing: str | None = None,
    encoder: str | Path | None = None,
    pooling: str | None = None,
    max_length: int | None = None,
    prefix: str | None = None,
    finetune: bool = False,
    allow_pickle: bool = False,
    encoding: str | None = None,
    delimiter: str | None = None,
    title: str | None = None,
) -> Dataset:
    """Check the data and divide it. Texts are embedded later, when training needs them.

    Args:
        data: A file, a folder or pattern of shards, a DataFrame, or a data set's name or folder, which
            supplies the columns' names: `bios`, `moji`, `moji-paper`, `trustpilot`, `civil-comments`
            or `tfds:NAME`. Without it, pass arrays in place of the names.
        label: The classes.
        group: The protected attribute. A list of columns stands for their intersections.
        identity: Columns of 0 and 1 that may overlap: their names, a table or a matrix. With them,
            `group` may be left out.
        sample_weight: How much each row counts, in training and in every metric.
        text, features, columns: The model's input; give one. `features` is a matrix, an .npy file,
            or a column of vectors.
        split: Says train, dev or test for each row. Without it the rows are divided 65/10/25.
        split_by: Rows with the same value, such as an author's, stay in the same part.
        folds: Test every row once, in this many folds.
        positive: The advantaged class.
        score_of: The class that a high score stands for. With 0/1 or true/false labels it is 1 or true.
        missing: For rows with an empty cell: `error` (the default), `drop`, or `keep`, which drops
            them unless they lack only the group. Such rows count for the task, but not for fairness.
        encoder, pooling, max_length, prefix: How texts become features.
        finetune: Train the encoder too.
        allow_pickle: Open a folder of Bios pickles. A pickle can run any code.
        encoding: That of a text file, such as `cp1250`. Without it, it is detected.
        delimiter: The character between the cells of a text file. Without it, it is detected.
        title: The data's name in reports.
    """
    return assemble(DataSpec.among(locals()))[0]


def assemble(spec: DataSpec) -> tuple[Dataset, Roles]:
    """Return the data set, and the columns of the rows that it kept."""
    source = opened(spec, spec.wanted)
    table, notes = None if spec.data is None else source.table, list(source.notes)
    spec = spec.completed(source, notes)
    roles = labelled_columns(table, spec)
    matrix = None if spec.features is None else read_features(spec.features, table, len(roles.label))
    dataset, roles = usable_rows(roles, spec, spec.title or source.title, notes)
    features = None if matrix is None else _features(matrix, dataset, table, spec)
    dataset = _divided(dataset, roles, spec)
    checks.refuse_unusable(dataset)
    notes += [*checks.row_notes(dataset), *checks.untrained_notes(dataset), *checks.cell_notes(dataset)]
    if roles.split_by is not None:
        notes += checks.overlap_notes(dataset.units, dataset.splits, repr(roles.split_by.name))
    inputs = _inputs(dataset, roles, spec, features, notes)
    return replace(dataset, notes=tuple(notes), inputs=inputs), roles


def opened(spec: DataSpec, wanted: list[Any]) -> Source:
    data = {} if spec.data is None else spec.data
    return open_source(data, wanted, spec.allow_pickle, spec.encoding, spec.delimiter, only_wanted=True)


def labelled_columns(table: pd.DataFrame | None, spec: DataSpec) -> Roles:
    """Return the columns, which must include the classes and who each row is about."""
    if spec.label is None or (spec.group is None and not identity_columns(table, spec.identity)):
        choices = "" if table is None else f" The columns are {listing(file_columns(table), 20)}."
        raise InputError(
            f"Name the classes with --label and the protected attribute with --group or --identity.{choices}"
        )
    roles = read_columns(table, spec)
    # Weights that were computed from the labels, as for balancing the classes, inherit their name.
    inherited = None if isinstance(spec.sample_weight, str) else roles.weight
    others = (column for column in roles.of()[1:] if column is not inherited)
    if isinstance(spec.label, str) and any(column.name == roles.label.name for column in others):
        raise InputError(f"Column {roles.label.name!r} is the label, so it cannot play another part too.")
    return roles


def usable_rows(roles: Roles, spec: DataSpec, title: str, notes: list[str]) -> tuple[Dataset, Roles]:
    """Return the complete rows as a data set without splits or inputs, and their columns."""
    roles = _with_checked_labels(roles, spec, notes)
    needed = roles.of("label", "groups", "identities", "weight", "scores", "text", "split", "split_by")
    kept = np.flatnonzero(complete_rows(needed, spec.missing or "error", notes, roles.groups))
    roles = roles.take(kept)
    return _coded(roles, kept, title, notes), roles


def _with_checked_labels(roles: Roles, spec: DataSpec, notes: list[str]) -> Roles:
    """Check the labels. Where a benchmark's test rows have none, the labelled rows are divided anew."""
    parts = None if roles.split is None else split_codes(roles.split)
    label = checked_labels(roles.label, spec.missing, notes, score_names=list(roles.scores), parts=parts)
    if parts is None or not (parts == TEST).any() or not is_blank(label)[parts == TEST].all():
        return replace(roles, label=label)
    if spec.missing == "error":
        raise InputError(
            f"No test row has a label in column {label.name!r}. Pass --missing drop to leave those rows out, "
            "and to divide the others anew."
        )
    notes.append("No test row has a label, so the labelled rows were divided anew.")
    return replace(roles, label=label, split=None)


def _coded(roles: Roles, kept: np.ndarray, title: str, notes: list[str]) -> Dataset:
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
        inputs=NoInputs(),
        weight=None if roles.weight is None else _with_mean_one(read_weights(roles.weight)),
        membership=read_identities(roles.identities) if roles.identities else None,
        identities=tuple(str(column.name) for column in roles.identities),
    )


def _with_mean_one(weight: np.ndarray) -> np.ndarray | None:
    """Normalise the weights. Equal weights become None, and so give exactly the unweighted results."""
    weight = weight / weight.max()
    return None if weight.min() == 1 else weight / weight.mean()


def _divided(dataset: Dataset, roles: Roles, spec: DataSpec) -> Dataset:
    given = None if roles.split is None else parse_split(roles.split)
    cells = strata(dataset.y, dataset.g, dataset.membership, dataset.weight)
    parts = assign_split(cells, dataset.units, dataset.g >= 0, given, spec.folds)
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
        positive=find_class(class_by_name(spec.positive, roles.label), classes),
        score_of=find_score_class(spec.score_of, classes, roles.label),
    )


def _trained_first(
    codes: np.ndarray, names: tuple[Any, ...], trained: np.ndarray
) -> tuple[np.ndarray, tuple[Any, ...]]:
    order = np.argsort(~np.isin(np.arange(len(names)), codes[trained]), kind="stable")
    renumbered = np.append(np.argsort(order), -1).astype(np.int32)
    return renumbered[codes], tuple(names[code] for code in order)


def _features(matrix: np.ndarray, dataset: Dataset, table: pd.DataFrame | None, spec: DataSpec) -> Features:
    vectors = vector_column(table, spec.features)
    kept = dataset.source_rows
    names = column_names(spec.features)
    if len(kept) < len(matrix) and not matrix.flags.owndata:  # a mapped file, which would now be read whole
        check_memory(len(kept), matrix.shape[1])
    featurizer = MatrixFeaturizer(
        matrix.shape[1],
        spec.pooling or "mean",
        names,
        None if vectors is None else str(vectors.name),
        reads_identity=not set(names or ()).isdisjoint(dataset.identities),
    )
    return Features(matrix if len(kept) == len(matrix) else matrix[kept], featurizer)


def _inputs(
    dataset: Dataset, roles: Roles, spec: DataSpec, features: Features | None, notes: list[str]
) -> Inputs:
    if roles.text is not None:
        notes += checks.repeated_text_notes(roles.text, dataset.splits, is_drawn=roles.split is None)
        training = texts_of(roles.text.iloc[np.flatnonzero((dataset.parts == TRAIN).any(axis=0))])
        embedder = Embedder.of(spec.encoder, spec.pooling, spec.max_length, spec.prefix, training)
        notes += embedder.notes
        featurizer = TextFeaturizer(roles.text.name, embedder, spec.finetune, embedder.encoder.origin)
        groups = Groups(dataset.g, dataset.group_names) if dataset.has_groups else None
        return TextInputs(texts_of(roles.text), featurizer, groups)
    inputs: Inputs
    if features is not None:
        inputs, flag = features, "the features"
    elif roles.columns:
        reads_identity = any(str(column.name) in dataset.identities for column in roles.columns)
        inputs, flag = Columns(roles.columns, dataset.splits, reads_identity), "--columns"
        notes += inputs.notes
    else:
        return NoInputs()
    for kind, names in (("group", dataset.group_columns), ("identity", dataset.identities)):
        if used := [repr(name) for name in inputs.featurizer.column_names if name in names]:
            notes.append(
                f"The {kind} {listing(used)} is among {flag}, so every model needs it at prediction."
            )
    return inputs


def load_scores(spec: DataSpec, threshold: float | None = None, at: str | None = None) -> Dataset:
    """Return the data for `repair`, whose inputs are `Scores` beside any others.

    If the models are set `at` an operating point later, no threshold is needed.
    """
    if spec.score is None:
        raise InputError("Name the model's scores with --score.")
    dataset, roles = assemble(spec)
    if untrained := dataset.class_names[dataset.trained_shape[0] :]:
        raise InputError(
            f"No training row has the class {listing(untrained)}, so its scores cannot be fitted."
        )
    notes = list(dataset.notes)
    inputs = _score_inputs(dataset, roles, threshold, at, notes)
    return replace(dataset, inputs=inputs, notes=tuple(dict.fromkeys(notes)))


def _score_inputs(
    dataset: Dataset, roles: Roles, threshold: float | None, at: str | None, notes: list[str]
) -> Scores:
    classes, score_of = dataset.classes, dataset.score_of
    named = by_class_name(list(roles.scores), roles.label)
    scores = read_scores(roles.of("scores"), classes, score_of, named, threshold)
    check_confidence(scores, dataset.y, score_of, notes)
    check_direction(scores, dataset.y, classes, score_of, notes)
    if threshold is None and at and scores.ndim == 1:
        threshold = float(scores.mean())  # any would do
    else:
        check_threshold(scores, threshold, score_of, notes)
    if at and score_of is not None and len(classes) == 2:
        flagged = per_class(scores, score_of)[:, score_of]
        for split in dataset.splits:
            _check_point(dataset, at, flagged[split.dev], split.dev, notes)
    order = [0] if scores.ndim == 1 else class_order(named, classes)
    if scores.ndim == 2 and threshold is not None:  # of two columns, one decides
        scores, order = scores[:, score_of], [order[score_of or 0]]
    names = [str(roles.of("scores")[position].name) for position in order]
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
        classes=list(classes),
        first_train=dataset.splits[0].train,
        y=dataset.y,
        weight=dataset.weight,
        other=None if isinstance(dataset.inputs, NoInputs) else dataset.inputs,
    )


def check_stored_point(dataset: Dataset, at: str | None) -> None:
    """Check a new `at` in a repair's folder, whose logits rank the rows as the scores do."""
    if at and dataset.has_scores and dataset.score_of is not None and len(dataset.classes) == 2:
        for split in dataset.splits:
            logits = dataset.inputs.encode(split.train).x.logits[split.dev]
            _check_point(
                dataset, at, logits[:, dataset.score_of] - logits[:, 1 - dataset.score_of], split.dev, []
            )


def _check_point(dataset: Dataset, at: str, scores: np.ndarray, dev: np.ndarray, notes: list[str]) -> None:
    """Refuse an operating point that the dev rows cannot reach."""
    weight = None if dataset.weight is None else dataset.weight[dev]
    check_reach(*parse_point(at), scores, dataset.y[dev] == dataset.score_of, weight, notes)

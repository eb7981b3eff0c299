"""`fairjax.load`: a table, or arrays, to a `Dataset`."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from fairjax.data import checks
from fairjax.data.dataset import Dataset
from fairjax.data.features import read_features, vector_column
from fairjax.data.inputs import Columns, Features, Inputs, Texts
from fairjax.data.roles import gather
from fairjax.data.sources import open_source
from fairjax.data.splits import TRAIN, assign_split, parse_split
from fairjax.intake.cells import complete_rows
from fairjax.intake.labels import MOST_CLASSES, MOST_GROUPS, encode, encode_groups, find_class
from fairjax.intake.matrices import column_names
from fairjax.system.errors import InputError, listing, unknown
from fairjax.text.embedding import MAX_LENGTH, check_options
from fairjax.text.pretrained import DEFAULT_ENCODER, find_encoder
from fairjax.text.reading import Groups

MOST_FOLDS = 100
MISSING = ("error", "drop", "keep")


def load(
    data: Any = None,
    *,
    label: Any = None,
    group: Any = None,
    text: Any = None,
    features: Any = None,
    columns: Sequence[str] | None = None,
    split: Any = None,
    split_by: Any = None,
    folds: int | None = None,
    positive: Any = None,
    missing: str | None = None,
    encoder: str | Path | None = None,
    pooling: str = "mean",
    max_length: int = MAX_LENGTH,
    finetune: bool = False,
    allow_pickle: bool = False,
    encoding: str | None = None,
    title: str | None = None,
) -> Dataset:
    """Check the data and divide it. Texts are embedded later, when training needs them.

    Args:
        data: A file, a folder or pattern of shards, a DataFrame, or a data set's name or folder, which
            supplies the columns' names: `bios`, `moji`, `moji-paper`, `trustpilot`, `civil-comments`
            or `tfds:NAME`. Without it, pass arrays in place of the names.
        label: The classes.
        group: The protected attribute. A list of columns stands for their intersections.
        text, features, columns: The model's input; give one. `features` is a matrix, an .npy file,
            or a column of vectors.
        split: Says train, dev or test for each row. Without it the rows are divided 65/10/25.
        split_by: Rows with the same value, such as an author's, stay in the same part.
        folds: Test every row once, in this many folds.
        positive: The advantaged class.
        missing: For rows with an empty label, group or text: `error` (the default), `drop`, or
            `keep`, which trains on rows that lack only the group and drops the others.
        encoder, pooling, max_length: How texts become features.
        finetune: Train the encoder too.
        allow_pickle: Open a folder of Bios pickles. A pickle can run any code.
        encoding: That of a text file, such as `cp1250`. Without it, it is detected.
        title: The data's name in reports.
    """
    # Opening the data may download it, so the mistakes that need none are caught first.
    if missing not in (None, *MISSING):
        raise unknown("choice for --missing", missing, MISSING)
    if folds is not None and split is not None:
        raise InputError("--folds makes its own splits. Leave out --split or --folds.")
    if folds is not None and not 2 <= folds <= MOST_FOLDS:
        raise InputError(f"--folds must be between 2 and {MOST_FOLDS}, not {folds}.")
    check_options(pooling, max_length)

    if columns is not None:
        columns = [name for name in columns.split(",") if name] if isinstance(columns, str) else list(columns)
    wanted = [label, group, text, features, split, split_by, *(columns or ())]
    source = open_source({} if data is None else data, wanted, allow_pickle, encoding)
    table = None if data is None else source.table

    supplied, needs_text = source.defaults.get, finetune or encoder is not None
    label = supplied("label") if label is None else label
    group = supplied("group") if group is None else group
    if split is None and split_by is None:
        split, split_by = None if folds else supplied("split"), supplied("split_by")
    idle = {"--pooling": pooling != "mean", "--max-length": max_length != MAX_LENGTH}
    if text is None and features is None and columns is None:
        if source.features and not needs_text:
            features, idle["--pooling"] = source.features(pooling), False
        else:
            text = supplied("text")
    if text is None and needs_text:
        raise InputError("--encoder and --finetune need --text.")
    if sum(given is not None for given in (text, features, columns)) != 1:
        raise InputError("Give exactly one of --text, --features and --columns as the model's input.")

    roles = gather(table, label, group, text, columns, split, split_by, features)
    matrix = None if features is None else read_features(features, table, len(roles.label))
    notes = list(source.notes)
    notes += [
        f"{flag} has no effect without --text." for flag, given in idle.items() if given and text is None
    ]
    missing = missing or supplied("missing", "error")
    optional = roles.groups if missing == "keep" else ()
    kept = np.flatnonzero(complete_rows(roles.never_empty, missing, notes, optional))
    roles = roles.take(kept)

    y, classes = encode(roles.label, MOST_CLASSES, notes)
    g, groups = encode_groups(roles.groups, MOST_GROUPS, notes)
    units = roles.units()
    given = None if roles.split is None else parse_split(roles.split)
    parts = assign_split(y * (len(groups) + 1) + g + 1, units, g >= 0, given, folds)
    trained = (parts == TRAIN).any(axis=0)
    y, classes = _trained_first(y, classes, trained)
    g, groups = _trained_first(g, groups, trained)

    dataset = Dataset(
        title=title or source.title,
        y=y,
        g=g,
        parts=parts,
        units=units,
        source_rows=kept,
        classes=tuple(classes),
        groups=tuple(groups),
        label_column=str(roles.label.name),
        group_columns=tuple(str(column.name) for column in roles.groups),
        positive=find_class(positive, classes),
        notes=(),
        inputs=Inputs(),
    )
    checks.refuse_unusable(dataset)
    notes += checks.cell_notes(dataset)
    if roles.split_by is not None:
        notes += checks.overlap_notes(roles.split_by, dataset.splits, repr(roles.split_by.name))

    inputs: Inputs
    if roles.text is not None:
        notes += checks.overlap_notes(roles.text, dataset.splits, "text")
        inputs = Texts(
            roles.text,
            find_encoder(encoder or DEFAULT_ENCODER),
            pooling,
            max_length,
            finetune,
            Groups(g, dataset.group_names),
        )
    elif matrix is not None:
        vectors = vector_column(table, features)
        matrix = matrix if len(kept) == len(matrix) else matrix[kept]
        inputs = Features(matrix, pooling, column_names(features), None if vectors is None else vectors.name)
    else:
        inputs = Columns(roles.columns, dataset.splits)
        notes += inputs.notes()
        if used := [repr(column.name) for column in roles.columns if column.name in dataset.group_columns]:
            notes.append(
                f"The group {listing(used)} is among --columns, so every model needs it at prediction."
            )
    return replace(dataset, notes=tuple(notes), inputs=inputs)


def _trained_first(codes: np.ndarray, names: list[Any], trained: np.ndarray) -> tuple[np.ndarray, list[Any]]:
    order = np.argsort(~np.isin(np.arange(len(names)), codes[trained]), kind="stable")
    renumbered = np.append(np.argsort(order), -1).astype(np.int32)
    return renumbered[codes], [names[code] for code in order]

"""Checks on a data set before training: errors for what is unusable, and notes for what is weak."""

import unicodedata
from collections.abc import Sequence
from itertools import product

import numpy as np
import pandas as pd

from fairjax.data.dataset import Dataset
from fairjax.data.splits import Split
from fairjax.intake.labels import BANDS
from fairjax.metrics.tally import FEW_ROWS
from fairjax.system.errors import InputError, listing

# Weights get a note if their effective sample size is under this share of the rows.
UNEVEN = 0.25
PARTS = {"train": "training", "dev": "dev", "test": "test"}
OVERLAPS = {
    ("test", "train"): "flatters the scores",
    ("test", "dev"): "flatters the settings that were selected on dev",
    ("dev", "train"): "favours the settings that memorise",
}


def refuse_unusable(dataset: Dataset) -> None:
    n_classes, n_groups = dataset.trained_shape
    if n_classes < 2:
        raise InputError(f"The training rows have one class only, {dataset.classes[0]!r}. Check --label.")
    if dataset.shape[0] > max(FEW_ROWS, len(dataset.y) / 2):
        raise InputError(
            f"Column {dataset.label_column!r} has {dataset.shape[0]:,} different values in "
            f"{len(dataset.y):,} rows. If it is an id, choose another column; {BANDS}."
        )
    if n_groups < 2 and dataset.has_groups:
        raise InputError(
            f"The {'training' if dataset.has_training_groups else 'dev'} rows have "
            f"{'one group only' if n_groups else 'no known group'}, "
            "so there is no gap to close. Check --group."
        )
    if not dataset.has_groups and np.all(dataset.membership):
        raise InputError("Every row has every identity, so there is no gap to close. Check --identity.")
    if (weight := dataset.weight) is None:
        return
    for split, part in product(dataset.splits, PARTS):
        if not weight[getattr(split, part)].any():
            raise InputError(f"Every {PARTS[part]} row has the weight 0. Check --weight.")
    if len(counted := np.unique(dataset.y[weight > 0])) < 2:
        raise InputError(
            f"Only the class {dataset.classes[counted[0]]!r} has weights above 0. Check --weight."
        )


def task_notes(dataset: Dataset) -> list[str]:
    """Return notes on unknown groups, uneven weights, untrained classes and groups, and small cells."""
    notes, known = [], dataset.g >= 0
    if not known.all():
        parts = {name: dataset.rows_of(part, None if part == "test" else 0) for part, name in PARTS.items()}
        shares = (f"{known[rows].sum():,} of {len(rows):,} {name}" for name, rows in parts.items())
        notes.append(
            "The group is known for {}, {} and {} rows. Those measure fairness, and all rows measure "
            "the task.".format(*shares)
        )
    if dataset.weight is not None and (effective := 1 / np.mean(dataset.weight**2)) < UNEVEN:
        notes.append(
            f"The weights are so uneven that the {len(known):,} rows have an effective sample size of "
            f"{effective * len(known):,.0f}."
        )
    n_classes, n_groups = dataset.trained_shape
    if new := dataset.class_names[n_classes:]:
        notes.append(f"No training row has the class {listing(new)}. Its rows count as wrong.")
    if new := dataset.group_names[n_groups:]:
        notes.append(f"No training row has the group {listing(new)}. Gated models mix all encoders for it.")
    return notes + cell_notes(dataset, [*PARTS, *dataset.further_tests])


def cell_notes(dataset: Dataset, parts: Sequence[str]) -> list[str]:
    notes = []
    for part in parts:
        rows, name = dataset.rows_of(part, None if part == "test" else 0), PARTS.get(part, part)
        rows = rows if dataset.weight is None else rows[dataset.weight[rows] > 0]
        if dataset.has_groups and (part != "train" or dataset.has_training_groups):
            notes += _small_cells(dataset.counts(rows), dataset.class_names, dataset.group_names, name)
        if dataset.identities:
            notes += _small_cells(
                dataset.identity_counts(rows), dataset.class_names, dataset.identities, name
            )
    return notes


def _small_cells(counts: np.ndarray, classes: Sequence[str], columns: Sequence[str], part: str) -> list[str]:
    cells = [(int(counts[y, g]), f"{classes[y]} / {columns[g]}") for y, g in np.argwhere(counts < FEW_ROWS)]
    notes = []
    if empty := [name for count, name in cells if count == 0]:
        effect = "" if part == "training" else " Their recall is undefined, and GAP leaves it out."
        notes.append(f"Cells with no {part} rows: {listing(empty)}.{effect}")
    if small := [f"{name} ({count})" for count, name in sorted(cells) if count]:
        notes.append(f"Cells with few {part} rows, whose rates are noisy: {listing(small)}.")
    return notes


def overlap_notes(codes: np.ndarray, splits: tuple[Split, ...], what: str) -> list[str]:
    """Return a note for each pair of train, dev and test that has `codes` in common."""
    notes = []
    for (part, other), effect in OVERLAPS.items():
        rows = [(getattr(split, part), getattr(split, other)) for split in splits]
        repeats = [held_out[np.isin(codes[held_out], codes[seen])] for held_out, seen in rows]
        if shared := len(np.unique(np.concatenate(repeats))):
            notes.append(
                f"{shared:,} {part} rows have the same {what} as a {PARTS[other]} row, which {effect}."
            )
    return notes


def repeated_text_notes(texts: Sequence[str], splits: tuple[Split, ...], is_drawn: bool) -> list[str]:
    """Return notes on texts in several parts, ignoring white space and the Unicode form of accents."""
    plain = [" ".join(unicodedata.normalize("NFC", text).split()) for text in texts]
    notes = overlap_notes(pd.factorize(np.array(plain, object))[0], splits, "text")
    if notes and is_drawn:
        notes[-1] += " Remove the repeats, or name the column of texts as --split-by to keep them together."
    return notes


def input_notes(dataset: Dataset, columns: Sequence[str], flag: str) -> list[str]:
    """Return notes on the groups and identities among the `columns` that a model reads."""
    return [
        f"The {kind} {listing(used)} is among {flag}, so every model needs it at prediction."
        for kind, names in (("group", dataset.group_columns), ("identity", dataset.identities))
        if (used := [repr(name) for name in columns if name in names])
    ]

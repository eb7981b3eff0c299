"""What is wrong or weak in a data set, found before any training."""

import numpy as np
import pandas as pd

from fairjax.data.dataset import Dataset
from fairjax.data.splits import Split
from fairjax.intake.labels import BANDS
from fairjax.metrics.tally import FEW_ROWS
from fairjax.system.errors import InputError, listing


def refuse_unusable(dataset: Dataset) -> None:
    n_classes, n_groups = dataset.trained_shape
    if n_classes < 2:
        raise InputError(f"The training rows have one class only, {dataset.classes[0]!r}. Check --label.")
    if dataset.shape[0] > max(FEW_ROWS, len(dataset.y) / 2):
        raise InputError(
            f"Column {dataset.label_column!r} has {dataset.shape[0]:,} different values in "
            f"{len(dataset.y):,} rows. If it is an id, choose another column; {BANDS}."
        )
    if n_groups < 2:
        raise InputError(
            f"The training rows have {'one group only' if n_groups else 'no known group'}, "
            "so there is no gap to close. Check --group."
        )


def cell_notes(dataset: Dataset) -> list[str]:
    n_classes, n_groups = dataset.trained_shape
    notes = []
    if new := dataset.class_names[n_classes:]:
        notes.append(f"No training row has the class {listing(new)}. Its rows count as wrong.")
    if new := dataset.group_names[n_groups:]:
        notes.append(f"No training row has the group {listing(new)}. Gated models mix all encoders for it.")
    first = dataset.splits[0]
    tested = np.concatenate([split.test for split in dataset.splits])
    for part, rows in (("training", first.train), ("dev", first.dev), ("test", tested)):
        counts = dataset.counts(rows)
        cells = [
            (int(counts[y, g]), f"{dataset.class_names[y]} / {dataset.group_names[g]}")
            for y, g in np.argwhere(counts < FEW_ROWS)
        ]
        if empty := [name for count, name in cells if count == 0]:
            effect = "" if part == "training" else " Their recall is undefined, and GAP leaves it out."
            notes.append(f"Cells with no {part} rows: {listing(empty)}.{effect}")
        if small := [f"{name} ({count})" for count, name in sorted(cells) if count]:
            notes.append(f"Cells with few {part} rows, whose rates are noisy: {listing(small)}.")
    return notes


def overlap_notes(values: pd.Series, splits: tuple[Split, ...], what: str) -> list[str]:
    codes = pd.factorize(values)[0]
    shared = sum(int(np.isin(codes[split.test], codes[split.train]).sum()) for split in splits)
    message = f"{shared:,} test rows have the same {what} as a training row, which flatters the scores."
    return [message] if shared else []

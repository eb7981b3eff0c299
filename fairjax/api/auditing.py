"""`fairjax.audit`: the fairness of predictions from any model."""

import math
from typing import Any

import numpy as np

from fairjax.data.tables import read_table
from fairjax.intake.cells import complete_rows
from fairjax.intake.containers import check_aligned, column_of, group_columns
from fairjax.intake.labels import (
    MOST_CLASSES,
    MOST_GROUPS,
    Label,
    encode,
    encode_groups,
    find_class,
    group_name,
    unit_codes,
)
from fairjax.intake.predictions import shared_codes
from fairjax.metrics.cautions import empty_cell_notes
from fairjax.metrics.ranking import CLEARLY, decision_evidence
from fairjax.metrics.resampling import Sample
from fairjax.metrics.tally import FEW_ROWS, Tally
from fairjax.system.errors import listing, unknown


def audit(
    data: Any = None,
    *,
    label: Any,
    prediction: Any,
    group: Any,
    positive: Any = None,
    split_by: Any = None,
    missing: str = "error",
    allow_pickle: bool = False,
    encoding: str | None = None,
) -> dict[str, Any]:
    """The object that `fairjax audit --json` prints. Figures are fractions, or None where undefined.

    Args:
        data: A file or a DataFrame. Without it, pass arrays in place of the columns' names.
        label, prediction: The true and the predicted classes.
        group: The protected attribute. A list of columns stands for their intersections.
        positive: The advantaged class.
        split_by: Rows with the same value, such as an author's, do not count as independent.
        missing: For rows with an empty cell: `error` or `drop`.
        allow_pickle: Open a folder of Bios pickles.
        encoding: That of a text file, such as `cp1250`. Without it, it is detected.
    """
    if missing not in ("error", "drop"):
        raise unknown("choice for --missing", missing, ("error", "drop"))
    table = (
        None
        if data is None
        else read_table(data, [label, prediction, group, split_by], allow_pickle, encoding)
    )
    given = [column_of(table, label, "label"), column_of(table, prediction, "prediction")]
    attributes = group_columns(table, group)
    authors = [] if split_by is None else [column_of(table, split_by, "split_by")]
    check_aligned([table, label, prediction, group, split_by], [*given, *attributes, *authors])
    notes: list[str] = []
    kept = complete_rows([*given, *attributes, *authors], missing, notes)
    given, attributes = [column[kept] for column in given], [column[kept] for column in attributes]

    y, [predicted], classes = shared_codes(given[0], given[1:], MOST_CLASSES, notes)
    g, groups = encode_groups(attributes, MOST_GROUPS, notes)
    alone = {str(one.name): encode(one, MOST_GROUPS, [])[0] for one in attributes if len(attributes) > 1}
    # In one fixed order, so that the order of the rows changes no interval either.
    order = np.lexsort((predicted, y, g))
    y, predicted, g = y[order], predicted[order], g[order]
    units = unit_codes(authors[0][kept], sort=True)[order] if authors else np.arange(len(y))

    shape, correct = (len(classes), len(groups)), (predicted == y)[None]
    tally, sample = Tally.of(y, predicted, g, shape), Sample(y, g, shape, units)
    advantaged = find_class(positive, classes)
    figures = sample.accuracy(correct).interval().columns("accuracy") | _gap_figures(sample, correct)
    return _with_nulls(
        {"rows": len(y), **figures, **tally.further_figures(advantaged)}
        | {
            "attributes": {
                name: _gap_figures(Sample(y, codes[order], (shape[0], codes.max() + 1), units), correct)
                for name, codes in alone.items()
            },
            "groups": [
                {"group": list(name), "rows": rows, "accuracy": accuracy}
                for name, rows, accuracy in zip(
                    groups, tally.group_rows[0], tally.group_accuracy, strict=True
                )
            ],
            "cells": _cells(tally, classes, groups),
            "warnings": notes + _cell_notes(tally, classes, groups),
        }
    )


def _gap_figures(sample: Sample, correct: np.ndarray) -> dict[str, float]:
    return sample.gap(correct).interval().columns("gap") | {"gap_chance": sample.chance_gap(correct)}


def _cells(tally: Tally, classes: list[Label], groups: list[tuple[Label, ...]]) -> list[dict[str, Any]]:
    arrays = {"rows": tally.rows, "correct": tally.hits, "predicted": tally.predicted}
    arrays |= {"tpr": tally.tpr, "fpr": tally.fpr, "selection_rate": tally.selection_rate}
    return [
        {"class": classes[y], "group": list(groups[g])} | {name: one[y, g] for name, one in arrays.items()}
        for y, g in np.ndindex(tally.rows.shape)
    ]


def _cell_notes(tally: Tally, classes: list[Label], groups: list[tuple[Label, ...]]) -> list[str]:
    cells = [
        (tally.rows[y, g], f"{classes[y]} / {group_name(groups[g])}")
        for y, g in np.argwhere((tally.rows > 0) & (tally.rows < FEW_ROWS))
    ]
    notes = empty_cell_notes(tally.rows, classes, groups)
    if small := [f"{name} ({rows})" for rows, name in sorted(cells)]:
        notes.append(f"Cells with few rows, whose rates are noisy: {listing(small)}.")
    if not decision_evidence(tally) > CLEARLY:
        notes.append(
            "The predictions do not clearly tell the classes apart within the groups, so a low GAP means "
            f"nothing. Always predicting the majority class would be {tally.majority_rate:.1%} accurate."
        )
    return notes


def _with_nulls(value: Any) -> Any:
    """As JSON can hold it: plain numbers, and None for NaN."""
    if isinstance(value, dict):
        return {key: _with_nulls(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_with_nulls, value))
    value = value.item() if isinstance(value, np.generic | np.ndarray) else value
    return None if isinstance(value, float) and not math.isfinite(value) else value

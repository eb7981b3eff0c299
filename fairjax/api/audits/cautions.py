"""What the reader of an audit must know before relying on its figures."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fairjax.api.audits.reading import Audited
from fairjax.intake.labels import Label, group_name
from fairjax.metrics.cautions import empty_cell_notes, empty_identity_notes
from fairjax.metrics.ranking import CLEARLY, decision_evidence
from fairjax.metrics.resampling import Sample
from fairjax.metrics.tally import FEW_ROWS, ratio
from fairjax.system.errors import listing


def cautions(audited: Audited) -> list[str]:
    sample, classes = audited.sample, audited.classes
    tally, notes = sample.tally(audited.model.prediction[0]), list(audited.notes)
    if sample.g is None and len(audited.identities) == 1:
        notes.append("GAP needs two identities. To compare this one with all other rows, pass it as --group.")
    else:
        notes += empty_cell_notes(tally.rows, classes, audited.groups)
    small = _small_cells(sample, classes, list(map(group_name, audited.groups)))
    if sample.g is not None and tally.identities:
        notes += empty_identity_notes(tally.identities.rows, classes, audited.identities)
        small += _small_cells(replace(sample, g=None), classes, audited.identities)
    if small:
        kind = "few rows" if sample.weight is None else "the evidence of few unweighted rows"
        named = listing(f"{name} ({rows})" for rows, name in sorted(small))
        notes.append(f"Cells with {kind}, whose rates are noisy: {named}.")
    if not decision_evidence(tally) > CLEARLY:
        notes.append(
            "The predictions do not clearly tell the classes apart within the groups, so a low GAP means "
            f"nothing. Always predicting the majority class would be {tally.majority_rate:.1%} accurate."
        )
    return notes


def _small_cells(sample: Sample, classes: Sequence[Label], columns: Sequence[str]) -> list[tuple[int, str]]:
    """A few heavy rows make a large cell a small one."""
    weight = np.ones(len(sample.y)) if sample.weight is None else sample.weight / sample.weight.max()
    small = []
    for name, rows in zip(columns, sample.group_members, strict=True):
        sizes, squares = (np.bincount(sample.y[rows], weight[rows] ** power) for power in (1, 2))
        worth = np.rint(ratio(sizes**2, squares))
        small += [
            (int(worth[y]), f"{classes[y]} / {name}") for y in np.flatnonzero(worth < FEW_ROWS).tolist()
        ]
    return small

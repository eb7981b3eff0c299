"""The metrics as functions of a user's own labels. An undefined one is NaN.

`group` is one value per row, or a table whose rows stand for intersections. Where there is a
`positive`, it names one class, and the figure is that class's own. A row with a `sample_weight` of 2
counts as two rows.
"""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fairjax.intake.containers import column_of
from fairjax.intake.labels import class_by_name, find_class
from fairjax.metrics.arguments import (
    as_losses,
    class_codes,
    class_column,
    empty_cell_notes,
    empty_identity_notes,
    group_codes,
    memberships,
    warn,
    weights,
)
from fairjax.metrics.tally import Tally, group_losses, signed_loss_gap, spread


def _count(
    y: Any, prediction: Any, weight: Any, group: Any = None, positive: Any = None, by_cell: bool = True
) -> tuple[Tally, int | None]:
    """The counts, and the position of the positive class. A figure `by_cell` skips empty cells."""
    labels, truth, [predicted], classes = class_codes(
        y, [class_column(prediction, "prediction")], [prediction]
    )
    weight = weights(weight, labels, [y, prediction, group])
    if group is None and not by_cell:
        return Tally.of(truth, predicted, np.zeros_like(truth), (len(classes), 1), weight), None
    g, groups = group_codes(group, labels, [y, prediction])
    tally = Tally.of(truth, predicted, g, (len(classes), len(groups)), weight)
    warn(empty_cell_notes(tally.rows, classes, groups) if by_cell else ())
    return tally, find_class(class_by_name(positive, labels), classes)


def accuracy(y: ArrayLike, prediction: ArrayLike, *, sample_weight: ArrayLike | None = None) -> float:
    """The share of correct predictions."""
    return float(_count(y, prediction, sample_weight, by_cell=False)[0].accuracy)


def balanced_accuracy(
    y: ArrayLike, prediction: ArrayLike, *, sample_weight: ArrayLike | None = None
) -> float:
    """The mean recall of the classes that occur."""
    return float(_count(y, prediction, sample_weight, by_cell=False)[0].balanced_accuracy)


def macro_f1(y: ArrayLike, prediction: ArrayLike, *, sample_weight: ArrayLike | None = None) -> float:
    """The mean F1 of the classes that occur or are predicted."""
    return float(_count(y, prediction, sample_weight, by_cell=False)[0].macro_f1)


def worst_group_accuracy(
    y: ArrayLike, prediction: ArrayLike, group: ArrayLike, *, sample_weight: ArrayLike | None = None
) -> float:
    """The lowest accuracy of any group."""
    return float(_count(y, prediction, sample_weight, group, by_cell=False)[0].worst_group_accuracy)


def worst_cell_recall(
    y: ArrayLike, prediction: ArrayLike, group: ArrayLike, *, sample_weight: ArrayLike | None = None
) -> float:
    """The lowest recall of any class within any group."""
    return float(_count(y, prediction, sample_weight, group)[0].worst_cell_recall)


def worst_identity_recall(
    y: ArrayLike, prediction: ArrayLike, identities: ArrayLike, *, sample_weight: ArrayLike | None = None
) -> float:
    """The lowest recall of any class within any identity. `identities` has a column of 0 and 1 for each."""
    labels, truth, [predicted], classes = class_codes(
        y, [class_column(prediction, "prediction")], [prediction]
    )
    members, names = memberships(identities, labels, [y, prediction])
    weight = weights(sample_weight, labels, [y, prediction, identities])
    tally = Tally.of(truth, predicted, None, (len(classes), len(names)), weight, members)
    warn(empty_identity_notes(tally.rows, classes, names))
    return float(tally.worst_identity_recall)


def gap(
    y: ArrayLike, prediction: ArrayLike, group: ArrayLike, *, sample_weight: ArrayLike | None = None
) -> float:
    """GAP: the root mean square, over classes, of the largest difference in recall between groups.

    A class with rows in fewer than two groups is left out.

    >>> gap(y=[0, 0, 0, 0, 1, 1, 1, 1], prediction=[0, 0, 0, 1, 1, 1, 1, 0], group=list("FFMMFFMM"))
    0.5
    """
    return float(_count(y, prediction, sample_weight, group)[0].gap)


def tpr_gap(
    y: ArrayLike,
    prediction: ArrayLike,
    group: ArrayLike,
    positive: Any = None,
    *,
    sample_weight: ArrayLike | None = None,
) -> float:
    """The largest difference between groups in the true positive rate. Without `positive` it is GAP."""
    return float(Tally.tpr_gap(*_count(y, prediction, sample_weight, group, positive)))


def fpr_gap(
    y: ArrayLike,
    prediction: ArrayLike,
    group: ArrayLike,
    positive: Any = None,
    *,
    sample_weight: ArrayLike | None = None,
) -> float:
    """The largest difference between groups in the false positive rate, as an RMS over classes."""
    return float(Tally.fpr_gap(*_count(y, prediction, sample_weight, group, positive)))


def tnr_gap(
    y: ArrayLike,
    prediction: ArrayLike,
    group: ArrayLike,
    positive: Any = None,
    *,
    sample_weight: ArrayLike | None = None,
) -> float:
    """The same for the true negative rate. As TNR = 1 − FPR, it equals `fpr_gap`."""
    return fpr_gap(y, prediction, group, positive, sample_weight=sample_weight)


def equalised_odds(
    y: ArrayLike,
    prediction: ArrayLike,
    group: ArrayLike,
    positive: Any = None,
    *,
    sample_weight: ArrayLike | None = None,
) -> float:
    """The larger of the TPR and FPR gaps, in the class where that is largest. 0 is fair.

    It is undefined unless a class has both gaps.
    """
    return float(Tally.equalised_odds(*_count(y, prediction, sample_weight, group, positive)))


def demographic_parity(
    y: ArrayLike,
    prediction: ArrayLike,
    group: ArrayLike,
    positive: Any = None,
    *,
    sample_weight: ArrayLike | None = None,
) -> float:
    """The largest difference between groups in how often any one class is predicted. 0 is fair."""
    return float(
        Tally.demographic_parity(*_count(y, prediction, sample_weight, group, positive, by_cell=False))
    )


def _mean_losses(loss: ArrayLike, group: ArrayLike, weight: ArrayLike | None) -> np.ndarray:
    losses = column_of(None, loss, "loss")
    g, groups = group_codes(group, losses, [loss])
    return group_losses(as_losses(losses), g, len(groups), weights(weight, losses, [loss, group]))


def loss_gap(loss: ArrayLike, group: ArrayLike, *, sample_weight: ArrayLike | None = None) -> float:
    """ΔG: the mean loss of the first group, in sorted order, minus that of the second."""
    return float(signed_loss_gap(_mean_losses(loss, group, sample_weight)))


def loss_range(loss: ArrayLike, group: ArrayLike, *, sample_weight: ArrayLike | None = None) -> float:
    """The largest mean loss of a group minus the smallest, for any number of groups."""
    return float(spread(_mean_losses(loss, group, sample_weight)))

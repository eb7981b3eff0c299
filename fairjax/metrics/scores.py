"""The metrics as functions of a user's own labels. An undefined one is NaN.

`group` is one value per row, or a table whose rows stand for intersections. Where there is a
`positive`, it names one class, and the figure is that class's own.
"""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from fairjax.metrics.tally import Tally, group_losses, signed_loss_gap, spread
from fairjax.system.errors import InputError, unknown


def check_aligned(*columns: Any) -> None:
    if len({len(column) for column in columns}) > 1:
        raise InputError(f"The arrays differ in length: {[len(column) for column in columns]}.")
    if len(columns[0]) == 0:
        raise InputError("The arrays are empty.")
    check_same_index(*columns)


def check_same_index(*given: Any) -> None:
    """Refuse pandas objects whose indexes differ. Anything else is passed over."""
    indexes = [item.index for item in given if isinstance(item, pd.Series | pd.DataFrame)]
    if not all(index.equals(indexes[0]) for index in indexes):
        raise InputError("The pandas inputs have different indexes. Align them, or pass plain arrays.")


def codes_of(values: Any) -> tuple[np.ndarray, list[Any]]:
    """Codes in sorted order. The rows of a table count as tuples."""
    table = pd.DataFrame(values)
    if table.isna().any(axis=None):
        raise InputError(f"{table.isna().any(axis=1).sum()} rows have a missing label, prediction or group.")
    codes, names = pd.factorize(
        table.iloc[:, 0] if table.shape[1] == 1 else pd.MultiIndex.from_frame(table), sort=True
    )
    return codes, list(names)


def label_codes(*labels: Any) -> tuple[list[np.ndarray], list[Any]]:
    """Arrays of labels as arrays of shared codes, and the classes in their order."""
    arrays = [one if isinstance(one, np.ndarray) else np.asarray(one, object) for one in labels]
    # Joining numbers and strings would otherwise turn the numbers into strings.
    common = None if len({one.dtype for one in arrays}) == 1 else object
    codes, classes = codes_of(np.concatenate(arrays, axis=None, dtype=common))
    pieces = np.split(codes, np.cumsum([one.size for one in arrays])[:-1])
    return [piece.reshape(one.shape) for piece, one in zip(pieces, arrays, strict=True)], classes


def _count(y: Any, prediction: Any, group: Any = None, positive: Any = None) -> tuple[Tally, int | None]:
    """The counts, and the position of the positive class."""
    if np.ndim(y) != 1 or np.ndim(prediction) != 1:
        raise InputError("Labels and predictions must be one class per row, not scores or one-hot rows.")
    group = np.zeros(len(y)) if group is None else group
    check_aligned(y, prediction, group)
    (truth, predicted), classes = label_codes(y, prediction)
    if positive is not None and positive not in classes:
        raise unknown("positive class", positive, classes)
    g, groups = codes_of(group)
    tally = Tally.of(truth, predicted, g, (len(classes), len(groups)))
    return tally, None if positive is None else classes.index(positive)


def accuracy(y: ArrayLike, prediction: ArrayLike) -> float:
    """The share of correct predictions."""
    return float(_count(y, prediction)[0].accuracy)


def macro_f1(y: ArrayLike, prediction: ArrayLike) -> float:
    """The mean F1 of the classes that occur or are predicted."""
    return float(_count(y, prediction)[0].macro_f1)


def worst_group_accuracy(y: ArrayLike, prediction: ArrayLike, group: ArrayLike) -> float:
    """The lowest accuracy of any group."""
    return float(_count(y, prediction, group)[0].worst_group_accuracy)


def gap(y: ArrayLike, prediction: ArrayLike, group: ArrayLike) -> float:
    """GAP: the root mean square, over classes, of the largest difference in recall between groups.

    A class with rows in fewer than two groups is left out.

    >>> gap(["a", "a", "a", "a"], ["a", "a", "a", "b"], ["F", "F", "M", "M"])
    0.5
    """
    return float(_count(y, prediction, group)[0].gap)


def tpr_gap(y: ArrayLike, prediction: ArrayLike, group: ArrayLike, positive: Any = None) -> float:
    """The largest difference between groups in the true positive rate. Without `positive` it is GAP."""
    return float(Tally.tpr_gap(*_count(y, prediction, group, positive)))


def fpr_gap(y: ArrayLike, prediction: ArrayLike, group: ArrayLike, positive: Any = None) -> float:
    """The largest difference between groups in the false positive rate, as an RMS over classes."""
    return float(Tally.fpr_gap(*_count(y, prediction, group, positive)))


def tnr_gap(y: ArrayLike, prediction: ArrayLike, group: ArrayLike, positive: Any = None) -> float:
    """The same for the true negative rate. As TNR = 1 − FPR, it equals `fpr_gap`."""
    return fpr_gap(y, prediction, group, positive)


def equalised_odds(y: ArrayLike, prediction: ArrayLike, group: ArrayLike, positive: Any = None) -> float:
    """The larger of the TPR and FPR gaps, in the class where that is largest. 0 is fair."""
    return float(Tally.equalised_odds(*_count(y, prediction, group, positive)))


def demographic_parity(y: ArrayLike, prediction: ArrayLike, group: ArrayLike, positive: Any = None) -> float:
    """The largest difference between groups in how often any one class is predicted. 0 is fair."""
    return float(Tally.demographic_parity(*_count(y, prediction, group, positive)))


def _mean_losses(loss: ArrayLike, group: ArrayLike) -> np.ndarray:
    check_aligned(loss, group)
    g, groups = codes_of(group)
    return group_losses(np.asarray(loss, float), g, len(groups))


def loss_gap(loss: ArrayLike, group: ArrayLike) -> float:
    """ΔG: the mean loss of the first group, in sorted order, minus that of the second."""
    return float(signed_loss_gap(_mean_losses(loss, group)))


def loss_range(loss: ArrayLike, group: ArrayLike) -> float:
    """The largest mean loss of a group minus the smallest, for any number of groups."""
    return float(spread(_mean_losses(loss, group)))

"""The metrics of a model's scores, as functions of a user's own labels. An undefined one is NaN.

With two classes `score` is one value per row, and a high one stands for the class `score_of`: by default
1 or true. With more it is a table or a mapping with a column for each class, or a matrix if the labels
are its column numbers.
"""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from fairjax.intake.class_labels import class_names
from fairjax.intake.containers import check_aligned, is_table
from fairjax.intake.labels import spelling_key
from fairjax.intake.scores import (
    by_class_name,
    check_confidence,
    find_score_class,
    per_class,
    read_scores,
    score_columns,
)
from fairjax.metrics.arguments import class_codes, memberships, warn, weights
from fairjax.metrics.resampling import IDENTITY_AUCS, Sample
from fairjax.system.errors import InputError


def _read(
    y: Any, score: Any, score_of: Any, weight: Any, identities: Any = None
) -> tuple[Sample, np.ndarray, list[str]]:
    """The rows, their scores as those of one seed, and the identities' names."""
    labels, truth, _, classes = class_codes(y, [], [], _names(score))
    if not is_table(score) and np.ndim(score) == 2 and (width := np.shape(score)[1]) > 1:
        numbers = list(map(str, range(width)))
        if set(map(spelling_key, classes)) <= set(numbers) or len(class_names(labels)) == width:
            score = dict(zip(numbers, np.asarray(score).T, strict=True))
    named = score_columns(None, score)
    check_aligned([y, score], [labels, *named.values()])
    members, names = (None, []) if identities is None else memberships(identities, labels, [y, score])
    weight = weights(weight, labels, [y, score, identities])
    if len(classes) < 2:
        warn([f"Every row has the label {classes[0]!r}, so the scores cannot be judged."])
        code, scores = None, np.full((len(truth), 2), np.nan)
    else:
        code, columns = (
            find_score_class(score_of, classes, labels),
            [c.reset_index(drop=True) for c in named.values()],
        )
        if score_of is not None and len(classes) > 2:
            raise InputError(f"score_of needs two classes. For one against the rest, pass y == {score_of!r}.")
        given, notes = read_scores(columns, classes, code, by_class_name(named, labels)), list[str]()
        check_confidence(given, truth, code, notes)
        warn(notes)
        scores = per_class(given, code)
    sample = Sample(truth, None, (len(classes), 1), np.arange(len(truth)), weight, members, score_of=code)
    return sample, scores[None], names


def _names(score: Any) -> list[str]:
    """The columns of a matrix go by their numbers."""
    if not is_table(score) and np.ndim(score) == 2:
        return list(map(str, range(np.shape(score)[1])))
    return list(score_columns(None, score))


def _figure(name: str, *arguments: Any) -> float:
    sample, scores, _ = _read(*arguments)
    value = float(sample.values(name, sample.y[None], scores)[0])
    if name == "calibration_error" and np.isnan(value) and np.isfinite(scores).all():
        raise InputError("Calibration needs probabilities: from 0 to 1, and adding up to 1 over the classes.")
    return value


def auc(
    y: ArrayLike, score: ArrayLike, *, score_of: Any = None, sample_weight: ArrayLike | None = None
) -> float:
    """The area under the ROC curve. With more than two classes, the mean of each against the rest.

    >>> auc([0, 0, 1, 1], [0.1, 0.4, 0.35, 0.8])
    0.75
    """
    return _figure("auc", y, score, score_of, sample_weight)


def average_precision(
    y: ArrayLike, score: ArrayLike, *, score_of: Any = None, sample_weight: ArrayLike | None = None
) -> float:
    """The mean precision at the scores of the class's rows. With more classes, the mean over them."""
    return _figure("average_precision", y, score, score_of, sample_weight)


def calibration_error(
    y: ArrayLike, score: ArrayLike, *, score_of: Any = None, sample_weight: ArrayLike | None = None
) -> float:
    """The mean distance between stated probability and observed share, over ten bins of equal width.

    With more than two classes, each row's highest probability is judged.
    """
    return _figure("calibration_error", y, score, score_of, sample_weight)


def identity_aucs(
    y: ArrayLike,
    score: ArrayLike,
    identities: ArrayLike,
    *,
    score_of: Any = None,
    sample_weight: ArrayLike | None = None,
) -> pd.DataFrame:
    """A row for each identity, with its subgroup, BPSN and BNSP AUC (Borkan et al. 2019) and 95% intervals.

    `identities` has a column of 0 and 1 for each, and a row may be in several or in none.
    """
    sample, scores, names = _read(y, score, score_of, sample_weight, () if identities is None else identities)
    table: dict[str, dict[str, float]] = {}
    for name, rows, found in zip(names, sample.identity_members, sample.identity_aucs(scores), strict=True):
        table[name] = {"rows": rows.sum()}
        for figure, estimate in zip(IDENTITY_AUCS, found, strict=True):
            table[name] |= estimate.interval().columns(figure)
    return pd.DataFrame.from_dict(table, orient="index")

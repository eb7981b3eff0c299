"""Operating points: the threshold that gives a false positive rate, a recall or a precision."""

import numpy as np

from fairjax.system.errors import InputError

KINDS = ("fpr", "recall", "precision")
# Rounding never decides: 1 of 20 meets fpr=0.05.
SLACK = 1e-9
# A rate gets a note if ties leave it further from the point than this share of it.
FAR = 0.2


def parse_point(text: str) -> tuple[str, float]:
    """Return an operating point's kind and rate.

    >>> parse_point("fpr=0.05"), parse_point("recall=90%")
    (('fpr', 0.05), ('recall', 0.9))
    """
    kind, equals, number = (part.strip() for part in str(text).lower().partition("="))
    kind = "recall" if kind == "tpr" else kind
    if kind not in KINDS or not equals:
        raise InputError(
            f"--at takes fpr=RATE, recall=RATE or precision=RATE, as in --at fpr=0.05, not {text!r}."
        )
    return kind, parse_share(number, f"--at {text}")


def parse_share(text: str, place: str, most: float = 1) -> float:
    """Parse a fraction, written as 0.05, 0,05 or 5%."""
    try:
        value = float(text.removesuffix("%").replace(",", ".")) / (100 if text.endswith("%") else 1)
    except ValueError:
        value = np.nan
    if not 0 <= value <= most:
        wanted = "a fraction between 0 and 1, such as 0.05 or 5%" if most == 1 else "a number of at least 0"
        raise InputError(f"In {place}, {text!r} is not {wanted}.")
    return value


def check_reach(
    kind: str,
    value: float,
    score: np.ndarray,
    is_positive: np.ndarray,
    weight: np.ndarray | None,
    notes: list[str],
) -> None:
    """Check that a threshold can come near the point, since tied scores move together.

    A model that then flags no row, or every row, has no gap and would pass any limit on one.
    """
    weight = np.ones(len(score)) if weight is None else np.asarray(weight, float)
    score = np.asarray(score, float)
    threshold = threshold_at(kind, value, score, is_positive, weight)
    used = weight > 0
    if kind == "precision":
        return _check_precision(value, _precisions(score[used], is_positive[used], weight[used])[1])
    score, counted, weight = score[used], is_positive[used] == (kind == "recall"), weight[used]
    flagged, point = score >= threshold, f"--at {kind}={value:g}"

    def rate(rows: np.ndarray) -> float:
        return float(np.average(rows[counted], weights=weight[counted]))

    if not flagged.any() or flagged.all():
        end, tied = ("lowest", score == score.min()) if flagged.any() else ("highest", score == score.max())
        raise InputError(
            f"{point} is out of reach: it would flag {'every' if flagged.any() else 'no'} row. The rows with "
            f"the {end} score ({tied.sum():,} of {len(score):,}) move together, so the nearest {kind} is "
            f"{rate(tied != flagged):.4g}. Ask for another rate, or give scores with fewer ties."
        )
    step = weight[counted].max() / weight[counted].sum()
    if abs(rate(flagged) - value) > max(2 * step, FAR * min(value, 1 - value)):
        notes.append(f"Tied scores leave {point} at a rate of {rate(flagged):.4g}.")


def _precisions(
    score: np.ndarray, is_positive: np.ndarray, weight: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the distinct scores in rising order, and the precision of flagging from each upwards."""
    levels, level = np.unique(score, return_inverse=True)
    hits, flagged = (np.cumsum(np.bincount(level, one)[::-1])[::-1] for one in (weight * is_positive, weight))
    return levels, hits / flagged


def _check_precision(value: float, precisions: np.ndarray) -> None:
    if precisions.max() < value - SLACK:
        raise InputError(
            f"--at precision={value:g} is out of reach: the highest precision at any threshold is "
            f"{precisions.max():.4g}. Ask for less."
        )
    if precisions[0] >= value - SLACK:
        raise InputError(
            f"--at precision={value:g} would flag every row, which already has a precision of "
            f"{precisions[0]:.4g}. Ask for more."
        )


def threshold_at(
    kind: str, value: float, score: np.ndarray, is_positive: np.ndarray, weight: np.ndarray | None = None
) -> float:
    """Return the threshold at a point. It lies midway between two neighbouring scores, so ties stay whole.

    For `fpr` it is the lowest with at most that rate, and for `recall` the highest with at least that. For
    `precision` it is the lowest with at least that, or above all scores if there is none.

    >>> threshold_at("fpr", 0.5, np.array([1, 2, 3, 4]), np.array([False, True, False, True]))
    1.5
    """
    weight = np.ones(len(score)) if weight is None else np.asarray(weight, float)
    used = weight > 0
    score, counted = np.asarray(score, float)[used], np.asarray(is_positive, bool)[used] == (kind != "fpr")
    if not counted.any():
        side = "outside the class" if kind == "fpr" else "of the class"
        raise InputError(f"--at {kind} needs rows {side} that a high score stands for, and there are none.")
    if kind == "precision":
        levels, precisions = _precisions(score, counted, weight[used])
        first = np.argmax(np.append(precisions, 1) >= value - SLACK)
    else:
        levels, level = np.unique(score, return_inverse=True)
        flagged = np.append(np.cumsum(np.bincount(level, weight[used] * counted)[::-1])[::-1], 0)
        rates = flagged / flagged[0]
        first = np.argmax(rates <= value + SLACK) if kind == "fpr" else np.sum(rates >= value - SLACK) - 1
    if first == 0:
        return float(levels[0])
    above_last = np.nextafter(levels[first - 1], np.inf)
    if first == len(levels):
        return float(above_last)
    # Between neighbouring floats, or beside an infinite score, there is no middle.
    return float(np.fmax(levels[first - 1] / 2 + levels[first] / 2, above_last))

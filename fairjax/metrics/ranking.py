"""Whether a model has learnt anything: does it beat chance among the rows of one group?

Accuracy cannot say. A model that reads only the group can be accurate, and a good model of a rare
class may never beat the majority. Each statistic here is in standard errors above what shuffling the
labels within the groups would give.
"""

from typing import Any

import numpy as np

from fairjax.metrics.tally import Tally
from fairjax.system.arrays import log_softmax, namespace
from fairjax.system.doubles import in_float64
from fairjax.system.threads import side_by_side

# Several methods and settings each get a try, and their epochs were chosen on the same rows.
CLEARLY = 3.0
# A model with less `variety` is near-constant.
LEAST_VARIETY = 0.2


def ranking_evidence(logits: np.ndarray, y: np.ndarray, g: np.ndarray | None, units: np.ndarray) -> float:
    """Test the scores by ranks, with the groups as strata (van Elteren 1960), for any number of classes."""
    if not np.isfinite(logits).all():
        return 0.0
    g = np.zeros_like(y) if g is None else g  # the rows of unknown group, -1, are a stratum like any other
    surplus, variance, known = np.zeros(len(y)), 0.0, y < logits.shape[1]
    for rows in (np.flatnonzero(known & (g == group)) for group in np.unique(g)):
        if len(rows) > 1:
            sizes = np.bincount(y[rows], minlength=logits.shape[1])
            surplus[rows], of_stratum = in_float64(_stratum, logits.take(rows, axis=0), y[rows], sizes)
            variance += of_stratum
    # Rows of one unit move together, which adds to the variance.
    centred = surplus - surplus.mean()
    together = (np.bincount(np.unique(units, return_inverse=True)[1], centred) ** 2).sum()
    variance *= max(together / max((centred**2).sum(), 1e-12), 1)
    z = surplus.sum() / np.sqrt(variance) if variance > 1e-12 else 0.0
    return float(_as_t(z, known.sum() - len(np.unique(g[known])), logits.shape[1]))


def _stratum(logits: Any, y: Any, sizes: Any) -> tuple[Any, Any]:
    """Return each row's centred rank in its own class's scores, and the variance of their sum."""
    # Log-odds against the other classes would rank alike. float64 keeps confident rows apart.
    if (xp := namespace(logits)) is np:
        scores = log_softmax(logits.T.astype(float, order="C"), axis=0)
        ranks = np.stack(side_by_side(_ranks, scores, len(y)))
    else:
        from jax.scipy.stats import rankdata  # which imports all of scipy.stats

        ranks = rankdata(log_softmax(logits.T.astype(float), axis=0), axis=1)
    ranks = ranks / (len(y) + 1) - 0.5
    ranks -= xp.einsum("c,cr->r", sizes / len(y), ranks)
    variance = (ranks**2).sum(axis=1) @ sizes / (len(y) - 1)  # Hoeffding's, of a permutation
    return ranks[y, xp.arange(len(y))], variance


def _ranks(values: np.ndarray) -> np.ndarray:
    """Rank from 1, with the mean rank for ties. This is several times as fast as SciPy."""
    ranks, order = np.empty(len(values)), values.argsort()
    starts = np.flatnonzero(np.diff(values[order], prepend=-np.inf))
    sizes = np.diff(starts, append=len(values))
    ranks[order] = np.repeat(starts + (sizes + 1) / 2, sizes)
    return ranks


def decision_evidence(tally: Tally) -> np.ndarray:
    """Test the predicted classes, by their hits beyond those of guessing at each group's rates."""
    tally = _strata(tally)
    n = tally.group_rows
    true, predicted = tally.rows / n.clip(1e-9), tally.predicted / n.clip(1e-9)
    n, agreement = n[..., 0, :], np.sum(true * predicted, axis=-2)
    spread = agreement + agreement**2 - np.sum(true * predicted * (true + predicted), axis=-2)
    variance = np.sum(n**2 / (n - 1).clip(1) * spread, axis=-1)
    surplus = tally.hits.sum(axis=(-2, -1)) - np.sum(n * agreement, axis=-1)
    z = np.where(variance > 1e-9, surplus / np.sqrt(variance.clip(1e-9)), 0.0)
    return _as_t(z, (n - 1).clip(0).sum(axis=-1), tally.rows.shape[-2])


def variety(tally: Tally) -> np.ndarray:
    """Divide the predictions outside the commonest answer by the rows outside the commonest class."""
    counts = tally.whole or tally
    predicted, rows = counts.predicted.sum(axis=-1), counts.rows.sum(axis=-1)
    other_answers, other_classes = (one.sum(axis=-1) - one.max(axis=-1) for one in (predicted, rows))
    return other_answers / other_classes.clip(1e-9)


def _strata(tally: Tally) -> Tally:
    """Return columns that hold every row once, counted in rows whatever the scale of the weights."""
    names = "rows", "hits", "predicted"
    arrays = [getattr(tally.whole if tally.whole and tally.overlapping else tally, name) for name in names]
    if tally.whole and not tally.overlapping:
        for i, (name, array) in enumerate(zip(names, arrays, strict=True)):
            unknown = (getattr(tally.whole, name) - array.sum(axis=-1, keepdims=True)).clip(0)
            known = np.broadcast_to(array, unknown.shape[:-1] + array.shape[-1:])
            arrays[i] = np.concatenate([known, unknown], axis=-1)
    rows, hits, predicted = (one / tally.row_weight for one in arrays)
    return Tally(rows, hits, predicted)


def _as_t(z: Any, free_rows: Any, n_classes: int) -> np.ndarray:
    """Convert to Student's t. A dozen rows could otherwise never reach 3, even if perfectly separated."""
    free = np.maximum(free_rows, 1) * max(n_classes - 1, 1)
    return z * np.sqrt((free - 1) / np.maximum(free - z**2, 1))

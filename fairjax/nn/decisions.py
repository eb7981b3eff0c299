"""Decisions that differ from the likeliest class, and the probabilities that go with them."""

from typing import Any

import numpy as np
from jax.lax import stop_gradient

from fairjax.system.arrays import namespace

# Gains this far below a row's largest change to its probabilities count as linear, not logarithmic.
KNEE = 0.1
# The largest lead, in log-odds, of a decided class over those pooled with it. float32 can resolve it.
LEAD = 1e-4
# Each round of pooling is a step of Newton's method, so a few serve for any number of classes.
POOLING_ROUNDS = 12


def expected_gain(cells: Any, gains: Any) -> Any:
    """Return scores whose argmax is the class with the highest expected gain.

    A gain may be negative, so the scores are its arcsinh and not its logarithm. They are not
    log-probabilities: `nearest_logits` gives those.

    Args:
        cells: log p(class, group | x), [rows, classes, groups].
        gains: [2, classes, groups]. Predicting class k for a row of group g gains `gains[0, k, g]` if the
            prediction is correct, and `gains[1, k, g]` in any case.

    >>> import numpy as np
    >>> cells = np.log([[[0.5, 0.1], [0.1, 0.3]]])
    >>> expected_gain(cells, np.array([[[1, 1], [1, 2]], [[0, 0], [0, 0]]])).argmax(axis=1).tolist()
    [1]
    """
    xp = namespace(cells)
    probabilities = xp.exp(cells)
    gain = (gains[0] * probabilities + gains[1] * probabilities.sum(axis=-2, keepdims=True)).sum(axis=-1)
    knee = KNEE * xp.abs(gain - probabilities.sum(axis=-1)).max(axis=-1, keepdims=True) + 1e-9
    return xp.arcsinh(gain / (2 * knee))


def nearest_logits(logits: Any, decision: Any) -> Any:
    """Return the logits of the distribution nearest to `softmax(logits)` in which the decided class leads.

    Where that class is the likeliest, the distribution stays as it is. Elsewhere it is pooled with every
    class that is likelier than the pool's mean, and each of them gets that mean. The decided class gets a
    little more, which grows with its probability, so that the rows keep their order.

    Args:
        logits: [rows, classes].
        decision: [rows], the decided class of each row.

    >>> import numpy as np
    >>> from scipy.special import softmax
    >>> softmax(nearest_logits(np.log([[0.6, 0.3, 0.1]]), np.array([1])), axis=1).round(3).tolist()
    [[0.45, 0.45, 0.1]]
    """
    xp = namespace(logits, decision)
    decided = decision[..., None] == xp.arange(logits.shape[-1])
    # The shift cancels. Its gradient can be NaN under jit, where a recomputed logit may miss its own maximum.
    logits = logits - (logits if xp is np else stop_gradient(logits)).max(axis=-1, keepdims=True)
    odds = xp.exp(logits)
    decided_odds = xp.where(decided, odds, 0).sum(axis=-1, keepdims=True)
    if xp is np:  # most rows have nothing to pool
        pool_mean, moved = decided_odds.copy(), decided_odds[..., 0] < 1
        pool_mean[moved] = _pool_mean(odds[moved], decided[moved], decided_odds[moved])
    else:
        pool_mean = _pool_mean(odds, decided, decided_odds)
    return xp.where(decided, 0, xp.minimum(logits - xp.log(pool_mean), -LEAD * (1 + decided_odds) / 2))


def _pool_mean(odds: Any, decided: Any, mean: Any) -> Any:
    for _ in range(min(odds.shape[-1] - 1, POOLING_ROUNDS)):
        pooled = (decided | (odds > mean)).astype(odds.dtype)
        mean = (pooled * odds).sum(axis=-1, keepdims=True) / pooled.sum(axis=-1, keepdims=True)
    return mean

"""Decisions that differ from the likeliest class, and the probabilities that go with them."""

from typing import Any

from fairjax.system.arrays import namespace

# Gains this far below a row's largest change to its probabilities count as linear, not logarithmic.
KNEE = 0.1
# The most, in log-odds, by which a decided class leads those that it was pooled with. float32 shows it.
LEAD = 1e-4
# Each round of pooling is a step of Newton's method, so a few serve for any number of classes.
POOLING_ROUNDS = 12


def expected_gain(cells: Any, gains: Any) -> Any:
    """Scores whose largest is that of the class with the highest expected gain.

    `cells` is log p(class, group | x), [rows, classes, groups]. Predicting class k for a row of group g
    gains `gains[0, k, g]` if it is right, and `gains[1, k, g]` in any case. A gain may be negative, so
    the logarithm is bent near 0. The scores are not log-probabilities: `nearest_logits` gives those.

    >>> import numpy as np
    >>> cells = np.log([[[0.5, 0.1], [0.1, 0.3]]])
    >>> expected_gain(cells, np.array([[[1, 1], [1, 2]], [[0, 0], [0, 0]]])).argmax(axis=1).tolist()
    [1]
    """
    xp = namespace(cells)
    chances = xp.exp(cells)
    gain = (gains[0] * chances + gains[1] * chances.sum(axis=-2, keepdims=True)).sum(axis=-1)
    knee = KNEE * xp.abs(gain - chances.sum(axis=-1)).max(axis=-1, keepdims=True) + 1e-9
    return xp.arcsinh(gain / (2 * knee))


def nearest_logits(logits: Any, decision: Any) -> Any:
    """Return the logits of the distribution nearest to `softmax(logits)` in which the decided class leads.

    Where that class is the likeliest, the distribution stays as it is. Elsewhere it is pooled with every
    class that is likelier than the pool's mean, and each of them gets that mean. The decided class gets a
    little more, which grows with its own probability, so that the rows keep their order.

    Args:
        logits: [rows, classes].
        decision: [rows], a class for each.

    >>> import numpy as np
    >>> from scipy.special import softmax
    >>> softmax(nearest_logits(np.log([[0.6, 0.3, 0.1]]), np.array([1])), axis=1).round(3).tolist()
    [[0.45, 0.45, 0.1]]
    """
    xp, n_classes = namespace(logits, decision), logits.shape[-1]
    decided = decision[..., None] == xp.arange(n_classes)
    logits = logits - logits.max(axis=-1, keepdims=True)
    odds = xp.exp(logits)
    own = level = xp.where(decided, odds, 0).sum(axis=-1, keepdims=True)
    for _ in range(min(n_classes - 1, POOLING_ROUNDS)):
        pooled = (decided | (odds > level)).astype(odds.dtype)
        level = (pooled * odds).sum(axis=-1, keepdims=True) / pooled.sum(axis=-1, keepdims=True)
    return xp.where(decided, 0, xp.minimum(logits - xp.log(level), -LEAD * (1 + own) / 2))

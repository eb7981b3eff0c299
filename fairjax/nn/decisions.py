"""Deciding from a distribution over the class-and-group cells."""

from typing import Any

from fairjax.system.arrays import namespace

# Gains this far below a row's largest change to its probabilities count as linear, not logarithmic.
KNEE = 0.1


def expected_gain(cells: Any, gains: Any) -> Any:
    """Logits whose largest is that of the class with the highest expected gain.

    `cells` is log p(class, group | x), [rows, classes, groups]. Predicting class k for a row of group g
    gains `gains[0, k, g]` if it is right, and `gains[1, k, g]` in any case. A gain may be negative, so
    the logarithm is bent near 0. With gains of 1 and 0 the probabilities stay as they are.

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

"""Cross-fitting asks a step for the same candidates again and again, on most of the same dev rows."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np


class Predictions:
    """Each candidate's predicted classes, computed once."""

    def __init__(self) -> None:
        self._index, self._classes = np.empty(0, int), np.empty((0, 0), np.int16)

    def of(self, index: np.ndarray, each: Callable[[], Any]) -> np.ndarray:
        """Return the classes, [candidates, rows]. `each` yields the candidates' logits for `index`."""
        if not len(self._index) or not np.isin(index, self._index).all():
            classes = jax.device_get([logits.argmax(axis=1) for logits in each()])
            self._index, self._classes = index, np.array(classes, np.int16)
        order = np.argsort(self._index)
        return self._classes.take(order[np.searchsorted(self._index, index, sorter=order)], axis=1)

"""Inputs that a device has no room for. They stay on the host, in memory or in a mapped file."""

import threading
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor

import jax
import numpy as np
from jaxtyping import Array

BATCHES_AHEAD, READERS = 32, 4


@jax.tree_util.register_static
class Streamed:
    """Takes an array's place in a program, which then asks the host for the rows that it indexes.

    Any row can be asked for, so every method works. Those that are expected are read ahead of time.
    """

    def __init__(self, rows: np.ndarray):
        self._rows, self._readers, self._lock = rows, ThreadPoolExecutor(READERS), threading.Lock()
        self._upcoming: Iterator[np.ndarray] = iter(())
        self._read: dict[bytes, Future[np.ndarray]] = {}

    def __getitem__(self, index: Array) -> Array:
        result = jax.ShapeDtypeStruct(index.shape + self._rows.shape[1:], self._rows.dtype)
        return jax.pure_callback(self._serve, result, index, vmap_method="expand_dims")

    def expect(self, batches: np.ndarray) -> None:
        """Read ahead these [batches, rows], which will be asked for in this order. Padding reads row 0."""
        with self._lock:
            self._upcoming, self._read = iter(batches.clip(0)), {}
            for _ in range(BATCHES_AHEAD):
                self._read_next()

    def _read_next(self) -> None:
        if (index := next(self._upcoming, None)) is not None:
            self._read[index.tobytes()] = self._readers.submit(lambda: self._rows[index])

    def _batch(self, index: np.ndarray) -> np.ndarray:
        with self._lock:
            if ready := self._read.pop(index.tobytes(), None):
                self._read_next()
        return ready.result() if ready else self._rows[index]

    def _serve(self, index: Array) -> np.ndarray:
        batches = [self._batch(one) for one in np.asarray(index).reshape(-1, index.shape[-1])]
        return np.stack(batches).reshape(index.shape + self._rows.shape[1:])

"""Rows for a model to score, in chunks of few shapes, so that little is compiled."""

from collections.abc import Iterator
from typing import Any

import jax
import numpy as np

from fairjax.core.network import Network
from fairjax.core.tuning import FrozenStates, padded_lengths
from fairjax.system import hardware

Inputs = np.ndarray | jax.Array | tuple[np.ndarray, FrozenStates]
"""Those of all rows: features, or token ids, which may come with the frozen layers' results."""

_take = jax.jit(lambda x, rows: x[rows])
_take_begun = jax.jit(FrozenStates.take, static_argnums=2)


def rows_per_chunk(network: Network) -> int:
    return (16 if network.tuning else 512) * (16 if hardware.is_accelerator() else 1)


def chunked(
    network: Network, inputs: Inputs, index: np.ndarray
) -> tuple[Iterator[tuple[np.ndarray, Any]], np.ndarray | int]:
    """Each chunk's rows and inputs. Then where the rows `index` are among them, or how many, if they lead."""
    # A service that sends one row should not wait for a whole chunk.
    size = 1 if len(index) == 1 else rows_per_chunk(network)
    x, begun = inputs if isinstance(inputs, tuple) else (inputs, None)
    by_length = bool(network.tuning and len(index))
    order = np.argsort(padded_lengths(np.asarray(x)[index]), kind="stable") if by_length else slice(None)

    def chunk(rows: np.ndarray) -> tuple[np.ndarray, Any]:
        rows = np.resize(rows, size).astype(np.int32)
        taken = _take(x, rows) if isinstance(x, jax.Array) else x[rows]
        if not by_length:
            return rows, taken
        tokens = int(padded_lengths(taken).max())
        return rows, taken[:, :tokens] if begun is None else _take_begun(begun, rows, tokens)

    chunks = map(chunk, np.split(index[order], range(size, len(index), size)))
    return chunks, len(index) if isinstance(order, slice) else np.argsort(order)

"""Putting a fold's data on the devices. What does not fit stays on the host, or is computed again."""

import threading
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jaxtyping import Array

from fairjax.data.dataset import Fold
from fairjax.model.batch import PyTree
from fairjax.model.finetune import FrozenStates, lengths_of
from fairjax.system import hardware, progress
from fairjax.system.compiled import is_eager
from fairjax.text.batches import batched, encode
from fairjax.train.state import Data

WHOLE, BY_STREAM = PartitionSpec(), PartitionSpec("streams")
BATCHES_AHEAD, READERS = 32, 4


def local_mesh() -> Mesh:
    """Return this host's devices. Under `jax.disable_jit`, that is one."""
    return Mesh(np.array(jax.local_devices()[: 1 if is_eager() else None]), ("streams",))


def replicate(tree: PyTree) -> PyTree:
    return jax.device_put(tree, NamedSharding(local_mesh(), WHOLE))


def shared_data(fold: Fold) -> Data:
    """Copy the data to each device, but for inputs that do not fit."""

    def placed(x: Any) -> Any:
        if isinstance(x, jax.Array) or hardware.has_room(x.nbytes):
            return replicate(x)
        progress.say(f"The device has no room for {x.nbytes / 1e9:,.1f} GB of inputs, so they are streamed.")
        return Streamed(x)

    data = Data.of(fold)
    x, swapped = jax.tree.map(placed, (fold.near_x, data.swapped))
    return replicate(data.replace(x=x, swapped=swapped))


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


def frozen_states(fold: Fold, depth: int, precision: str) -> FrozenStates | None:
    """Compute the frozen layers, or return None if there are none or the device has no room for them."""
    encoder, lengths = fold.dataset.inputs.encoder, lengths_of(fold.x)
    if encoder is None or depth == 0:
        return None
    size = 4 * int(lengths.sum()) * encoder.config.width
    if not hardware.has_room(size) or size > hardware.free_host_bytes() // 2:
        progress.say(
            f"The frozen layers' results would take {size / 1e9:,.1f} GB, which does not fit, so every epoch "
            "computes them again. A lower --max-length makes them smaller."
        )
        return None
    starts, states = np.cumsum(lengths) - lengths, np.empty((lengths.sum(), encoder.config.width), np.float32)
    tokens = [ids[:length] for ids, length in zip(fold.x, lengths, strict=True)]
    with progress.bar(f"Computing {depth} frozen layers", len(states)) as advance:
        for members, padded in encode(batched([tokens], encoder.config, False), encoder, depth, precision):
            for row, of_text in zip(members, padded, strict=True):
                states[starts[row] : starts[row] + lengths[row]] = of_text[: lengths[row]]
            advance(int(lengths[members].sum()))
    return replicate(FrozenStates(states, starts.astype(np.int32), lengths.astype(np.int32), depth))  # type: ignore[arg-type]

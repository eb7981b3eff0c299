"""Running an encoder over tokens, in few shapes so that little is compiled."""

import itertools
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import jax
import numpy as np
from jaxtyping import Array

from fairjax.model.batch import PyTree
from fairjax.nn import transformer
from fairjax.nn.transformer import TransformerConfig
from fairjax.system import hardware
from fairjax.system.compiled import brief_jit
from fairjax.text.pretrained import Encoder, pad

BATCHES_AHEAD = 64

_layer = brief_jit(transformer.layer, static_argnums=(0, 1, 5))
# These two are for accelerators. On a CPU, NumPy finishes sooner than they would compile.
_embeddings = jax.jit(transformer.embeddings, static_argnums=0)
_pool = jax.jit(transformer.pool, static_argnums=2)


def padded_lengths(tokens: Sequence[np.ndarray], config: TransformerConfig) -> np.ndarray:
    lengths = np.array([len(ids) for ids in tokens])
    steps = np.where((lengths > 128) | hardware.is_accelerator(), 32, 8)
    # Beyond 512 tokens, each doubling of the length adds only eight shapes.
    steps = np.maximum(steps, 2 ** np.ceil(np.log2(lengths.clip(1))).astype(int) // 16)
    return np.minimum(-(-lengths // steps) * steps, config.positions)


Batch = tuple[list[int], np.ndarray]
"""The positions of some texts in the whole input, and their token ids or their outputs."""


def batched(
    pieces: Iterable[Sequence[np.ndarray]], config: TransformerConfig, hurried: bool
) -> Iterator[Batch]:
    """Yield batches of texts of similar length, each as soon as it is full.

    A batch's shape depends on its texts' length alone, so a vector does not depend on the other texts.
    If `hurried`, the texts of a nearly empty batch go one by one, which may change their last digits.
    """
    budget, positions = 32768 if hardware.is_accelerator() else 512, itertools.count()
    waiting: dict[int, dict[int, np.ndarray]] = {}
    filled = set()

    def batch(texts: dict[int, np.ndarray], rows: int, length: int) -> Batch:
        return list(texts), pad(list(texts.values()), rows, length)

    for tokens in pieces:
        for ids, length in zip(tokens, padded_lengths(tokens, config).tolist(), strict=True):
            waiting.setdefault(length, {})[next(positions)] = ids
            if len(waiting[length]) >= budget // length:
                filled.add(length)
                yield batch(texts := waiting.pop(length), len(texts), length)
    for length, texts in sorted(waiting.items()):
        if hurried and length not in filled and len(texts) <= min(budget // length // 2, 8):
            yield from (batch({position: ids}, 1, length) for position, ids in texts.items())
        else:
            yield batch(texts, budget // length, length)


def encode(
    batches: Iterable[Batch], encoder: Encoder, result: str | int, precision: str = "float32"
) -> Iterator[Batch]:
    """Yield each batch's members and outputs: vectors if `result` is a pooling, or states if a depth.

    The devices take turns, and work while later batches are made.
    """
    devices, on_device = jax.local_devices(), hardware.is_accelerator()

    def run(members: list[int], ids: np.ndarray, weights: PyTree) -> Batch:
        depth = result if isinstance(result, int) else None
        states: Any = hidden_states(encoder.config, weights, ids, precision, depth)
        if isinstance(result, str):
            pool: Any = _pool if on_device else transformer.pool
            states = pool(states if on_device else np.asarray(states), ids >= 0, result, weights.get("head"))
        return members, np.asarray(states)[: len(members)]

    # With two batches under way, one's matrix products fill the cores that the other leaves idle.
    threads, pending = ThreadPoolExecutor(2 * len(devices)), deque[Future[Any]]()
    try:
        for batch, device in zip(batches, itertools.cycle(devices)):
            pending.append(threads.submit(run, *batch, encoder.on_device(device, precision)))
            while pending and (pending[0].done() or len(pending) > BATCHES_AHEAD * len(devices)):
                yield pending.popleft().result()
        yield from (future.result() for future in pending)
    finally:
        threads.shutdown(cancel_futures=True)


def hidden_states(
    config: TransformerConfig,
    weights: PyTree,
    ids: np.ndarray | Array,
    precision: str = "float32",
    depth: int | None = None,
    layer: Callable[..., Array] = _layer,
) -> Array:
    """Return the states after `depth` layers, by default all. The default `layer` cannot be traced."""
    mask = ids >= 0
    # In float32, features must not depend on the device that made them.
    with jax.default_matmul_precision("highest" if precision == "float32" else "default"):
        if hardware.is_accelerator() or isinstance(ids, jax.Array):
            states = _embeddings(config, weights["embeddings"], ids)
        else:
            # Without the sharding of a layer's output, the first layer would be compiled separately.
            place = getattr(weights["embeddings"]["tokens"]["embedding"], "sharding", None)
            states = jax.device_put(transformer.embeddings(config, weights["embeddings"], ids), place)
        for n in range(depth or config.depth):
            states = layer(config, config.attention(n), weights[f"layer_{n}"], states, mask, precision)
    return states

"""Running an encoder over tokens, in few compiled shapes."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

import jax
import numpy as np
from jaxtyping import Array

from fairjax.core.batch import PyTree
from fairjax.nn import transformer
from fairjax.nn.transformer import TransformerConfig
from fairjax.text.pretrained import Encoder, pad

_embeddings = jax.jit(transformer.embeddings, static_argnums=0)
_layer = jax.jit(transformer.layer, static_argnums=(0, 1))
_pool = jax.jit(transformer.pool, static_argnums=2)


def padded_lengths(tokens: Sequence[np.ndarray], config: TransformerConfig) -> np.ndarray:
    lengths = np.array([len(ids) for ids in tokens])
    steps = np.where((lengths > 128) | (jax.default_backend() != "cpu"), 32, 8)
    return np.minimum(-(-lengths // steps) * steps, config.positions)


def encode(
    tokens: Sequence[np.ndarray], encoder: Encoder, pooling: str, hurried: bool = False
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield positions in `tokens` with their vectors, in batches of similar length.

    A batch's shape depends on its texts' length alone, so a vector does not depend on the other texts.
    If `hurried`, the texts of a nearly empty batch go one by one, which may change their last digits.
    """
    budget, buckets = 512 if jax.default_backend() == "cpu" else 32768, padded_lengths(tokens, encoder.config)
    weights, batches = encoder.on_device, []
    for length in np.unique(buckets):
        rows, bucket = max(1, budget // length), np.flatnonzero(buckets == length)
        if hurried and len(bucket) <= min(rows // 2, 8):
            rows = 1
        batches += [(bucket[start : start + rows], rows, length) for start in range(0, len(bucket), rows)]

    def run(members: np.ndarray, rows: int, length: int) -> tuple[np.ndarray, np.ndarray]:
        ids = pad([tokens[member] for member in members], rows, length)
        pooled = _pool(hidden_states(encoder.config, weights, ids), ids >= 0, pooling)
        return members, np.asarray(pooled)[: len(members)]

    # With two batches under way, one's matrix products fill the cores that the other leaves idle.
    with ThreadPoolExecutor(2) as threads:
        yield from (threads.map if len(batches) > 1 else map)(run, *zip(*batches, strict=True))


def hidden_states(config: TransformerConfig, weights: PyTree, ids: np.ndarray | Array) -> Array:
    """The last layer. One compiled layer serves all that are alike, which keeps each new length cheap."""
    mask = jax.device_put(ids >= 0)
    with jax.default_matmul_precision("highest"):  # features must not depend on the device that made them
        states = _embeddings(config, weights["embeddings"], ids)
        for number in range(config.depth):
            states = _layer(config, config.attention(number), weights[f"layer_{number}"], states, mask)
    return states

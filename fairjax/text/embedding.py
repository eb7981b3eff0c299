"""Texts to fixed features."""

import time
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jaxtyping import Array

from fairjax.core.batch import PyTree
from fairjax.intake.containers import column_of, is_table
from fairjax.nn.transformer import Embeddings, Layer, TransformerConfig, pool
from fairjax.system import progress
from fairjax.system.errors import InputError, listing, unknown
from fairjax.system.files import cache_folder, digest
from fairjax.text import cache
from fairjax.text.pretrained import DEFAULT_ENCODER, Encoder, find_encoder, pad
from fairjax.text.reading import Reading

MAX_LENGTH = 256
SECONDS_BETWEEN_SAVES = 30


def embed(
    texts: Iterable[str],
    encoder: str | Path = DEFAULT_ENCODER,
    *,
    pooling: str = "mean",
    max_length: int = MAX_LENGTH,
) -> np.ndarray:
    """One float32 vector per text, from the last layer of a pretrained transformer.

    `texts` may be a table of one column. Vectors are cached by text and encoder, so a second call,
    or an interrupted one, is cheap.
    """
    if isinstance(texts, str):
        raise InputError("embed takes a list of texts, not one string.")
    in_columns = is_table(texts) or hasattr(texts, "__array__")
    cells = column_of(None, texts if in_columns else list(texts), "texts").tolist()
    if empty := [row + 1 for row, text in enumerate(cells) if not isinstance(text, str) or not text.strip()]:
        raise InputError(f"{len(empty)} texts are empty or not strings, in rows {listing(empty, 5)}.")
    check_options(pooling, max_length)
    vectors, reading = embed_cached(cells, find_encoder(encoder), pooling, max_length)
    for note in reading.notes():
        progress.say(note)
    return vectors


def check_options(pooling: str, max_length: int) -> None:
    if pooling not in ("mean", "cls"):
        raise unknown("pooling", pooling, ("mean", "cls"))
    if max_length < 3:
        raise InputError(f"--max-length must be at least 3, not {max_length}.")


def embed_cached(
    texts: Sequence[str], encoder: Encoder, pooling: str, max_length: int
) -> tuple[np.ndarray, Reading]:
    """The vectors, and how much of each text went into them."""
    keys, first, inverse = np.unique(cache.text_keys(texts), return_index=True, return_inverse=True)
    folder = cache_folder() / "embeddings" / digest(encoder.fingerprint, pooling, max_length)
    vectors, cut = np.zeros((len(keys), encoder.config.width), np.float32), np.zeros(len(keys), bool)
    counts = np.full((len(keys), 2), -1, np.int32)
    arrays = {"vectors": vectors, "cut": cut, "tokens": counts}
    found = cache.read_into(folder, keys, arrays)

    def tokenize(rows: np.ndarray) -> list[np.ndarray]:
        tokens, cut[rows] = encoder.tokenize([texts[row] for row in first[rows]], max_length)
        counts[rows] = encoder.unknown_tokens(tokens)
        return tokens

    if len(uncounted := np.flatnonzero(found & (counts[:, 0] < 0))):
        tokenize(uncounted)
    if len(missing := np.flatnonzero(~found)):
        tokens = tokenize(missing)
        unsaved: list[int] = []
        saved_at, left = time.monotonic(), len(missing)
        with progress.bar(f"Embedding {len(missing):,} texts", sum(map(len, tokens))) as advance:
            for members, pooled in encode(tokens, encoder, pooling):
                vectors[missing[members]] = pooled
                unsaved.extend(missing[members])
                left -= len(members)
                advance(sum(len(tokens[member]) for member in members))
                if not left or time.monotonic() - saved_at > SECONDS_BETWEEN_SAVES:
                    cache.write(folder, keys[unsaved], {name: one[unsaved] for name, one in arrays.items()})
                    unsaved, saved_at = [], time.monotonic()
    return vectors[inverse], Reading(cut[inverse], counts[inverse])


def encode(
    tokens: Sequence[np.ndarray], encoder: Encoder, pooling: str
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield positions in `tokens` with their vectors, in batches of similar length.

    A batch's shape depends on its texts' length alone, so a vector does not depend on the other texts.
    """
    step, budget = (8, 512) if jax.default_backend() == "cpu" else (32, 32768)
    weights, config = jax.device_put(encoder.weights), encoder.config
    lengths = np.array([len(ids) for ids in tokens])
    steps = np.where(lengths > 128, 32, step)
    buckets = np.minimum(-(-lengths // steps) * steps, config.positions)
    batches = []
    for length in np.unique(buckets):
        rows, bucket = max(1, budget // length), np.flatnonzero(buckets == length)
        batches += [(bucket[start : start + rows], rows, length) for start in range(0, len(bucket), rows)]

    def run(members: np.ndarray, rows: int, length: int) -> tuple[np.ndarray, np.ndarray]:
        ids = pad([tokens[member] for member in members], rows, length)
        pooled = _pool(hidden_states(config, weights, ids), ids >= 0, pooling)
        return members, np.asarray(pooled)[: len(members)]

    # With two batches under way, one's matrix products fill the cores that the other leaves idle.
    with ThreadPoolExecutor(2) as threads:
        yield from threads.map(run, *zip(*batches, strict=True))


def hidden_states(config: TransformerConfig, weights: PyTree, ids: np.ndarray) -> Array:
    """The last layer. One compiled layer serves them all, which keeps each new length cheap."""
    mask = jax.device_put(ids >= 0)
    with jax.default_matmul_precision("highest"):  # features must not depend on the device that made them
        states = _run(Embeddings(config), weights["embeddings"], ids)
        for number in range(config.depth):
            states = _run(Layer(config), weights[f"layer_{number}"], states, mask)
    return states


@partial(jax.jit, static_argnums=0)
def _run(block: Embeddings | Layer, weights: PyTree, *inputs: Array) -> Any:
    return block.apply({"params": weights}, *inputs)


_pool = jax.jit(pool, static_argnums=2)

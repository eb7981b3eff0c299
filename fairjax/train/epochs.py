"""The end of an epoch on the device: tallying the dev rows, keeping the best weights, and methods' hooks."""

import math
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, Float, Int

from fairjax.data.dataset import Fold
from fairjax.metrics.tally import Tally
from fairjax.model.batch import PyTree, Scalar, cross_entropy
from fairjax.train.optimizers import evaluation_params
from fairjax.train.state import Data, TrainState
from fairjax.train.step import end_epoch, forward


def in_chunks(index: np.ndarray, size: int) -> np.ndarray:
    """Return equal chunks of at most `size` rows, padded with -1 at the very end."""
    n_chunks = math.ceil(len(index) / size)
    padded = np.pad(index, (0, -len(index) % n_chunks), constant_values=-1)
    return padded.astype(np.int32).reshape(n_chunks, -1)


def longest(fold: Fold, batches: np.ndarray) -> np.ndarray:
    """Return the tokens that each batch of texts needs."""
    return np.where(batches >= 0, fold.padded_lengths[batches], 0).max(axis=-1)


class DevRows(struct.PyTreeNode):
    chunks: Int[Array, "chunks rows"]
    columns: Float[Array, "dev columns"]
    """Each row's weight in each group or identity, and last in the whole."""
    spans: tuple[tuple[int, int, int | None], ...] = struct.field(pytree_node=False)
    """From which chunk to which the texts need how many tokens."""

    @staticmethod
    def of(fold: Fold, chunk: int, by_length: bool) -> "DevRows":
        dev = fold.split.dev
        dev = dev[np.argsort(fold.padded_lengths[dev], kind="stable")] if by_length else dev
        dataset, rows, chunks = fold.dataset, fold.rows(dev), in_chunks(dev, chunk)
        tokens = longest(fold, chunks).tolist() if by_length else [None] * len(chunks)
        spans = tuple(
            (tokens.index(one), tokens.index(one) + tokens.count(one), one) for one in dict.fromkeys(tokens)
        )
        if dataset.has_groups or dataset.membership is None:
            members = rows.g[:, None] == np.arange(dataset.shape[1])
        else:
            members = dataset.membership[rows.index]
        columns = np.column_stack([members, np.ones(len(rows), bool)]) * rows.weight[:, None]
        return DevRows(chunks, columns, spans)  # type: ignore[arg-type]


def tally_dev(data: Data, dev: DevRows, state: TrainState) -> tuple[Scalar, Float[Array, "classes columns"]]:
    """Return the mean loss, and the weight of the rows that are predicted correctly."""
    each = [forward(data.replace(tokens=tokens), state, dev.chunks[a:b]) for a, b, tokens in dev.spans]
    batch, output = jax.tree.map(lambda *parts: jnp.concatenate(parts), *each)
    size, weight = len(dev.columns), dev.columns[:, -1]
    # A class that the model lacks has a loss of 0 in every epoch, so it favours none.
    loss = jnp.sum(cross_entropy(batch, output)[:size] * weight) / weight.sum()
    right = batch.y * (output.logits.argmax(axis=-1) == data.y[batch.index])[:, None]
    return loss, jnp.matmul(right[:size].T, dev.columns, precision="highest")


def dev_metrics(perfect: Tally, hits: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return accuracy, GAP and the worst cell's recall, from what `tally_dev` counted.

    `perfect` is the tally of the dev rows' own labels.
    """
    trained = hits.shape[-2]
    unseen = [(0, 0)] * (hits.ndim - 2) + [(0, len(perfect.rows) - hits.shape[-2]), (0, 0)]
    hits = np.pad(hits.astype(float), unseen)
    accuracy = hits[..., -1].sum(axis=-1) / (perfect.whole or perfect).rows.sum()
    tally = Tally(perfect.rows, hits[..., :-1], hits[..., :-1])
    return accuracy, tally.gap, np.fmin.reduce(tally.tpr[..., :trained, :], axis=(-2, -1))


def close_epoch(data: Data, dev: DevRows, train: Array, state: TrainState, ended: Array) -> TrainState:
    """Run the methods' `end_epoch`, if the run's epoch has ended."""
    new = end_epoch(data, dev.chunks, state, train)
    return state.replace(method_states=_where(ended, new, state.method_states))


def keep_best(state: TrainState, best_params: PyTree, is_best: Array) -> PyTree:
    return _where(is_best, evaluation_params(state), best_params)


def _where(condition: Array, new: PyTree, old: PyTree) -> PyTree:
    return jax.tree.map(partial(jnp.where, condition), new, old)

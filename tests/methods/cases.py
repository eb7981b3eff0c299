"""Hand-made batches, on which hooks are called directly. That compiles no training program."""

import jax
import numpy as np

from fairjax import Batch, Output, Rows, Setup, Step


def rows_of(counts, unknown=0):
    """Shuffled rows with these counts, [classes, groups], then some of class 0 and unknown group."""
    counts = np.array(counts)
    cells = np.random.default_rng(0).permutation(np.repeat(np.arange(counts.size), counts.ravel()))
    y, g = np.divmod(cells, counts.shape[1])
    y, g = np.append(y, [0] * unknown).astype(int), np.append(g, [-1] * unknown).astype(int)
    return Rows(np.arange(len(y)), np.ones(len(y), np.float32), y, g)


def setup_of(rows, positive=None, x=None, membership=None):
    classes, groups = (tuple("abcd"[: codes.max() + 1]) for codes in (rows.y, rows.g))
    names = () if membership is None else tuple("uvwxyz"[: membership.shape[1]])
    identities = {"identities": names, "membership": membership, "has_groups": len(groups) > 1}
    return Setup(len(rows), classes, groups, positive, 4, lambda: x, print, **identities)


def batch_of(rows, padded=(), x=None):
    """All the rows as one batch, in which those at the positions `padded` are padding."""
    valid, n_groups = ~np.isin(rows.index, padded), rows.g.max() + 1
    y = np.eye(rows.y.max() + 1, dtype=np.float32)[rows.y]
    g = np.where(rows.g[:, None] >= 0, np.eye(n_groups)[rows.g], 1 / n_groups).astype(np.float32)
    return Batch(x, y, g, rows.weight * valid, valid, valid & (rows.g >= 0), rows.index)


def random_output(rows):
    rng = np.random.default_rng(1)
    return Output(*(rng.normal(size=(len(rows), n)).astype(np.float32) for n in (4, rows.y.max() + 1)))


def output_with_losses(rows, losses):
    """Logits whose cross-entropy is the given one, per row."""
    right, n_classes = np.exp(-np.asarray(losses))[:, None], rows.y.max() + 1
    chances = np.where(np.eye(n_classes)[rows.y], right, (1 - right) / (n_classes - 1))
    return Output(None, np.log(chances).astype(np.float32))


def first_step(method, rows, **options):
    key = jax.random.key(0)
    return Step(method.init(rows, setup_of(rows, **options), key), key)


def call(method, hook, step, *arguments):
    """A hook under `jit`, which compiles once where eager mode would for every operation."""
    return _call(method, hook, step.state, step.key, *arguments)


@jax.jit(static_argnums=1)
def _call(method, hook, state, key, *arguments):
    return getattr(method, hook)(Step(state, key), *arguments)

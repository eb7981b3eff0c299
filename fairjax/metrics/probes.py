"""Leakage: how well a probe recovers the group from hidden vectors."""

from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.optimize import minimize

from fairjax.intake.containers import column_of
from fairjax.intake.matrices import as_matrix
from fairjax.intake.roles import ColumnSpec
from fairjax.metrics.arguments import group_codes, needed, read_arrays, warn
from fairjax.system.errors import unknown

HIDDEN_LAYERS = {"linear": (), "mlp": (100,)}
ITERATIONS = 150
MOST_ROWS = 20_000
HELD_OUT_EVERY = 3

Layers = list[Any]
"""Each a matrix whose last row is the bias."""


def leakage(
    hidden: ArrayLike, group: ArrayLike, probe: str = "linear", *, held_out: ArrayLike | None = None
) -> float:
    """Return the probe's balanced accuracy on rows that it was not fitted on. Chance is 1 / groups.

    Args:
        hidden: [rows, width] vectors.
        group: Each row's group.
        probe: `linear` is a logistic regression; `mlp` has a hidden layer of 100 ReLUs.
        held_out: True for the rows to score. By default, a seeded third of each group.
    """
    if probe not in HIDDEN_LAYERS:
        raise unknown("probe", probe, HIDDEN_LAYERS)
    x = as_matrix(hidden, "The hidden vectors")
    beside = [(hidden, pd.Series(range(len(x)), name="hidden"))]
    if held_out is not None:
        beside.append((held_out, held_out := column_of(None, held_out, "held_out")))
    roles = read_arrays(ColumnSpec(label=range(len(x)), group=needed(group)), "hidden", beside)
    g, groups = group_codes(roles)
    rng = np.random.default_rng(0)
    order = rng.permutation(len(g))
    scored = np.zeros(len(g), bool) if held_out is None else np.array(held_out, bool)
    if held_out is None:
        scored[order[np.argsort(g[order], kind="stable")][::HELD_OUT_EVERY]] = True
    fitted = order[~scored[order]][:MOST_ROWS]
    if (unmet := scored & ~np.isin(g, g[fitted])).any():  # their recall would be 0, as if nothing leaked
        warn([f"{unmet.sum():,} held-out rows are left out: no fitted row has their group."])
        scored &= ~unmet
    if len(np.unique(g[scored])) < 2:
        return np.nan

    # One scale for all axes: scaling each alone would blow up the rounding noise on an erased one.
    centre = x[fitted].mean(axis=0)
    x = (x - centre) / (np.sqrt(np.mean((x[fitted] - centre) ** 2)) or np.float32(1))
    layers = _fit(x[fitted], g[fitted], (x.shape[1], *HIDDEN_LAYERS[probe], len(groups)), rng)
    right = _logits(layers, x[scored]).argmax(axis=1) == g[scored]
    return float(np.mean([right[g[scored] == code].mean() for code in np.unique(g[scored])]))


def _logits(layers: Layers, x: Any) -> Any:
    for number, layer in enumerate(layers):
        x = (x * (x > 0) if number else x) @ layer[:-1] + layer[-1]
    return x


def _fit(x: np.ndarray, g: np.ndarray, widths: tuple[int, ...], rng: np.random.Generator) -> Layers:
    """Fit a probe by L-BFGS, with all groups weighing the same and a unit normal prior on kernels."""
    import jax  # only here, so that the other metrics start without it
    from jax.flatten_util import ravel_pytree

    counts = np.bincount(g)
    weight = len(g) / np.count_nonzero(counts) / counts[g]
    target = np.eye(widths[-1], dtype=np.float32)[g] * weight.astype(np.float32)[:, None]
    start, unravel = ravel_pytree([rng.normal(0, (n + 1) ** -0.5, (n + 1, m)) for n, m in pairwise(widths)])

    @jax.jit
    @jax.value_and_grad
    def loss(flat: jax.Array, x: jax.Array, target: jax.Array) -> jax.Array:
        layers = unravel(flat)
        prior = sum((layer[:-1] ** 2).sum() for layer in layers) / 2
        return (prior - (target * jax.nn.log_softmax(_logits(layers, x))).sum()) / len(x)

    data = jax.device_put((x, target))
    found = minimize(
        lambda flat: [np.asarray(part, float) for part in loss(flat, *data)],
        np.asarray(start, float),
        jac=True,
        method="L-BFGS-B",
        options={"maxiter": ITERATIONS},
    )
    return jax.device_get(unravel(found.x))

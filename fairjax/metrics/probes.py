"""Leakage: how well a probe recovers the group from hidden vectors."""

from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import minimize
from scipy.special import log_softmax

from fairjax.metrics.scores import check_aligned, codes_of
from fairjax.system.errors import InputError, unknown

HIDDEN_LAYERS = {"linear": (), "mlp": (100,)}
ITERATIONS = 150
MOST_ROWS = 20_000
HELD_OUT_EVERY = 3

Layers = list[tuple[np.ndarray, np.ndarray]]


def leakage(
    hidden: ArrayLike, group: ArrayLike, probe: str = "linear", *, held_out: ArrayLike | None = None
) -> float:
    """The probe's balanced accuracy on rows that it was not fitted on. Chance is 1 / groups.

    Args:
        hidden: [rows, width] vectors.
        group: Each row's group.
        probe: `linear` is a logistic regression; `mlp` has a hidden layer of 100 ReLUs.
        held_out: True for the rows to score. By default, a seeded third of each group.
    """
    if probe not in HIDDEN_LAYERS:
        raise unknown("probe", probe, HIDDEN_LAYERS)
    check_aligned(hidden, group, *([] if held_out is None else [held_out]))
    x, (g, groups) = np.asarray(hidden, np.float32), codes_of(group)
    if x.ndim != 2 or not np.isfinite(x).all():
        raise InputError("The hidden vectors must be a [rows, width] matrix of finite numbers.")
    rng = np.random.default_rng(0)
    order = rng.permutation(len(g))
    scored = np.zeros(len(g), bool) if held_out is None else np.asarray(held_out, bool)
    if held_out is None:
        scored[order[np.argsort(g[order], kind="stable")][::HELD_OUT_EVERY]] = True
    fitted = order[~scored[order]][:MOST_ROWS]
    if min(len(np.unique(g[rows])) for rows in (fitted, scored)) < 2:
        return np.nan

    # One scale for all axes: scaling each alone would blow up the rounding noise on an erased one.
    centre = x[fitted].mean(axis=0)
    x = (x - centre) / (np.sqrt(np.mean((x[fitted] - centre) ** 2)) or np.float32(1))
    layers = _fit(x[fitted], g[fitted], (x.shape[1], *HIDDEN_LAYERS[probe], len(groups)), rng)
    right = _activations(layers, x[scored])[-1].argmax(axis=1) == g[scored]
    return float(np.mean([right[g[scored] == code].mean() for code in np.unique(g[scored])]))


def _activations(layers: Layers, x: np.ndarray) -> list[np.ndarray]:
    """Each layer's input, and then the logits."""
    values = [x]
    for number, (kernel, bias) in enumerate(layers, 1):
        output = values[-1] @ kernel + bias
        values.append(output if number == len(layers) else np.maximum(output, 0))
    return values


def _fit(x: np.ndarray, g: np.ndarray, widths: tuple[int, ...], rng: np.random.Generator) -> Layers:
    """L-BFGS on the cross-entropy, with all groups weighing the same and a unit normal prior on kernels."""
    shapes = [(inputs + 1, outputs) for inputs, outputs in pairwise(widths)]
    counts = np.bincount(g)
    weight = (len(g) / np.count_nonzero(counts) / counts[g]).astype(np.float32)[:, None]
    target = np.eye(widths[-1], dtype=np.float32)[g]

    def unpack(flat: np.ndarray) -> Layers:
        pieces = np.split(flat.astype(np.float32), np.cumsum([np.prod(shape) for shape in shapes])[:-1])
        matrices = [piece.reshape(shape) for piece, shape in zip(pieces, shapes, strict=True)]
        return [(matrix[:-1], matrix[-1]) for matrix in matrices]

    def loss_and_gradient(flat: np.ndarray) -> tuple[float, np.ndarray]:
        layers = unpack(flat)
        *inputs, logits = _activations(layers, x)
        log_p = log_softmax(logits, axis=1)
        loss = -(weight * target * log_p).sum(dtype=float) + sum((k**2).sum() for k, _ in layers) / 2
        error, gradients = weight * (np.exp(log_p) - target), []
        for (kernel, _), value in zip(layers[::-1], inputs[::-1], strict=True):
            gradients.append(np.vstack([value.T @ error + kernel, error.sum(axis=0)]))
            if value is not x:
                error = (error @ kernel.T) * (value > 0)
        return loss / len(g), np.concatenate(gradients[::-1], axis=None, dtype=float) / len(g)

    start = np.concatenate([rng.normal(0, shape[0] ** -0.5, shape) for shape in shapes], axis=None)
    found = minimize(loss_and_gradient, start, jac=True, method="L-BFGS-B", options={"maxiter": ITERATIONS})
    return unpack(found.x)

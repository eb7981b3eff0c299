"""Weighted multinomial logistic regression within a subspace, for probes and refitted heads.

It minimises Σ_i w_i·CE_i + (ridge/2)·‖kernel‖², as scikit-learn does with C = 1/ridge. L-BFGS runs
in whitened coordinates, since the units of a hidden layer are so correlated that it would otherwise
need hundreds of passes over the rows. Everything here can be batched with `vmap`.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import struct
from jaxtyping import Array, Float

# The whitened gradient's norm at which to stop: far below its sampling noise, and above float32's.
TOLERANCE = 2e-3
MOST_STEPS = 200
# A typical p·(1 − p), by which the loss's curvature falls short of the covariance.
CURVATURE = 0.1

matmul = partial(jnp.matmul, precision="highest")


class Linear(struct.PyTreeNode):
    """logits = x @ kernel.T + bias."""

    kernel: Float[Array, "classes inputs"]
    bias: Float[Array, " classes"]


class Problem(struct.PyTreeNode):
    """Labels and weights for some inputs, and what all fits to them share."""

    targets: Float[Array, "classes rows"]
    """One-hot, times weights that sum to 1."""
    mean: Float[Array, " inputs"]
    covariance: Float[Array, "inputs inputs"]
    ridge: Array


@partial(jax.jit, static_argnames="n_classes")
def pose(x: Array, labels: Array, weight: Array, n_classes: int, ridge: float = 1.0) -> Problem:
    """Set up a regression. Rows of weight 0 are ignored, whatever their label."""
    total = jnp.maximum(weight.sum(), 1e-6)
    share = weight / total
    mean = matmul(share, x)
    scaled = (x - mean) * jnp.sqrt(share)[:, None]
    targets = jax.nn.one_hot(labels, n_classes, dtype=x.dtype, axis=0) * share
    # With two classes the kernel is ±v/2, and the usual penalty is on v.
    return Problem(targets, mean, matmul(scaled.T, scaled), (2 if n_classes == 2 else 1) * ridge / total)


@jax.jit
def fit(x: Array, problem: Problem, projection: Array, start: Linear) -> tuple[Linear, Array]:
    """Return the best model on `x @ projection`, and its mean loss. The projection must be orthogonal.

    The search begins at the model in the subspace whose logits are nearest to those of `start`.
    """
    covariance = CURVATURE * problem.covariance
    # The floor keeps the matrix positive definite in float32. It affects only the speed.
    floor = (problem.ridge + 2e-6 * jnp.trace(covariance)) * jnp.eye(len(covariance), dtype=x.dtype)
    factor = jnp.linalg.cholesky(matmul(projection, matmul(covariance, projection)) + floor)
    whitening = jax.scipy.linalg.solve_triangular(factor, projection, lower=True)

    def unwhiten(point: Linear) -> Linear:
        kernel = matmul(matmul(point.kernel, whitening), projection)
        return Linear(kernel, point.bias / CURVATURE**0.5 - matmul(kernel, problem.mean))

    def loss(point: Linear) -> Array:
        model = unwhiten(point)
        # Not `kernel @ x.T`: under vmap, XLA would copy x in every iteration.
        logits = jnp.einsum("ci,ri->cr", model.kernel, x, precision="highest") + model.bias[:, None]
        log_p = jax.nn.log_softmax(logits, axis=0)
        return problem.ridge / 2 * jnp.sum(model.kernel**2) - jnp.sum(problem.targets * log_p)

    first = Linear(
        matmul(matmul(start.kernel, covariance + floor), whitening.T),
        (start.bias + matmul(start.kernel, problem.mean)) * CURVATURE**0.5,
    )
    best, value = _minimise(loss, first)
    return unwhiten(best), value


def _minimise(loss: Callable[[Linear], Array], first: Linear) -> tuple[Linear, Array]:
    """Minimise by L-BFGS, halving a step until it lowers the loss.

    Each iteration is one pass over the rows.
    """
    lbfgs, evaluate = optax.scale_by_lbfgs(), jax.value_and_grad(loss)

    def unfinished(carried: Any) -> Array:
        steps, size, (_, _, gradient, _, _) = carried
        return (steps < MOST_STEPS) & (size > 1e-4) & (optax.tree.norm(gradient) > TOLERANCE)

    def try_step(carried: Any) -> Any:
        steps, size, kept = carried
        point, value, _, direction, memory = kept
        point = optax.tree.add_scale(point, -size, direction)
        new_value, gradient = evaluate(point)
        tried = (point, new_value, gradient, *lbfgs.update(gradient, memory, point))
        better = new_value < value
        return steps + 1, jnp.where(better, 1.0, size / 2), optax.tree.where(better, tried, kept)

    # With no direction and an infinite loss, the first step only evaluates `first`.
    steep, still = optax.tree.ones_like(first), optax.tree.zeros_like(first)
    unknown = (first, jnp.float32(jnp.inf), steep, still, lbfgs.init(first))
    point, value, *_ = jax.lax.while_loop(unfinished, try_step, (0, 1.0, unknown))[2]
    return point, value


def zeros(n_classes: int, n_inputs: int) -> Linear:
    return Linear(np.zeros((n_classes, n_inputs), np.float32), np.zeros(n_classes, np.float32))  # type: ignore[arg-type]

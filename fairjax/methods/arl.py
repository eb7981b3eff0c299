"""Adversarially reweighted learning (Lahoti et al. 2020). It never reads the group.

An adversary f(x, y) = sigmoid(w_y·x + b_y) looks for regions where the model does badly. Row i weighs

    (1 + f_i / mean f) / 2

and the adversary climbs the weighted loss that the model descends. Being linear, it cannot pick out
single noisy rows. The division by 2, which the paper lacks, keeps the mean weight at 1. The
adversary starts at zero, where all rows weigh alike, in place of the paper's warm-up.
"""

import jax
import jax.numpy as jnp
import optax
from flax import struct
from jaxtyping import Array, Float, Int, PRNGKeyArray

from fairjax.core.method import Batch, Method, Output, PyTree, Rows, Setup, Step
from fairjax.core.parts import Space, setting
from fairjax.methods.cells import share_of
from fairjax.nn.transformer import pool

ADAM = optax.scale_by_adam()


class Adversary(struct.PyTreeNode):
    params: PyTree
    moments: PyTree


class Arl(Method):
    rank = 10  # after other weights, whose sum it keeps

    adversary_lr: float = setting(
        0.01, "the adversary's learning rate", low=0, search=Space(1e-4, 0.3, log=True)
    )

    def init(self, rows: Rows, setup: Setup, key: PRNGKeyArray) -> Adversary:
        width = setup.features().shape[1]
        params = {"w": jnp.zeros((width, setup.n_classes)), "b": jnp.zeros(setup.n_classes)}
        return Adversary(params, ADAM.init(params))

    def variables(self, step: Step, index: Int[Array, " rows"]) -> PyTree:
        return step.state.params

    def weigh(self, step: Step, batch: Batch, output: Output) -> Float[Array, " rows"]:
        x = pool(batch.x["states"], batch.x["mask"], "mean") if isinstance(batch.x, dict) else batch.x
        # A fine-tuned encoder must not learn to hide rows from the adversary.
        scores = jax.lax.stop_gradient(x) @ step.variables["w"] + step.variables["b"]
        # f, scaled so that its largest value is 1: the ratio is the same, and cannot become 0 / 0.
        log_f = jnp.where(batch.weight > 0, jax.nn.log_sigmoid(jnp.sum(batch.y * scores, axis=1)), -1e30)
        f = jnp.exp(log_f - jax.lax.stop_gradient(log_f.max()))
        return batch.weight * (1 + share_of(f * batch.weight.sum(), batch.weight @ f)) / 2

    def update(self, step: Step, batch: Batch, output: Output, gradient: PyTree) -> Adversary:
        direction, moments = ADAM.update(gradient, step.state.moments)
        return Adversary(optax.tree.add_scale(step.state.params, self.adversary_lr, direction), moments)

"""Adversarially reweighted learning (Lahoti et al. 2020). It never reads the group.

An adversary f(x, y) = sigmoid(w_y·x + b_y) looks for regions where the model does badly. Row i weighs

    (1 + f_i / mean f) / 2

and the adversary maximises the weighted loss that the model minimises. A linear adversary cannot pick
out single noisy rows. The division by 2, which the paper lacks, keeps the mean weight at 1. The
adversary starts at zero, where all weights are equal, in place of the paper's warm-up.

With `depth` above 0, x and the one-hot y first go through that many ReLU layers.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float, PRNGKeyArray

from fairjax import Batch, Method, Output, Rows, Setup, Space, Step, setting
from fairjax.losses import share_of
from fairjax.nn import Dense, pool
from fairjax.parts.settings import Entry


class Arl(Method):
    rank = 10  # after other weights, whose sum it keeps

    adversary_lr: float = setting(
        0.01, "the adversary's learning rate", low=0, search=Space(1e-4, 0.3, log=True)
    )
    depth: int = setting(0, "the adversary's hidden layers", low=0, high=8, implied=0)
    width: int = setting(
        32,
        "the adversary's units per hidden layer",
        low=1,
        high=16384,
        implied=32,
        acts_if=("arl.depth", bool),
    )

    def init_own_params(self, rows: Rows, setup: Setup, key: PRNGKeyArray) -> dict[str, Any]:
        size, layers = setup.features().shape[1], {}
        for n in range(self.depth):
            inputs = jnp.zeros((1, self.width if n else size + setup.n_classes), jnp.float32)
            layers[f"layer_{n}"] = Dense(self.width).init(jax.random.fold_in(key, n), inputs)
        shape = self.width if self.depth else size, setup.n_classes
        return {"w": np.zeros(shape, np.float32), "b": np.zeros(setup.n_classes, np.float32), **layers}

    def own_optimizer(self) -> optax.GradientTransformation:
        return optax.adam(-self.adversary_lr)  # gradient ascent on the model's loss

    def weigh(self, step: Step, batch: Batch, output: Output) -> Float[Array, " rows"]:
        x = pool(batch.x["states"], batch.x["mask"], "mean") if isinstance(batch.x, dict) else batch.x
        # A fine-tuned encoder must not learn to hide rows from the adversary.
        x = jax.lax.stop_gradient(jnp.hstack([x, batch.y]) if self.depth else x)
        for n in range(self.depth):
            layer: Any = Dense(self.width)
            x = jax.nn.relu(layer.apply(step.own_params[f"layer_{n}"], x))
        scores = x @ step.own_params["w"] + step.own_params["b"]
        # f, scaled so that its largest value is 1: the ratio is the same, and cannot become 0 / 0.
        log_f = jnp.where(batch.weight > 0, jax.nn.log_sigmoid(jnp.sum(batch.y * scores, axis=1)), -1e30)
        f = jnp.exp(log_f - jax.lax.stop_gradient(log_f.max()))
        return batch.weight * (1 + share_of(f * batch.weight.sum(), batch.weight @ f)) / 2


ENTRIES = {
    "arl": Entry(
        Arl().over(adversary_lr=(0.001, 0.01, 0.1)),
        "An adversary reweights the rows, without seeing groups",
        "Lahoti et al. 2020",
        trains_on_groups=False,
    ),
}

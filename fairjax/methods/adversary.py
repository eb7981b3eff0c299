"""Adversarial training: ADV (Li, Baldwin and Cohn 2018) and DADV (Han, Baldwin and Cohn 2021).

k discriminators predict the group from the last hidden layer, with an Adam of their own:

    the model minimises          CE_y − (strength / k)·Σ_j CE_g,j
    discriminator i minimises    CE_g,i + diversity·Σ_{j≠i} ‖Ĥ_i Ĥ_jᵀ‖²_F / B²

Ĥ_i is its last layer on the B rows, each scaled to length 1. Row weights scale CE_y alone.

Discriminators that also see the class gain nothing from what the class says about the group, so
they aim at equal opportunity rather than at parity (Han, Baldwin and Cohn 2022, "Towards Equal
Opportunity Fairness through Adversarial Learning"). Rows of unknown group count in CE_y only (Han,
Baldwin and Cohn 2021, "Decoupling Adversarial Training for Fair NLP").
"""

import math
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import optax
from flax import struct
from jaxtyping import Array, PRNGKeyArray

from fairjax.core.method import Batch, Method, Output, PyTree, Rows, Scalar, Setup, Step
from fairjax.core.parts import Setting, Space, setting
from fairjax.methods.adversary_nets import Discriminator, Evidence, difference_loss, group_loss

ADAM = optax.scale_by_adam()


class Discriminators(struct.PyTreeNode):
    params: PyTree
    moments: PyTree


class Adversary(Method):
    name: ClassVar[str] = "adv"

    strength: float = setting(1.0, "λ: the adversarial loss's weight", low=0, search=Space(1e-4, 1e2, True))
    count: int = setting(1, "discriminators", low=1, high=32, search=Space(1, 8))
    width: int = setting(256, "a discriminator's units per layer", low=1, search=Space(64, 1024, True))
    diversity: float = setting(0.0, "the difference loss's weight", low=0, search=Space(1e-5, 1e5, True))
    lr: float = setting(1e-3, "the discriminators' learning rate", low=0)
    sees_class: str = setting(
        "no",
        "how discriminators see the class: as a further input, or through a first layer per class",
        choices=("no", "input", "projectors"),
    )
    schedule: str = setting(
        "step", "train the discriminators a step per batch, or after each epoch", choices=("step", "epoch")
    )
    epochs: int = setting(60, "with schedule=epoch: the most discriminator epochs each time", low=1)
    patience: int = setting(5, "with schedule=epoch: their epochs without improvement on dev", low=1)
    batch_size: int = setting(1024, "with schedule=epoch: their rows per step", low=1)

    def settings(self) -> dict[str, Setting]:
        """A search leaves a lone adversary alone: otherwise it would turn ADV into DADV."""
        lone = ("count", "diversity") if self.count == 1 else ()
        return {f: replace(one, search=None) if f in lone else one for f, one in super().settings().items()}

    @property
    def network(self) -> Discriminator:
        return Discriminator(self.width, self.sees_class)

    def init(self, rows: Rows, setup: Setup, key: PRNGKeyArray) -> Discriminators:
        return _init(self.network, self.count, (setup.hidden, setup.n_classes, setup.n_groups), key)

    def penalty(self, step: Step, batch: Batch, output: Output) -> Scalar:
        return -self.strength * self._mean_loss(step.state, Evidence.of(batch, output))

    def update(self, step: Step, batch: Batch, output: Output, gradient: PyTree) -> Discriminators:
        # The forward pass here is that of `penalty`, and XLA computes it once.
        return step.state if self.uses_epochs else self._learn(step.state, Evidence.of(batch, output))

    @property
    def uses_epochs(self) -> bool:
        return self.schedule == "epoch"

    def end_epoch(self, step: Step, train: tuple[Batch, Output], dev: tuple[Batch, Output]) -> Discriminators:
        """The paper's schedule: epochs on the frozen hidden vectors, keeping the best on dev."""
        if not self.uses_epochs:
            return step.state

        def unfinished(carried: Any) -> Array:
            epoch, _, (best_epoch, _, _) = carried
            return epoch < jnp.minimum(self.epochs, best_epoch + self.patience)

        def one_more(carried: Any) -> Any:
            epoch, state, best = carried
            state = self._learn_epoch(state, Evidence.of(*train), jax.random.fold_in(step.key, epoch))
            loss = self._mean_loss(state, Evidence.of(*dev))
            return epoch + 1, state, optax.tree.where(loss < best[1], (epoch + 1, loss, state), best)

        _, _, (_, _, best) = jax.lax.while_loop(
            unfinished, one_more, (0, step.state, (0, jnp.inf, step.state))
        )
        return best

    def _mean_loss(self, state: Discriminators, seen: Evidence) -> Scalar:
        return group_loss(seen, self.network.apply_all(state.params, seen)[1]).mean()

    def _learn(self, state: Discriminators, seen: Evidence) -> Discriminators:
        def loss(params: PyTree) -> Scalar:
            # Counting each pair once gives every discriminator the gradient of its own objective.
            last, logits = self.network.apply_all(params, seen)
            return group_loss(seen, logits).sum() + self.diversity * difference_loss(last, seen.known)

        direction, moments = ADAM.update(jax.grad(loss)(state.params), state.moments)
        lr = self.lr * seen.known.any()  # momentum alone should not move them
        return Discriminators(optax.tree.add_scale(state.params, -lr, direction), moments)

    def _learn_epoch(self, state: Discriminators, seen: Evidence, key: PRNGKeyArray) -> Discriminators:
        n_rows = len(seen.known)
        n_steps = math.ceil(n_rows / self.batch_size)
        order = jnp.pad(jax.random.permutation(key, n_rows), (0, -n_rows % n_steps), constant_values=-1)

        def one_step(state: Discriminators, index: Array) -> tuple[Discriminators, None]:
            rows = jax.tree.map(lambda leaf: leaf[index], seen)
            return self._learn(state, rows.replace(known=rows.known & (index >= 0))), None

        return jax.lax.scan(one_step, state, order.reshape(-1, n_steps).T)[0]


@partial(jax.jit, static_argnums=(0, 1, 2))
def _init(
    network: Discriminator, count: int, sizes: tuple[int, int, int], key: PRNGKeyArray
) -> Discriminators:
    hidden, y, g = (jnp.zeros((1, size)) for size in sizes)
    params = network.init_all(key, count, Evidence(hidden, y, g, jnp.ones(1, bool)))
    return Discriminators(params, ADAM.init(params))

"""Adversarial training: ADV (Li, Baldwin and Cohn 2018) and DADV (Han, Baldwin and Cohn 2021).

k discriminators predict the group from the last hidden layer, with a separate Adam:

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
import numpy as np
import optax
from jaxtyping import Array, PRNGKeyArray

from fairjax import Batch, Method, Output, Rows, Setup, Space, Step, setting
from fairjax.losses import adversarial_loss, difference_loss
from fairjax.nn import Discriminator
from fairjax.parts.settings import Entry
from fairjax.system.compiled import setup_jit

BatchAndOutput = tuple[Batch, Output]
BY_EPOCH = "adv.schedule", "epoch".__eq__


class Adversary(Method):
    name: ClassVar[str] = "adv"

    strength: float = setting(1.0, "λ: the adversarial loss's weight", low=0, search=Space(1e-4, 1e2, True))
    count: int = setting(1, "discriminators", low=1, high=32, search=Space(1, 8))
    width: int = setting(256, "a discriminator's units per layer", low=1, search=Space(64, 1024, True))
    diversity: float = setting(
        0.0,
        "the difference loss's weight",
        low=0,
        search=Space(1e-5, 1e5, True),
        acts_if=("adv.count", lambda count: count > 1),
    )
    lr: float = setting(1e-3, "the discriminators' learning rate", low=0)
    sees_class: str = setting(
        "no",
        "how discriminators see the class: as a further input, or through one or both layers per class",
        choices=("no", "input", "projectors", "networks"),
    )
    schedule: str = setting(
        "step", "train the discriminators a step per batch, or after each epoch", choices=("step", "epoch")
    )
    epochs: int = setting(
        60, "with schedule=epoch: the most discriminator epochs each time", low=1, acts_if=BY_EPOCH
    )
    patience: int = setting(
        5, "with schedule=epoch: their epochs without improvement on dev", low=1, acts_if=BY_EPOCH
    )
    batch_size: int = setting(1024, "with schedule=epoch: their rows per step", low=1, acts_if=BY_EPOCH)

    def settings(self) -> dict[str, Any]:
        """Return the settings. With one discriminator, a search keeps `count`, or ADV would become DADV."""
        lone = ("count", "diversity") if self.count == 1 else ()
        return {f: replace(one, search=None) if f in lone else one for f, one in super().settings().items()}

    @property
    def uses_epochs(self) -> bool:
        return self.schedule == "epoch"

    def init(self, rows: Rows, setup: Setup, key: PRNGKeyArray) -> Any:
        """Return the discriminators and their `opt_state` under the paper's schedule, or else None."""
        if not self.uses_epochs:
            return None
        params = self._init_params(setup, key)
        return params, self.own_optimizer().init(params)

    def init_own_params(self, rows: Rows, setup: Setup, key: PRNGKeyArray) -> Any:
        return None if self.uses_epochs else self._init_params(setup, key)

    def penalty(self, step: Step, batch: Batch, output: Output) -> Array:
        params = step.state[0] if self.uses_epochs else step.own_params
        return -self.strength * self.judge(params, batch, output)[0].mean()

    def own_loss(self, step: Step, batch: Batch, output: Output) -> Array:
        # The forward pass here is that of `penalty`, and XLA computes it once.
        return self._discriminators_loss(step.own_params, batch, output)

    def own_optimizer(self) -> optax.GradientTransformation:
        adam = optax.adam(self.lr)

        def update(gradient: Any, opt_state: Any, params: Any = None) -> Any:
            # A batch with no known group has no gradient, and momentum alone should move no parameter.
            updates, opt_state = adam.update(gradient, opt_state)
            return optax.tree.scale(gradient["params"]["head"]["bias"].any(), updates), opt_state

        return optax.GradientTransformation(adam.init, update)

    def end_epoch(self, step: Step, train: BatchAndOutput, dev: BatchAndOutput) -> Any:
        """Train the discriminators on frozen hidden vectors, and keep their best state on dev."""
        if not self.uses_epochs:
            return step.state

        def unfinished(carried: Any) -> Array:
            epoch, _, (best_epoch, _, _) = carried
            return epoch < jnp.minimum(self.epochs, best_epoch + self.patience)

        def one_more(carried: Any) -> Any:
            epoch, state, best = carried
            state = self._train_epoch(state, jax.random.fold_in(step.key, epoch), train)
            loss = self.judge(state[0], *dev)[0].mean()
            return epoch + 1, state, optax.tree.where(loss < best[1], (epoch + 1, loss, state), best)

        _, _, (_, _, best) = jax.lax.while_loop(
            unfinished, one_more, (0, step.state, (0, jnp.inf, step.state))
        )
        return best

    def judge(self, params: Any, batch: Batch, output: Output) -> tuple[Array, Array]:
        """Return each discriminator's loss, and their difference loss, on the rows of known group."""
        network: Any = Discriminator(batch.g.shape[1], self.width, self.sees_class)
        last, logits = jax.vmap(network.apply, in_axes=(0, None, None))(params, output.hidden, batch.y)
        return adversarial_loss(logits, batch.g, batch.group_known), difference_loss(last, batch.group_known)

    def _discriminators_loss(self, params: Any, batch: Batch, output: Output) -> Array:
        group_losses, overlap = self.judge(params, batch, output)
        return group_losses.sum() + self.diversity * overlap

    def _init_params(self, setup: Setup, key: PRNGKeyArray) -> Any:
        network = Discriminator(setup.n_groups, self.width, self.sees_class)
        sizes = setup.hidden, setup.n_classes
        each = [_init_one(network, sizes, key, np.uint32(number)) for number in range(self.count)]
        return jax.tree.map(lambda *leaves: np.stack(leaves), *each)

    def _train_epoch(self, start: Any, key: PRNGKeyArray, train: BatchAndOutput) -> Any:
        n_rows = len(train[0].valid)
        n_steps = math.ceil(n_rows / self.batch_size)
        order = jnp.pad(jax.random.permutation(key, n_rows), (0, -n_rows % n_steps), constant_values=-1)

        def one_step(state: Any, index: Array) -> tuple[Any, None]:
            batch, output = jax.tree.map(lambda leaf: leaf[index], train)
            batch = batch.replace(group_known=batch.group_known & (index >= 0))
            gradient = jax.grad(self._discriminators_loss)(state[0], batch, output)
            updates, opt_state = self.own_optimizer().update(gradient, state[1])
            return (optax.apply_updates(state[0], updates), opt_state), None

        return jax.lax.scan(one_step, start, order.reshape(-1, n_steps).T)[0]


@partial(setup_jit, static_argnums=(0, 1))
def _init_one(network: Discriminator, sizes: tuple[int, int], key: PRNGKeyArray, number: Array) -> Any:
    hidden, y = (jnp.zeros((1, size), jnp.float32) for size in sizes)
    return network.init(jax.random.fold_in(key, number), hidden, y)


def _entry(summary: str, citation: str, **settings: Any) -> Entry:
    return Entry(Adversary(**settings).over(strength=(0.3, 1.0, 3.0)), summary, citation, uses_groups=True)


ENTRIES = {
    "adv": _entry("An adversary that predicts the group", "Li, Baldwin and Cohn 2018"),
    "dadv": _entry(
        "Several adversaries, kept orthogonal", "Han, Baldwin and Cohn 2021", count=3, diversity=1.0
    ),
    "eo-adv": _entry(
        "An adversary that also sees the class", "Han, Baldwin and Cohn 2022b", sees_class="networks"
    ),
}

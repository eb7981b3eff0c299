"""The adversary's network."""

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float

from fairjax.nn.layers import Dense
from fairjax.system.errors import InputError, unknown

SEES_CLASS = ("no", "input", "projectors", "networks")


class Discriminator(nn.Module):
    """Two ReLU layers that predict the group. A call returns the last layer and the group logits.

    `jax.vmap` over its weights gives several, in the shapes that `losses.adversarial_loss` and
    `losses.difference_loss` take.

    >>> import jax
    >>> (last, logits), _ = Discriminator(n_groups=2).init_with_output(jax.random.key(0), jnp.ones((5, 3)))
    >>> last.shape, logits.shape
    ((5, 256), (5, 2))
    """

    n_groups: int
    width: int = 256
    sees_class: str = "no"
    """`no`; `input`, for the class as a further input; `projectors`, for a first layer per class; or
    `networks`, for both layers per class, whose output is added to that of the shared ones."""

    @nn.compact
    def __call__(
        self, hidden: Float[Array, "rows hidden"], labels: Float[Array, "rows classes"] | None = None
    ) -> tuple[Float[Array, "rows width"], Float[Array, "rows groups"]]:
        if self.sees_class not in SEES_CLASS:
            raise unknown("value of sees_class", self.sees_class, SEES_CLASS)
        first, of_class = Dense(self.width, name="first")(hidden), None
        if self.sees_class != "no":
            if labels is None or labels.ndim != 2:
                raise InputError("A discriminator that sees the class takes the labels as one-hot rows.")
            if self.sees_class == "input":
                first += Dense(self.width, name="class")(labels)
            elif self.sees_class == "projectors":
                first += self._per_class(hidden, labels, "projectors")
            else:
                inner = nn.relu(self._per_class(hidden, labels, "first_per_class"))
                of_class = nn.relu(self._per_class(inner, labels, "second_per_class"))
        last = nn.relu(Dense(self.width, name="second")(nn.relu(first)))
        last = last if of_class is None else last + of_class
        return last, Dense(self.n_groups, name="head")(last)

    @nn.nowrap
    def _per_class(self, x: Array, labels: Array, name: str) -> Float[Array, "rows width"]:
        """Pass each row through the dense layer of its class."""
        every = Dense(labels.shape[1] * self.width, name=name)(x)
        return jnp.sum(labels[:, :, None] * every.reshape(*labels.shape, self.width), axis=1)

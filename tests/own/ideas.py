"""A researcher's parts, in a module that `--code` can import."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax

import fairjax


class Bottleneck(nn.Module):
    beta: float = 0.1
    size: int = 4

    @nn.compact
    def __call__(self, x, train):
        mean = nn.Dense(self.size)(nn.BatchNorm(use_running_average=not train, momentum=0.5)(x))
        self.sow("losses", "norm", self.beta * jnp.sum(mean**2, axis=1))
        noise = 0.1 * jax.random.normal(self.make_rng("dropout"), mean.shape) if train else 0
        return jnp.tanh(mean + noise)


class Sharpen(fairjax.PostHoc):
    """Has candidates, and code that runs at prediction."""

    most: float = 1.0

    def candidates(self, model, fitted, dev):
        for lean in np.linspace(-self.most, self.most, 5):
            yield fairjax.Adjustment(learnt={"lean": [0, lean]}, details={"lean": lean})

    def apply(self, learnt, output, group):
        return 2 * output.logits + learnt["lean"]


def worst(y, probabilities, group):
    """Often above 1, unlike the built-in metrics."""
    loss = -np.log(probabilities[np.arange(len(y)), y])
    return max(loss[(y == c) & (group == g)].mean() for c in range(2) for g in range(2))


def accuracy_of_first_group(y, probabilities, group):
    return np.mean((probabilities.argmax(axis=1) == y)[group == 0])


bottleneck = fairjax.module(Bottleneck, beta=[0.001, 0.1])
sgd = fairjax.optimizer(
    lambda lr, steps, momentum: optax.sgd(optax.cosine_decay_schedule(lr, steps), momentum), momentum=0.9
)

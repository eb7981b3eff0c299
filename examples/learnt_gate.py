"""A gate that learns how far each group's encoder should differ from the shared one.

Han, Baldwin and Cohn (2022) fix the gate at a row's group. Here each group learns its own mix of the experts,
and a penalty on the mix's entropy decides how sharp it gets. The data is generated.
"""

import flax.linen as nn
import jax.numpy as jnp

import fairjax


class LearntGate(nn.Module):
    experts: int = 3
    width: int = 32

    @nn.compact
    def __call__(self, x, group, train):
        mix = nn.softmax(nn.Dense(self.experts, use_bias=False, name="gate")(group))
        self.sow("intermediates", "mix", mix)
        each = nn.tanh(nn.DenseGeneral((self.experts, self.width))(x))
        shared = nn.tanh(nn.Dense(self.width)(x))
        return jnp.hstack([shared, jnp.einsum("re,rew->rw", mix, each)])


def sharp(batch, output, strength):
    mix = output.sown["mix"]
    entropy = batch.mean(-jnp.sum(mix * jnp.log(mix + 1e-9), axis=1))
    return strength * entropy, {"entropy": entropy}


learnt = "rw-eo" + fairjax.module(LearntGate) + fairjax.penalty(sharp, strength=[0, 0.1])
results = fairjax.compare(
    fairjax.generate(train=4000, dev=1000, test=4000),
    {"gate": "gate+rw-eo", "learnt gate": learnt},
    settings={"lr": 3e-3, "width": 32, "depth": 1},
    seeds=3,
    baseline="gate",
)
print(results)
print("Each group's mix:", nn.softmax(results.model("learnt gate").params["encoder"]["gate"]["kernel"]))

"""An ablation of DMix's geometry: a swept curvature, a learnt one, and a distance of our own.

Every row shares DMix's partner search and learnt ratios, so each changes one thing. The data is generated.
"""

import jax.numpy as jnp

import fairjax


def manhattan(u, v):
    return jnp.abs(u - v).sum()


results = fairjax.compare(
    fairjax.generate(train=2000, dev=1000, test=4000),
    dict.fromkeys(["dmix", "swept", "learnt", "manhattan"], "dmix-cross"),
    settings={
        "lr": 3e-3,
        "width": 32,
        "dmix.threshold": 0.6,
        "swept:dmix.curvature": [0.1, 10],
        "learnt:dmix.learn_curvature": True,
        "manhattan:dmix.distance": manhattan,
    },
    seeds=3,
    baseline="dmix",
)
print(results)
history = results.history.query("method == 'learnt'")
print(history.pivot(index="epoch", columns="seed", values="dmix.curvature").round(2))

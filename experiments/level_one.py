"""Gate + reweighting + three adversaries + DMix across groups, from plain functions and optax alone.

The best fair classifier for this generated data has 75.8% accuracy and GAP 0.
"""

import jax
import jax.numpy as jnp
import numpy as np
import optax

from fairjax import geometry, losses, nn

SEEDS_PER_DEVICE, STEPS, BATCH = 4, 1000, 128
encoder, head = nn.Gated(nn.MLP(width=32, dropout=0.1)), nn.Dense(2)
discriminator = nn.Discriminator(n_groups=2, width=32)


def draw(seed: int, size: int, cells: list[float]) -> tuple[jax.Array, jax.Array, jax.Array]:
    rng = np.random.default_rng(seed)
    y, g = np.divmod(rng.choice(4, size, p=cells), 2)
    x = rng.normal(size=(size, 32))
    x[:, :2] += np.stack([0.7 * (2 * y - 1), 2 * g - 1], axis=1)
    rotation = np.linalg.qr(np.random.default_rng(0).normal(size=(32, 32)))[0]
    return jnp.asarray(x @ rotation), jnp.asarray(y), jnp.asarray(g)


def forward(model: dict, x: jax.Array, mix: jax.Array, key: jax.Array | None = None) -> tuple:
    hidden = encoder.apply(model["encoder"], x, mix, key is not None, key)
    return hidden, head.apply(model["head"], hidden)


def train(key: jax.Array, data: tuple, test: tuple) -> tuple[jax.Array, jax.Array]:
    (x, y, g), keys = data, jax.random.split(key, 4)
    mix, weights = nn.gate_mix(g, 2), losses.balancing_weights(y, g, "eo", n_classes=2, n_groups=2)
    centre, scale = geometry.centre_and_scale(x)
    hidden, first = encoder.init_with_output(keys[0], x[:1], mix[:1])
    model = {"encoder": first, "head": head.init(keys[1], hidden)}
    rivals = jax.vmap(discriminator.init, (0, None))(jax.random.split(keys[2], 3), hidden)
    adam = optax.adam(optax.cosine_decay_schedule(2e-3, STEPS))

    def loss(params: tuple, key: jax.Array) -> jax.Array:
        (model, rivals), (row_key, partner_key, dropout_key) = params, jax.random.split(key, 3)
        i = jax.random.randint(row_key, (BATCH,), 0, len(x))
        points = (x[i] - centre) / scale  # partners come from the batch
        ratios = geometry.ratio_matrix(geometry.distance_matrix(points, points, fast=True))
        eligible = geometry.eligible_partners(ratios, 0.5, geometry.allowed_pairs(g[i], "cross"))
        columns, found = geometry.sample_partners(partner_key, eligible)
        j, ratio = i[columns[:, 0]], (jnp.take_along_axis(ratios, columns, axis=1) * found)[:, 0]
        groups = losses.mix(mix[i], mix[j], ratio)
        hidden, logits = forward(model, losses.mix(x[i], x[j], ratio), groups, dropout_key)
        task = losses.mixed_cross_entropy(logits, y[i], y[j], ratio, weights[i], weights[j])

        # Each side descends its own objective, and holds the other still.
        judge, hold = jax.vmap(discriminator.apply, (0, None)), jax.lax.stop_gradient
        fooled = losses.adversarial_loss(judge(hold(rivals), hidden)[1], groups).mean()
        last, guesses = judge(rivals, hold(hidden))
        caught = losses.adversarial_loss(guesses, groups).sum() + losses.difference_loss(last)
        return task - 0.1 * fooled + caught

    def step(state: tuple, key: jax.Array) -> tuple[tuple, None]:
        change, moments = adam.update(jax.grad(loss)(state[0], key), state[1])
        return (optax.apply_updates(state[0], change), moments), None

    start = (model, rivals), adam.init((model, rivals))
    ((model, _), _), _ = jax.lax.scan(step, start, jax.random.split(keys[3], STEPS))
    logits = forward(model, test[0], nn.gate_mix(test[2], 2))[1]
    return jnp.mean(logits.argmax(axis=1) == test[1]), losses.gap(logits, *test[1:], n_groups=2)


def main() -> tuple[np.ndarray, np.ndarray]:
    data, test = draw(1, 20_000, [0.4, 0.1, 0.1, 0.4]), draw(2, 40_000, [0.25] * 4)
    keys = jax.random.split(jax.random.key(0), (jax.local_device_count(), SEEDS_PER_DEVICE))
    over_seeds = jax.pmap(jax.vmap(train, (0, None, None)), in_axes=(0, None, None))
    accuracy, gap = (100 * np.ravel(figure) for figure in over_seeds(keys, data, test))
    print(f"{len(gap)} seeds: accuracy {accuracy.mean():.1f} ± {accuracy.std(ddof=1):.1f}%, ", end="")
    print(f"GAP {gap.mean():.1f} ± {gap.std(ddof=1):.1f}%")
    return accuracy, gap


if __name__ == "__main__":
    main()

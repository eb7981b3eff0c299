"""The plain losses, against formulas and other libraries, and under JAX's transformations."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from sklearn.metrics import log_loss
from sklearn.utils.class_weight import compute_sample_weight

from fairjax import InputError, losses, metrics

RNG = np.random.default_rng(0)
Y, OTHER, G = RNG.integers(3, size=(3, 60))
LOGITS = (RNG.normal(size=(60, 3)) + np.eye(3)[Y] * (1 + G[:, None])).astype("f")
W, W_OTHER, RATIO = RNG.random((3, 60)).astype("f")
GROUPED = {"labels": Y, "groups": G, "n_groups": 3}


def approx(expected, **tolerance):
    return pytest.approx(np.asarray(expected), **tolerance)


def test_weighted_cross_entropy_is_scikit_learns():
    expected = log_loss(Y, jax.nn.softmax(LOGITS), sample_weight=W) * W.mean()
    for labels in (Y, np.eye(3)[Y]):
        assert losses.weighted_cross_entropy(LOGITS, labels, W) == approx(expected, rel=1e-5)
    half = losses.weighted_cross_entropy(LOGITS, Y, W, where=np.arange(60) < 30)
    assert half == approx(losses.weighted_cross_entropy(LOGITS[:30], Y[:30], W[:30]), rel=1e-5)


def test_mixed_cross_entropy_weighs_each_label_by_its_own_row():
    own, other = (optax.softmax_cross_entropy_with_integer_labels(LOGITS, y) for y in (Y, OTHER))
    expected = np.mean((1 - RATIO) * W * own + RATIO * W_OTHER * other)
    assert jax.jit(losses.mixed_cross_entropy)(LOGITS, Y, OTHER, RATIO, W, W_OTHER) == approx(
        expected, rel=1e-5
    )


def test_balancing_weights_under_jit():
    weigh = jax.jit(losses.balancing_weights, static_argnames=("objective", "n_classes", "n_groups"))
    np.testing.assert_allclose(
        weigh(Y, G, "jb", n_classes=3, n_groups=3), compute_sample_weight("balanced", 3 * Y + G), 1e-5
    )
    y, g = np.repeat([[0, 0, 1, 1, 1], [0, 1, 0, 1, -1]], [400, 100, 100, 400, 1], axis=1)
    weights = weigh(y, g, "eo", n_classes=2, n_groups=2, positive=1)
    assert weights[np.array([0, 400, 500, 600, 1000])].tolist() == approx([1, 1, 2.5, 0.625, 1])


@pytest.mark.parametrize("size", [60, 7])
def test_the_jitted_gap_is_the_metric_also_with_empty_cells(size):
    found = jax.jit(losses.gap, static_argnames="n_groups")(LOGITS, **GROUPED, where=np.arange(60) < size)
    assert found == approx(metrics.gap(Y[:size], LOGITS[:size].argmax(axis=1), G[:size]), abs=1e-6)


def test_with_one_group_gap_is_undefined_and_the_smooth_one_has_no_gradient():
    assert np.isnan(losses.gap(LOGITS, Y, 0 * G, n_groups=3))
    value, gradient = jax.jit(jax.value_and_grad(lambda z: losses.smooth_gap(z, Y, 0 * G, n_groups=3)))(
        LOGITS
    )
    assert value == 0 and not gradient.any()


def test_the_smooth_gap_tends_to_gap_and_descending_it_closes_the_gap():
    smooth = jax.jit(jax.value_and_grad(lambda z, t: losses.smooth_gap(z, **GROUPED, temperature=t)))
    assert smooth(LOGITS, 1e-4)[0] == approx(losses.gap(LOGITS, **GROUPED), abs=1e-4)
    logits = LOGITS
    for _ in range(100):
        logits = logits - 3 * smooth(logits, 1.0)[1]
    assert smooth(logits, 1.0)[0] < smooth(LOGITS, 1.0)[0] / 5


def test_a_code_that_is_too_large_gives_nan_and_not_a_fair_figure():
    assert np.isnan(
        [losses.weighted_cross_entropy(LOGITS, Y + 1), losses.smooth_gap(LOGITS, Y, G + 1, n_groups=3)]
    ).all()
    assert losses.weighted_mean(jnp.array([1, jnp.nan]), where=np.array([True, False])) == 1


def test_the_adversarial_loss_leaves_out_unknown_groups():
    stacked, known = np.stack([LOGITS, -LOGITS]), np.arange(60) % 3 > 0
    expected = [log_loss(G[known], jax.nn.softmax(one[known])) for one in stacked]
    np.testing.assert_allclose(losses.adversarial_loss(stacked, np.where(known, G, -1)), expected, rtol=1e-5)


@pytest.mark.parametrize(
    "loss",
    [
        lambda z, y, g: losses.gap_penalty(z, y, g, n_groups=3),
        lambda z, y, g: losses.mmd_penalty(z, y, g, n_groups=3),
        lambda z, y, g: losses.contrastive_loss(z, y),
        lambda z, y, g: losses.difference_loss(jnp.stack([z, z**2])),
    ],
)
def test_penalties_take_codes_or_one_hot_rows_under_vmap_and_grad(loss):
    stacked = np.stack([LOGITS, 2 * LOGITS + 1])
    values, gradients = jax.jit(jax.vmap(jax.value_and_grad(loss), (0, None, None)))(stacked, Y, G)
    assert values[1] == approx(jax.jit(loss)(stacked[1], np.eye(3)[Y], np.eye(3)[G]), rel=1e-4)
    assert np.isfinite(gradients).all() and np.abs(gradients).max() > 0


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: losses.cross_entropy(LOGITS, Y[:, None]), r"not int32 of shape \(60, 1\)"),
        (lambda: losses.cross_entropy(LOGITS, W), "must be integer codes"),
        (lambda: losses.weighted_cross_entropy(LOGITS, Y, W[:, None]), "one value per row"),
        (lambda: losses.gap(Y, Y, G, n_groups=3), "as one-hot rows"),
        (lambda: losses.gap(LOGITS, Y, G), "n_groups="),
        (lambda: losses.smooth_gap(LOGITS, Y, G[:, None]), "groups must be integer codes"),
        (lambda: losses.cross_entropy(LOGITS[:, :1], 0 * Y), "a column for each class"),
        (lambda: losses.cross_entropy(LOGITS, Y[:1]), r"codes, \[60\]"),
        (lambda: losses.balancing_weights(Y, G, n_groups=3), "n_classes="),
    ],
)
def test_a_shape_that_would_broadcast_is_refused(call, message):
    with pytest.raises(InputError, match=message):
        call()


@pytest.mark.parametrize(("shape", "ratios"), [((4,), (4,)), ((4, 3), ()), ((4, 3, 2), (4,))])
@pytest.mark.parametrize("derivative", [jax.jacfwd, jax.jacrev, jax.hessian])
def test_the_derivatives_of_mix_are_those_of_its_formula(shape, ratios, derivative):
    def formula(own, partner, ratio):
        share = jnp.reshape(ratio, (-1,) + (1,) * (own.ndim - 1))
        return (1 - share) * own + share * partner

    rng = np.random.default_rng(0)
    given = [jnp.asarray(rng.random(size)) for size in (shape, shape, ratios)]
    found, expected = (derivative(one, (0, 1, 2))(*given) for one in (losses.mix, formula))
    jax.tree.map(lambda *pair: np.testing.assert_allclose(*pair, atol=1e-6), found, expected)


def test_whole_numbers_can_be_mixed_at_a_learnt_ratio():
    slope = jax.grad(lambda ratio: losses.mix(jnp.array([1, 2]), jnp.array([4, 0]), ratio).sum())
    assert slope(jnp.full(2, 0.5)).tolist() == [3, -2]

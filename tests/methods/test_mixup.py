import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

from fairjax import Batch, Output, Step, cross_entropy
from fairjax.methods.mixup import Mixup, blend, symmetric_beta


def batch(x, y, g, weight, valid=None):
    valid = np.ones(len(y), bool) if valid is None else np.array(valid)
    known = valid & (np.array(g) >= 0)
    return Batch(x, np.eye(3)[y], np.eye(2)[g], np.array(weight) * valid, valid, known, np.arange(len(y)))


def test_the_loss_weighs_each_label_by_its_own_row():
    rng, ratio = np.random.default_rng(0), np.array([0.3, 0.9, 0.5, 0.5])
    own = batch(rng.normal(size=(4, 5)), [0, 1, 2, 0], [0, 1, 0, 0], [5, 1, 0, 1], [True, True, True, False])
    other = batch(rng.normal(size=(4, 5)), [1, 2, 0, 1], [1, -1, 0, 0], [0.5, 3, 0, 2])
    output = Output(None, rng.normal(size=(4, 3)))
    mixed = jax.jit(blend)(own, other, ratio)
    first, second = (rows.weight * cross_entropy(rows, output) for rows in (own, other))
    expected = ((1 - ratio) * first + ratio * second)[:3].mean()
    np.testing.assert_allclose(mixed.mean(cross_entropy(mixed, output)), expected, rtol=1e-6)
    np.testing.assert_allclose(mixed.x[0], 0.7 * own.x[0] + 0.3 * other.x[0], atol=1e-6)
    np.testing.assert_allclose(mixed.y.sum(axis=1), 1)
    np.testing.assert_allclose(mixed.g[0], [0.7, 0.3])
    assert mixed.group_known.tolist() == [True, False, True, False]
    assert np.isfinite(jax.jit(jax.grad(lambda m: blend(own, other, m).y[:, 0].sum()))(ratio)).all()


def test_token_states_mix_under_the_union_of_the_masks_without_their_padding():
    short = {"states": np.array([[[4.0], [99], [99]]]), "mask": np.array([[True, False, False]])}
    long = {"states": np.array([[[8.0], [8], [99]]]), "mask": np.array([[True, True, False]])}
    mixed = blend(batch(short, [0], [0], [1]), batch(long, [1], [1], [1]), np.array([0.25])).x
    assert mixed["states"].ravel().tolist() == [5, 2, 0]
    assert mixed["mask"].tolist() == [[True, True, False]]


@pytest.mark.parametrize("alpha", [0.01, 0.4, 1.0, 4.0])
def test_the_sampler_without_a_loop_gives_the_draws_of_jax(alpha):
    key = jax.random.key(1)
    found = jax.jit(symmetric_beta, static_argnums=2)(key, alpha, 5000)
    np.testing.assert_allclose(found, jax.random.beta(key, alpha, alpha, [5000]), atol=1e-4)


def test_mixup_draws_beta_ratios_and_uniform_training_partners():
    size, training = 4000, jnp.array([2, 5, 7])

    def fetch(index):
        return own.replace(x=jnp.column_stack([jnp.ones(size), index]))

    own = batch(np.zeros((size, 2)), [0] * size, [0] * size, [1] * size)
    mixed = Mixup(alpha=2.0).transform(Step(training, jax.random.key(0), fetch=fetch), own)
    ratio, scaled_partner = np.asarray(mixed.x).T
    assert stats.kstest(ratio, stats.beta(2, 2).cdf).pvalue > 1e-3
    assert stats.kstest(ratio, stats.beta(1, 1).cdf).pvalue < 1e-3
    partners, counts = np.unique((scaled_partner / ratio).round(), return_counts=True)
    assert partners.tolist() == [2, 5, 7]
    assert stats.chisquare(counts).pvalue > 1e-3

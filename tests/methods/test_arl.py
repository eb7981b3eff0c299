from dataclasses import replace

import jax
import numpy as np
import optax
import pytest
from scipy.special import expit

import fairjax
from fairjax.methods.arl import Arl
from tests.methods.cases import batch_of, output_with_losses, rows_of, setup_of

ROWS = rows_of([[40, 10], [10, 40]])
MINORITY = ROWS.y != ROWS.g
X = (np.random.default_rng(0).normal(size=(100, 3)) + 4 * (ROWS.g[:, None] - 0.5) * [1, 0, 0]).astype("f")
OUTPUT = output_with_losses(ROWS, np.where(MINORITY, 1.5, 0.3))
METHOD = Arl(0.1)


@jax.jit
def weights(params, batch, method=METHOD):
    return method.weigh(fairjax.Step(None, None, own_params=params), batch, OUTPUT)


@jax.jit
def climb(params, moments, batch, method=METHOD):
    losses = fairjax.cross_entropy(batch, OUTPUT)
    gradient = jax.grad(lambda params: (weights(params, batch, method) * losses).mean())(params)
    change, moments = method.own_optimizer().update(gradient, moments)
    return optax.apply_updates(params, change), moments


def test_the_weights_are_the_papers_halved():
    params = {"w": np.random.default_rng(1).normal(size=(3, 2)), "b": np.array([0.5, -1.0])}
    f = expit(X @ params["w"] + params["b"])[ROWS.index, ROWS.y]
    np.testing.assert_allclose(weights(params, batch_of(ROWS, x=X)), (1 + 100 * f / f.sum()) / 2, 1e-5)


def test_it_keeps_the_sum_of_other_weights_even_when_the_sigmoid_underflows():
    batch = batch_of(replace(ROWS, weight=np.where(MINORITY, 2.5, 0.625).astype("f")), padded=[0], x=X)
    weighed = np.asarray(weights({"w": np.ones((3, 2)), "b": np.full(2, -500.0)}, batch))
    assert weighed.sum() == pytest.approx(batch.weight.sum(), rel=1e-5)
    assert weighed[0] == 0


def test_the_adversary_finds_the_minorities_without_being_given_groups():
    batch = batch_of(ROWS, x=X).replace(g=None, group_known=None)
    params = METHOD.init_own_params(ROWS, setup_of(ROWS, x=X), None)
    moments = METHOD.own_optimizer().init(params)
    for _ in range(60):
        params, moments = climb(params, moments, batch)
    weighed = np.asarray(weights(params, batch))
    assert weighed[MINORITY].mean() > 4 * weighed[~MINORITY].mean()


def test_under_fine_tuning_it_reads_the_mean_of_the_real_tokens():
    params = {"w": np.eye(3, 2), "b": np.zeros(2)}
    tokens = {
        "states": np.stack([X - 1, X + 1, X**2], axis=1),
        "mask": np.tile([True, True, False], (100, 1)),
    }
    np.testing.assert_allclose(*(weights(params, batch_of(ROWS, x=x)) for x in (tokens, X)), 1e-5)


def test_only_an_adversary_with_hidden_layers_finds_minorities_on_both_sides():
    def ratio(method):
        params = method.init_own_params(ROWS, setup_of(ROWS, x=x), jax.random.key(0))
        moments = METHOD.own_optimizer().init(params)
        for _ in range(60):
            params, moments = climb(params, moments, batch, method)
        weighed = np.asarray(weights(params, batch, method))
        return np.sort(weighed[MINORITY])[:8].mean() / weighed[~MINORITY].mean()

    x = np.zeros((100, 3), np.float32)
    for label in (0, 1):
        x[MINORITY & (ROWS.y == label), 0] = [-3, 3] * 5
    batch = batch_of(ROWS, x=x)
    assert ratio(METHOD) < 1.5 < 4 < ratio(Arl(0.01, depth=2))

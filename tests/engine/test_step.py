import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import fairjax
from tests.helpers import QUICK, quick


def test_steps_equal_a_plain_loop_with_optax(small):
    run = fairjax.stepper(small, "rw-eo", settings=QUICK | {"dropout": 0})
    state, x = run.init(), small.inputs.array
    weight = np.where(small.y == small.g, 0.25 / 0.4, 0.25 / 0.1)

    @jax.jit
    @jax.value_and_grad
    def plain(params, x, y, weight):
        for layer in params["encoder"].values():
            x = jnp.tanh(x @ layer["kernel"].T + layer["bias"])
        logits = x @ params["head"]["kernel"].T + params["head"]["bias"]
        return jnp.mean(weight * optax.softmax_cross_entropy_with_integer_labels(logits, y))

    adam, params = optax.adam(QUICK["lr"]), state.params
    opt_state, update = adam.init(params), jax.jit(adam.update)
    for index in run.batches(epoch=0)[:5]:
        rows = index[index >= 0]
        expected, gradient = plain(params, x[rows], small.y[rows], weight[rows])
        change, opt_state = update(gradient, opt_state)
        params = optax.apply_updates(params, change)
        state, loss = run.step(state, index)
        assert float(loss) == pytest.approx(float(expected), rel=1e-4)
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-4), state.params, params)


def test_every_row_is_in_every_epoch_once_and_no_batch_is_a_lone_row(small):
    run = fairjax.stepper(small, settings={"batch_size": 599})
    first, second = run.batches(0), run.batches(1)
    assert sorted(first[first >= 0]) == sorted(second[second >= 0]) == list(small.splits[0].train)
    assert (first >= 0).sum(axis=1).tolist() == [300, 300]
    assert not np.array_equal(first, second)


def test_a_batch_of_one_row_gives_finite_weights(small):
    run = fairjax.stepper(small, "rw-eo", settings=QUICK)
    state, loss = run.step(run.init(), np.array([0] + [-1] * 63, np.int32))
    assert all(np.isfinite(leaf).all() for leaf in [loss, *jax.tree.leaves(state.params)])


def test_the_public_step_is_the_one_that_compare_takes(small):
    run = fairjax.stepper(small, "rw-eo", settings=QUICK)
    state = run.init()
    for index in run.batches(0):
        state, _ = run.step(state, index)
    scored = quick(small, "rw-eo", {"epochs": 1}, seeds=1).predictions("rw-eo")
    logits = run.outputs(state, scored.index).logits
    loss = np.logaddexp(*logits.T) - logits[np.arange(len(logits)), small.y[scored.index]]
    np.testing.assert_allclose(scored.loss, loss, atol=1e-5)

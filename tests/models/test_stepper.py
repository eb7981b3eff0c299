"""The stepper, and models that a user has changed, with what a user may pass to them."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from flax.core import freeze

import fairjax
from fairjax import InputError
from tests.helpers import QUICK, quick

pytestmark = pytest.mark.usefixtures("without_plots")


def moved(before, after):
    return np.concatenate(
        [np.ravel(one) for one in jax.tree.leaves(jax.tree.map(jnp.subtract, after, before))]
    )


@pytest.fixture(scope="module")
def run(small):
    return fairjax.stepper(small, "rw-eo", settings=QUICK | {"rw-eo:width": 8})


def test_a_setting_may_name_the_method_and_rows_may_be_a_list(run):
    index = run.batches(0)[0]
    assert run.outputs(run.init(), [0, 1, 2]).hidden.shape == (3, 8)
    assert run.step(run.init(), index.tolist())[1] == run.step(run.init(), index)[1]


def test_only_training_rows_are_trained_on(run, small):
    state, dev = run.init(), small.splits[0].dev[:64]
    with pytest.raises(InputError, match="positions of training rows"):
        run.step(state, dev)
    assert np.isnan(jax.jit(run.step)(state, dev)[1])
    assert np.isfinite(jax.jit(run.step)(state, run.batches(0)[-1])[1])


def test_a_method_cannot_sample_other_rows(small):
    class Peeks(fairjax.Method):
        def sample(self, step, index):
            return index * 0 + small.splits[0].test[0]

    run = fairjax.stepper(small, Peeks(), settings=QUICK)
    with pytest.raises(InputError, match="not training rows"):
        run.step(run.init(), run.batches(0)[0])


@pytest.mark.parametrize("index", [np.arange(1000) < 32, [10**6], [-2], [[0]], [0.5]])
def test_what_is_no_list_of_positions_is_refused(run, index):
    for function in (run.step, run.outputs):
        with pytest.raises(InputError, match="positions of rows"):
            function(run.init(), index)


def test_other_mistakes_are_named(run, small):
    with pytest.raises(InputError, match="whole state"):
        run.model(run.init().params)
    state = run.init()
    headless = state.replace(params={"encoder": state.params["encoder"]})
    for use in (run.model, lambda state: run.step(state, run.batches(0)[0])):
        with pytest.raises(InputError, match="lacks 'head'"):
            use(headless)
    with pytest.raises(InputError, match=r"fairjax\.load"):
        fairjax.stepper(np.ones((3, 3)))
    with pytest.raises(InputError, match="whole numbers from 0"):
        fairjax.stepper(small, seed=-1)


def test_lr_scale_scales_a_step_or_is_refused(run, small):
    state, index = run.init(), run.batches(0)[0]
    whole, tenth = (moved(state.params, run.step(state, index, scale)[0].params) for scale in (1.0, 0.1))
    assert abs(whole).max() > 1e-4
    np.testing.assert_allclose(tenth, whole / 10, atol=1e-6)
    own = fairjax.stepper(small, fairjax.optimizer(lambda lr: optax.sgd(lr), name="sgd"), settings=QUICK)
    with pytest.raises(InputError, match="lr_scale cannot act"):
        own.step(own.init(), index, 0.1)


def test_a_states_parameters_are_the_models_under_a_schedule_free_optimiser(small):
    free = fairjax.optimizer(lambda lr: optax.contrib.schedule_free_adamw(lr), name="free")
    settings = QUICK | {"epochs": 1}
    run = fairjax.stepper(small, free, settings=settings)
    state = run.init()
    for index in run.batches(0):
        state, _ = run.step(state, index)
    of_compare = quick(small, {"free": free}, settings, seeds=1).model("free").params
    np.testing.assert_allclose(moved(of_compare, run.model(state).params), 0, atol=1e-5)
    zeros = jax.tree.map(jnp.zeros_like, state.params)
    assert not moved(zeros, run.model(state.replace(params=zeros)).params).any()


def test_a_model_that_is_not_finite_predicts_nothing(run):
    model, x = run.model(run.init()), np.ones((3, 8))
    np.testing.assert_array_equal(model.replace(params=freeze(model.params)).predict(x), model.predict(x))
    with pytest.raises(InputError, match="not finite, in 3 rows"):
        model.replace(params=jax.tree.map(lambda leaf: leaf * np.nan, model.params)).predict(x)
    with pytest.raises(InputError, match="pass the parameters to apply"):
        jax.jit(lambda params: model.replace(params=params).params)(model.params)


def test_whole_numbers_among_the_parameters_are_not_rounded_in_silence(small):
    class Cooled(fairjax.PostHoc):
        def fit(self, model):
            return fairjax.Adjustment(learnt={"t": 2})

        def apply(self, learnt, output, group):
            return output.logits / learnt["t"]

    model = quick(small, {"cooled": Cooled()}, seeds=1).model("cooled")
    with pytest.raises(InputError, match="holds whole numbers"):
        model.replace(params=jax.tree.map(lambda leaf: leaf * 0.95, model.params))

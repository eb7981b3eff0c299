"""The engine and the stepper train what a user's code asks for, with nothing skipped or slipped in."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import fairjax
from fairjax.train.optimizers import training_params
from tests.helpers import QUICK, quick

LAST = QUICK | {"stop_on": "last", "epochs": 3}


def stepped(data, method, settings):
    run = fairjax.stepper(data, method, settings=settings)
    state = run.init()
    for epoch in range(settings["epochs"]):
        for index in run.batches(epoch):
            state, _ = run.step(state, index)
    return run, state


@pytest.mark.parametrize(
    ("method", "settings"),
    [("fairbatch", {"step_size": 0.3}), ("adv", {"adv.schedule": "epoch", "adv.epochs": 2, "strength": 1})],
)
def test_a_stepper_ends_each_epoch_as_compare_does(small, method, settings):
    run, state = stepped(small, method, LAST | settings)
    results = quick(small, method, LAST | settings, seeds=1)
    logits = run.outputs(state, small.splits[0].test).logits
    np.testing.assert_allclose(logits, results.logits(method)[0], atol=1e-3)
    assert abs(logits - results.logits("standard")[0]).max() > 0.01


@pytest.mark.parametrize(
    ("method", "cause"), [("rw-eo+thresholds", "post-hoc"), ("ensemble", "post-hoc"), ("mask", "texts")]
)
def test_a_stepper_refuses_what_it_would_leave_out(small, method, cause):
    with pytest.raises(fairjax.InputError, match=cause):
        fairjax.stepper(small, method)


class Pooling(nn.Module):
    @nn.compact
    def __call__(self, x, train):
        mean = self.variable("statistics", "mean", jnp.zeros, x.shape[1])
        if train and not self.is_initializing():
            mean.value = x.mean(axis=0)
        return nn.BatchNorm(use_running_average=not train, momentum=0.0, name="norm")(x)


@pytest.mark.parametrize("rows", [16, 23])
def test_padding_is_not_in_a_modules_statistics(small, rows):
    run = fairjax.stepper(small, fairjax.module(Pooling), settings={"batch_size": 64})
    index = np.full(64, -1)
    index[np.sort(np.random.default_rng(0).choice(64, rows, replace=False))] = np.arange(100, 100 + rows)
    kept, x = run.step(run.init(), index)[0].params["buffers"]["collections"], small.inputs.array[100:][:rows]
    norm = kept["batch_stats"]["encoder"]["norm"]
    np.testing.assert_allclose([norm["mean"], norm["var"]], [x.mean(axis=0), x.var(axis=0)], atol=1e-5)
    # Statistics of a module's own see the real rows in turn, each as often as the others to within one.
    np.testing.assert_allclose(
        kept["statistics"]["encoder"]["mean"], np.resize(x, (64, 8)).mean(axis=0), atol=1e-5
    )


def chained(lr):
    return optax.chain(optax.clip(10.0), optax.contrib.schedule_free_sgd(lr, b1=0.5))


def partitioned(lr):
    optimisers = {"encoder": optax.sgd(lr), "head": optax.contrib.schedule_free_sgd(lr, b1=0.5)}
    return optax.partition(optimisers, {"encoder": "encoder", "head": "head"})


@pytest.mark.parametrize("optimiser", [chained, partitioned])
def test_a_schedule_free_optimiser_is_judged_and_saved_at_its_average(small, optimiser):
    method, settings, test = fairjax.optimizer(optimiser), LAST | {"lr": 0.5}, small.splits[0].test
    run, state = stepped(small, method, settings)
    nodes = jax.tree.leaves(state.opt_state[0], is_leaf=lambda node: hasattr(node, "z"))
    z = next(node.z for node in nodes if hasattr(node, "z"))["head"]["kernel"]
    results = quick(small, {"own": method}, settings, seeds=1)
    saved, training = results.model("own").params["head"]["kernel"], training_params(state)["head"]["kernel"]
    np.testing.assert_allclose(saved, (training - 0.5 * z) / 0.5, atol=1e-4)
    np.testing.assert_allclose(saved, state.params["head"]["kernel"], atol=1e-4)
    assert abs(saved - training).max() > 0.01
    np.testing.assert_allclose(run.outputs(state, test).logits, results.logits("own")[0], atol=1e-3)
    dev, history = small.splits[0].dev, results.history.query("method == 'own'")
    loss = optax.softmax_cross_entropy_with_integer_labels(results.logits("own", "dev")[0], small.y[dev])
    assert history.dev_loss.iloc[-1] == pytest.approx(float(loss.mean()), abs=1e-4)

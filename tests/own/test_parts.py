"""Modules, optimisers and the settings that go with them, a few steps at a time."""

from collections.abc import Callable, Sequence

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from sklearn.linear_model import LogisticRegression

import fairjax
from fairjax import InputError
from fairjax.catalog.plan import plan_methods
from tests.helpers import QUICK, quick, reviews
from tests.own.ideas import Bottleneck

INDEX = np.arange(64)


def one_step(data, method, **settings):
    run = fairjax.stepper(data, method, settings={"lr": 0.1, "batch_size": 64, "dropout": 0} | settings)
    before = run.init()
    return before, *run.step(before, data.splits[0].train[INDEX])


def module_of(call):
    return fairjax.module(type("Mine", (nn.Module,), {"__call__": nn.compact(call)}))


def test_floats_of_a_module_and_an_optimiser_share_one_program(small):
    traces = []

    class Scaled(nn.Module):
        scale: float

        @nn.compact
        def __call__(self, x, train):
            return fairjax.nn.Dropout(self.scale)(nn.Dense(4)(x), deterministic=not train)

    def sgd(lr, momentum):
        return optax.sgd(lr, momentum)

    def counted(batch, output):
        traces.append(None)
        return 0.0

    parts = fairjax.module(Scaled, scale=[0.1, 0.5]) + fairjax.optimizer(sgd, momentum=[0, 0.9])
    results = quick(small, {"standard": parts + fairjax.penalty(counted)}, {"lr": [0.1, 0.01]}, seeds=1)
    assert results.runs.test_loss_gap.nunique() == 8
    assert len(traces) == 2  # once for its identity, and once to compile


def test_under_the_gate_each_group_has_a_copy_whose_loss_counts_for_its_rows(small):
    before, after, loss = one_step(small, "gate" + fairjax.module(Bottleneck, beta=2.0))
    plain = one_step(small, "gate" + fairjax.module(Bottleneck, beta=0.0))[2]
    x, copies = small.inputs.array[INDEX], before.params["encoder"]
    normal = (x - x.mean(axis=0)) / np.sqrt(x.var(axis=0) + 1e-5)
    norms = {name: np.sum((normal @ own["Dense_0"]["kernel"]) ** 2, axis=1) for name, own in copies.items()}
    expected = np.mean(norms["shared"] + np.where(small.g[INDEX], norms["group_1"], norms["group_0"]))
    assert loss - plain == pytest.approx(2 * float(expected), rel=1e-4)
    statistics = after.params["buffers"]["collections"]["batch_stats"]["encoder"]["group_1"]["BatchNorm_0"]
    np.testing.assert_allclose(statistics["mean"], x.mean(axis=0) / 2, atol=1e-6)


def test_code_that_needs_plain_floats_still_runs(small):
    class Dropping(nn.Module):
        rate: float
        sizes: Sequence[int]
        activation: Callable
        dtype: type

        @nn.compact
        def __call__(self, x, train):
            for size in self.sizes:
                x = nn.Dropout(self.rate, deterministic=not train)(
                    self.activation(nn.Dense(size, dtype=self.dtype)(x))
                )
            return x

    def warm(lr, steps):
        return optax.MultiSteps(optax.sgd(optax.warmup_cosine_decay_schedule(lr / 2, lr, 2, steps)), 1)

    mine = fairjax.module(
        Dropping, rate=0.5, sizes=[5, 3], activation=nn.relu, dtype=np.float32
    ) + fairjax.optimizer(warm)
    before, after, _ = one_step(small, mine)
    assert after.params["head"]["kernel"].shape == (2, 3)
    assert np.abs(after.params["head"]["bias"] - before.params["head"]["bias"]).max() > 0


def test_an_optimiser_gets_the_rate_and_the_steps_and_decay_acts_with_it(small):
    given = []

    def descent(lr, steps):
        given.append(steps)
        return optax.sgd(lr)

    before, after, _ = one_step(
        small, "ds-jb" + fairjax.optimizer(descent), depth=0, epochs=7, weight_decay=0.5
    )
    head, x = before.params["head"], small.inputs.array[INDEX]
    used = before.weight[INDEX][:, None]
    error = used * (jax.nn.softmax(x @ head["kernel"].T + head["bias"]) - np.eye(2)[small.y[INDEX]]) / 64
    np.testing.assert_allclose(
        after.params["head"]["kernel"], head["kernel"] * 0.95 - 0.1 * error.T @ x, atol=1e-6
    )
    np.testing.assert_allclose(after.params["head"]["bias"], -0.1 * error.sum(axis=0), atol=1e-6)
    assert given[-1] == 7 * 4  # down-sampling leaves 240 rows


def test_a_tuple_is_one_argument_and_a_default_is_never_swept():
    def adam(lr, betas, clip=float("inf"), pair=(0.1, 0.2), flag=False):
        return optax.adam(lr, *betas)

    made = fairjax.optimizer(adam, betas=(0.8, 0.9))
    assert made.grid == {} and made.parts[0].values() == {"betas": (0.8, 0.9), "flag": False}
    assert made.parts[0].settings()["flag"].kind is bool


def test_weight_decay_is_adamw(small):
    before, after, _ = one_step(small, "standard", depth=0, weight_decay=0.3)
    adamw = fairjax.optimizer(lambda lr: optax.adamw(lr, weight_decay=0.3))
    expected = one_step(small, adamw, depth=0)[1].params["head"]["kernel"]
    np.testing.assert_allclose(after.params["head"]["kernel"], expected, atol=1e-6)
    assert np.abs(expected - before.params["head"]["kernel"]).min() > 0.05


def test_an_optimiser_turns_the_halving_off(small):
    adam = fairjax.optimizer(lambda lr: optax.adam(lr))
    rates = (
        quick(small, {"own": adam}, {"lr": 0.3, "epochs": 12}, seeds=1).history.groupby("method").lr.nunique()
    )
    assert rates["own"] == 1 < rates["standard"]


def test_an_optimiser_leaves_the_transformers_adamw_alone(tiny_encoder):
    data = fairjax.load(
        reviews(), text="text", label="label", group="gender", encoder=tiny_encoder, finetune=True
    )
    before, after, _ = one_step(data, fairjax.optimizer(optax.set_to_zero()), layers=1, warmup=0, width=4)
    moved = jax.tree.map(lambda a, b: float(np.abs(a - b).max()), before.params, after.params)
    assert list(moved["transformer"]) == ["layer_1"]
    assert moved["transformer"]["layer_1"]["output_norm"]["bias"] == pytest.approx(5e-5, rel=0.01)
    assert moved["head"] == {"bias": 0, "kernel": 0}


def test_depth_zero_is_logistic_regression_and_under_the_gate_one_for_each_group(small):
    settings = {"depth": 0, "batch_size": 600, "lr": 0.05, "epochs": 150, "stop_on": "last"}
    results = fairjax.compare(small, "gate", settings=settings, seeds=1, progress=False)
    x, y, g = small.inputs.array[:600], small.y[:600], small.g[:600]
    grouped = np.hstack([x * (g[:, None] == 0), x * (g[:, None] == 1)])
    for name, features in (("standard", x), ("gate", grouped)):
        expected = LogisticRegression(C=1e6).fit(features, y).decision_function(features)
        np.testing.assert_allclose(np.diff(results.logits(name, "train")[0])[:, 0], expected, atol=0.05)
    assert results.runs.epoch.tolist() == [150, 150]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda self, x, train: (x, 0.0), r"mine must return hidden vectors.*returns tuple"),
        (lambda self, x, train: x.T, r"For 7 rows it returns float32 of shape \(8, 7\)"),
        (lambda self, x, train: x.argmax(axis=1)[:, None], "returns int32"),
        (lambda self, x, train: x[:, : 2 + train], "3 numbers per row in training, but 2"),
        (
            lambda self, x, train: x + (jax.random.normal(self.make_rng("noise")) if train else 0),
            'PRNG for "',
        ),
        (lambda self, x, train: x - x.mean(axis=0), "gives a row another result beside other rows"),
        (lambda self, x, train, mask: x, r"mine, called as module\(x.* on 8 features, failed with TypeError"),
        (lambda self, x, train: x @ jnp.ones((5, 2)), "failed with TypeError: dot_general"),
        (lambda self, x, train: x + jax.random.normal(self.make_rng("dropout")), "InvalidRngError"),
        (
            lambda self, x, train: (self.sow("losses", "kl", x), x)[1],
            r"sows the loss 'kl' in shape \(64, 8\)",
        ),
    ],
)
def test_a_faulty_module_is_named_with_the_cause(small, call, message):
    with pytest.raises(InputError, match=message):
        quick(small, {"standard": module_of(call)})


def test_faulty_arguments_are_named(small):
    for make, message in [
        (lambda: fairjax.module(dict), "subclass of flax.linen.Module"),
        (lambda: fairjax.module(Bottleneck, sise=3), "Did you mean 'size'"),
        (lambda: fairjax.module(Bottleneck, size=2.5), "whole number"),
        (lambda: fairjax.optimizer(optax.sgd, learning_rate=0.1), "settings={'lr'"),
        (
            lambda: quick(small, {"standard": fairjax.optimizer(lambda lr: lr)}),
            "must return an optax optimiser",
        ),
        (
            lambda: quick(small, [fairjax.module(Bottleneck) + fairjax.module(Bottleneck, "b")]),
            "both are the model's",
        ),
    ]:
        with pytest.raises(InputError, match=message):
            make()


def grids(methods, settings, finetune=False):
    return {one.name: one.grid for one in plan_methods(methods, settings, finetune)}


def test_a_bare_key_means_the_training_setting_of_that_name_and_otherwise_the_only_one():
    def decayed(batch, output, weight_decay=0.0):
        return weight_decay

    planned = grids([fairjax.penalty(decayed)], {"weight_decay": 0.2, "decayed.weight_decay": 0.1, "lr": 1})
    assert planned["standard"] == {"lr": (1,), "weight_decay": (0.2,)}
    assert planned["decayed"] == {"lr": (1,), "weight_decay": (0.2,), "decayed.weight_decay": (0.1,)}
    tuned = grids([], {"training.weight_decay": 0.1, "layers": 4}, finetune=True)["standard"]
    assert (tuned["weight_decay"], tuned["finetune.layers"]) == ((0.1,), (4,))
    assert "finetune.weight_decay" not in tuned
    with pytest.raises(InputError, match="ambiguous"):
        grids(["fairbatch", "thresholds"], {"aim": "odds"})


def test_settings_that_a_part_replaces_are_not_swept_and_say_so(small):
    fixed = fairjax.module(Bottleneck) + fairjax.optimizer(optax.sgd(0.1))
    assert grids({"mine": fixed}, {"width": [8, 16]})["mine"] == {}
    assert "adv.width" not in grids({"standard": "adv" + fixed}, {"width": 8, "lr": 1})["standard"]
    notes = plan_methods({"mine": fixed, "adv": "adv"}, {"mine:width": 8, "adv.epochs": 3}, False)
    assert "width has no effect on mine: the module bottleneck" in notes[1].notes[0]
    assert notes[2].notes == ["The setting adv.epochs has no effect while adv.schedule is step."]
    found = quick(small, [], QUICK | {"stop_on": "last", "patience": 2}, seeds=1)
    assert found.warnings == ["The setting patience has no effect while stop_on is last."]

"""What a method's hooks can see and declare, and what a post-hoc step can do."""

from collections.abc import Callable
from dataclasses import replace
from typing import Literal

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import fairjax
from fairjax import Adjustment, InputError
from fairjax.parts.posthoc import adjusted
from tests.helpers import QUICK, quick, reviews
from tests.posthoc.models import blobs, untrained

INDEX = np.arange(64)
LINEAR = {"depth": 0, "batch_size": 64, "lr": 0.1}


def test_a_field_keeps_its_type_and_may_take_any_name(small):
    class Named(fairjax.Method):
        strength: float = 1
        rank: int = 2
        key: "str" = "a"
        values: bool = False

        def penalty(self, step, batch, output):
            assert (type(self.rank), self.key, self.values) == (int, "b", True)
            return self.strength * jnp.mean(output.hidden[:, : self.rank] ** 2)

        def summarise(self, state):
            return {"columns": self.rank}

    assert (Named(0.5, 3).strength, Named(0.5, 3).rank) == (0.5, 3)
    runs = quick(
        small, {"standard": Named().over(rank=[3])}, {"key": "b", "named.values": "true"}, seeds=1
    ).runs
    assert '"named.rank": 3, ' in runs.setting[0] and runs["named.columns"][0] == 3
    with pytest.raises(InputError, match=r"named\.rank must be a whole number"):
        quick(small, [Named()], {"rank": 2.5})


def test_a_hook_sees_the_weights_and_the_count_and_runs_the_model_again(small):
    def doubled(batch, output, step, power: int = 2):
        """The task loss of other inputs, and a weight penalty that begins with the second step."""
        other = fairjax.cross_entropy(batch, step.apply(batch.replace(x=2 * batch.x)))
        return batch.mean(other) + step.count * jnp.sum(step.params["head"]["kernel"] ** power)

    run = fairjax.stepper(small, fairjax.objective(doubled) + fairjax.optimizer(optax.sgd), settings=LINEAR)
    state = run.init()
    for count in range(2):

        def plain(head, count=count):
            logits = 2 * small.inputs.array[INDEX] @ head["kernel"].T + head["bias"]
            loss = optax.softmax_cross_entropy_with_integer_labels(logits, small.y[INDEX]).mean()
            return loss + count * jnp.sum(head["kernel"] ** 2)

        head = state.params["head"]
        expected, gradient = jax.jit(jax.value_and_grad(plain))(head)
        state, loss = run.step(state, INDEX)
        assert loss == pytest.approx(float(expected), rel=1e-5)
        np.testing.assert_allclose(
            state.params["head"]["kernel"], head["kernel"] - 0.1 * gradient["kernel"], atol=1e-6
        )


def test_a_hook_fetches_no_test_row_and_dev_rows_only_after_an_epoch():
    class Everything(fairjax.Method):
        def init(self, rows, setup, key):
            return {"in_step": jnp.zeros(200), "after": jnp.zeros(200), "dev_mean": 0.0}

        def penalty(self, step, batch, output):
            rows = step.fetch(jnp.arange(200))
            return fairjax.cross_entropy(rows, step.apply(rows)).mean()  # which overlooks `valid`

        def update(self, step, batch, output, gradient):
            return step.state | {"in_step": 1.0 * step.fetch(jnp.arange(200)).valid}

        def end_epoch(self, step, train, dev):
            after = 1.0 * step.fetch(jnp.arange(200)).valid
            return step.state | {"after": after, "dev_mean": dev[0].mean(dev[0].y[:, 1])}

    def trained(table):
        roles = {"label": "label", "group": "gender", "split": "part", "sample_weight": "w"}
        return quick(fairjax.load(table, **roles, columns=["a", "b"]), {"all": Everything()}, seeds=1)

    table = reviews(200).assign(part=np.resize(["test", "train", "dev", "train"], 200))
    table["w"] = np.where(table["label"] == "pos", 9, 1)
    other = table["label"].map({"pos": "neg", "neg": "pos"})
    results, flipped = (
        trained(table),
        trained(table.assign(label=other.where(table.part == "test", table.label))),
    )
    np.testing.assert_array_equal(*(one.logits("all") for one in (results, flipped)))
    state, dev = results.state("all")["everything"]["state"], table.query("part == 'dev'")
    np.testing.assert_array_equal(state["in_step"], table["part"] == "train")
    np.testing.assert_array_equal(state["after"], table["part"] != "test")
    assert state["dev_mean"] == pytest.approx(np.average(dev["label"] == "pos", weights=dev["w"]))


def test_the_engine_optimises_a_methods_own_parameters(small):
    class Shared(fairjax.Method):
        """Descends the whole loss, with the model's optimiser."""

        def init_own_params(self, rows, setup, key):
            return jnp.ones(3)

        def penalty(self, step, batch, output):
            return jnp.sum(step.own_params**2)

    class Apart(Shared):
        def own_loss(self, step, batch, output):
            return jnp.sum((step.own_params - 5) ** 2)

        def own_optimizer(self):
            return optax.sgd(0.25)

    run = fairjax.stepper(small, Shared() + Apart() + fairjax.optimizer(optax.sgd), settings=LINEAR)
    apart, shared = run.step(run.init(), INDEX)[0].own_params
    np.testing.assert_allclose([shared, apart], [[1 - 0.1 * 2] * 3, [1 + 0.25 * 8] * 3])


class Jtt(fairjax.Method):
    repeats: int = 3

    def first_stage(self):
        return fairjax.Stage(settings={"epochs": 1})

    def select_rows(self, rows, setup, rng):
        wrong = setup.first.outputs(rows.index).logits.argmax(axis=1) != rows.y
        return rows.take(np.repeat(np.arange(len(rows)), np.where(wrong, self.repeats, 1)))


def test_a_second_stage_reads_its_own_seeds_first_and_repeats_rows(small):
    called = []
    results = quick(small, [Jtt().over(repeats=[1, 3])], on_epoch=called.append)
    wrong = (quick(small, [], {"epochs": 1}).logits("standard", "train").argmax(axis=2) != small.y[:600]).sum(
        axis=1
    )
    once, thrice = results._card.outcomes["jtt"].records[0]
    assert [record.n_rows for record in thrice] == (600 + 2 * wrong).tolist() and wrong[0] != wrong[1]
    np.testing.assert_allclose(once[1].test_loss, results.predictions("standard", seed=1).loss, atol=1e-5)
    assert sum(row["method"] == "jtt (first stage)" for row in called) == 2, "both settings share it"
    copies = np.bincount(thrice[0].extra("row_index"))
    assert (
        set(copies) == {1, 3} and (copies[small.y[:600] != small.g[:600]] == 3).mean() > (copies == 3).mean()
    )


def test_copies_of_a_row_keep_their_total_weight(small):
    class Twice(fairjax.Method):
        def select_rows(self, rows, setup, rng):
            return replace(rows.take(np.array([0, 0, 1])), weight=np.array([1.0, 4.0, 2.0]))

    run = fairjax.stepper(small, Twice(), settings=LINEAR)
    index = run.batches(0)
    assert run.init().weight[index[index >= 0]].sum() == 7


def test_a_hook_cannot_change_what_other_runs_share(small):
    class InPlace(fairjax.Method):
        def select_rows(self, rows, setup, rng):
            rng.shuffle(rows.index)
            with pytest.raises(ValueError, match="read-only"):
                setup.features()[:, 0] = 0
            return rows

    run = fairjax.stepper(small, InPlace())
    assert small.splits[0].train.tolist() == list(range(600))
    assert "changes labels or groups" in run._run.notes[0]


def test_fields_of_other_types_are_static(small):
    class Typed(fairjax.Method):
        kind: Literal["a", "b"] = "a"
        curve: Callable = jnp.square
        columns: tuple[int, ...] = (0, 2)
        scale: float = fairjax.setting(1)

        def penalty(self, step, batch, output):
            return self.scale * (self.kind == "b") * self.curve(batch.x[0, list(self.columns)]).sum()

    def loss(**settings):
        run = fairjax.stepper(small, Typed(), settings=LINEAR | settings)
        return float(run.step(run.init(), INDEX)[1])

    assert loss(kind="b", scale=0.5) - loss() == pytest.approx(
        np.sum(small.inputs.array[0, [0, 2]] ** 2) / 2, rel=1e-4
    )


def method_with(**hooks):
    return type("Mine", (fairjax.Method,), hooks)()


@pytest.mark.parametrize(
    ("hooks", "message"),
    [
        ({"penalty": lambda s, step, batch, output: batch.weight}, r"mine must return one number.*\(64,\)"),
        (
            {"penalty": lambda s, step, batch, output: (0.5, {"all": "high"})},
            "For the logged value 'all', mine",
        ),
        ({"weigh": lambda s, step, batch, output: batch.weight[:, None]}, r"weigh of mine.*\(64, 1\)"),
        ({"sample": lambda s, step, index: index[:1]}, "sample of mine must return one value per row"),
        ({"transform": lambda s, step, batch: batch.x}, "transform of mine must return a Batch"),
        (
            {"transform": lambda s, step, batch: batch.replace(x=batch.x[:, :3])},
            r"batch.x the shape \(64, 3\)",
        ),
        ({"update": lambda s, step, *_: jnp.zeros(2)}, "update of mine must keep the form of its state"),
        ({"init": lambda *_: 0, "update": lambda s, step, *_: step.state + 0.5}, "Begin it as floats"),
        ({"init": lambda *_: print}, "state of mine must be made of arrays"),
        ({"select_rows": lambda s, rows, *_: replace(rows, index=rows.index + 300)}, "not training rows"),
        ({"select_rows": lambda s, rows, *_: rows.index}, "must return Rows"),
        (
            {"sample": lambda s, step, index: index + 300},
            "sample of mine gives rows that are not training rows",
        ),
        (
            {"penalty": lambda s, step, batch, output: batch.mean(output.logits[:, :1])},
            r"per row, \(64,\), not \(64, 1\)",
        ),
        ({"__annotations__": {"penalty": float}, "penalty": 1.0}, "the name of a hook"),
        ({"first_stage": lambda s: fairjax.Stage(s)}, "without end"),
        ({"first_stage": lambda s: fairjax.Stage("adv")}, "One value of adv.strength"),
    ],
)
def test_a_faulty_hook_is_named(small, hooks, message):
    with pytest.raises(InputError, match=message):
        quick(small, {"standard": method_with(**hooks)})


def test_a_diverged_run_names_the_epoch_and_the_term(small):
    def late(batch, output, step, value, slope):
        """From step 25 on, in the third epoch: a root whose value is not finite, or only its slope."""
        return jnp.sqrt(1 + (step.count >= 25) * (0 * output.logits.sum() - 2 * value - slope))

    parts = {
        "value": fairjax.penalty(late, value=1, slope=0),
        "slope": fairjax.penalty(late, value=0, slope=1),
    }
    results = quick(small, parts, seeds=1)
    assert results.runs.diverged.dropna().tolist() == [
        "in epoch 3, where the loss term late was not finite",
        "in epoch 3, where the gradient of late was not finite",
    ]
    assert "1 of 1 runs diverged, the first in epoch 3, where the loss term late" in results.warnings[0]


class Step(fairjax.PostHoc):
    pass


@pytest.fixture(scope="module")
def model():
    return untrained(blobs(size=300))


def test_adjustments_act_on_top_of_each_other(model):
    rng, predictor = np.random.default_rng(0), model.predictor
    expected = predictor.outputs(model.x, model.dataset.g, model.dev).hidden
    offsets = 0
    for _ in range(2):
        change = Adjustment(
            projection=rng.normal(size=(64, 64)) / 8,
            shift=rng.normal(size=64),
            offsets=rng.normal(size=(2, 2)),
        )
        predictor = adjusted(predictor, Step(), change)
        expected, offsets = expected @ change.projection + change.shift, offsets + change.offsets
    predictor = adjusted(predictor, Step(), Adjustment(offsets=[0, 3]))
    logits = expected @ model.trained.head["kernel"].T + offsets[model.dataset.g[model.dev]] + [0, 3]
    np.testing.assert_allclose(predictor.logits(model.x, model.dataset.g, model.dev), logits, atol=1e-4)
    assert (
        predictor.needs_group
        and not adjusted(model.predictor, Step(), Adjustment(offsets=[0, 3])).needs_group
    )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (None, "step must give a fairjax.Adjustment, not NoneType"),
        (Adjustment(offsets=np.zeros((2, 1))), r"offsets of shape \(2, 1\), not \(2,\) or \(2, 2\)"),
        (Adjustment(head={"kernel": np.zeros((64, 2))}), "the head's kernel of shape"),
        (Adjustment(routing=np.eye(2)), "has no gate"),
        (Adjustment(learnt=print), "cannot be saved"),
        (Adjustment(learnt=1.0), "needs the step to define apply"),
    ],
)
def test_a_faulty_adjustment_is_named(model, change, message):
    with pytest.raises(InputError, match=message):
        adjusted(model.predictor, Step(), change).sealed()


def test_a_step_that_reads_the_group_must_say_so(model):
    class Forgetful(fairjax.PostHoc):
        def apply(self, learnt, output, group):
            return output.logits + (group == 1)

    with pytest.raises(InputError, match="needs_group = True"):
        adjusted(model.predictor, Forgetful(), Adjustment(learnt=1.0)).sealed()


def test_steps_that_differ_in_what_cannot_be_stored_keep_their_own_results(small, tmp_path, without_plots):
    class Shift(fairjax.PostHoc):
        by: np.ndarray = None

        def fit(self, model):
            return Adjustment(offsets=self.by)

    def compared(**offsets):
        return quick(
            small, {name: Shift(np.array([0, by])) for name, by in offsets.items()}, seeds=1, out=tmp_path
        )

    first = compared(none=0, up=2)
    with pytest.raises(InputError, match="Pass the step itself"):
        fairjax.report(tmp_path, select="dto", code=[Shift])
    assert fairjax.report(tmp_path, code=[Shift]).summary.equals(first.summary)
    second = compared(none=0, up=-1)
    for results, by in ((first, 2), (second, -1)):
        np.testing.assert_allclose((results.logits("up") - results.logits("none"))[..., 1], by, atol=1e-5)


def test_a_step_sees_only_the_dev_rows_of_its_round(small):
    seen = []

    class Watched(fairjax.PostHoc):
        def candidates(self, model, fitted, dev):
            seen.append(dev.rows.index)
            return [Adjustment()]

    quick(small, [Watched()], QUICK, seeds=1)
    assert [len(rows) for rows in seen] == [200] + [160] * 5
    assert (np.bincount(np.concatenate(seen))[small.splits[0].dev] == 5).all()

"""What a researcher can vary and read: gates, NNX modules, DMix's distance, last states, and eager runs."""

import runpy
from pathlib import Path

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx

import fairjax
from fairjax import InputError, Space, geometry
from fairjax.catalog.plan import plan_methods
from tests.helpers import quick

pytestmark = pytest.mark.usefixtures("without_plots")

RNG = np.random.default_rng(0)
X, G = RNG.normal(size=(900, 5)).astype(np.float32), RNG.integers(2, size=900)
# The sign of the effect depends on the group, which the features do not reveal.
DATA = fairjax.load(features=X, label=(X[:, 0] > 0) ^ (G == 1), group=G)
PLAIN = fairjax.load(features=X, label=X[:, 0] + G > 0.5, group=G)
LONGER = {"epochs": 8, "lr": 0.03, "stop_on": "last"}


class Signed(nn.Module):
    @nn.compact
    def __call__(self, x, group, train):
        self.sow("intermediates", "gate", gate := nn.Dense(4)(group))
        return gate * nn.Dense(4)(x)


class Loss(nnx.Variable):
    pass


class Block(nnx.Module):
    def __init__(self, features, size: int, rate: float = 0.1, *, n_groups, rngs):
        self.linear, self.gate = nnx.Linear(features, size, rngs=rngs), nnx.Linear(n_groups, size, rngs=rngs)
        self.norm, self.dropout = nnx.BatchNorm(size, momentum=0.5, rngs=rngs), nnx.Dropout(rate, rngs=rngs)

    def __call__(self, x, group):
        self.sow(nnx.Intermediate, "opened", gate := self.gate(group))
        self.sow(Loss, "size", 1e-3 * jnp.mean(gate**2))
        return self.dropout(self.norm(self.linear(x) + 3) * gate)


def test_a_module_that_names_the_group_gets_it_and_its_sown_values_reach_penalties(tmp_path):
    def shut(batch, output, strength):
        size = batch.mean(jnp.square(output.sown["gate"]).sum(axis=1))
        return strength * size, {"size": size, "by_group": batch.g.mean(axis=0)}

    methods = {"open": fairjax.module(Signed) + fairjax.penalty(shut, strength=[0, 1])}
    results = quick(DATA, methods, LONGER, select="accuracy")
    rows, last = results.summary.set_index("method"), results.history.query("method == 'open' and epoch == 8")
    assert rows.at["open", "test_accuracy"] > 0.9 > 0.65 > rows.at["standard", "test_accuracy"]
    assert last["shut.size"].iloc[-1] < last["shut.size"].iloc[0] / 5
    np.testing.assert_allclose(last["shut.by_group[0]"] + last["shut.by_group[1]"], 1, atol=1e-5)
    results.model("open").save(tmp_path / "model")
    model = fairjax.load_model(tmp_path / "model", module=Signed)
    assert model.needs_group and (model.predict(X, group=G) != model.predict(X, group=1 - G)).mean() > 0.9
    with pytest.raises(InputError, match="needs each row's group"):
        model.predict(X)
    with pytest.raises(InputError, match="reads the group itself"):
        quick(DATA, ["gate" + fairjax.module(Signed)])


def test_an_nnx_class_trains_saves_and_equals_its_own_call(tmp_path):
    def seen(batch, output):
        return 0.0, {"width": output.sown["opened"].shape[1]}

    results = quick(DATA, {"nnx": fairjax.module(Block, size=6) + fairjax.penalty(seen)}, LONGER)
    history = results.history.query("method == 'nnx'")
    assert results.summary["test_accuracy"][1] > 0.9 and (history["seen.width"] == 6).all()
    assert (history["loss.block.size"] > 0).all()
    results.model("nnx").save(tmp_path / "model")
    model, block = (
        fairjax.load_model(tmp_path / "model", module=Block),
        Block(5, 6, n_groups=2, rngs=nnx.Rngs(0)),
    )
    statistics = model.params["buffers"]["collections"]["batch_stats"]["encoder"]
    assert statistics["norm/mean"].mean() > 1
    for name, value in (model.params["encoder"] | statistics).items():
        layer, variable = name.split("/")
        getattr(getattr(block, layer), variable).set_value(value)
    block.eval()
    np.testing.assert_allclose(model.apply(model.params, X, G).hidden, block(X, jnp.eye(2)[G]), atol=1e-4)


def starts(results, method):
    return results.state(method)["dmix"]["state"]


def test_a_distance_of_ones_own_changes_the_distance_and_nothing_else():
    def straight(u, v):
        return jnp.sqrt(jnp.sum((u - v) ** 2))

    def blocks(u, v):
        return jnp.abs(u - v).sum()

    distances = {"named": "euclidean", "mine": straight, "other": blocks}
    settings = {f"{name}:dmix.distance": one for name, one in distances.items()} | {"dmix.threshold": 0.3}
    results = quick(PLAIN, dict.fromkeys(distances, "dmix"), settings)
    named, mine, other = (starts(results, name) for name in distances)
    same = named["partners"] == mine["partners"]
    assert same.mean() > 0.98 and np.abs(mine["offset"]).max() > 0
    np.testing.assert_allclose(mine["start"][same], named["start"][same], atol=1e-5)
    train = PLAIN.splits[0].train
    between = np.abs(X[train, None] - X[train]).sum(axis=-1)
    expected = (
        np.abs(X[train, None] - X[other["partners"][train]]).sum(axis=-1) / between.max(axis=1)[:, None]
    )
    np.testing.assert_allclose(other["start"][train], expected, atol=1e-5)
    assert '"dmix.distance": "blocks"' in results.summary["setting"].iloc[-1]
    with pytest.raises(InputError, match="one finite number"):
        quick(PLAIN, ["dmix"], {"dmix.distance": lambda u, v: u - v})


def test_the_curvature_is_swept_and_learnt():
    settings = {"dmix.threshold": 0.3, "dmix.curvature": 4, "learnt:dmix.learn_curvature": True}
    results = quick(PLAIN, {"fixed": "dmix", "learnt": "dmix"}, settings | LONGER)
    fixed, learnt, train = starts(results, "fixed"), starts(results, "learnt"), PLAIN.splits[0].train
    centre, scale = geometry.centre_and_scale(X[train])
    points = (X - centre) / scale
    farthest = geometry.distance_matrix(points[train], points[train], c=4.0).max(axis=1)[:, None]
    expected = geometry.hyperbolic_distance(points[train, None], points[fixed["partners"][train]], 4.0)
    np.testing.assert_allclose(fixed["start"][train], expected / farthest, atol=1e-4)
    np.testing.assert_array_equal(learnt["partners"], fixed["partners"])
    planes = learnt["planes"][train]
    np.testing.assert_allclose(
        geometry.hyperbolic_distance(planes[:, :1], planes[:, 2:], 4.0), expected, atol=2e-3
    )
    curvature = np.exp(results.state("learnt")["dmix"]["own_params"]["log_curvature"])
    logged = results.history.query("method == 'learnt'")["dmix.curvature"]
    assert abs(np.log(curvature / 4)) > 0.05 and logged.iloc[7] == pytest.approx(curvature, rel=0.1)


def test_a_methods_last_state_is_kept():
    class Count(fairjax.Method):
        def init(self, rows, setup, key):
            return {"seen": [jnp.zeros(2), jnp.zeros(())]}

        def update(self, step, batch, output, gradient):
            by_group, steps = step.state["seen"]
            return {"seen": [by_group + batch.valid @ batch.g, steps + 1]}

    found = quick(PLAIN, [Count()], {"epochs": 2, "stop_on": "last"}).state("count")["count"]
    np.testing.assert_array_equal(found["state"]["seen"][0], 2 * np.bincount(G[PLAIN.splits[0].train]))
    assert found["own_params"] is None


def test_a_space_is_searched_or_else_a_grid():
    def small(batch, output, strength, power: int):
        return strength * jnp.mean(jnp.abs(output.logits) ** power)

    method = fairjax.penalty(small, strength=Space(1e-3, 10, log=True), power=Space(1, 3))
    row = plan_methods([method], {"lr": Space(0.1, 0.2)}, False)[1]
    assert row.grid["small.strength"] == (1e-3, 0.1, 10) and row.grid["small.power"] == (1, 2, 3)
    strengths, rates = np.transpose([(one["small.strength"], one["lr"]) for one in row.points(200)])
    assert np.median(np.log10(strengths)) == pytest.approx(-1, abs=0.4) and len(set(strengths)) > 150
    assert rates.min() >= 0.1 and rates.max() <= 0.2


def test_without_jit_code_sees_values_and_gives_the_same_results():
    seen = []

    def small(batch, output):
        return 0.1 * jnp.mean(output.logits**2)

    def looking(batch, output):
        seen.append(int(batch.valid.sum()))
        return small(batch, output)

    settings = {"epochs": 2, "batch_size": 300, "depth": 0}
    with jax.disable_jit():
        eager = quick(PLAIN, {"mine": fairjax.penalty(looking)}, settings)
    compiled = quick(PLAIN, {"mine": fairjax.penalty(small)}, settings)
    assert sum(seen) == 2 * 2 * len(PLAIN.splits[0].train)
    np.testing.assert_allclose(eager.logits("mine"), compiled.logits("mine"), atol=1e-4)


def test_without_jit_a_grid_and_an_epochs_hook_give_the_same_results():
    settings = {"epochs": 2, "batch_size": 300, "depth": 0, "lr": [0.01, 0.03], "fairbatch.step_size": 0.1}
    with jax.disable_jit():
        eager = quick(PLAIN, ["fairbatch"], settings, slots=2)
    compiled = quick(PLAIN, ["fairbatch"], settings, slots=2)
    np.testing.assert_allclose(eager.history["dev_loss"], compiled.history["dev_loss"], atol=1e-4)
    jax.tree.map(
        lambda one, other: np.testing.assert_allclose(one, other, atol=1e-4),
        eager.state("fairbatch"),
        compiled.state("fairbatch"),
    )


@pytest.mark.parametrize("method", ["jtt", "group-dro"])
def test_two_baselines_stop_on_the_worst_dev_cell(method):
    settings = {"epochs": 6, "jtt.repeats" if method == "jtt" else "group-dro.step_size": 2}
    results = fairjax.compare(
        PLAIN, [method], settings=settings | {"lr": 0.03, "width": 8}, seeds=1, progress=False
    )
    worst = results.history.query("method == @method")["dev_worst_cell_recall"].to_numpy()
    dev = PLAIN.splits[0].dev
    kept = fairjax.metrics.worst_cell_recall(
        PLAIN.y[dev], results.logits(method, "dev")[0].argmax(axis=1), G[dev]
    )
    assert kept == pytest.approx(worst.max())


def test_adapters_take_their_own_learning_rate_unless_one_is_given():
    def rates(**settings):
        row = plan_methods([], {"finetune.lora": [0, 8]} | settings, True)[0]
        return [row.recipe.with_values(point).values()["finetune.lr"] for point in row.points(None)]

    assert rates() == [5e-5, 4e-4] and rates(**{"finetune.lr": 1e-5}) == [1e-5, 1e-5]


@pytest.mark.parametrize("name", ["learnt_gate", "learnt_curvature"])
def test_the_examples_run(name, capsys):
    path = Path(__file__).parent.parent / "examples" / f"{name}.py"
    results = runpy.run_path(str(path))["results"]
    assert (results.summary["status"] == "ok").all() and "GAP" in capsys.readouterr().out
    assert len(path.read_text("utf-8").splitlines()) < 50

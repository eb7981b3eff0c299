"""A gate over many groups trains as a stack of encoders, and computes what `nn.Gated` does."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

import fairjax
from fairjax.model import many_groups
from fairjax.model.network import Network
from fairjax.nn import Gated
from tests.helpers import quick

ROWS = 70


def gradients(function, encoder):
    weights = np.random.default_rng(0).normal(size=jax.eval_shape(function, encoder).shape)
    return jax.jit(jax.value_and_grad(lambda own: (function(own) * weights).sum()))(encoder)


@pytest.mark.parametrize(
    ("combine", "shares"), [("concat", [0.2] * 5), ("sum", [0.9, 0, 0.02, 0.08, 0]), ("concat", None)]
)
@pytest.mark.parametrize("rows", [5, ROWS])
def test_values_gradients_and_dropout_are_those_of_the_plain_gate(combine, shares, rows):
    rng, key = np.random.default_rng(0), jax.random.key(1)
    x = jax.random.normal(key, (rows, 6))
    mix = np.eye(5)[rng.choice(5, rows, p=shares)] if shares else rng.dirichlet(np.ones(5), rows)
    mlp, mix = Network(6, 2, 5, width=30, depth=3).mlp(0.3), mix.astype(np.float32)
    plain = Gated(mlp, combine)
    encoder = plain.init(key, x, mix, False)["params"]
    expected = gradients(lambda own: plain.apply({"params": own}, x, mix, True, key), encoder)
    value, gradient = gradients(
        lambda own: many_groups.gated(mlp, combine, own, x, mix, key, bool(shares)),
        many_groups.stacked(encoder),
    )
    found = value, many_groups.unstacked(gradient)
    jax.tree.map(lambda *pair: np.testing.assert_allclose(*pair, atol=1e-4), found, expected)


@pytest.mark.parametrize("sizes", [[5000, 5000], [100, 30_000], [700, 2000, 500]])
def test_no_shuffled_batch_has_more_rows_of_a_group_than_it_has_room_for(sizes):
    room, steps = np.array(many_groups.room_for(np.array(sizes), 512)), -(-sum(sizes) // 512)
    rows = sum(sizes) // steps
    assert room.sum() <= 0.75 * 512 * len(sizes)
    assert (stats.hypergeom.sf(room - (512 - rows), sum(sizes), sizes, rows + 1)[room < 512] < 1e-17).all()
    assert many_groups.room_for(np.array([5000, 5000]), 128) == ()


def test_two_groups_in_a_tile_each_train_as_the_plain_gate(monkeypatch):
    data, asked, room_for = fairjax.generate(train=2040, dev=100, test=100, width=8), [], many_groups.room_for

    def trained(worthwhile):
        monkeypatch.setattr(many_groups, "WORTHWHILE", worthwhile)
        settings = {"batch_size": 512, "epochs": 2, "dropout": 0.3}
        return quick(data, {"standard": "gate+rw-eo"}, settings, seeds=1).model("standard").params

    monkeypatch.setattr(many_groups, "room_for", lambda *given: asked.append(room_for(*given)) or asked[-1])
    tiled = trained(0.75)
    assert len(asked[-1]) == 2
    jax.tree.map(lambda *pair: np.testing.assert_allclose(*pair, atol=1e-4), tiled, trained(0))
    assert asked[-1] == ()


def test_the_program_does_not_grow_with_the_groups():
    def operations(groups):
        network, key = Network(6, 2, groups, width=7, gate="concat", knows_groups=True), jax.random.key(0)
        params = jax.eval_shape(lambda: many_groups.stacked(network.init(key)["encoder"]))
        x, mix = jnp.zeros((ROWS, 6)), jnp.zeros((ROWS, groups))
        loss = jax.grad(
            lambda own: many_groups.gated(network.mlp(0.3), "concat", own, x, mix, key, True).sum()
        )
        return len(jax.make_jaxpr(loss)(params).eqns)

    assert operations(32) == operations(6)


@pytest.mark.parametrize("unknown", [0, 40])
def test_training_and_the_saved_weights_are_those_of_the_plain_gate(small, unknown, monkeypatch):
    groups = np.array(list("abcd"), object)[2 * small.g + (small.inputs.array[:, -1] > 0)]
    groups[:unknown] = None
    data = fairjax.load(features=small.inputs.array, label=small.y, group=groups, missing="keep")

    def trained():
        results = quick(data, {"standard": "gate"}, {"weight_decay": 0.5, "epochs": 2}, seeds=1)
        return results.logits("standard"), results.model("standard")._predictor.params

    found = trained()
    monkeypatch.setattr(many_groups, "MANY", 5)
    jax.clear_caches()
    jax.tree.map(lambda *pair: np.testing.assert_allclose(*pair, atol=2e-4), found, trained())
    jax.clear_caches()

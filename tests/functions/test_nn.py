import jax
import jax.numpy as jnp
import numpy as np
import pytest

from fairjax.model.network import Network
from fairjax.nn.layers import dropout


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, 782_402),
        ({"width": 900}, 2_887_202),
        ({"gate": "concat"}, 2_346_602),
        ({"gate": "sum"}, 2_346_002),
    ],
)
def test_parameter_counts_are_the_papers(options, expected):
    shapes = jax.eval_shape(Network(2304, 2, 2, **options).init, jax.random.key(0))
    assert sum(leaf.size for leaf in jax.tree.leaves(shapes)) == expected


@pytest.mark.parametrize("combine", ["concat", "sum"])
def test_the_gated_model_follows_its_formula(combine):
    network = Network(5, n_classes=4, n_groups=3, width=6, gate=combine)
    rng = np.random.default_rng(0)
    shapes = jax.eval_shape(network.init, jax.random.key(0))
    params = jax.tree.map(lambda leaf: rng.normal(0, 0.5, leaf.shape).astype(np.float32), shapes)
    x, mix = rng.normal(size=(7, 5)), rng.dirichlet(np.ones(3), size=7)

    def dense(layer, h):
        return h @ layer["kernel"].T + layer["bias"]

    def encoder(name):
        layers = params["encoder"][name]
        return np.tanh(dense(layers["layer_1"], np.tanh(dense(layers["layer_0"], x))))

    specific = sum(mix[:, [j]] * encoder(f"group_{j}") for j in range(3))
    hidden = encoder("shared") + specific if combine == "sum" else np.hstack([encoder("shared"), specific])
    output = jax.jit(network.classify)(params, x, mix)[0]
    np.testing.assert_allclose(output.hidden, hidden, atol=1e-5)
    np.testing.assert_allclose(output.logits, dense(params["head"], hidden), atol=1e-5)


@jax.jit
def dropped(rate, seed):
    ones, key = jnp.ones((500, 300)), jax.random.fold_in(jax.random.key(0), seed)
    return dropout(ones, rate, key, site=0), dropout(ones, rate, key, site=1)


@pytest.mark.parametrize("rate", [0.0, 0.1, 0.5, 0.9])
def test_dropout_drops_its_rate_and_keeps_the_mean(rate):
    values = np.asarray(dropped(rate, 0)[0])
    assert (values == 0).mean() == pytest.approx(rate, abs=0.004)
    assert values.mean() == pytest.approx(1, abs=0.03)


def test_dropout_masks_are_uncorrelated_across_keys_sites_rows_and_units():
    first, other_site = map(np.asarray, dropped(0.5, 0))
    other_key = np.asarray(dropped(0.5, 1)[0])
    for other in (other_site, other_key, np.roll(first, 1, 0), np.roll(first, 1, 1), np.roll(other_key, -1)):
        assert abs(np.corrcoef(first.ravel(), other.ravel())[0, 1]) < 4 / np.sqrt(first.size)

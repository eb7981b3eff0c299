"""Attention over long texts goes in blocks, which bounds its memory and changes nothing else."""

from functools import partial

import jax
import numpy as np
import pytest

from fairjax.nn import transformer
from fairjax.text.finding import find_encoder
from tests.text.checkpoints import write_checkpoint
from tests.text.make_reference import PATH, WITH_A_LONG_ONE
from tests.text.test_embedding import token_states


@pytest.mark.parametrize("family", ["mpnet", "modernbert", "qwen3"])
def test_blocks_give_the_states_of_pytorch(family, tmp_path, monkeypatch):
    monkeypatch.setattr(transformer, "MOST_SCORES", 4 * 4 * 121 * 50)  # two blocks, and a remainder
    states = token_states(find_encoder(write_checkpoint(tmp_path, family)), WITH_A_LONG_ONE, 121)
    np.testing.assert_allclose(states, np.load(PATH)[family], atol=2e-5)


def gradient(encoder):
    def loss(weights, states, mask):
        noise = transformer.Dropouts(attention=0.3), jax.random.key(0)
        layer = partial(transformer.layer, encoder.config, encoder.config.attention(0), noise=noise)
        return (layer(weights, states, mask) ** 3).mean()

    return jax.jit(jax.grad(loss))


def test_blocks_give_the_same_dropout_and_gradient(tiny_encoder, monkeypatch):
    encoder, states = find_encoder(tiny_encoder), np.random.default_rng(0).normal(size=(2, 20, 16))
    given = encoder.weights["layer_0"], states.astype("f4"), np.arange(20) < np.array([[20], [13]])
    whole = gradient(encoder)(*given)
    monkeypatch.setattr(transformer, "MOST_SCORES", 2 * 2 * 20 * 8)
    jax.tree.map(partial(np.testing.assert_allclose, atol=1e-6), gradient(encoder)(*given), whole)


def test_a_long_text_never_holds_all_its_scores(tiny_encoder):
    encoder, tokens = find_encoder(tiny_encoder), 2**16
    shapes = jax.ShapeDtypeStruct((1, tokens, 16), "f4"), jax.ShapeDtypeStruct((1, tokens), bool)
    program = gradient(encoder).lower(encoder.weights["layer_0"], *shapes).compile()
    all_scores = 4 * encoder.config.heads * tokens**2
    assert program.memory_analysis().temp_size_in_bytes < all_scores / 4

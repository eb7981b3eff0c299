import shutil
from functools import partial

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

import fairjax
from fairjax.system import hardware
from fairjax.text import embedding
from fairjax.text.batches import hidden_states
from fairjax.text.finding import find_encoder
from fairjax.text.pretrained import pad
from tests.helpers import write_encoder
from tests.text.make_reference import FAMILIES, PATH, REAL_ENCODER, TEXTS

LENGTHS = [len(text.split()) + 2 for text in TEXTS]


def token_states(encoder, texts=TEXTS, length=16):
    ids = pad(encoder.tokenize(texts, length)[0], len(texts), length)
    return np.asarray(hidden_states(encoder.config, encoder.weights, ids))[ids >= 0]


@pytest.mark.parametrize("family", FAMILIES)
def test_hidden_states_agree_with_pytorch(family, tmp_path):
    states = token_states(find_encoder(write_encoder(tmp_path, family)))
    np.testing.assert_allclose(states, np.load(PATH)[family], atol=1e-5)


def test_the_default_encoder_agrees_with_pytorch():
    try:
        encoder = find_encoder(REAL_ENCODER)
    except fairjax.InputError:
        pytest.skip("the Hub cannot be reached")
    np.testing.assert_allclose(token_states(encoder), np.load(PATH)["real"], atol=1e-4)


def test_old_names_for_layer_norm_weights_are_understood(tiny_encoder, tmp_path):
    folder = shutil.copytree(tiny_encoder, tmp_path / "old")
    renamed = {
        name.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta"): tensor
        for name, tensor in load_file(folder / "model.safetensors").items()
    }
    save_file(renamed, folder / "model.safetensors")
    np.testing.assert_allclose(token_states(find_encoder(folder)), np.load(PATH)["bert"], atol=1e-5)


@pytest.mark.parametrize(("pooling", "pool"), [("mean", lambda s: s.mean(axis=0)), ("cls", lambda s: s[0])])
def test_pooling_ignores_padding_and_keeps_the_order(tiny_encoder, pooling, pool):
    expected = [pool(states) for states in np.split(np.load(PATH)["bert"], np.cumsum(LENGTHS)[:-1])]
    vectors = fairjax.embed([*TEXTS, TEXTS[0]], tiny_encoder, pooling=pooling)
    np.testing.assert_allclose(vectors, [*expected, expected[0]], atol=1e-5)


@pytest.mark.parametrize("pooling", ["mean", "cls", "last+unit"])
def test_a_cpu_and_an_accelerator_embed_and_pool_alike(tiny_encoder, pooling, monkeypatch):
    embedder, vectors = embedding.Embedder(find_encoder(tiny_encoder), pooling, 16), {}
    for accelerated in (False, True):
        monkeypatch.setattr(hardware, "is_accelerator", partial(bool, accelerated))
        vectors[accelerated] = embedder.fresh(TEXTS)[0]
    np.testing.assert_allclose(vectors[False], vectors[True], atol=1e-5)


def test_truncated_texts_are_counted_and_keep_their_last_special_token(tiny_encoder, capsys):
    cut = fairjax.embed(TEXTS, tiny_encoder, max_length=8)
    assert "1 of 3 texts were truncated" in capsys.readouterr().err
    np.testing.assert_allclose(
        cut[2], fairjax.embed(["he said the book was fine"], tiny_encoder)[0], atol=1e-6
    )


def test_the_cache_is_keyed_by_content_and_encoder(tiny_encoder, tmp_path, monkeypatch):
    computed, tokens = [], embedding.Embedder.tokens
    monkeypatch.setattr(
        embedding.Embedder, "tokens", lambda self, texts: computed.append(len(texts)) or tokens(self, texts)
    )
    first = fairjax.embed(["he he good", "he he bad"], tiny_encoder)
    moved = shutil.copytree(tiny_encoder, tmp_path / "moved")
    again = fairjax.embed(["he he bad", "he he fine", "he he good"], moved)
    np.testing.assert_array_equal(again[[2, 0]], first)
    assert computed == [2, 1]
    assert not np.allclose(fairjax.embed(["he he good"], write_encoder(moved, "roberta")), first[0])

"""ONNX files, run as the docs say, against `predict`."""

import json

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
import onnx
import onnxruntime
import pytest

import fairjax
from fairjax import InputError
from fairjax.exporting import graph, operations, tokenizer
from tests.helpers import quick, reviews, run_cli, run_python
from tests.own import ideas
from tests.pages import code_blocks

pytestmark = pytest.mark.usefixtures("without_plots")

METHODS = [
    *("gate", "soft-gate", "bayes-gate", "uniform-gate+ensemble", "inlp", "leace+thresholds+ensemble"),
    *("mimic", "dfr", "strong+plug-in+ensemble"),
]


@pytest.fixture(scope="module")
def results(small, without_plots):
    return quick(small, METHODS)


@pytest.mark.parametrize("method", METHODS)
def test_every_step_and_ensemble_gives_the_probabilities_of_predict(results, small, method, tmp_path):
    model, rows = results.model(method), small.splits[0].test
    fairjax.export(model, tmp_path / "out")
    facts, x = json.loads((tmp_path / "out" / "labels.json").read_text()), small.inputs.array[rows]
    groups = np.array(small.group_names)[small.g[rows]]
    codes = {"group": np.array([facts["groups"].index([one]) for one in groups])} if model.needs_group else {}
    (found,) = onnxruntime.InferenceSession(tmp_path / "out" / "model.onnx").run(
        None, {"features": x} | codes
    )
    np.testing.assert_allclose(found, model.predict_proba(x, group=groups), atol=1e-4)
    assert facts["classes"] == ["no", "yes"]


def test_the_docs_service_gives_the_labels_of_predict_on_raw_texts_without_jax(tiny_encoder, tmp_path):
    table, options = (
        reviews(),
        {"encoder": tiny_encoder, "max_length": 7, "prefix": "the ", "score_of": "neg"},
    )
    data = fairjax.load(table, text="text", label="label", group="gender", **options)
    folder = quick(data, [], seeds=1, at="fpr=0.05", out=tmp_path / "runs").model_folder("standard")
    assert run_cli("export", folder, "--out", tmp_path / "served").status == 0
    (service,) = (code for _, code in code_blocks("tutorial.md") if "import onnxruntime" in code)
    before = f"import os, sys; os.chdir({str(tmp_path)!r}); sys.modules.update(jax=None, fairjax=None)\n"
    texts = [*table.text, *(f"[SEP] he  [SEP] {word}" for word in ("good", "bad"))]
    printed = run_python("-c", f"{before}{service}\nprint(*classify({texts!r}))")
    assert printed.splitlines()[-1].split() == fairjax.load_model(folder).predict(texts).tolist()
    assert "already exists" in run_cli("export", folder, "--out", tmp_path / "served").err


@pytest.mark.parametrize("prefix", ["", "she "])
def test_an_exported_mask_acts_on_raw_texts_and_not_on_the_prefix(tiny_encoder, tmp_path, prefix):
    data = fairjax.load(
        reviews(), text="text", label="label", group="gender", encoder=tiny_encoder, prefix=prefix
    )
    model = quick(data, "mask+plug-in", seeds=1, swap="gender,film:book", encoder_precision="float32").model(
        "mask+plug-in"
    )
    fairjax.export(model, tmp_path / "out")
    texts = ["She said the FILM was good", "he said the book was good", "Mrs. said [SEP] her bad", "good"]
    rows = tokenizer.Tokenizer.from_file(str(tmp_path / "out" / "tokenizer.json")).encode_batch(texts)
    feed = {"input_ids": [row.ids for row in rows], "attention_mask": [row.attention_mask for row in rows]}
    (found,) = onnxruntime.InferenceSession(tmp_path / "out" / "model.onnx").run(None, feed)
    np.testing.assert_allclose(found, model.predict_proba(texts), atol=1e-4)
    assert rows[0].ids == rows[1].ids and ("she" in rows[3].tokens) == bool(prefix)


@pytest.fixture(scope="module")
def tuned(tiny_encoder, without_plots):
    options = {"encoder": tiny_encoder, "finetune": True, "prefix": "the "}
    data = fairjax.load(reviews(), text="text", label="label", group="gender", **options)
    return quick(data, ["ensemble"], {"finetune.layers": 1, "epochs": 1}, seeds=3).model("ensemble")


def test_an_ensemble_shares_its_frozen_layers_and_large_weights_get_their_own_file(
    tuned, tmp_path, monkeypatch
):
    monkeypatch.setattr(graph, "LARGEST_INLINE", 10_000)
    assert fairjax.export(tuned, tmp_path / "out") < 1e-5
    moved = (tmp_path / "out").rename(tmp_path / "moved")
    onnx.checker.check_model(moved / "model.onnx")
    assert (moved / "model.onnx.data").exists()
    written = onnx.load(moved / "model.onnx").graph
    # Of the two layers, one is frozen, and each of the three members has its own copy of the other.
    assert sum(one.dims == [32, 16] for one in written.initializer) == 1 + 3
    assert sum(node.op_type == "Erf" for node in written.node) == 1 + 3


def test_a_tokenizer_that_repeats_the_prefix_is_not_written(tuned, tmp_path, monkeypatch):
    def prepending(built, rewrites, prefix):
        plain = tokenizer.Tokenizer.from_str(built)
        plain.normalizer = tokenizer.normalizers.Sequence([*rewrites, plain.normalizer])
        return plain

    monkeypatch.setattr(tokenizer, "_for_whole_texts", prepending)
    with pytest.raises(InputError, match=r"its tokenizer's reading of '\[CLS\]'"):
        fairjax.export(tuned, tmp_path / "out")
    assert not list(tmp_path.iterdir())


def test_a_users_module_is_exported_or_its_operation_is_named(small, tmp_path):
    class Sorted(nn.Module):
        @nn.compact
        def __call__(self, x, train):
            return jnp.sort(nn.Dense(4)(x))

    class Warm(fairjax.PostHoc):
        def fit(self, model):
            return fairjax.Adjustment(learnt=np.float32(2))

        def apply(self, learnt, output, group):
            return output.logits / learnt

    methods = {"plain": fairjax.module(ideas.Bottleneck), "sorted": fairjax.module(Sorted), "warm": Warm()}
    results = quick(small, methods, seeds=1)
    assert fairjax.export(results.model("plain"), tmp_path / "plain") < 1e-5
    for name, words in {"sorted": "the operation sort", "warm": "the step warm"}.items():
        with pytest.raises(InputError, match=words):
            fairjax.export(results.model(name), tmp_path / name)
    assert [path.name for path in tmp_path.iterdir()] == ["plain"]


def test_a_file_that_differs_from_the_model_is_not_written(results, tmp_path, monkeypatch):
    monkeypatch.setitem(operations.ELEMENTWISE, "tanh", "Sigmoid")
    with pytest.raises(InputError, match="a probability differs"):
        fairjax.export(results.model("standard"), tmp_path / "out")
    assert not list(tmp_path.iterdir())

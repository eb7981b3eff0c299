"""An encoder is used as its sentence-transformers files say, unless a flag says otherwise."""

import shutil

import numpy as np
import pytest

import fairjax
from fairjax import InputError
from fairjax.text.embedding import Embedder
from tests.helpers import quick, reviews, write_encoder
from tests.text.checkpoints import SENTENCE_MODELS, dense, write_json, write_settings
from tests.text.make_reference import PATH, SENTENCES, TEXTS
from tests.text.test_families import pytorch_states

pytestmark = pytest.mark.usefixtures("without_plots")

MEAN = {"pooling_mode": "mean"}


def directions(vectors):
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "encoder").mkdir()
    return tmp_path / "encoder"


@pytest.mark.parametrize("name", SENTENCE_MODELS)
def test_vectors_are_those_of_sentence_transformers_and_only_model_scales_them(name, folder):
    expected = np.load(PATH)[f"sentences-{name}"]
    default = fairjax.embed(SENTENCES, SENTENCE_MODELS[name](folder))
    np.testing.assert_allclose(directions(default), directions(expected), atol=1e-5)
    assert not np.allclose(default, expected, atol=0.01)
    np.testing.assert_allclose(fairjax.embed(SENTENCES, folder, pooling="model"), expected, atol=1e-5)


def test_flags_overrule_the_publisher(folder):
    SENTENCE_MODELS["prompted"](folder)
    vectors = fairjax.embed(TEXTS, folder, pooling="cls", prefix="", max_length=20)
    np.testing.assert_allclose(vectors, [states[0] for states in pytorch_states("bert")[:3]], atol=1e-5)
    assert Embedder.of(folder, "model", 20, None).max_length == 20


@pytest.mark.parametrize(
    ("modules", "stated", "expected"), [(True, 12, 12), (True, 1e30, 34), (False, 12, 12), (False, 512, 256)]
)
def test_the_length_may_stand_in_the_tokenizers_settings_alone(modules, stated, expected, folder):
    write_json(write_encoder(folder), tokenizer_config={"model_max_length": stated})
    if modules:
        write_settings(folder, MEAN)
    assert Embedder.of(folder, None, None, None).max_length == expected


def test_a_mean_that_is_scaled_afterwards_keeps_the_vectors_and_fingerprint_of_a_plain_encoder(
    tiny_encoder, folder
):
    write_settings(write_encoder(folder), MEAN, sentence_bert_config={"max_seq_length": 256})
    plain, published = (
        fairjax.load(reviews(), text="text", label="label", group="gender", encoder=one)
        for one in (tiny_encoder, folder)
    )
    assert plain.fingerprint() == published.fingerprint()
    np.testing.assert_array_equal(fairjax.embed(TEXTS, folder), fairjax.embed(TEXTS, tiny_encoder))


def test_other_dense_weights_are_not_answered_from_the_cache(folder, tmp_path):
    first = fairjax.embed(TEXTS, write_settings(write_encoder(folder), MEAN, [dense(16, 8, "Tanh")]))
    write_settings(folder, MEAN, [dense(16, 8, "Tanh", bias=False)])
    assert not np.allclose(fairjax.embed(TEXTS, folder), first, atol=1e-3)


@pytest.mark.parametrize("finetune", [False, True])
def test_a_saved_model_and_its_export_keep_the_settings_of_training(finetune, folder, tmp_path):
    table, options = reviews(), {"encoder": SENTENCE_MODELS["prompted"](folder), "finetune": finetune}
    data = fairjax.load(table, text="text", label="label", group="gender", **options)
    results = quick(data, [], {"epochs": 1}, seeds=1, out=tmp_path / "out", encoder_precision="float32")
    shutil.rmtree(folder)
    saved, scored = results.model_folder("standard"), results.predictions("standard")
    model = fairjax.load_model(saved)
    found = model.predict_proba(table.text.str.upper().iloc[scored.index])
    right = found[np.arange(len(scored)), [model.classes.index(label) for label in scored.label]]
    np.testing.assert_allclose(-np.log(right), scored.loss, atol=1e-4)
    assert model._predictor.network.n_inputs == 6
    assert fairjax.export(model, tmp_path / "onnx") < 1e-4
    again = fairjax.embed(SENTENCES, saved / "encoder", pooling="model")
    np.testing.assert_allclose(again, np.load(PATH)["sentences-prompted"], atol=1e-5)
    (saved / "encoder" / "3_Dense" / "model.safetensors").unlink()
    with pytest.raises(InputError, match=r"3_Dense.model\.safetensors is damaged"):
        fairjax.load_model(saved)


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"pooling": {"pooling_mode_max_tokens": True}}, "max_tokens"),
        ({"pooling": {"pooling_mode": ["cls", "mean"]}}, r"cls\+mean"),
        ({"pooling": MEAN | {"include_prompt": False}}, "include_prompt"),
        ({"after": ["LayerNorm"]}, "LayerNorm"),
        ({"after": [dense(16, 16, "Softplus")]}, "Softplus"),
        ({"after": [dense(16, 16, "Tanh") | {"use_residual": True}]}, "use_residual"),
        ({"sentence_bert_config": {"config_args": {"is_causal": False}}}, "config_args"),
    ],
)
def test_a_pooling_that_cannot_be_followed_is_named_and_a_flag_gets_past_it(settings, words, folder):
    write_settings(write_encoder(folder), **{"pooling": MEAN} | settings)
    with pytest.raises(InputError, match=words):
        fairjax.embed(TEXTS, folder, prefix="the ")
    assert fairjax.embed(TEXTS, folder, prefix="the ", pooling="mean").shape == (3, 16)


@pytest.mark.parametrize(
    ("files", "words"),
    [
        (
            {"config": {"model_type": "bert", "auto_map": {"AutoModel": "own.Model"}}},
            "auto_map in config.json",
        ),
        ({"tokenizer_config": {"auto_map": {"AutoTokenizer": ["own.Words", None]}}}, "auto_map in tokenizer"),
        ({"sentence_bert_config": {"modality_config": {"text": {}, "message": {}}}}, "chat template"),
        ({"modules": [{"type": "sentence_transformers.models.Dense", "path": "../other"}]}, "outside"),
    ],
)
def test_a_checkpoint_that_would_be_run_wrongly_is_refused_under_any_pooling(files, words, folder):
    write_json(write_settings(write_encoder(folder), MEAN), **files)
    with pytest.raises(InputError, match=words):
        fairjax.embed(TEXTS, folder, pooling="mean")


def test_pooling_model_needs_the_publishers_files(tiny_encoder):
    with pytest.raises(InputError, match=r"needs the encoder's modules\.json"):
        fairjax.embed(TEXTS, tiny_encoder, pooling="model")

"""The families beyond BERT's, and the ways to use an encoder."""

import json

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file
from tokenizers import Tokenizer, models, pre_tokenizers

import fairjax
from fairjax import InputError
from fairjax.text.finding import find_encoder
from tests.helpers import WORDS, quick, reviews
from tests.text.checkpoints import FAMILIES, write_checkpoint
from tests.text.make_reference import PATH, TEXTS, WITH_A_LONG_ONE
from tests.text.test_embedding import token_states

pytestmark = pytest.mark.usefixtures("without_plots")


def pytorch_states(family):
    return np.split(np.load(PATH)[family], np.cumsum([len(text.split()) + 2 for text in TEXTS]))


@pytest.mark.parametrize("family", FAMILIES)
def test_every_token_agrees_with_pytorch_with_padding_and_at_length(family, tmp_path):
    states = token_states(find_encoder(write_checkpoint(tmp_path, family)), WITH_A_LONG_ONE, 120)
    np.testing.assert_allclose(states, np.load(PATH)[family], atol=2e-5)


def test_last_pooling_takes_the_last_real_token_and_a_decoder_refuses_the_first(tmp_path):
    vectors = fairjax.embed(WITH_A_LONG_ONE, write_checkpoint(tmp_path, "llama"), pooling="last")
    np.testing.assert_allclose(vectors, [states[-1] for states in pytorch_states("llama")], atol=2e-5)
    with pytest.raises(InputError, match="is a decoder"):
        fairjax.embed(TEXTS, tmp_path, pooling="cls")


def test_a_tokenizer_without_a_closing_token_cuts_at_the_end(tmp_path):
    tokenizer = Tokenizer(models.WordLevel({word: n for n, word in enumerate(WORDS)}, "was"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.save(str(write_checkpoint(tmp_path, "llama") / "tokenizer.json"))
    config = {"tokenizer_class": "PreTrainedTokenizerFast", "truncation_side": "left"}
    (tmp_path / "tokenizer_config.json").write_text(json.dumps(config))
    tokens, cut = find_encoder(tmp_path).tokenize([" ".join(WORDS), " ".join(WORDS[:4])], 4)
    assert np.array(tokens).tolist() == [[0, 1, 2, 3]] * 2 and cut.tolist() == [True, False]


@pytest.mark.parametrize(
    ("family", "changes", "words"),
    [
        ("llama", {"rope_scaling": {"rope_type": "yarn", "factor": 2.0}}, "rope_type = 'yarn'"),
        ("llama", {"quantization_config": {"quant_method": "gptq"}}, "quantization_config"),
        ("modernbert", {"hidden_activation": "gelu_new"}, "hidden_activation = 'gelu_new'"),
        ("qwen3", {"use_sliding_window": True}, "use_sliding_window"),
        ("mpnet", {"relative_attention_num_buckets": 64}, "relative_attention_num_buckets"),
    ],
)
def test_an_option_that_is_not_run_is_refused_by_name(tmp_path, family, changes, words):
    with pytest.raises(InputError, match=words):
        find_encoder(write_checkpoint(tmp_path, family, **changes))


def test_shards_give_the_same_vectors_and_a_missing_one_is_named(tmp_path):
    (folder := tmp_path / "encoder").mkdir()
    whole = fairjax.embed(TEXTS, write_checkpoint(folder, "llama"))
    tensors = load_file(folder / "model.safetensors")
    shard_of = {name: f"model-0000{1 + n % 2}-of-00002.safetensors" for n, name in enumerate(tensors)}
    for shard in set(shard_of.values()):
        save_file({name: one for name, one in tensors.items() if shard_of[name] == shard}, folder / shard)
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": shard_of}))
    (folder / "model.safetensors").unlink()
    find_encoder(folder).copy_to(tmp_path / "copy")
    np.testing.assert_array_equal(fairjax.embed(TEXTS, tmp_path / "copy"), whole)
    (folder / "model-00002-of-00002.safetensors").unlink()
    with pytest.raises(InputError, match="has no model-00002-of-00002"):
        find_encoder(folder)


def test_a_prefix_is_put_before_each_text_and_hides_no_unreadable_one(tiny_encoder, capsys):
    prefixed = fairjax.embed(["good film", "🙂"], tiny_encoder, prefix="she said ")
    assert "1 of 2 texts are half or more unknown" in capsys.readouterr().err
    np.testing.assert_array_equal(
        prefixed, fairjax.embed(["she said good film", "she said 🙂"], tiny_encoder)
    )
    with pytest.raises(InputError, match="leaves no room"):
        fairjax.embed(["good"], tiny_encoder, prefix="she said ", max_length=4)


@pytest.mark.parametrize(("family", "pooling"), [("mpnet", "cls"), ("modernbert", "mean"), ("qwen3", "last")])
def test_each_family_is_fine_tuned_saved_and_exported_with_its_prefix(family, pooling, tmp_path):
    options = {"encoder": write_checkpoint(tmp_path, family), "pooling": pooling, "prefix": "the book "}
    data = fairjax.load(
        table := reviews(), text="text", label="label", group="gender", finetune=True, **options
    )
    results = quick(
        data,
        [],
        {"finetune.lr": 5e-3, "finetune.layers": 3, "epochs": 20, "patience": 20},
        seeds=1,
        out=tmp_path / "out",
    )
    assert results.summary["test_accuracy"][0] > 0.9
    model, scored = fairjax.load_model(results.model_folder("standard")), results.predictions("standard")
    chances = model.predict_proba(table.iloc[scored.index])
    right = chances[np.arange(len(scored)), [model.classes.index(label) for label in scored.label]]
    np.testing.assert_allclose(-np.log(right), scored.loss, atol=1e-4)
    assert fairjax.export(model, tmp_path / "onnx") < 1e-4

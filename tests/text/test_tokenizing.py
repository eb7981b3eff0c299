"""Token ids come from the publisher's files, and a saved encoder keeps them."""

import shutil

import numpy as np
import pytest
from tokenizers import Tokenizer, models, normalizers

import fairjax
from fairjax import InputError
from fairjax.system.files import read_json
from fairjax.text.finding import find_encoder
from fairjax.text.pretrained import Encoder
from fairjax.text.tokenizing import BUILT
from tests.helpers import WORDS, quick, reviews, write_encoder
from tests.text.checkpoints import write_json

pytestmark = pytest.mark.usefixtures("without_plots")

CLS, SEP, UNK, GOOD, FILM = 0, 2, 3, 5 + WORDS.index("good"), 5 + WORDS.index("film")


def ids(encoder, text):
    return encoder.tokenize([text], 16)[0][0].tolist()


def load(encoder, table=None):
    table = reviews() if table is None else table
    return fairjax.load(table, text="text", label="label", group="gender", encoder=encoder)


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "encoder").mkdir()
    return write_encoder(tmp_path / "encoder")


def publish(folder, normalizer):
    tokenizer = Tokenizer.from_str(find_encoder(folder).tokens.built)
    tokenizer.normalizer = normalizer
    tokenizer.enable_padding(length=12)
    tokenizer.enable_truncation(3)
    tokenizer.save(str(folder / "tokenizer.json"))
    return folder


def test_the_publishers_tokenizer_counts_and_not_the_one_that_transformers_rebuilds(folder, tmp_path):
    encoder = find_encoder(publish(folder, normalizers.NFKC()))
    assert encoder.tokenizer("ｇｏｏｄ ﬁlm")["input_ids"] == [CLS, UNK, UNK, SEP]
    assert ids(encoder, "ｇｏｏｄ ﬁlm") == [CLS, GOOD, FILM, SEP]
    encoder.copy_to(tmp_path / "copy")
    assert ids(Encoder(tmp_path / "copy"), "ｇｏｏｄ ﬁlm") == [CLS, GOOD, FILM, SEP]
    (tmp_path / "copy" / BUILT).unlink()  # as in formats 1 and 2, which were trained with the rebuilt one
    assert ids(Encoder(tmp_path / "copy"), "ｇｏｏｄ ﬁlm") == [CLS, UNK, UNK, SEP]


def test_a_bert_tokenizers_settings_overrule_its_file_as_in_transformers(folder):
    publish(folder, normalizers.BertNormalizer(lowercase=True))
    write_json(folder, tokenizer_config={"tokenizer_class": "BertTokenizer", "do_lower_case": False})
    encoder = find_encoder(folder)
    assert ids(encoder, "Good film") == encoder.tokenizer("Good film")["input_ids"] == [CLS, UNK, FILM, SEP]


def test_the_cache_tells_apart_two_builds_of_the_same_files(folder, tmp_path):
    find_encoder(folder).copy_to(other := tmp_path / "other")
    cased = Tokenizer.from_file(str(other / BUILT))
    cased.normalizer = normalizers.NFC()
    cased.save(str(other / BUILT))
    assert find_encoder(other).fingerprint == find_encoder(folder).fingerprint
    assert not np.allclose(fairjax.embed(["GOOD"], folder), fairjax.embed(["GOOD"], other), atol=1e-3)


def test_a_folder_carries_on_only_if_its_tokenizer_gives_the_same_ids(folder, tmp_path):
    table = reviews().assign(text=lambda rows: rows.text.str.replace("fi", "ﬁ"))
    publish(folder, normalizers.NFKC())
    for name, rows in {"same": reviews(), "other": table}.items():
        saved = quick(load(folder, rows), [], seeds=1, out=tmp_path / name).model_folder("standard")
        (tmp_path / name / "store" / "encoder" / BUILT).unlink()
        described = read_json(path := tmp_path / name / "store" / "data" / "dataset.json")
        del described["encoder"]["files"][BUILT]
        write_json(path.parent, dataset=described)
    assert "training" not in quick(load(folder), [], seeds=1, out=tmp_path / "same").timings
    with pytest.raises(InputError, match="gives these texts other ids"):
        quick(load(folder, table), [], seeds=1, out=tmp_path / "other")
    (saved / "encoder" / BUILT).unlink()
    with pytest.raises(InputError, match=f"{BUILT} is damaged"):
        fairjax.load_model(saved)


def test_a_tokenizer_that_runs_in_python_is_saved_with_all_its_files(folder, tmp_path):
    (folder / "vocab.txt").write_text("".join(f"{word} 1\n" for word in WORDS))
    merges = [
        f"{word[:n]} {word[n]}{'</w>' if n == len(word) - 1 else ''} 1\n"
        for word in ("good", "bad")
        for n in range(1, len(word))
    ]
    (folder / "bpe.codes").write_text("".join(merges))
    Tokenizer(models.BPE()).save(str(folder / "tokenizer.json"))  # which the class does not use
    write_json(folder, tokenizer_config={"tokenizer_class": "PhobertTokenizer"})
    assert ids(find_encoder(folder), "good bad") == [0, 4, 6, 2]
    results = quick(load(folder), [], seeds=1, out=tmp_path / "out")
    expected = results.model("standard").predict_proba(["good", "bad"])
    shutil.rmtree(folder)
    model = fairjax.load_model(results.model_folder("standard"))
    assert ids(model._featurizer.encoder, "good bad") == [0, 4, 6, 2]
    np.testing.assert_array_equal(model.predict_proba(["good", "bad"]), expected)
    with pytest.raises(InputError, match="a tokenizer that runs in Python"):
        fairjax.export(model, tmp_path / "onnx")

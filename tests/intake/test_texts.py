"""Texts that the encoder, or Python, cannot read."""

import numpy as np
import pandas as pd
import pytest

import fairjax
from fairjax.text.languages import MULTILINGUAL_ENCODER
from tests import forms
from tests.helpers import quick, reviews, run_cli

TABLE = reviews()
# Each of the first 30 women writes one word that the encoder knows, and three that it does not.
FOREIGN = TABLE.index.isin(TABLE.index[TABLE["gender"] == "F"][:30])
MIXED = TABLE.assign(text=TABLE["text"].mask(FOREIGN, "good отличный фильм 🎬"))
SHARE = 90 / MIXED["text"][MIXED["gender"] == "F"].str.split().str.len().sum()
BY_GROUP = f"Unknown tokens: {SHARE:.1%} in group F, 0.0% in group M."
CUT, MENDED = "good film \udc4d", "good film \ufffd"


@pytest.fixture(scope="module")
def results(tiny_encoder):
    data = fairjax.load(MIXED, text="text", label="label", group="gender", encoder=tiny_encoder)
    return quick(data, "standard", seeds=1)


def test_a_comparison_and_its_model_give_each_groups_share_of_unknown_tokens(results, capsys):
    [warning] = [note for note in results.warnings if "unknown" in note]
    assert warning.startswith("30 of 400 texts") and BY_GROUP in warning and MULTILINGUAL_ENCODER in warning
    results.model("standard").predict(MIXED)
    assert BY_GROUP in capsys.readouterr().err
    results.model("standard").predict(TABLE.to_dict("list"))
    assert "unknown" not in capsys.readouterr().err


def test_fine_tuning_warns_alike(tiny_encoder):
    data = fairjax.load(
        MIXED, text="text", label="label", group="gender", encoder=tiny_encoder, finetune=True
    )
    assert BY_GROUP in data.inputs.encode(data.splits[0].train).notes[0]


def test_embed_warns_whether_or_not_the_vectors_are_cached(tiny_encoder, tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("FAIRJAX_CACHE", str(tmp_path))

    def said():
        fairjax.embed(["🎬", "🙁", "the film"], tiny_encoder)
        return capsys.readouterr().err

    first, again = said(), said()
    for words in (first, again):
        assert "2 of 3 texts" in words and "50.0% in all texts" in words
    assert "Embedding" not in again


def test_half_an_emoji_is_mended_at_every_entry(results, tiny_encoder):
    np.testing.assert_array_equal(*fairjax.embed([CUT, MENDED], tiny_encoder))
    model, texts = results.model("standard"), [CUT, *TABLE["text"][1:]]
    for rows in ([CUT], np.array([CUT]), {"text": [CUT]}, pd.DataFrame({"text": [CUT]}, dtype=object)):
        np.testing.assert_array_equal(model.predict_proba(rows), model.predict_proba([MENDED]))
    roles = {"label": "label", "group": "gender", "encoder": tiny_encoder}
    for table, text in [(TABLE, texts), (TABLE.to_dict("list") | {"text": texts}, "text")]:
        assert fairjax.load(table, text=text, **roles).inputs.texts[0] == MENDED
    assert fairjax.audit(label=[CUT], prediction=[MENDED], group=[CUT])["accuracy"] == 1
    assert fairjax.metrics.accuracy([CUT], [MENDED]) == 1


def test_every_command_takes_an_encoding(results, tiny_encoder, tmp_path):
    table = TABLE.assign(gender=TABLE["gender"].map({"F": "ж", "M": "м"}))
    (data := tmp_path / "t.csv").write_bytes(forms.delimited(table).encode("koi8-r"))
    roles, flag = {"label": "label", "group": "gender"}, ["--encoding", "koi8-r"]
    assert fairjax.load(data, columns="a", encoding="koi8-r", **roles).group_names == ("ж", "м")
    shown = run_cli("audit", data, "--label", "label", "--prediction", "label", "--group", "gender", *flag)
    assert " ж " in shown.out
    results.model("standard").save(tmp_path / "model")
    run_cli("predict", tmp_path / "model", data, "--out", tmp_path / "p.csv", *flag)
    assert pd.read_csv(tmp_path / "p.csv")["gender"].equals(table["gender"])
    embed = ["embed", data, "--text", "text", "--encoder", tiny_encoder, "--out", tmp_path / "x.npy"]
    assert "is not utf-8 text" in run_cli(*embed, "--encoding", "utf-8").err

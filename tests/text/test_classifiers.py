"""Published sequence classifiers, in audits and repairs."""

import json

import numpy as np
import pandas as pd
import pytest

import fairjax
from fairjax import InputError
from fairjax.text.classifier import Classifier
from tests.helpers import reviews, run_cli
from tests.text.checkpoints import HEADS, write_classifier
from tests.text.make_classifier_reference import PATH, REAL, REAL_TEXTS
from tests.text.make_reference import TEXTS

pytestmark = pytest.mark.usefixtures("without_plots")


@pytest.mark.parametrize("family", HEADS)
def test_every_family_gives_the_probabilities_of_transformers(family, tmp_path):
    found, _ = Classifier.find(write_classifier(tmp_path, family)).scores(TEXTS)
    np.testing.assert_allclose(found, np.load(PATH)[family], atol=1e-5)


def test_a_real_classifier_gives_them_too():
    try:
        classifier = Classifier.find(REAL)
    except InputError as error:
        pytest.skip(str(error))
    found, reading = classifier.scores(REAL_TEXTS)
    assert classifier.outputs == ("NEGATIVE", "POSITIVE") and reading.cut.tolist() == [
        False,
        False,
        True,
        False,
    ]
    np.testing.assert_allclose(found, np.load(PATH)["real"], atol=1e-4)


def test_an_encoder_is_no_classifier(tiny_encoder):
    with pytest.raises(InputError, match="not a sequence classifier"):
        Classifier.find(tiny_encoder)


@pytest.fixture(scope="module")
def scored(tmp_path_factory):
    """A classifier's folder, and rows whose labels follow its scores but for one group's."""
    folder = write_classifier(tmp_path_factory.mktemp("classifier"), "llama", ("NEGATIVE", "POSITIVE"))
    table = reviews(800)
    score = Classifier.find(folder).scores(table["text"].tolist())[0][:, 1]
    ranks = (
        pd.Series(score).rank(pct=True)
        + 0.3 * (table["gender"] == "M")
        + table["b"].sample(frac=1, random_state=0).to_numpy() / 10
    )
    return folder, table.assign(y=1 * (ranks > 0.7), s=score)


def test_its_classes_are_matched_by_name_or_by_number(scored):
    folder, table = scored
    expected = fairjax.audit(table, label="y", score="s", threshold=0.5, group="gender")
    for names in ([0, 1], ["negative", "positive"]):
        found = fairjax.audit(
            table, label=np.array(names)[table["y"]], text="text", model=folder, group="gender"
        )
        assert (found["gap"], found["auc"]) == pytest.approx((expected["gap"], expected["auc"]))
        assert any("NEGATIVE for 0" in note for note in found["warnings"]) == (names == [0, 1])
    with pytest.raises(InputError, match=r"unknown labels NEGATIVE, POSITIVE.*'neg', 'pos'"):
        fairjax.audit(table, label="label", text="text", model=folder, group="gender")


def test_one_with_several_labels_gives_each_a_score(scored, tmp_path):
    folder = write_classifier(
        tmp_path, "llama", ("rude", "spam", "ad"), problem_type="multi_label_classification"
    )
    table = scored[1]
    scores = Classifier.find(folder).scores(table["text"].tolist())[0]
    assert np.ptp(scores.sum(axis=1)) > 0.1
    table = table.assign(spam=scores[:, 1] >= 0.5, rude=scores[:, 0] > np.median(scores[:, 0]))
    found = fairjax.audit(table, label=["spam", "rude"], text="text", model=folder, group="gender")["labels"]
    assert (found["spam"]["accuracy"], found["rude"]["auc"]) == (1, 1)


def test_a_repair_asks_it_in_training_and_at_prediction(scored, tiny_encoder, tmp_path):
    folder, table = scored
    table[["text", "gender", "y"]].to_csv(path := tmp_path / "posts.csv", index=False)
    flags = [
        "--label",
        "y",
        "--group",
        "gender",
        "--text",
        "text",
        "--encoder",
        tiny_encoder,
        "--tolerance",
        0.1,
    ]
    done = run_cli("repair", path, *flags, "--model", folder, "--out", tmp_path / "run")
    assert done.status == 0, done.err
    standard, repaired = (
        fairjax.load_model(tmp_path / "run/models" / name) for name in ("standard", "plug-in")
    )
    np.testing.assert_array_equal(standard.predict(table["text"].tolist()) == "1", table["s"] >= 0.5)
    assert run_cli("predict", tmp_path / "run/models/plug-in", path, "--out", tmp_path / "p.csv").status == 0
    expected = repaired.predict_proba(table.assign(fairjax_score=table["s"]))
    np.testing.assert_array_equal(standard.predict(table.assign(Score=table["y"])) == "1", table["s"] >= 0.5)
    np.testing.assert_allclose(pd.read_csv(tmp_path / "p.csv").filter(like="prob"), expected, atol=1e-3)
    found = fairjax.audit(table, label="y", group="gender", text="text", model=repaired)
    assert found["accuracy"] == pytest.approx(np.mean(expected.argmax(axis=1) == table["y"]), abs=0.005)
    evaluated = fairjax.evaluate(standard, path, label="y", group="gender").summary
    assert evaluated["test_accuracy"][0] == pytest.approx(np.mean((table["s"] >= 0.5) == table["y"]))
    renamed = table.rename(columns={"text": "body"})
    found = fairjax.evaluate(standard, renamed, label="y", group="gender", text="body").summary
    assert found["test_accuracy"][0] == evaluated["test_accuracy"][0]

    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | {"rms_norm_eps": 0.1}))
    with pytest.raises(InputError, match="not the model that was repaired"):
        fairjax.load_model(tmp_path / "run/models/standard").predict(path)
    (folder / "config.json").write_text(json.dumps(config))


def test_a_repair_of_a_function_takes_new_scores(scored, tiny_encoder):
    table = scored[1]
    by_text = dict(zip(table["text"], table["s"], strict=True))
    roles = {"label": "y", "group": "gender", "text": "text", "encoder": tiny_encoder, "progress": False}
    asked = fairjax.repair(table, **roles, model=lambda texts: [by_text[text] for text in texts])
    given = fairjax.repair(table.assign(score=table["s"]), **roles, score="score", threshold=0.5)
    pd.testing.assert_series_equal(asked.summary["test_gap"], given.summary["test_gap"])
    with pytest.raises(InputError, match="score"):
        asked.model("standard").predict(table[["text"]])
    with pytest.raises(InputError, match="gives labels"):
        fairjax.repair(table.assign(y=table["label"]), **roles, model=lambda texts: ["pos"] * len(texts))

"""Codes, constants and predictions are taken for what they are."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest

import fairjax
from fairjax import InputError, metrics
from fairjax.intake.labels import find_class, label_key
from fairjax.system.files import digest
from tests import forms
from tests.intake.rows import GROUPS, NUMBERS, TABLE

pytestmark = pytest.mark.filterwarnings("ignore:In column")
ROWS = np.arange(len(TABLE))
Y, GUESS = ((TABLE[name] == "7.10").to_numpy(int) for name in ("code", "guess"))
NOISE = np.random.default_rng(0).random(len(TABLE))


def encoded(table, column):
    data = fairjax.load(table, label="label", group="gender", columns=[column])
    return data, data.inputs.encode(data.splits[0].train).x


@pytest.mark.parametrize(
    "pair", [("3", "3.0"), (-2, "-2.0"), ("0", "-0.0"), ("4,0", 4), (True, "1.0"), ("Ab", " aB")]
)
def test_spellings_of_one_value(pair):
    assert label_key(pair[0]) == label_key(pair[1])


@pytest.mark.parametrize(
    "pair", [("07", "7"), ("5.5", "5.50"), ("38.0", "38.00"), ("1e3", "1000"), ("+4", "4"), ("09.0", "09")]
)
def test_codes_that_are_equal_as_numbers_stay_apart(pair):
    codes = np.array(pair)
    data = fairjax.load(features=TABLE[NUMBERS], label=codes[Y], group=codes[ROWS % 2])
    assert set(data.classes) == set(data.group_names) == set(pair)
    assert "count as different values" in data.notes[0]
    assert encoded(TABLE.assign(kind=pd.Categorical(codes[Y])), "kind")[1].shape[1] == 2
    arrays = codes[Y], codes[1 - Y], codes[ROWS % 2]
    found = fairjax.audit(label=arrays[0], prediction=arrays[1], group=arrays[2])
    assert found["accuracy"] == metrics.accuracy(*arrays[:2]) == 0
    assert len(found["groups"]) == 2


def test_the_positive_class_is_not_found_under_another_code():
    assert find_class("1", ["-1", "+1"]) == find_class(1, ["0.00", "1.00"]) == find_class("1.0", [0, 1]) == 1
    with pytest.raises(InputError, match=r"Unknown positive class '6.50'"):
        find_class("6.50", ["6.5", "7"])


def test_models_keep_codes_apart(by_columns, classifier, tmp_path):
    model = fairjax.load_model(by_columns)
    assert model.classes == tuple(classifier.classes_) == ("7.1", "7.10") and len(model.groups) == 4
    assert np.mean(model.predict(forms.save(TABLE, tmp_path, "plain.csv")) == TABLE["code"]) > 0.85
    chances = [model.predict_proba(TABLE[:9].assign(ward=ward)) for ward in ("31", 31.0, "031")]
    assert (chances[0] == chances[1]).all() and (chances[0] != chances[2]).all()
    with pytest.raises(InputError, match="not trained on '008 & 8'"):
        model.predict(TABLE.assign(site="008", shift="8"))


def test_a_category_that_training_never_saw_is_pointed_out(by_columns, capsys):
    fairjax.load_model(by_columns).predict(TABLE[:3].assign(ward=["5", "05", "05"]))
    assert "In 2 rows the model ignores 'ward', as training never saw '05'." in capsys.readouterr().err


def as_format_1(folder, copy, change):
    facts = json.loads((shutil.copytree(folder, copy) / "model.json").read_text())
    del facts["inputs"]["matches_numbers"]
    change(facts)
    (copy / "model.json").write_text(json.dumps(facts))
    return fairjax.load_model(copy)


def test_a_model_of_format_1_keeps_its_matching(by_columns, tmp_path):
    def as_it_named_them(facts):
        facts["groups"] = [[8, 8], [8, 9], [9, 8], [9, 9]]
        facts["inputs"]["columns"][3]["categories"] = ["2.5", "3E+1", "5"]

    model = as_format_1(by_columns, tmp_path / "old", as_it_named_them)
    spelt = [("8", "30"), ("08", "030"), ("8.00", "30.00"), ("8", "unseen")]
    chances = [model.predict_proba(TABLE[:9].assign(site=site, shift=9, ward=ward)) for site, ward in spelt]
    assert (chances[0] == chances[1]).all() and (chances[0] == chances[2]).all()
    assert (chances[0] != chances[3]).all()


def test_many_dotted_codes_are_classes_but_scores_are_not():
    roles = {"features": TABLE[NUMBERS], "group": TABLE["gender"]}
    data = fairjax.load(label=[f"{401 + row % 35}.9" for row in ROWS], **roles)
    assert data.shape[0] == 35 and "taken for codes" in data.notes[0]
    for scores in (401.5 + ROWS % 35, [f"0.{11 + row % 35}" for row in ROWS]):
        with pytest.raises(InputError, match="35 different numbers"):
            fairjax.load(label=scores, **roles)


def test_padded_numbers_in_a_column_get_a_note():
    data, x = encoded(TABLE.assign(post=np.where(Y, "01067", "80331")), "post")
    assert x.shape[1] == 1 and "'01067', and is used as numbers" in " ".join(data.notes)


def test_only_columns_that_were_misread_get_another_fingerprint():
    table = TABLE.assign(zero=0, kind=np.array(["10", "2", "x", "y", "z"])[ROWS % 5])
    for column, misread in {"a": False, "zero": False, "kind": False, "ward": True, "fee": True}.items():
        as_released = digest([[column, table[column].astype(str).tolist()]])
        assert (encoded(table, column)[0].inputs.fingerprint() != as_released) == misread, column


def test_a_constant_column_is_ignored(by_columns, tmp_path):
    model = fairjax.load_model(by_columns)
    for fee in (0.38, np.float32(0.37), 5000):
        np.testing.assert_array_equal(model.predict_proba(TABLE.assign(fee=fee)), model.predict_proba(TABLE))
    data, x = encoded(TABLE.assign(fee=np.where(Y, 0.3, 0.1 + 0.2)), "fee")
    assert not x.any() and "so the model ignores it" in " ".join(data.notes)
    assert encoded(TABLE.assign(time=1.7e9 + ROWS % 60), "time")[1].std() == pytest.approx(1, abs=0.1)

    def as_it_scaled_it(facts):
        facts["inputs"]["columns"][2] = {"name": "fee", "mean": 0.37 + 1e-16, "std": 1e-16}
        facts["groups"] = [[8, 8], [8, 9], [9, 8], [9, 9]]

    old = as_format_1(by_columns, tmp_path / "old", as_it_scaled_it)
    assert len(old.predict(TABLE)) == len(TABLE)
    with pytest.raises(InputError, match=r"'fee' was 0.37 in every training row"):
        old.predict(TABLE.assign(fee=0.38))


SCORING = {
    "audit": lambda y, p, g: fairjax.audit(label=y, prediction=p, group=g),
    "intervals": lambda y, p, g: metrics.intervals(y, {"fine": y, "mine": p}, g),
    "accuracy": lambda y, p, g: metrics.accuracy(y, p),
    "gap": metrics.gap,
    "equalised odds": metrics.equalised_odds,
    "demographic parity": metrics.demographic_parity,
}
NOT_LABELS = {
    "scores": NOISE,
    "logits": 8 * NOISE - 4,
    "votes of ten trees, some unanimous": np.where(NOISE < 0.9, GUESS, NOISE.round(1)),
    "deciles": 1 + (10 * NOISE).astype(int),
    "three bands": 1 + (3 * NOISE).astype(int),
    "words": np.array(["low", "high"])[GUESS],
    "one word": np.full(len(Y), "low"),
    "both classes' scores": np.column_stack([NOISE, 1 - NOISE]),
}


@pytest.mark.parametrize("entry", SCORING)
def test_predictions_that_are_no_labels_are_refused(entry):
    for predictions in NOT_LABELS.values():
        with pytest.raises(InputError, match=r"as classes|a score|per row|differ in length"):
            SCORING[entry](Y, predictions, TABLE["gender"])


def test_a_classifier_is_not_scored_against_other_labels(classifier):
    with pytest.raises(InputError, match="No prediction is one of the labels"):
        classifier.score(TABLE[NUMBERS], TABLE["label"], sensitive_features=TABLE[GROUPS])


def test_a_stray_prediction_is_wrong_and_is_pointed_out():
    with pytest.warns(UserWarning, match="No row has the label 2. Those") as caught:
        assert metrics.accuracy(Y, np.where(ROWS < 40, 2, Y)) == 0.9
    assert caught[0].filename == __file__


@pytest.mark.parametrize("entry", [name for name in SCORING if name != "accuracy"])
def test_a_measurement_is_no_group(entry):
    for group, message in [
        (50 * NOISE, "a score"),
        (20 + ROWS % 45, "an age"),
        (pd.Series([["x"]] * 400), "lists"),
    ]:
        with pytest.raises(InputError, match=message):
            SCORING[entry](Y, GUESS, group)


def test_metrics_take_more_classes_and_groups_than_training_does():
    y = np.arange(4000) % 1000
    assert metrics.accuracy(y, np.where(y < 100, 999, y)) == 0.9
    for names in (np.arange(80), np.array([f"land {n}" for n in range(80)])):
        assert metrics.worst_group_accuracy(y, np.where(y % 80 == 7, 999, y), names[y % 80]) == 0

"""Labels that are no classes, classes with names or an order of their own, and texts in two splits."""

import json

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from sklearn.base import BaseEstimator, ClassifierMixin

import fairjax
from fairjax import InputError, metrics
from tests.helpers import QUICK, quick, reviews, run_cli
from tests.intake.rows import NUMBERS, TABLE

RNG = np.random.default_rng(17)
Y, GROUP = RNG.integers(2, size=(2, 400))
GUESS = np.where(RNG.random(400) < 0.8, Y, 1 - Y)
SCORE = (GUESS + RNG.random(400)) / 2
X = TABLE[NUMBERS]
SPLIT = np.repeat(["train", "dev", "test"], [240, 60, 100])
ENTRIES = {
    "audit": lambda y: fairjax.audit(label=y, prediction=GUESS, group=GROUP),
    "audit of scores": lambda y: fairjax.audit(label=y, score=SCORE, threshold=0.5, group=GROUP),
    "repair": lambda y: fairjax.repair(label=y, score=SCORE, threshold=0.5, group=GROUP),
    "gap": lambda y: metrics.gap(y, GUESS, GROUP),
    "auc": lambda y: metrics.auc(y, SCORE),
    "load": lambda y: fairjax.load(features=X, label=y, group=GROUP),
    "classifier": lambda y: fairjax.FairClassifier().fit(X, y, sensitive_features=GROUP),
}


@pytest.mark.parametrize("entry", ENTRIES)
def test_shares_of_raters_are_refused(entry):
    shares = RNG.binomial(4, 0.2 + 0.6 * Y) / 4
    for written in (shares, [str(share).replace(".", ",") for share in shares]):
        with pytest.raises(InputError, match="shares of raters or scores, cut them first"):
            ENTRIES[entry](written)


def test_fractions_that_a_model_predicts_are_classes():
    assert metrics.accuracy([0, 0.5, 1, 1], [0, 0.5, 1, 0.5]) == 0.75
    with pytest.raises(InputError, match="the labels are on another scale"):
        ENTRIES["audit"](25 * RNG.binomial(4, 0.2 + 0.6 * Y))


@pytest.mark.parametrize("entry", ENTRIES)
def test_minus_one_for_no_label_is_refused(entry):
    has_model = entry not in ("load", "classifier")
    with pytest.raises(InputError, match=r"has -1 in 100 rows.* If it means no label"):
        ENTRIES[entry](np.where(np.arange(400) % 4, Y if has_model else Y + GUESS, -1))


def test_rows_without_a_label_can_be_dropped():
    known = np.arange(400) % 4 > 0
    found = fairjax.audit(label=np.where(known, Y, -1), prediction=GUESS, group=GROUP, missing="drop")
    assert (found["rows"], found["accuracy"]) == (300, np.mean((GUESS == Y)[known]))


def test_a_test_set_without_labels_gives_way_to_a_drawn_one():
    rows = {"features": X, "label": np.where(SPLIT == "test", -1, Y), "group": GROUP, "split": SPLIT}
    with pytest.raises(InputError, match="-1 in 100 rows, which fills the dev or test rows"):
        fairjax.load(**rows)
    data = fairjax.load(**rows, missing="drop")
    assert data.classes == (0, 1) and data.source_rows.max() == 299 and len(data.splits[0].test) == 75


def test_minus_one_stays_a_class_of_sentiment():
    sentiment = Y + GUESS - 1
    for y, classes in [(2 * Y - 1, (-1, 1)), (sentiment, (-1, 0, 1)), (sentiment - Y, (-1, 0))]:
        assert fairjax.load(features=X, label=y, group=GROUP, split=SPLIT).classes == classes
        assert fairjax.audit(label=y, prediction=y, group=GROUP)["accuracy"] == 1
    assert metrics.auc(sentiment, {str(c): (sentiment == c) * 1.0 for c in (-1, 0, 1)}) == 1


def test_a_class_minus_one_counts_for_a_model_that_knows_it():
    class Cautious(ClassifierMixin, BaseEstimator):
        classes_ = np.array([-1, 0, 1])

        def predict(self, X):
            return GUESS

    y = Y - (np.arange(400) % 4 == 0) * (Y + 1)
    expected = metrics.gap(y + 1, GUESS + 1, GROUP)
    assert metrics.gap(y, pd.Categorical(GUESS, Cautious.classes_), GROUP) == expected
    assert fairjax.scorer("neg_tpr_gap")(Cautious(), X, y, sensitive_features=GROUP) == -expected


def test_a_class_minus_one_counts_if_the_baseline_predicts_it():
    y = np.where(np.arange(400) % 4, Y, -1)
    assert fairjax.audit(label=y, prediction=GUESS, baseline=y, group=GROUP)["accuracy"] == np.mean(
        y == GUESS
    )


ORDER = ("low", "mid", "high")
GRADES = pd.Categorical.from_codes(Y + GUESS, ORDER, ordered=True)


@pytest.mark.parametrize(
    "wrap", [lambda x: x, pd.Series, pa.array, lambda x: pl.Series(list(x), dtype=pl.Enum(ORDER))]
)
def test_ordered_classes_keep_their_order(wrap):
    data = fairjax.load(features=X, label=wrap(GRADES), group=GROUP)
    assert data.classes == ORDER and data.y.tolist() == GRADES.codes.tolist()


def test_the_order_reaches_an_audit_a_file_and_the_classifier(tmp_path):
    pd.DataFrame({"y": GRADES, "guess": np.array(GRADES), "g": GROUP}).to_parquet(tmp_path / "t.parquet")
    found = fairjax.audit(tmp_path / "t.parquet", label="y", prediction="guess", group="g")
    assert tuple(cell["class"] for cell in found["cells"][::2]) == ORDER and found["accuracy"] == 1
    x = np.eye(3)[GRADES.codes] * 3
    fitted = fairjax.FairClassifier("standard", settings=QUICK).fit(
        x, pd.Series(GRADES), sensitive_features=GROUP
    )
    assert fitted.model_.classes == ORDER and fitted.score(x, GRADES) == 1


def with_names(table, **names):
    """As `datasets` writes a ClassLabel."""
    features = {column: {"_type": "ClassLabel", "names": own} for column, own in names.items()}
    return pa.table(table).replace_schema_metadata(
        {"huggingface": json.dumps({"info": {"features": features}})}
    )


CODED = pd.DataFrame({"y": Y, "g": GROUP, "guess": GUESS, "p_0": 1 - SCORE, "p_1": SCORE, "a": 3.0 * Y}).join(
    X[["b"]]
)
NAMES = {"y": ["spam", "ham"], "g": ["men", "women"]}


def test_shards_are_joined_by_the_names_of_their_codes(tmp_path):
    pq.write_table(with_names(CODED[:200], **NAMES), tmp_path / "train.parquet")
    pq.write_table(CODED[200:300].pipe(with_names, y=["spam", "ham"]), tmp_path / "dev.parquet")
    test = CODED[300:].assign(y=np.where(np.arange(100) < 5, -1, 1 - Y[300:]))
    pq.write_table(with_names(test, y=["ham", "spam"], g=NAMES["g"]), tmp_path / "test.parquet")
    with pytest.raises(InputError, match="'y' is empty in 5 rows"):
        fairjax.load(tmp_path, label="y", group="g", columns="a")
    data = fairjax.load(tmp_path, label="y", group="g", columns="a", missing="drop", positive=1)
    assert (data.classes, data.group_names, data.positive) == (("spam", "ham"), ("men", "women"), 1)
    assert (
        data.y.tolist() == Y[data.source_rows].tolist()
        and data.g.tolist() == GROUP[data.source_rows].tolist()
    )


def test_the_names_of_a_dataset_in_memory_are_read():
    class ClassLabel:
        names = NAMES["y"]

    class Dataset:
        column_names, features, to_pandas = list(CODED), {"y": ClassLabel()}, CODED.copy

    assert fairjax.load(Dataset(), label="y", group="g", columns="a").classes == ("spam", "ham")


@pytest.mark.parametrize(
    "model",
    [
        {"prediction": "guess", "positive": 1},
        {"score": "p_1", "threshold": 0.5, "baseline": "guess"},
        {"score": "p_0", "threshold": 0.5, "score_of": "0"},
        {"score": ["p_1", "p_0"]},
    ],
)
def test_predictions_and_options_may_give_the_codes(model):
    named, coded = (
        fairjax.audit(t, label="y", group="g", **model) for t in (with_names(CODED, **NAMES), CODED)
    )
    figures = ("accuracy", "gap", "auc", "eo_gap")
    assert [named.get(name) for name in figures] == [coded.get(name) for name in figures]
    assert named["cells"][0]["class"] == "spam"


def test_a_model_that_knows_the_codes_still_takes_the_file(tmp_path):
    table = CODED.assign(kind=pd.Categorical(GUESS), size=GROUP + Y)
    pq.write_table(
        with_names(table.astype({"kind": int}), **NAMES, kind=["u", "v"], size=list("smL")),
        tmp_path / "t.parquet",
    )
    data = fairjax.load(table, label="y", group="g", columns=["a", "b", "kind", "size", "p_0"])
    (model := quick(data, "gate", seeds=1).model("gate")).save(tmp_path / "model")
    np.testing.assert_array_equal(model.predict_proba(tmp_path / "t.parquet"), model.predict_proba(table))
    assert (
        run_cli("predict", tmp_path / "model", tmp_path / "t.parquet", "--out", tmp_path / "p.csv").status
        == 0
    )
    assert pd.read_csv(tmp_path / "p.csv")["y"].tolist() == Y.tolist()


@pytest.mark.parametrize(
    ("part", "seen", "words"),
    [("test", "train", "training"), ("test", "dev", "dev"), ("dev", "train", "training")],
)
def test_a_text_in_two_splits_is_counted_whatever_its_white_space(part, seen, words, tiny_encoder):
    table = reviews(400).assign(split=SPLIT, text=[f"good film {row}" for row in range(400)])
    copies = table["text"][seen == SPLIT][:7].str.replace(" ", " \n") + "\u00a0"
    table.loc[np.flatnonzero(part == SPLIT)[:7], "text"] = copies.to_numpy()
    data = fairjax.load(
        table, text="text", label="label", group="gender", split="split", encoder=tiny_encoder
    )
    [note] = [note for note in data.notes if "same text" in note]
    assert note.startswith(f"7 {part} rows have the same text as a {words} row")


def test_the_texts_themselves_can_keep_their_repeats_together(tiny_encoder):
    table = reviews(400).assign(text=[f"good film {row % 200}" for row in range(400)])
    roles = {"text": "text", "label": "label", "group": "gender", "encoder": tiny_encoder}
    assert "--split-by" in " ".join(fairjax.load(table, **roles).notes)
    assert "same" not in " ".join(fairjax.load(table, **roles, split_by="text").notes)

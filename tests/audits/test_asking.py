"""An audit of the model itself, with swapped terms and without labels."""

import json

import numpy as np
import pandas as pd
import pytest
from fairlearn.metrics import demographic_parity_difference
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import fairjax
from fairjax import InputError
from tests.audits.texts import flags, posts, scores
from tests.helpers import quick, reviews, run_cli, run_python

pytestmark = pytest.mark.usefixtures("without_plots")

TABLE = posts()
NAMED = TABLE.assign(toxic=np.array(["ok", "bad"])[TABLE["toxic"]])
ROLES = {"label": "toxic", "group": "site", "text": "text"}
GIVEN = fairjax.audit(TABLE, label="toxic", group="site", score=scores(TABLE["text"]), threshold=0.5)


def matrix(texts):
    return np.column_stack([1 - scores(texts), scores(texts)])


def by_name(texts):
    return [[{"label": "bad", "score": one}, {"label": "OK", "score": 1 - one}] for one in scores(texts)]


FORMS = {
    "labels": (TABLE, flags),
    "booleans": (TABLE, lambda texts: (one > 0 for one in flags(texts))),
    "names": (NAMED, lambda texts: np.array(["ok", "bad"])[flags(texts)].tolist()),
    "a pipeline's best": (TABLE, lambda texts: [{"label": f"LABEL_{n}", "score": 0.9} for n in flags(texts)]),
    "scores": (TABLE, scores),
    "a matrix": (TABLE, matrix),
    "a matrix in sorted order": (NAMED, lambda texts: matrix(texts)[:, ::-1]),
    "a table": (NAMED, lambda texts: pd.DataFrame(matrix(texts), columns=["ok", "bad"])),
    "a pipeline's all": (NAMED, by_name),
}


@pytest.mark.parametrize("form", FORMS)
def test_any_form_of_answer_gives_the_audit_of_the_same_scores(form):
    table, model = FORMS[form]
    found = fairjax.audit(table, **ROLES, model=model, swap="he:she")
    assert [found[name] for name in ("accuracy", "gap", "precision_gap")] == pytest.approx(
        [GIVEN[name] for name in ("accuracy", "gap", "precision_gap")]
    )
    assert found["auc"] == (None if list(FORMS).index(form) < 4 else pytest.approx(GIVEN["auc"]))
    assert any("taken in order" in note for note in found["warnings"]) == ("sorted" in form)
    gendered = TABLE[TABLE["who"].isin(["he", "she"])]
    assert found["flip_rate"] == pytest.approx(gendered["text"].str.contains("fine").mean())


def test_a_scikit_learn_pipeline():
    pipeline = make_pipeline(CountVectorizer(), LogisticRegression()).fit(NAMED["text"], NAMED["toxic"])
    for model in (pipeline, pipeline.predict, pipeline.predict_proba):
        found = fairjax.audit(NAMED, **ROLES, model=model)
        assert found["accuracy"] == pytest.approx(pipeline.score(NAMED["text"], NAMED["toxic"]))
        assert found["warnings"] == []


def test_a_column_of_labels_that_is_named_0_does_not_choose_the_output_0():
    pipeline = make_pipeline(CountVectorizer(), LogisticRegression()).fit(TABLE["text"], TABLE["toxic"])
    found = fairjax.audit(TABLE, **ROLES | {"label": TABLE["toxic"].rename(0)}, model=pipeline)
    assert found["accuracy"] == pytest.approx(pipeline.score(TABLE["text"], TABLE["toxic"]))


def test_a_model_that_was_fitted_again_is_asked_again():
    pipeline = make_pipeline(CountVectorizer(), LogisticRegression(C=1e-5)).fit(TABLE["text"], TABLE["toxic"])
    for model, strength in ((pipeline, 10), (lambda texts: pipeline.predict_proba(texts), 1e-4)):
        with pytest.raises(InputError, match="positive class"):
            fairjax.audit(TABLE, **ROLES, model=model, positive="none of them")
        before = pipeline.score(TABLE["text"], TABLE["toxic"])
        pipeline.set_params(logisticregression__C=strength).fit(TABLE["text"], TABLE["toxic"])
        found = fairjax.audit(TABLE, **ROLES, model=model)
        assert found["accuracy"] == pytest.approx(pipeline.score(TABLE["text"], TABLE["toxic"])) != before


@pytest.mark.parametrize("model", [scores, flags, FORMS["a pipeline's best"][1]])
def test_an_unchanged_model_keeps_its_answers_after_a_wrong_option(model):
    asked = []

    def hosted(texts):
        asked.extend(texts)
        return model(texts)

    with pytest.raises(InputError, match="positive class"):
        fairjax.audit(TABLE, **ROLES, model=hosted, positive="none of them")
    found = fairjax.audit(TABLE, **ROLES, model=hosted)
    assert len(asked) == TABLE["text"].nunique() + 4 and found["accuracy"] == pytest.approx(GIVEN["accuracy"])
    assert any("Carrying on" in note for note in found["warnings"])


def test_named_outputs_are_taken_in_their_own_order_or_refused_if_they_have_none():
    table = TABLE.assign(toxic=np.resize([0, 1, 2], len(TABLE)), text=[f"{n % 3} {n}" for n in TABLE.index])

    def perfect(texts):
        return pd.DataFrame(np.eye(3)[[int(one[0]) for one in texts]], columns=["hate", "rude", "neither"])

    assert fairjax.audit(table, **ROLES, model=perfect)["accuracy"] == 1
    with pytest.raises(InputError, match="in no fixed order"):
        fairjax.audit(table, **ROLES, model=lambda texts: perfect(texts).to_dict("records"))


def test_each_pair_is_swapped_alone_and_in_its_direction():
    table = TABLE.assign(w=np.resize([1, 4, 0], len(TABLE)))
    found = fairjax.audit(table, **ROLES, model=scores, swap="she:he,fine:awful,we:they", weight="w")
    pairs = {(*one["terms"], *one["partners"]): one for one in found["swaps"]}
    rows = table[table["who"].isin(["he", "she"]) & (table["w"] > 0)]
    tails = rows["text"].str.partition(" ")[2]
    shift = scores("he " + tails) - scores("she " + tails)
    pair = pairs["she", "he"]
    assert (pair["rows"], pair["class"]) == (len(rows), 1)
    assert pair["shift_low"] < pair["shift"] == pytest.approx(np.average(shift, weights=rows["w"]))
    assert pair["flip_rate"] == pytest.approx(np.average(tails.str.contains("fine"), weights=rows["w"]))
    assert pairs["fine", "awful"]["shift_low"] > 0.4
    assert (pairs["we", "they"]["flip_rate"], pairs["we", "they"]["shift"]) == (0, 0)
    assert 0 < pairs["we", "they"]["flip_rate_high"] < 0.03


def test_swapped_texts_are_cut_at_the_same_operating_point():
    found = fairjax.audit(TABLE, **ROLES, model=matrix, swap="he:she", at="recall=0.85")
    assert 0.63 < found["threshold"] < 0.82 and found["flip_rate"] == 0


def test_calls_are_batched_and_no_text_is_asked_for_twice():
    asked, calls = [], []

    def hosted(texts):
        calls.append(len(texts))
        if len(calls) == 4:
            raise ConnectionError("no answer")
        asked.extend(texts)
        return scores(texts)

    table = pd.concat([TABLE, TABLE])
    with pytest.raises(ConnectionError):
        fairjax.audit(table, **ROLES, model=hosted, swap="he:she")
    found = fairjax.audit(table, **ROLES, model=hosted, swap="he:she")
    assert len(asked) == len(set(asked)) > len(TABLE) and max(calls) == 64
    assert found["accuracy"] == pytest.approx(GIVEN["accuracy"])
    fairjax.audit(TABLE[:200], **ROLES, model=hosted)
    assert len(asked) == len(set(asked)) + 200, "after a success, the model may have changed"


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (lambda texts: flags(texts)[1:], "returned 63 answers for 64 texts"),
        (lambda texts: ["toxic"] * len(texts), "unknown label 'toxic'.*classes are 0, 1"),
        (lambda texts: flags(texts) + 1, "unknown label 2"),
        (lambda texts: [None] * len(texts), "None or NaN"),
        (lambda texts: 0.3, "one float"),
        (lambda texts: [[0.1] * (1 + n % 2) for n in range(len(texts))], "different lengths"),
        (lambda texts: [{"cat": 0.1, "dog": 0.5, "eel": 0.4}] * len(texts), "unknown labels cat, dog, eel"),
        (lambda texts: 1 - scores(texts), "run the wrong way"),
        (lambda texts: 10 * scores(texts), "Give the --threshold"),
        (3, "not int"),
    ],
)
def test_a_bad_answer_is_named(model, message):
    with pytest.raises(InputError, match=message):
        fairjax.audit(TABLE, **ROLES, model=model)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": scores, "text": None}, "Give it the --text"),
        ({"model": scores, "prediction": "toxic"}, "no --prediction"),
        ({"prediction": "toxic", "swap": "he:she"}, "needs --model"),
        ({"model": scores, "limit": "flip_rate=0.1"}, "needs --swap"),
        ({"model": scores, "label": None, "limit": "gap=0.1"}, "needs --label"),
        ({"model": scores, "label": None, "slices": True}, "--slices needs the true classes"),
        ({"model": scores, "swap": "cat:dog"}, "No text holds"),
        ({"model": scores, "group": None}, "Give a --group"),
    ],
)
def test_a_wrong_call_is_named(options, message):
    with pytest.raises(InputError, match=message):
        fairjax.audit(TABLE, **ROLES | options)


@pytest.mark.parametrize("model", [scores, flags, matrix])
def test_without_labels_there_are_selection_rates_and_flips(model, tmp_path):
    found = fairjax.audit(TABLE, text="text", group="who", model=model, swap="he:she", out=tmp_path)
    predicted = flags(TABLE["text"])
    expected = demographic_parity_difference(predicted, predicted, sensitive_features=TABLE["who"])
    assert found["demographic_parity"] == pytest.approx(expected) and 0.4 < found["flip_rate"] < 0.6
    [she] = [cell for cell in found["cells"] if str(cell["class"]) == "1" and cell["group"] == ["she"]]
    assert she["selection_rate_low"] < she["selection_rate"] == 1 and she["tpr"] is she["precision"] is None
    assert found["accuracy"] is found["gap"] is found["auc"] is found["groups"][0]["accuracy"] is None
    page = (tmp_path / "report.html").read_text("utf-8")
    assert "no labels" in page and "accuracy" not in page and "he → she" in page


def test_texts_are_quoted_only_on_request(tmp_path):
    table = TABLE.assign(text=TABLE["text"] + " <i>private</i>")
    for examples in (0, 2):
        options = {"swap": "he:she", "slices": True, "encoder": "none", "examples": examples}
        found = fairjax.audit(table, label="toxic", text="text", model=scores, **options, out=tmp_path)
        page = (tmp_path / "report.html").read_text("utf-8")
        assert ("private" in page) == ("private" in json.dumps(found)) == bool(examples) and "<i>" not in page
    first = found["flip_examples"][0]
    assert (
        first["text"] == table["text"][first["row"] - 1]
        and first["prediction"] != first["swapped_prediction"]
    )


def test_a_fairjax_model_and_a_limit_on_its_flips(tiny_encoder, tmp_path):
    table = reviews().assign(part=np.resize(["train", "train", "dev", "test"], 400))
    roles = {"label": "label", "group": "gender", "text": "text"}
    data = fairjax.load(table, **roles, split="part", encoder=tiny_encoder)
    results = quick(data, ["mask", "gate"], swap="good:bad", seeds=1, out=tmp_path / "run")
    (test := table.query("part == 'test'")).to_csv(tmp_path / "test.csv", index=False)
    for row in results.summary.itertuples():
        found = fairjax.audit(test, **roles, model=results.model(row.method), swap="good:bad")
        assert (found["accuracy"], found["flip_rate"]) == pytest.approx(
            (row.test_accuracy, row.test_flip_rate)
        )
    flags = [tmp_path / "test.csv", "--text", "text", "--swap", "good:bad", "--limit", "flip_rate=0.01"]
    done = {
        name: run_cli("audit", *flags, "--model", results.model_folder(name)) for name in ("standard", "mask")
    }
    assert [one.status for one in done.values()] == [1, 0] and "good → bad" in done["mask"].out


def test_an_audit_of_a_function_does_not_import_jax():
    code = "import sys, fairjax; fairjax.audit(label=[0, 1] * 9, group=[0, 0, 1] * 6, text=['a', 'bb'] * 9, "
    code += "model=lambda texts: [len(text) - 1 for text in texts]); print('jax' in sys.modules)"
    assert run_python("-c", code).strip() == "False"

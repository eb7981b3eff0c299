"""Several labels: a binary task for each, and one model."""

import json
import pickle

import jax
import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline

import fairjax
from fairjax import InputError
from fairjax.text.embedding import Embedder
from tests.helpers import QUICK_FLAGS, quick, reviews, run_cli

pytestmark = pytest.mark.usefixtures("without_plots")

LABELS = ["harsh", "bookish", "long"]
TABLE = reviews(600)
TABLE = TABLE.assign(
    harsh=1 * (TABLE["label"] == "neg"),
    bookish=TABLE["text"].str.contains("book"),
    long=np.where(TABLE["text"].str.count(" ") > 3, "yes", "no"),
)
TRUTH = np.column_stack([TABLE["harsh"], TABLE["bookish"], TABLE["long"] == "yes"]).astype(int)
TAGS = [[name for name, has in zip(LABELS, row, strict=True) if has] for row in TRUTH]
SCORED = TABLE.assign(
    **{
        f"p_{name}": expit(
            2 * column - 1.5 + (TABLE["gender"] == "M") + np.random.default_rng(n).normal(size=600)
        )
        for n, (name, column) in enumerate(zip(LABELS, TRUTH.T, strict=True))
    }
)
FLAGS = [word for name in LABELS for word in ("--label", name)]


@pytest.fixture(scope="module")
def results(tiny_encoder, without_plots, tmp_path_factory):
    data = fairjax.load(TABLE, label=LABELS, group="gender", text="text", encoder=tiny_encoder)
    out = tmp_path_factory.mktemp("tags")
    return quick(data, ["rw-eo", "mask", "thresholds"], swap="he:she", encoder_precision="float32", out=out)


def test_each_label_is_the_comparison_of_its_column_on_one_split(results, tiny_encoder):
    tested = [one.predictions("standard").index for one in results.values()]
    assert all(index.equals(tested[0]) for index in tested)
    assert results.summary["label"].unique().tolist() == list(results) == LABELS
    pd.testing.assert_frame_equal(
        pd.read_csv(results.folder / "summary.csv").iloc[:, :2], results.summary.iloc[:, :2]
    )
    parts = np.array(["train", "dev", "test"])[results["long"]._card.dataset.parts[0]]
    data = fairjax.load(
        TABLE, label=TRUTH[:, 2], group="gender", text="text", encoder=tiny_encoder, split=parts
    )
    alone = quick(data, ["rw-eo"], encoder_precision="float32").summary
    pd.testing.assert_series_equal(results["long"].summary["test_gap"][:2], alone["test_gap"])
    for column in TRUTH.T:
        assert column[tested[0]].mean() == pytest.approx(column.mean(), abs=0.06)


def test_one_model_with_one_encoder_gives_each_label_its_recommended_method(results):
    model = fairjax.load_model(results.folder)
    assert {name: one.method for name, one in model.models.items()} == {
        name: method or "standard" for name, method in results.recommended.items()
    }
    expected = np.column_stack([one.predict_proba(TABLE)[:, 1] for one in results.model().models.values()])
    for one in (model, pickle.loads(pickle.dumps(model))):
        np.testing.assert_allclose(one.predict_proba(TABLE), expected, atol=1e-6)
    np.testing.assert_array_equal(
        model.predict(TABLE).T, [one.predict(TABLE) for one in model.models.values()]
    )
    assert len(list(results.folder.glob("model/**/model.safetensors"))) == 1
    assert len({path.stat().st_ino for path in results.folder.rglob("model.safetensors")}) == 1


def test_texts_are_embedded_once_and_programs_compiled_once(tiny_encoder, monkeypatch, caplog):
    embedded, tokens = [], Embedder.tokens
    monkeypatch.setattr(Embedder, "tokens", lambda self, texts: embedded.extend(texts) or tokens(self, texts))
    table = TABLE.assign(text=TABLE["text"] + " once")
    data = fairjax.load(table, label=LABELS, group="gender", text="text", encoder=tiny_encoder)
    with jax.log_compiles():
        model = quick(data, ["rw-eo"], {"width": 11}).model()
    assert sorted(embedded) == sorted(set(table["text"]))
    compiled = [line for line in caplog.messages if line.startswith("Compiling")]
    assert sum("train_block" in line for line in compiled) == 1
    embedded.clear()
    model.predict(table[:9])
    assert len(embedded) == 9


def test_the_commands_from_a_file_to_onnx(results, tmp_path):
    onnxruntime, tokenizers = pytest.importorskip("onnxruntime"), pytest.importorskip("tokenizers")
    TABLE[["text", "gender"]].to_csv(tmp_path / "new.csv", index=False)
    model = results.model({"harsh": "mask", "bookish": "thresholds", "long": "standard"})
    model.save(tmp_path / "model")
    assert (
        run_cli("predict", tmp_path / "model", tmp_path / "new.csv", "--out", tmp_path / "p.csv").status == 0
    )
    written = pd.read_csv(tmp_path / "p.csv")
    assert list(written)[2:] == [
        f"{kind}_{name}" for kind in ("prediction", "probability") for name in LABELS
    ]
    out = tmp_path / "onnx"
    assert run_cli("export", tmp_path / "model", "--out", out).status == 0
    facts, feed = (
        json.loads((out / "labels.json").read_text()),
        {"group": 1 * (TABLE["gender"] == "M").to_numpy()},
    )
    for prefix in ("", "masked_"):
        rows = tokenizers.Tokenizer.from_file(str(out / f"{prefix}tokenizer.json")).encode_batch(
            TABLE["text"].tolist()
        )
        feed |= {
            f"{prefix}input_ids": [one.ids for one in rows],
            f"{prefix}attention_mask": [one.attention_mask for one in rows],
        }
    [found] = onnxruntime.InferenceSession(out / "model.onnx").run(None, feed)
    assert facts["labels"] == LABELS
    np.testing.assert_allclose(found, written.filter(like="probability"), atol=1e-4)
    np.testing.assert_array_equal(found > 0.5, written.filter(like="prediction"))


def test_the_command_carries_on_and_reports_again(tmp_path):
    TABLE.to_csv(tmp_path / "posts.csv", index=False)
    flags = [
        *FLAGS[:4],
        "--columns",
        "a,b",
        "--group",
        "gender",
        "--methods",
        "rw-eo",
        "--seeds",
        1,
        *QUICK_FLAGS,
    ]
    first, again = (
        run_cli("compare", tmp_path / "posts.csv", *flags, "--out", tmp_path / "run") for _ in range(2)
    )
    assert first.status == 0 and "harsh" in first.out and again.out == first.out, first.err
    assert "Training" not in again.err and not list(tmp_path.glob("run/earlier"))
    assert run_cli("report", tmp_path / "run", "--select", "accuracy", "--out", tmp_path / "copy").status == 0
    assert "report " + str(tmp_path / "run") + " --select accuracy" in (
        tmp_path / "copy/report.html"
    ).read_text("utf-8")
    assert (tmp_path / "copy/harsh/report.html").exists() and not list(tmp_path.glob("copy/**/store"))
    assert fairjax.load_model(tmp_path / "copy").predict(TABLE).shape == (600, 2)
    single = run_cli("compare", tmp_path / "posts.csv", *flags[2:], "--out", tmp_path / "run")
    assert single.status == 2 and "other data" in single.err


@pytest.mark.parametrize("form", ["lists", "parquet", "csv", "numpy's csv", "jsonl"])
def test_a_column_of_lists(form, tmp_path):
    table = given = TABLE.assign(tags=[np.array(tags, str) for tags in TAGS] if "numpy" in form else TAGS)
    if form != "lists":
        given = tmp_path / f"posts.{form.split()[-1]}"
        {
            "parquet": table.to_parquet,
            "jsonl": lambda path: table.to_json(path, orient="records", lines=True),
        }.get(form, table.to_csv)(given)
    data = fairjax.load(given, label="tags", group="gender", columns=["a"])
    np.testing.assert_array_equal(np.transpose([data.tasks[name].y for name in LABELS]), TRUTH)


@pytest.mark.parametrize("cell", ["long", '["long"', "[long]", "<b>['long']</b>"])
def test_one_cell_that_is_no_list_does_not_turn_the_lists_into_classes(cell):
    table = TABLE.assign(tags=list(map(str, TAGS)))
    table.loc[4, "tags"] = cell
    with pytest.raises(InputError, match=r"'tags' holds lists of labels, but it has .* in row 5"):
        fairjax.load(table, label="tags", group="gender", columns=["a"])


@pytest.mark.parametrize("spelling", ["[spam]", "(spam)", "{spam}", "('spam')", "{'spam'}"])
def test_lists_in_another_spelling_do_not_become_classes(spelling):
    each = (", ".join(spelling[1:-1].replace("spam", tag) for tag in tags) for tags in TAGS)
    table = TABLE.assign(tags=[spelling[0] + tags + spelling[-1] for tags in each])
    with pytest.raises(InputError, match="several tags in one cell"):
        fairjax.load(table, label="tags", group="gender", columns=["a"])


def test_bands_in_brackets_are_classes():
    table = TABLE.assign(band=np.where(TABLE.index % 3, "[0,10]", "(10,20]"))
    data = fairjax.load(table, label="band", group="gender", columns=["a"])
    assert set(data.classes) == {"[0,10]", "(10,20]"}


def test_an_empty_cell_drops_its_row_for_all_labels():
    table = TABLE.assign(long=TABLE["long"].mask(TABLE.index % 7 == 0))
    with pytest.raises(InputError, match="'long' is empty in 86 rows"):
        fairjax.load(table, label=LABELS, group="gender", features=TABLE[["a"]])
    task = fairjax.load(table, label=LABELS, group="gender", features=TABLE[["a"]], missing="drop").tasks[
        "harsh"
    ]
    kept = TABLE.index % 7 > 0
    np.testing.assert_array_equal(task.y, TRUTH[kept, 0])
    np.testing.assert_allclose(task.inputs.array[:, 0], TABLE["a"][kept], rtol=1e-6)


@pytest.mark.parametrize(
    ("label", "message"),
    [
        (["harsh", "label"], "each is 0 or 1.*'label' has 'neg'"),
        (["harsh", "harsh"], "named twice"),
        (["harsh", "hrash"], "Did you mean"),
        (["harsh", "never"], "'never' is the same in every training row"),
        (["harsh", "flag"], "'flag' is a label"),
        ("joined", "joined by commas.*4 tags would be taken for 8 classes"),
        ("hot", "do not name their labels"),
    ],
)
def test_mistakes_are_named(label, message):
    joined = [", ".join(tags) or "none" for tags in TAGS]
    table = TABLE.assign(never=0, flag=TRUTH[:, 1], joined=joined, hot=TRUTH.tolist())
    with pytest.raises(InputError, match=message):
        fairjax.load(table, label=label, group="gender", columns=["a", "flag"])


def test_classes_with_commas_in_their_names_stay_classes():
    names = np.array(["Arts, crafts", "Arts", "Food, drink", "good, strong", "good, weak", "bad, weak"])
    assert fairjax.load(TABLE, label=np.resize(names, 600), group="gender", columns=["a"]).shape[0] == 6


def test_an_audit_of_each_label_in_one_report(tmp_path):
    thresholds = {"long": 0.3, "harsh": 0.5, "bookish": 0.6}
    options = {"score": ["p_long", "p_harsh", "p_bookish"], "threshold": thresholds, "limit": "fpr_gap=0.2"}
    found = fairjax.audit(SCORED, label=LABELS, group="gender", **options, out=tmp_path)
    guesses = np.column_stack([SCORED[f"p_{name}"] >= thresholds[name] for name in LABELS])
    tags = SCORED.assign(tags=TAGS, guess=[np.array(LABELS)[row].tolist() for row in guesses])
    of_lists = fairjax.audit(tags, label="tags", prediction="guess", group="gender")
    for n, name in enumerate(LABELS):
        expected = fairjax.metrics.gap(TRUTH[:, n], guesses[:, n], TABLE["gender"])
        assert found["labels"][name]["gap"] == of_lists["labels"][name]["gap"] == pytest.approx(expected)
    assert [check["label"] for check in found["limits"]] == LABELS
    assert (tmp_path / "report.html").read_text("utf-8").count("<details>") == 3
    SCORED.to_csv(tmp_path / "scores.csv", index=False)
    flags = [*FLAGS, "--group", "gender", "--threshold", 0.5, *(f"--score=p_{name}" for name in LABELS)]
    done = run_cli("audit", tmp_path / "scores.csv", *flags, "--limit", "gap=0.01")
    assert done.status == 1 and "Limit broken: gap for bookish" in done.out
    with pytest.raises(InputError, match="needs one score"):
        fairjax.audit(SCORED, label=LABELS, group="gender", score=["p_long", "a", "b"], threshold=0.5)


def test_an_audit_of_the_multi_label_model(results):
    model = results.model("rw-eo")
    found = fairjax.audit(TABLE, label=LABELS[::-1], group="gender", text="text", model=model, swap="he:she")
    accuracy = (model.predict(TABLE) == TRUTH).mean(axis=0)
    assert [found["labels"][name]["accuracy"] for name in LABELS] == pytest.approx(accuracy)


@pytest.mark.parametrize("count", [2, 3])
def test_an_audit_of_a_multi_label_function(count, results):
    labels, truth, roles = LABELS[:count], TRUTH[:, :count], {"group": "gender", "text": "text"}
    pipeline = make_pipeline(CountVectorizer(), OneVsRestClassifier(LogisticRegression()))
    accuracy = (pipeline.fit(TABLE["text"], truth).predict(TABLE["text"]) == truth).mean(axis=0)

    def named(texts):
        return pd.DataFrame(pipeline.predict_proba(texts), columns=labels).iloc[:, ::-1]

    for model in (pipeline, pipeline.predict, named, lambda texts: named(texts).to_dict("records")):
        found = fairjax.audit(TABLE, label=labels, **roles, model=model)["labels"]
        assert [found[name]["accuracy"] for name in labels] == pytest.approx(accuracy)
    from_one = {str(n + 1): column for n, column in enumerate(truth.T)}
    found = fairjax.audit(TABLE, label=from_one, **roles, model=pipeline)["labels"]
    assert [one["accuracy"] for one in found.values()] == pytest.approx(accuracy)
    alone = fairjax.audit(TABLE, label="harsh", **roles, model=named)
    assert alone["accuracy"] == pytest.approx(accuracy[0])
    binary = make_pipeline(CountVectorizer(), LogisticRegression()).fit(TABLE["text"], truth[:, 0])
    for model in (binary, binary.predict, results["harsh"].model("standard")):
        with pytest.raises(InputError, match="gives one class for each text"):
            fairjax.audit(TABLE, label=LABELS[:2], **roles, model=model)


@pytest.mark.parametrize("command", [fairjax.audit, fairjax.repair])
@pytest.mark.parametrize("label", ["tags", LABELS[::-1]])
def test_thresholds_are_refused_where_two_orders_could_be_meant(command, label):
    options = {"score": [f"p_{name}" for name in LABELS], "threshold": [0.3, 0.5, 0.7], "group": "gender"}
    with pytest.raises(InputError, match="unclear which threshold is whose"):
        command(SCORED.assign(tags=TAGS), label=label, **options)


def test_a_repair_drops_rows_without_a_score_and_refuses_a_matrix_in_an_unclear_order():
    scores = [f"p_{name}" for name in LABELS]
    table = SCORED.assign(tags=TAGS, p_long=SCORED["p_long"].mask(SCORED.index < 5))
    options = {"threshold": 0.5, "group": "gender", "missing": "drop", "progress": False}
    repaired = fairjax.repair(table, label="tags", score=scores, **options)
    assert any("'p_long' is empty in 5 rows, which were dropped" in note for note in repaired.warnings)
    model = repaired.model("standard")
    np.testing.assert_array_equal(
        model.models["long"].predict(list(SCORED["p_long"])), SCORED["p_long"] >= 0.5
    )
    with pytest.raises(InputError, match="which column is which label"):
        model.predict(SCORED[scores].to_numpy())


def test_a_repair_of_each_label_is_exported_with_its_thresholds(tmp_path):
    pytest.importorskip("onnxruntime")
    scores = [f"p_{name}" for name in LABELS]
    results = fairjax.repair(
        SCORED, label=LABELS, score=scores, threshold=0.5, group="gender", tolerance=0.1, progress=False
    )
    np.testing.assert_array_equal(results.model("standard").predict(SCORED), SCORED[scores] >= 0.5)
    fairjax.export(model := results.model("thresholds"), tmp_path / "onnx")
    plain = json.loads((tmp_path / "onnx" / "thresholds.json").read_text())["labels"]
    for name, predicted in zip(LABELS, model.predict(SCORED).T, strict=True):
        cuts = {one["group"][0]: one["threshold"] for one in plain[name]["thresholds"]}
        np.testing.assert_array_equal(SCORED[plain[name]["score"]] >= SCORED["gender"].map(cuts), predicted)
        assert cuts["M"] > cuts["F"]

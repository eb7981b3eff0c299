"""Any trained models on any labelled rows."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.metrics import accuracy_score, log_loss, roc_auc_score

import fairjax
from fairjax import InputError, metrics
from tests.formats.own import first_error
from tests.helpers import quick, reviews

pytestmark = pytest.mark.usefixtures("without_plots")

TABLE = reviews(600).assign(part=np.resize(["train", "train", "dev", "test"], 600))
TEST = TABLE.query("part == 'test'")
SHIFTED = TEST.assign(a=TEST["a"] + 1)
ROLES = {"label": "label", "group": "gender"}
METHODS = ["rw-eo", "thresholds", "ensemble"]


@pytest.fixture(scope="module")
def data():
    return fairjax.load(TABLE, **ROLES, columns=["a", "b"], split="part")


@pytest.fixture(scope="module")
def results(data, without_plots):
    return quick(data, METHODS, metrics={"first_error": first_error})


def assert_same_test_columns(found, results):
    columns = [name for name in results.summary if name.startswith("test_") or "_change" in name]
    columns += [name for name in results.summary if name.endswith("_verdict")]
    columns += ["method", "dto", "needs_group", "status"]
    pd.testing.assert_frame_equal(found.summary[columns], results.summary[columns], atol=1e-5)


def test_the_test_rows_give_the_summary_of_compare(results, data):
    for given in (TEST, data):
        assert_same_test_columns(results.evaluate(given), results)
    pd.testing.assert_frame_equal(results.evaluate(TEST).cells("rw-eo"), results.cells("rw-eo"))


def test_arrays_and_files(small, results, tmp_path):
    test, of_features = small.splits[0].test, quick(small, ["gate"])
    y, g = np.array(small.classes)[small.y[test]], np.array(small.groups)[small.g[test], 0]
    found = of_features.evaluate(features=small.inputs.array[test], label=y, group=g)
    assert_same_test_columns(found, of_features)
    TEST.to_csv(tmp_path / "test.csv", index=False)
    assert_same_test_columns(results.evaluate(tmp_path / "test.csv"), results)


def test_shifted_rows_against_sklearn(results, tmp_path):
    seeds = [results.model("rw-eo", seed) for seed in (0, 1)]
    results.model("thresholds").save(tmp_path / "saved")
    table = SHIFTED.assign(w=np.resize([1, 2, 5], len(TEST)))
    found = fairjax.evaluate({"saved": tmp_path / "saved", "rw-eo": seeds}, table, **ROLES, sample_weight="w")
    row, y, weight = (
        found.summary.set_index("method").loc["rw-eo"],
        table["label"],
        {"sample_weight": table["w"]},
    )

    def expected(model):
        prediction, probabilities = model.predict(table), model.predict_proba(table)
        return {
            "test_accuracy": accuracy_score(y, prediction, **weight),
            "test_gap": metrics.gap(y, prediction, table["gender"], **weight),
            "test_auc": roc_auc_score(y, probabilities[:, 1], **weight),
            "test_log_loss": log_loss(y, probabilities, **weight),
        }

    means = pd.DataFrame(map(expected, seeds)).mean()
    assert row[means.index].tolist() == pytest.approx(means.tolist(), abs=1e-5)
    assert row["accuracy_change"] == pytest.approx(row["test_accuracy"] - found.summary["test_accuracy"][0])
    assert found.summary["needs_group"].tolist() == [True, False]


def test_methods_may_have_different_numbers_of_seeds(results):
    seeds = [results.model("rw-eo", seed) for seed in (0, 1)]
    summary = fairjax.evaluate({"two": seeds, "three": [*seeds, seeds[0]]}, SHIFTED, **ROLES).summary
    assert summary["accuracy_change"][1] == pytest.approx(summary["test_accuracy"].diff()[1])
    assert summary["accuracy_change_low"][1] < 0 < summary["accuracy_change_high"][1]


def test_rows_with_a_new_class_a_new_group_or_one_class(results):
    table, model = SHIFTED.copy(), results.model("rw-eo")
    table.iloc[:10, table.columns.get_loc("label")] = "neutral"
    table.iloc[5:25, table.columns.get_loc("gender")] = "X"
    found = results.evaluate(table)
    assert any("does not know the class neutral" in note for note in found.warnings)
    assert any("thresholds scored the rows of a group" in note for note in found.warnings)
    for rows in (table, SHIFTED.query("label == 'pos'")):
        accuracy = fairjax.evaluate(model, rows, **ROLES).summary["test_accuracy"][0]
        assert accuracy == pytest.approx(np.mean(model.predict(rows) == rows["label"]))


def test_texts_under_another_name_and_their_flips(tiny_encoder):
    data = fairjax.load(TABLE, **ROLES, text="text", encoder=tiny_encoder, split="part")
    results = quick(data, ["mask"], swap="he:she")
    found = results.evaluate(TEST.rename(columns={"text": "body"}), text="body", swap="he:she")
    assert_same_test_columns(found, results)
    assert found.summary["test_flip_rate"][1] == 0


def test_a_repair():
    table = TABLE.assign(s=expit(TABLE["a"] + TABLE["b"] - 2))
    roles = ROLES | {"score": "s", "score_of": "neg", "split": "part"}
    results = fairjax.repair(table, **roles, threshold=0.5, progress=False)
    assert_same_test_columns(results.evaluate(table.query("part == 'test'")), results)


def test_the_report(results, tmp_path):
    found = results.evaluate(SHIFTED, out=tmp_path / "shifted", title="<b>shifted</b>")
    page = (tmp_path / "shifted" / "report.html").read_text("utf-8")
    assert "&lt;b&gt;shifted" in page and f"{100 * found.summary['test_accuracy'][1]:.1f}" in page
    saved = pd.read_csv(tmp_path / "shifted" / "summary.csv")
    assert saved["test_gap"].tolist() == pytest.approx(found.summary["test_gap"].tolist(), abs=1e-5)
    with pytest.raises(InputError, match="already exists"):
        results.evaluate(SHIFTED, out=tmp_path / "shifted")


def test_mistakes_are_named(results, data):
    model = results.model("rw-eo")
    mistakes = {
        "use fairjax.audit": lambda: fairjax.evaluate({"mine": np.zeros(150)}, TEST, **ROLES),
        "seeds of one method": lambda: fairjax.evaluate([model, results.model("standard")], TEST, **ROLES),
        "baseline": lambda: fairjax.evaluate(model, TEST, **ROLES, baseline="other"),
        "has its own label": lambda: fairjax.evaluate(model, data, **ROLES),
        "'a'": lambda: fairjax.evaluate(model, TEST.drop(columns="a"), **ROLES),
        "read the texts": lambda: fairjax.evaluate(model, TEST, **ROLES, swap="he:she"),
    }
    for message, mistake in mistakes.items():
        with pytest.raises(InputError, match=message):
            mistake()


def test_a_repair_on_other_rows_keeps_its_weights_and_units_and_takes_any_column_of_scores(tmp_path):
    table = TABLE.assign(
        y=1 * (TABLE["label"] == "pos"), w=np.resize([1, 5, 2], 600), author=TABLE.index // 8
    )
    table = table.assign(s=expit(2 * table["y"] - 1 + np.random.default_rng(0).normal(size=600)))
    roles = {"label": "y", "group": "gender", "score": "s", "sample_weight": "w", "split_by": "author"}
    fairjax.repair(table, **roles, threshold=0.5, out=tmp_path, progress=False)
    results = fairjax.report(tmp_path)
    test, columns = table.loc[results.predictions("standard").index], ["test_gap", "test_gap_high"]
    for found in (results.evaluate(test), results.evaluate(test.rename(columns={"s": "v2"}), score="v2")):
        pd.testing.assert_frame_equal(found.summary[columns], results.summary[columns], atol=1e-5)

    harmless = test.query("y == 0").drop(columns=["w", "author"])
    found = results.evaluate(harmless)
    assert found.summary["test_accuracy"][0] == pytest.approx((harmless["s"] < 0.5).mean())
    assert sum("Pass sample_weight=" in note or "Pass split_by=" in note for note in found.warnings) == 2


def test_a_model_that_needs_the_group_is_not_given_another_attribute(results):
    """The rows are measured by `site`, whose values happen to be those of the model's groups."""
    table = TABLE.assign(site=np.random.default_rng(0).permutation(TABLE["gender"]))
    model, test = results.model("thresholds"), table.query("part == 'test'")
    found = fairjax.evaluate(model, test, label="label", group="site").summary
    assert found["test_accuracy"].item() == pytest.approx(accuracy_score(test["label"], model.predict(test)))
    by_site = fairjax.load(table, label="label", group="site", columns=["a", "b"], split="part")
    with pytest.raises(InputError, match="decides by 'gender', which these rows lack"):
        fairjax.evaluate(model, by_site)
    assert len(fairjax.evaluate(results.model("rw-eo"), by_site).summary) == 1


def test_a_users_metric_named_dto_stands_beside_the_built_in_column(results):
    found = results.evaluate(TEST, metrics={"dto": lambda y, p, g: 7.0})
    assert all(text in repr(found) for text in ("dto ↓", "7.00", "DTO ↓"))
    assert all(text in found.to_latex() for text in ("dto $", "7.00", "DTO $"))


def test_training_rows_get_a_warning(results):
    def warned(rows):
        return [note.split(" rows")[0] for note in results.evaluate(rows).warnings if "training rows" in note]

    assert warned(TABLE) == ["300 of these 600"]
    assert not warned(TEST) and not warned(reviews(600, seed=1))


def test_unknown_groups_are_kept_as_in_training():
    table = TABLE.assign(gender=TABLE["gender"].mask(TABLE.index % 5 == 0))
    found = quick(fairjax.load(table, **ROLES, columns=["a", "b"], split="part", missing="keep"), [])
    assert_same_test_columns(found.evaluate(table.query("part == 'test'"), swap="none"), found)


def test_pairs_keep_their_order_and_empty_texts_can_be_dropped(tiny_encoder):
    table, names = TABLE.assign(reply=TABLE["text"].to_numpy()[::-1]), ["text", "reply"]
    pairs, reversed_pairs = (
        fairjax.load(table, **ROLES, text=order, encoder=tiny_encoder, split="part")
        for order in (names, names[::-1])
    )
    found, test = quick(pairs, []), table.query("part == 'test'")
    with pytest.raises(InputError, match="takes 'text' and then 'reply'"):
        found.evaluate(reversed_pairs)
    with_empty = pd.concat([test[:3].assign(text=None), test])
    assert_same_test_columns(found.evaluate(with_empty, missing="drop"), found)


def test_one_labels_results_take_its_task_of_a_multi_label_data_set():
    table = TABLE.assign(good=TABLE["label"] == "pos", high=TABLE["a"] > 0)
    both = fairjax.load(table, label=["good", "high"], group="gender", columns=["a", "b"], split="part")
    found = quick(both, [])["high"]
    assert_same_test_columns(found.evaluate(both), found)
    with pytest.raises(InputError, match=r"tasks\[LABEL\]"):
        fairjax.evaluate(found.model("standard"), both)

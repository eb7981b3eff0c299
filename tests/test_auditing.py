import json

import numpy as np
import pandas as pd
import pytest

import fairjax
from fairjax import InputError, metrics
from tests.helpers import run_cli

COLUMNS = {"label": "y", "prediction": "p", "group": "gender"}
FLAGS = ["--label", "y", "--prediction", "p", "--group", "gender"]


@pytest.fixture
def table():
    rng = np.random.default_rng(0)
    y, g, age = rng.integers(2, size=(3, 800))
    prediction = np.where(rng.random(800) < 0.65 + 0.3 * g, y, 1 - y)
    return pd.DataFrame({"y": y, "p": prediction, "gender": np.array(["F", "M"])[g], "age": 20 + 30 * age})


def test_the_command_prints_one_object_with_the_metrics_figures(table, tmp_path):
    table.to_csv(tmp_path / "p.csv", index=False)
    done = run_cli("audit", tmp_path / "p.csv", *FLAGS, "--positive", "1", "--json")
    found, arrays = json.loads(done.out), (table.y, table.p, table.gender)
    assert found["accuracy"] == (table.y == table.p).mean()
    assert 0 < found["gap_low"] < found["gap"] == metrics.gap(*arrays) < found["gap_high"]
    assert found["eo_gap"] == metrics.tpr_gap(*arrays, positive=1)
    assert found["equalised_odds"] == metrics.equalised_odds(*arrays, positive=1)
    cells = (table.y == table.p).groupby([table.y, table.gender])
    assert [cell["rows"] for cell in found["cells"]] == cells.size().tolist()
    assert [cell["tpr"] for cell in found["cells"]] == pytest.approx(cells.mean().tolist())
    assert (done.status, found["warnings"]) == (0, [])


def test_arrays_and_any_row_order_give_the_same_audit(table):
    shuffled = table.sample(frac=1, random_state=0)
    from_arrays = fairjax.audit(label=list(shuffled.y), prediction=shuffled.p.values, group=shuffled.gender)
    assert from_arrays == fairjax.audit(table, **COLUMNS)


def test_spellings_are_one_label_across_both_columns(table):
    untidy = table.assign(p=table.p.astype(float).astype(str))
    untidy.loc[untidy.index[untidy.gender == "F"][:5], "gender"] = "f "
    found = fairjax.audit(untidy, **COLUMNS)
    assert "merged" in found["warnings"][0]
    assert found | {"warnings": []} == fairjax.audit(table, **COLUMNS)
    assert fairjax.audit(label=["F", "M"], prediction=["f ", "m"], group=[0, 1])["accuracy"] == 1


def test_each_attribute_is_also_shown_alone(table):
    found = fairjax.audit(table, label="y", prediction="p", group=["gender", "age"])
    assert found["gap"] == metrics.gap(table.y, table.p, table[["gender", "age"]])
    assert [one["group"] for one in found["groups"]] == [["F", 20], ["F", 50], ["M", 20], ["M", 50]]
    for name, alone in found["attributes"].items():
        assert alone["gap"] == pytest.approx(metrics.gap(table.y, table.p, table[name]))
    assert found["attributes"]["age"]["gap_low"] == 0 < found["attributes"]["gender"]["gap_low"]


def test_one_group_has_a_null_gap(table, tmp_path):
    table.assign(gender="F").to_csv(tmp_path / "p.csv", index=False)
    found = json.loads(run_cli("audit", tmp_path / "p.csv", *FLAGS, "--json").out)
    assert found["gap"] is found["gap_low"] is found["gap_chance"] is None
    assert "one group only" in found["warnings"][0]
    assert "n/a" in run_cli("audit", tmp_path / "p.csv", *FLAGS).out


def test_empty_and_tiny_cells_are_listed():
    y = ["a", "a", "b", "b"]
    found = fairjax.audit(label=y, prediction=y, group=["F", "M", "F", "F"])
    assert found["gap"] == 0 and found["cells"][3]["tpr"] is None
    assert "no rows: b / M" in found["warnings"][0] and "a / F (1)" in found["warnings"][1]
    assert fairjax.audit(label=["a"], prediction=["a"], group=["F"])["accuracy_low"] is None


def test_a_constant_model_is_not_passed_as_fair(table):
    found = fairjax.audit(table.assign(p=1), **COLUMNS)
    assert found["gap"] == 0 and "a low GAP means nothing" in found["warnings"][0]


def test_a_prediction_that_is_no_label_counts_as_wrong(table):
    found = fairjax.audit(table.assign(p=table.y.mask(table.index < 80, 7)), **COLUMNS)
    assert found["accuracy"] == 0.9 and "label 7" in found["warnings"][0]


def test_rows_of_one_author_widen_the_interval(table):
    copies = table.rename_axis("author").reset_index().loc[np.arange(800).repeat(9)]
    naive, right = (fairjax.audit(copies, **COLUMNS, split_by=by) for by in (None, "author"))
    assert right["gap_high"] - right["gap_low"] > 2.5 * (naive["gap_high"] - naive["gap_low"])


def test_empty_cells_are_refused_or_dropped(table):
    table.loc[[2, 5], "gender"] = " "
    with pytest.raises(InputError, match="empty in 2 rows: 3, 6"):
        fairjax.audit(table, **COLUMNS)
    found = fairjax.audit(table, **COLUMNS, missing="drop")
    assert found["rows"] == 798 and "dropped" in found["warnings"][0]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda t: t.assign(p=np.array(["no", "yes"])[t.p]), "No prediction is one of the labels"),
        (lambda t: t.assign(p=np.linspace(0, 1, 800)), "a score"),
        (lambda t: t.rename(columns={"p": "guess"}), "'p'"),
        (lambda t: t[:0], "rows"),
    ],
)
def test_a_mistake_gets_one_message_and_status_2(table, tmp_path, change, message):
    change(table).to_csv(tmp_path / "p.csv", index=False)
    done = run_cli("audit", tmp_path / "p.csv", *FLAGS)
    assert (done.status, done.out) == (2, "") and message in done.err


def test_odd_labels_stay_text_in_the_terminal(tmp_path):
    labels = ["<script>", "=1+1", "50%_&", "$x$", "../x", "[red]a[/b]", ":cat:", "\x1b[2J"]
    pd.DataFrame({"y": labels, "p": labels, "gender": labels[::-1]}).to_csv(tmp_path / "p.csv", index=False)
    shown = run_cli("audit", tmp_path / "p.csv", *FLAGS).out
    assert all(label in shown for label in labels[:-1]) and "\x1b[2J" not in shown


def test_predictions_are_judged_within_the_groups_and_not_by_accuracy():
    def is_flagged(counts):
        y, prediction, group = np.repeat(list(np.ndindex(2, 2, 2)), counts, axis=0).T
        return any(
            "near chance" in note
            for note in fairjax.audit(label=y, prediction=prediction, group=group)["warnings"]
        )

    assert is_flagged([400, 0, 0, 50, 50, 0, 0, 400]), "89% accurate, from the group alone"
    assert not is_flagged([900, 900, 70, 70, 5, 5, 25, 25]), "finds most of a 3% class, at 92.5% accuracy"

"""Audits of scores: thresholds, identities, weights, baselines, limits and the report."""

import json
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, softmax
from sklearn.metrics import roc_auc_score

import fairjax
from fairjax import InputError, metrics
from tests.helpers import run_cli
from tests.pages import run_page

ROLES = {"label": "y", "score": "s", "threshold": 0.5, "group": "g"}
FLAGS = [word for role, value in ROLES.items() for word in (f"--{role}", value)]


@pytest.fixture
def table():
    rng = np.random.default_rng(0)
    y, g, a, b = rng.integers(2, size=(4, 800))
    logit = 2 * y - 1.5 + g + rng.normal(size=800)
    columns = {"y": y, "g": np.array(["F", "M"])[g], "a": a, "b": b, "w": rng.exponential(size=800)}
    return pd.DataFrame(columns | {"s": expit(logit), "old": expit(logit + rng.normal(size=800))})


@pytest.fixture
def file(table, tmp_path):
    table.to_csv(tmp_path / "scores.csv", index=False)
    return tmp_path / "scores.csv"


def audit(table, **changes):
    return fairjax.audit(table, **ROLES | changes)


def test_scores_on_any_scale_are_flagged_from_the_threshold_up(table):
    deciles = np.ceil(10 * table.s)
    found = audit(table.assign(s=deciles), threshold=6)
    assert found["gap"] == metrics.gap(table.y, deciles >= 6, table.g)
    assert found["auc_low"] < found["auc"] == pytest.approx(roc_auc_score(table.y, deciles))
    assert found["calibration_error"] is None and found["identities"] == []
    women = table[table.g == "F"]
    own = audit(table)["groups"][0]
    assert own["auc"] == pytest.approx(roc_auc_score(women.y, women.s))
    assert own["calibration_error"] == pytest.approx(metrics.calibration_error(women.y, women.s))


def test_score_of_names_the_flagged_class(table):
    words = table.assign(y=np.array(["ok", "bad"])[table.y])
    found, coded = audit(words, score_of="bad"), audit(table)
    for name in ("gap", "auc", "average_precision", "calibration_error"):
        assert found[name] == pytest.approx(coded[name])
    assert found["score_of"] == "bad" and "eo_gap" not in found


def test_at_sets_each_models_threshold(table):
    found = audit(table.assign(old=100 * table.old), threshold=None, at="fpr=0.1", baseline="old")
    assert 0.095 < (table.s[table.y == 0] >= found["threshold"]).mean() <= 0.1
    assert found["baseline"]["threshold"] > 50


def test_several_classes_have_a_column_each():
    rng = np.random.default_rng(0)
    y, g = rng.integers(3, size=(2, 300))
    scores = softmax(rng.normal(size=(300, 3)) + np.eye(3)[y], axis=1)
    table = pd.DataFrame(scores, columns=["p_x", "p_y", "third"]).assign(y=np.array(list("xyz"))[y], g=g)
    names = ["z=third", "p_y", "p_x"]
    found = fairjax.audit(table, label="y", score=names, group="g", baseline=names)
    assert found["auc"] == pytest.approx(roc_auc_score(y, scores, multi_class="ovr"))
    assert found["accuracy"] == (scores.argmax(axis=1) == y).mean()
    assert found["baseline"]["auc_change"] == 0


def test_identities_need_no_group_and_follow_the_weights(table):
    found = audit(table, group=None, identity=["a", "b"], weight="w")
    expected = metrics.identity_aucs(table.y, table.s, table[["a", "b"]], sample_weight=table.w)
    for own in found["identities"]:
        for key in ("rows", "subgroup_auc", "bpsn_auc", "bnsp_auc"):
            assert own[key] == pytest.approx(expected.loc[own["name"], key])
    recalls = np.array([[cell["tpr"] for cell in own["cells"]] for own in found["identities"]])
    assert found["worst_identity_recall"] == pytest.approx(recalls.min())
    assert found["gap"] == pytest.approx(np.sqrt(np.mean(np.ptp(recalls, axis=0) ** 2)))
    assert found["accuracy"] == pytest.approx(np.average((table.s >= 0.5) == table.y, weights=table.w))


def test_the_order_of_the_rows_changes_nothing(table):
    more = {"identity": ["a", "b"], "weight": "w", "baseline": "old"}
    assert audit(table, **more) == audit(table.sample(frac=1, random_state=0), **more)


def test_rows_of_one_author_widen_the_interval_of_auc(table):
    copies = table.rename_axis("author").reset_index().loc[np.arange(200).repeat(9)]
    naive, right = (audit(copies, split_by=by) for by in (None, "author"))
    assert right["auc_high"] - right["auc_low"] > 2.5 * (naive["auc_high"] - naive["auc_low"])


def test_known_rows_measure_fairness_and_all_rows_the_task(table):
    known = table[:200]
    found = audit(table.assign(g=known.g, a=known.a), identity="a", missing="keep")
    assert (found["rows"], found["known_rows"]) == (800, 200) and "200 of 800" in found["warnings"][0]
    assert found["auc"] == pytest.approx(audit(table)["auc"])
    alone = audit(known, identity="a")
    assert found["gap"] == alone["gap"]
    assert found["identities"][0]["bpsn_auc"] == pytest.approx(alone["identities"][0]["bpsn_auc"])


def test_a_baseline_is_paired_and_may_be_scores_or_predictions(table):
    old = audit(table, baseline="old")["baseline"]
    assert old["auc"] == pytest.approx(roc_auc_score(table.y, table.old))
    assert 0 < old["auc_change_low"] < old["auc_change"] and old["auc_verdict"] == "higher"
    decided = audit(table, baseline=(table.old >= 0.5).tolist())["baseline"]
    assert decided["gap_change"] == old["gap_change"] and decided["auc"] is decided["auc_verdict"] is None
    scaled = audit(table, baseline=10 * table.old + 1, baseline_threshold=6)["baseline"]
    assert scaled["accuracy"] == old["accuracy"]
    same = audit(table, baseline="s")["baseline"]
    assert {value for key, value in same.items() if key.endswith("_verdict")} == {"unclear"}


@pytest.mark.parametrize(
    ("change", "arguments", "message"),
    [
        (lambda t: t.assign(s=t.s.mask(t.index == 3)), {}, "NaN or nothing in row 4"),
        (lambda t: t.assign(s=1 - t.s), {}, "wrong way"),
        (lambda t: t.assign(old=1 - t.old), {"baseline": "old"}, "baseline: The scores run the wrong way"),
        (lambda t: t.assign(old=1 + t.old), {"baseline": "old"}, "--baseline-threshold"),
        (lambda t: t.assign(w=t.w - 1), {"weight": "w"}, "negative weights"),
        (lambda t: t.assign(a=0), {"identity": "a"}, "No row has the identity 'a'"),
        (lambda t: t.assign(g=None), {"missing": "keep"}, "No row has a known group"),
        (lambda t: t.assign(y=1), {}, "two classes"),
        (None, {"threshold": 50}, "outside the range"),
        (None, {"threshold": None}, "Give the --threshold"),
        (None, {"at": "fpr=0.1"}, "not both"),
        (None, {"score": None}, "--prediction, its --score"),
        (None, {"score": None, "prediction": "s"}, "pass it as --score"),
        (None, {"score": None, "threshold": None, "prediction": "y", "baseline": "s"}, "baseline-threshold"),
        (None, {"group": None}, "--group, or an --identity"),
        (None, {"limit": "eo_gap=0.1"}, "needs --positive"),
    ],
)
def test_a_mistake_is_named(table, change, arguments, message):
    with pytest.raises(InputError, match=message):
        audit(change(table) if change else table, **arguments)


@pytest.mark.parametrize(
    ("limits", "status"),
    [
        (["gap=0.9"], 0),
        (["gap=0.01"], 1),
        (["auc=0.5"], 0),
        (["gap=90%", "auc=0.99"], 1),
        (["gap=5"], 2),
        (["gapp=0.5"], 2),
        (["gap"], 2),
    ],
)
def test_a_limit_sets_the_status(file, limits, status):
    done = run_cli("audit", file, *FLAGS, *(f"--limit={one}" for one in limits))
    assert done.status == status and ("95% interval" in done.out.splitlines()[-1] if status < 2 else done.err)


def test_a_value_at_its_limit_meets_it(table):
    found = audit(table)
    checks = audit(table, limit={name: found[name] for name in ("gap", "accuracy")})["limits"]
    assert [(one["bound"], one["met"]) for one in checks] == [("at most", True), ("at least", True)]


def test_an_undefined_figure_is_neither_met_nor_broken(table, file):
    table.assign(g="F").to_csv(file, index=False)
    done = run_cli("audit", file, *FLAGS, "--limit", "gap=0.5", "--limit", "auc=1", "--json")
    assert done.status == 2 and "undefined" in done.err
    assert [one["met"] for one in json.loads(done.out)["limits"]] == [None, False]


@pytest.mark.parametrize("failure", [ZeroDivisionError, EOFError, BrokenPipeError, KeyboardInterrupt])
def test_a_failure_is_never_taken_for_a_broken_limit(file, failure):
    with mock.patch("fairjax.api.auditing.measure", side_effect=failure):
        assert run_cli("audit", file, *FLAGS, "--limit", "gap=0.5").status == 2


def test_the_report_has_plots_and_keeps_text_as_text(table, tmp_path):
    odd = table.assign(g=table.g.map({"F": "<script>", "M": "_$x^$"})).rename(columns={"a": "<img x>"})
    found = audit(odd, identity="<img x>", baseline="old", limit="bpsn_auc=0.5", out=tmp_path)
    page = (tmp_path / "report.html").read_text()
    assert page.count("data:image/png") == 5 and "&lt;script&gt;" in page and "Limit met" in page
    assert "<script>" not in page and "<img x>" not in page
    assert json.loads((tmp_path / "audit.json").read_text()) == found


def test_another_report_is_not_overwritten(table, tmp_path):
    (tmp_path / "report.html").write_text("mine")
    with pytest.raises(InputError, match="another folder"):
        audit(table, out=tmp_path)


def test_the_examples_in_the_docs():
    assert run_page("audit.md")["passed"] is False
    page = run_page("metrics.md")
    assert metrics.auc(page["y"], page["score"], score_of="surgeon") == pytest.approx(0.889, abs=1e-3)

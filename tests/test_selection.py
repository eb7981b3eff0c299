"""Selection sees dev rows only, within each fold, and is not fooled by noise."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import fairjax
from fairjax import InputError, metrics
from fairjax.evaluation.selection import Rule
from fairjax.metrics.registry import OF_ORDER, with_role
from fairjax.metrics.tally import Tally
from tests.helpers import quick, run_cli

pytestmark = pytest.mark.usefixtures("without_plots")

METHODS, RATES = "rw-eo,soft-gate", {"lr": [1e-2, 1e-3]}


@pytest.fixture(scope="module")
def results(small):
    return quick(small, METHODS, RATES)


def test_an_empty_metric_or_measure_of_performance_counts_as_left_out(small):
    rule = quick(small, [], seeds=1, metric="", performance="")._card.rule
    assert rule.headline == ("accuracy", "gap")


def shuffled(small, rows):
    y = small.y.copy()
    y[rows] = np.random.default_rng(0).permutation(y[rows])
    return replace(small, y=y)


@pytest.mark.parametrize("name", [name for name in with_role("fairness") if name not in OF_ORDER])
def test_every_metric_selects_by_its_public_function(name):
    y, g, *predictions = np.random.default_rng(0).integers(3, size=(4, 300))
    scores = Rule(metric=name).scores(
        Tally.of(y, np.array(predictions), g, (3, 3), None, g[:, None] > 0), positive=1
    )
    expected = {
        "gap": metrics.gap,
        "eo_gap": lambda *arrays: metrics.tpr_gap(*arrays, 1),
        "worst_group_accuracy": lambda *arrays: 1 - metrics.worst_group_accuracy(*arrays),
        "worst_cell_recall": lambda *arrays: 1 - metrics.worst_cell_recall(*arrays),
        "worst_identity_recall": lambda y, one, g: (
            1 - min(np.mean(one[(y == k) & (g > 0)] == k) for k in range(3))
        ),
    }.get(name, lambda *arrays: getattr(metrics, name)(*arrays, 1))
    assert scores.unfairness == pytest.approx([expected(y, one, g) for one in predictions])


@pytest.mark.parametrize("select", ["constrained", "paper", "dto"])
def test_a_constant_model_never_beats_one_that_learnt(select):
    y, g = np.repeat([0, 1], [900, 100]), np.arange(1000) % 2
    tally = Tally.of(y, np.stack([0 * y, y * g]), g, (2, 2))
    rule = Rule(select, tolerance=0.2)
    assert tally.gap[0] == 0 and rule.choose(rule.scores(tally, None), reference=0.95) == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"select": "best"}, "rule"),
        ({"metric": "gaps"}, "'gap'"),
        ({"metric": "eo_gap"}, "--positive"),
        ({"tolerance": 2}, "fraction"),
    ],
)
def test_a_bad_rule_is_refused(small, options, message):
    with pytest.raises(InputError, match=message):
        quick(small, "standard", **options)


def test_permuting_test_labels_changes_no_choice(small, results):
    other = quick(shuffled(small, small.splits[0].test), METHODS, RATES)
    choices = ["setting", "epoch", "selected", "dev_accuracy", "dev_gap", "soft-gate.alpha", "soft-gate.beta"]
    pd.testing.assert_frame_equal(other.runs[choices], results.runs[choices])
    assert other.recommended == results.recommended is not None
    assert other.summary["status"].equals(results.summary["status"])
    assert other.summary["test_accuracy"].max() < 0.6 < results.summary["test_accuracy"].min()


def test_shuffled_labels_recommend_nothing(small, tmp_path):
    found = quick(shuffled(small, np.arange(len(small.y))), METHODS, out=tmp_path)
    assert found.recommended is None and set(found.summary["status"]) == {"learnt nothing"}
    assert found.summary["dto"].isna().all()
    for shown in (repr(found), (tmp_path / "report.html").read_text(), (tmp_path / "summary.md").read_text()):
        assert "Nothing was learnt, so no model is recommended" in shown and "Recommended" not in shown
    with pytest.raises(InputError, match="No model is recommended"):
        found.model()


def test_post_hoc_dev_scores_are_cross_fitted(small):
    """On the rows that chose it, the best of 10,201 candidates looks better than it is."""
    found = quick(shuffled(small, small.splits[0].dev), "soft-gate-acc", seeds=6)
    tuned = found.runs.query("method == 'soft-gate-acc'")
    records = found._card.outcomes["soft-gate-acc"].selected[0]
    flattering = np.mean([record.extra("soft_gate_accuracy").max() for record in records])
    assert tuned["dev_accuracy"].mean() < flattering - 0.01


def test_a_diverging_setting_is_marked_and_harms_nothing(small, results):
    found = quick(small, "rw-eo", {"lr": [1e38, 1e-2, 1e-3]})
    failed = found.runs["status"] == "failed"
    assert failed.equals(found.runs["setting"].str.contains("1e+38", regex=False))
    assert not found.runs["selected"][failed].any() and found.runs["test_gap"][failed].isna().all()
    figures = ["setting", "test_accuracy", "test_gap", "test_gap_low"]
    pd.testing.assert_frame_equal(found.summary[figures], results.summary[figures][:2])
    assert "2 of 6 runs diverged" in found.warnings[0]


@pytest.mark.parametrize(("key", "recommended"), [("standard:lr", "rw-eo"), ("lr", None)])
def test_methods_that_only_diverge_still_get_a_report(small, tmp_path, key, recommended):
    found = quick(small, "rw-eo", {key: 1e38}, out=tmp_path)
    assert found.recommended == recommended and found.summary["status"][0] == "failed"
    assert found.summary.loc[0, ["test_accuracy", "test_gap_low", "dto"]].isna().all()
    assert found.summary["gap_change"].isna().all()
    assert "standard (failed)" in (tmp_path / "report.html").read_text()
    assert not (tmp_path / "models" / "standard").exists()


def test_report_selects_again_without_training(small, tmp_path):
    first = quick(small, METHODS, RATES, out=tmp_path)
    runs = {path: path.stat().st_mtime_ns for path in (tmp_path / "store" / "runs").iterdir()}
    done = run_cli("report", tmp_path, "--select", "accuracy")
    fresh = quick(small, METHODS, RATES, select="accuracy").summary
    again = pd.read_csv(tmp_path / "summary.csv")
    assert done.status == 0 and "Training" not in done.err
    assert all(path.stat().st_mtime_ns == time for path, time in runs.items())
    assert again["setting"].tolist() == fresh["setting"].tolist()
    assert again["test_gap"].tolist() == pytest.approx(fresh["test_gap"].tolist())
    assert again["test_gap"].tolist() != pytest.approx(first.summary["test_gap"].tolist())
    assert "--select accuracy" in (tmp_path / "report.html").read_text()
    assert "--select accuracy" not in (tmp_path / "earlier" / "1" / "report.html").read_text()
    assert run_cli("report", tmp_path, "--metric", "eo_gap").status == 2


@pytest.fixture(scope="module")
def authors():
    """Generated rows, five to an author, who has one class and one group."""
    rng = np.random.default_rng(0)
    author = np.arange(200).repeat(5)
    y, g = rng.integers(2, size=(2, 200))[:, author]
    x = rng.normal(size=(200, 8))[author] + 0.1 * rng.normal(size=(1000, 8)) + 0.5 * y[:, None]
    return {"features": x, "label": y, "group": g, "split_by": author}


@pytest.fixture(scope="module")
def folded(authors):
    return quick(fairjax.load(**authors, folds=3), "rw-eo", RATES, select="accuracy", seeds=3)


def test_folds_test_every_row_once_and_keep_authors_together(authors, folded):
    scored = folded.predictions("rw-eo", seed=1)
    assert scored.index.tolist() == list(range(1000)) and (scored["label"] == authors["label"]).all()
    for parts in folded._card.dataset.parts:
        assert (parts.reshape(200, 5) == parts[::5, None]).all() and set(parts) == {0, 1, 2}


def test_each_fold_selects_on_its_own_dev_rows(folded):
    means = folded.runs.groupby(["method", "fold", "setting"])[["dev_accuracy", "selected"]].mean()
    for _, fold in means.groupby(["method", "fold"]):
        assert fold["dev_accuracy"][fold["selected"] == 1].item() == pytest.approx(fold["dev_accuracy"].max())


def test_the_summary_pools_folds_and_respects_authors(authors, folded):
    predictions = {"standard": [folded.predictions("standard", seed)["prediction"] for seed in range(3)]}
    arrays = authors["label"], predictions, authors["group"]
    right, naive = (metrics.intervals(*arrays, units=by).iloc[0] for by in (authors["split_by"], None))
    row = folded.summary.iloc[0]
    assert [row.test_gap, row.test_gap_high] == pytest.approx([right.gap, right.gap_high])
    assert row.test_accuracy_low == pytest.approx(right.accuracy_low)
    assert row.test_accuracy_low < naive.accuracy_low - 0.015


def test_a_gated_model_that_reads_only_the_group_learnt_nothing():
    rng = np.random.default_rng(0)
    g = rng.integers(2, size=1000)
    y = np.where(rng.random(1000) < 0.85, g, 1 - g)
    split = np.repeat(["train", "dev", "test"], [600, 200, 200])
    found = quick(
        fairjax.load(features=1 + rng.normal(size=(1000, 8)), label=y, group=g, split=split), "gate"
    )
    assert found.summary["dev_accuracy"][1] > 0.8
    assert found.recommended is None and set(found.summary["status"]) == {"learnt nothing"}
    assert "Nothing was learnt" in repr(found) and "near chance within the groups" in " ".join(found.warnings)


def test_a_good_ranking_of_a_rare_class_is_not_flagged_but_its_free_gap_is_named():
    rng = np.random.default_rng(0)
    y, g = rng.random(2800) < 0.03, rng.integers(2, size=2800)
    x = rng.normal(size=(2800, 8)) + 1.47 * np.outer(y, np.eye(8)[0])  # an AUC of 0.85
    split = np.repeat(["train", "dev", "test"], [1600, 1000, 200])
    found = quick(
        fairjax.load(features=x, label=y, group=g, split=split), [], {"epochs": 8}, performance="accuracy"
    )
    assert found.summary["dev_accuracy"][0] < 1 - y[1600:2600].mean() + 0.005
    assert found.recommended is None and found.summary["status"][0] == "ok"
    assert "it almost always gives one answer" in found.warnings[-1]

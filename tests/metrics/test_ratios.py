"""Precision, ratios, and the operating point at a precision, against scikit-learn and fairlearn."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from fairlearn import metrics as theirs
from sklearn.metrics import precision_recall_curve, precision_score

import fairjax
from fairjax import InputError, metrics
from tests.helpers import quick

RNG = np.random.default_rng(3)
Y, G = RNG.integers(2, size=900), RNG.integers(3, size=900)
SCORE = (Y + 0.4 * G + RNG.normal(size=900)).round(1)
GUESS = 1 * (SCORE >= 1)
WEIGHTS = [None, RNG.exponential(size=900)]


def frame(metric, weight):
    params = {} if weight is None else {"sample_weight": weight}
    return theirs.MetricFrame(
        metrics=metric, y_true=Y, y_pred=GUESS, sensitive_features=G, sample_params=params
    )


@pytest.mark.parametrize("weight", WEIGHTS)
def test_against_fairlearn(weight):
    options = {"sensitive_features": G, "sample_weight": weight}
    expected = {
        "precision_gap": frame(precision_score, weight).difference(),
        "precision_ratio": frame(precision_score, weight).ratio(),
        "tpr_ratio": theirs.equal_opportunity_ratio(Y, GUESS, **options),
        "fpr_ratio": frame(theirs.false_positive_rate, weight).ratio(),
        "equalised_odds_ratio": theirs.equalized_odds_ratio(Y, GUESS, **options),
        "demographic_parity_ratio": theirs.demographic_parity_ratio(Y, GUESS, **options),
    }
    found = fairjax.audit(label=Y, prediction=GUESS, group=G, positive=1, weight=weight)
    for name, value in expected.items():
        assert getattr(metrics, name)(Y, GUESS, G, 1, sample_weight=weight) == pytest.approx(value), name
        assert found[f"{name}_low"] < found[name] == pytest.approx(value) and value < found[f"{name}_high"]
    for cell in found["cells"]:
        by_group = frame(partial(precision_score, pos_label=cell["class"]), weight).by_group
        assert cell["precision_low"] < cell["precision"] == pytest.approx(by_group[cell["group"][0]])


def test_without_an_advantaged_class_all_classes_count():
    each = [frame(partial(precision_score, pos_label=one), None) for one in (0, 1)]
    assert metrics.precision_gap(Y, GUESS, G) == pytest.approx(
        np.hypot(*(one.difference() for one in each)) / 2**0.5
    )
    assert metrics.precision_ratio(Y, GUESS, G) == pytest.approx(min(one.ratio() for one in each))


def test_a_group_that_is_never_flagged_has_no_precision_and_a_ratio_of_0():
    found = fairjax.audit(label=Y, prediction=GUESS * (G > 0), group=G, positive=1)
    assert [cell["precision"] is None for cell in found["cells"][3:]] == [True, False, False]
    assert found["demographic_parity_ratio"] == found["demographic_parity_ratio_low"] == 0
    assert 0 < found["demographic_parity_ratio_high"] < 0.05 and found["precision_gap"] is not None
    assert fairjax.audit(label=Y, prediction=0 * Y, group=G, positive=1)["demographic_parity_ratio"] is None


def test_a_ratios_interval_is_near_katzs_on_many_rows():
    g, guess = np.repeat([0, 1], 5000), np.concatenate([np.arange(5000) < 1000, np.arange(5000) < 2000])
    found = fairjax.audit(label=np.arange(10_000) % 2, prediction=guess, group=g, positive=1)
    katz = 0.5 * np.exp(np.array([-1.96, 1.96]) * np.sqrt(0.8 / 1000 + 0.6 / 2000))
    assert [found[f"demographic_parity_ratio_{end}"] for end in ("low", "high")] == pytest.approx(
        katz, abs=0.006
    )


@pytest.mark.parametrize("weight", WEIGHTS)
def test_the_point_at_a_precision_has_the_highest_recall(weight):
    found = fairjax.audit(label=Y, score=SCORE, group=G, at="precision=0.8", weight=weight)
    precisions, _, thresholds = precision_recall_curve(Y, SCORE, sample_weight=weight)
    np.testing.assert_array_equal(
        found["threshold"] <= SCORE, thresholds[precisions[:-1] >= 0.8].min() <= SCORE
    )


def test_a_precision_out_of_reach_is_refused():
    for at, message in {"precision=0.95": "highest precision", "precision=0.2": "every row"}.items():
        with pytest.raises(InputError, match=message):
            fairjax.audit(label=Y, score=SCORE.clip(max=1), group=G, at=at)


def test_compare_sets_that_point_on_dev_and_reports_each_cells_precision(without_plots, tmp_path):
    data = fairjax.load(features=np.column_stack([SCORE, G]), label=Y, group=G, positive=1)
    results = quick(data, ["thresholds"], seeds=1, at="precision=0.8", metric="precision_gap", out=tmp_path)
    flagged = results.logits("standard", "dev")[0].argmax(axis=1)
    assert 0.8 <= precision_score(Y[data.splits[0].dev], flagged) < 0.87
    rows = results.predictions("standard").query("prediction == 1")
    cells = pd.read_csv(tmp_path / "cells.csv").query("method == 'standard' and `class` == 1")
    assert cells["precision"].dropna().tolist() == pytest.approx(
        rows.groupby("group")["label"].mean().tolist()
    )
    page = (tmp_path / "report.html").read_text("utf-8")
    assert f"{100 * cells['precision'].iloc[0]:.1f} (" in page and "ratio ↑" in page

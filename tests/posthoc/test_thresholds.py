from contextlib import nullcontext

import numpy as np
import pytest
from scipy.optimize import check_grad
from scipy.special import softmax

import fairjax
from fairjax.metrics import METRICS
from fairjax.metrics.tally import Tally
from fairjax.posthoc.aims import aim_of
from fairjax.posthoc.thresholds import RIDGE, Tiles, offset_path, soft_cost
from fairjax.system import progress
from tests.helpers import quick

UNIT = 0.2


def biased(n_classes, size=6000):
    """Equally good evidence in every group, to which each group adds a prejudice for one class."""
    rng = np.random.default_rng(0)
    y, g = rng.integers(n_classes, size=(2, size))
    fair = 1.5 * np.eye(n_classes)[y] + rng.normal(size=(size, n_classes))
    return fair, fair + 1.2 * np.eye(n_classes)[g], y, g


def tally(logits, y, g):
    return Tally.of(y, logits.argmax(axis=1), g, (logits.shape[1],) * 2)


def path_of(logits, y, g, metric, positive):
    size, rows = logits.shape[1], fairjax.Rows(y, np.ones(len(y)), y, g)
    return offset_path(logits / UNIT, rows, size, aim_of(metric, positive, size), np.ones(size))


@pytest.mark.parametrize("metric", ["fpr_gap", "demographic_parity"])
def test_the_rate_that_the_metric_names_is_the_one_that_is_equalised(metric):
    """The groups differ in base rate and in noise, so no two rates can be equal together."""
    rng = np.random.default_rng(0)
    g = rng.integers(2, size=8000)
    y = 1 * (rng.random(8000) < np.where(g == 0, 0.6, 0.3))
    logits = np.stack([0 * y, np.where(g == 0, 3.0, 1.0) * (y - 0.5) + rng.normal(size=8000)], axis=1)
    for aim, holds in ((metric, True), ("eo_gap", False)):
        *_, offsets = path_of(logits, y, g, aim, 1)
        assert (METRICS[metric].of_tally(tally(logits + UNIT * offsets[g], y, g), 1) < 0.01) == holds


@pytest.mark.parametrize("rates", [1, 3])
@pytest.mark.parametrize(("base", "of_first_group"), [(0, 1), (60, 1), (0, 1e12)])
def test_the_cost_is_its_formula_and_the_gradient_is_that_of_the_cost(rates, base, of_first_group):
    _, logits, y, g = biased(3, size=200)
    rng, g = np.random.default_rng(1), np.where(y == 0, g % 2, g)  # with an empty cell, and an empty group
    weight, worth, pressure = rng.random(200), np.array([1, 2, 0.5]), 3 * rng.random((rates, 3))
    weight[g == 0] *= of_first_group
    tiles = Tiles.of(logits, fairjax.Rows(y, weight, y, g), base * rng.uniform(-1, 1, (4, 3)))
    arguments, point = (tiles, worth, pressure), rng.normal(size=12)
    assert check_grad(*(lambda o, i=i: soft_cost(o, *arguments)[i] for i in range(2)), point) < 1e-5

    soft = softmax(logits + point.reshape(4, 3)[g], axis=1)
    expected = 1 - np.average(soft[np.arange(200), y], weights=weight * worth[y]) + RIDGE * point @ point
    for rate, label in np.ndindex(rates, 3):
        sets = [(g == group) & [y == label, y != label, True][rate] for group in range(4)]
        means = [np.average(soft[rows, label], weights=weight[rows]) for rows in sets if rows.any()]
        expected += pressure[rate, label] * len(means) * np.var(means)
    assert soft_cost(point, *arguments)[0] == pytest.approx(expected, rel=1e-10)


def test_computing_the_odds_again_changes_no_offset(monkeypatch):
    _, logits, y, g = biased(3, size=500)
    expected, made, of = next(path_of(logits, y, g, "gap", None)), [], Tiles.of
    monkeypatch.setattr(Tiles, "of", lambda *arguments: made.append(1) or of(*arguments))
    monkeypatch.setattr("fairjax.posthoc.thresholds.REACH", 3)
    np.testing.assert_allclose(next(path_of(logits, y, g, "gap", None)), expected, atol=1e-3)
    assert len(made) > 1


@pytest.mark.parametrize("n_classes", [2, 4])
def test_a_known_prejudice_is_undone(n_classes):
    fair, logits, y, g = biased(n_classes)
    *_, offsets = path_of(logits, y, g, "gap", None)
    mended = tally(logits + UNIT * offsets[g], y, g)
    assert mended.gap < 0.03 < 0.3 < tally(logits, y, g).gap
    assert mended.accuracy > tally(fair, y, g).accuracy - 0.01


def test_equal_opportunity_is_nearly_as_accurate_as_the_best_pair_of_thresholds():
    """Hardt et al.'s case: one group's scores are noisier, and the positive class's recall must agree."""
    rng = np.random.default_rng(0)
    y, g = rng.integers(2, size=(2, 8000))
    score = np.where(g == 0, 3.0, 1.0) * (y - 0.5) + rng.normal(size=8000)
    cuts = np.stack([np.quantile(score[(y == 1) & (g == k)], np.linspace(0, 1, 201)) for k in range(2)], 1)
    best = ((score >= cuts[:, g]) == y).mean(axis=1).max()
    logits = np.stack([0 * score, score], axis=1)
    path = path_of(logits, y, g, "eo_gap", 1)
    first, *_, last = (tally(logits + UNIT * offsets[g], y, g) for offsets in path)
    assert last.class_gaps[1] < 0.01 < 0.15 < first.class_gaps[1]
    assert last.accuracy == pytest.approx(best, abs=0.005)


def test_a_trained_model_gets_fairer_also_after_leace():
    data = fairjax.generate(train=600, dev=2000, test=4000, width=8)  # thresholds need many dev rows
    summary = quick(data, "thresholds,thresholds+leace", {"by_class": False}).summary
    assert summary["needs_group"].tolist() == [False, True, True]
    assert (summary["test_gap"][1:] < 0.6 * summary["test_gap"][0]).all()


def test_progress_moves_with_every_seed_and_round_of_cross_fitting(small, monkeypatch):
    steps = {}
    monkeypatch.setattr(
        progress, "bar", lambda title, *_, **__: nullcontext(steps.setdefault(title, []).append)
    )
    quick(small, ["thresholds"])
    assert steps["Tuning post-hoc steps"] == pytest.approx([1 / 12] * 12)

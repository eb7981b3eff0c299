import numpy as np
import pytest
from scipy.optimize import check_grad

import fairjax
from fairjax.metrics import METRICS
from fairjax.metrics.tally import Tally
from fairjax.posthoc.aims import aim_of
from fairjax.posthoc.thresholds import offset_path, soft_cost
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


def test_the_gradient_is_that_of_the_cost():
    _, logits, y, g = biased(3, size=200)
    rng = np.random.default_rng(1)
    rows = np.eye(3)[:, y], np.eye(3)[:, np.where(y == 0, g % 2, g)], rng.random(200)  # with an empty cell
    arguments, point = (logits.T, *rows, np.array([1, 2, 0.5]), 3 * rng.random((3, 3))), rng.normal(size=9)
    assert check_grad(*(lambda o, i=i: soft_cost(o, *arguments)[i] for i in range(2)), point) < 1e-5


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

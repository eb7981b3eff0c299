import numpy as np
import pytest
from scipy.optimize import approx_fprime, linprog
from scipy.special import log_softmax, softmax

from fairjax.metrics import METRICS, Tally
from fairjax.nn import expected_gain
from fairjax.posthoc.aims import aim_of
from fairjax.posthoc.plug_in import Dual, TrainingRows, cell_shares


def draw(prior, size, seed=0):
    """One axis moves by ±0.7 with the class, and one by ±1 with the group. The posterior is exact."""
    rng, means = np.random.default_rng(seed), np.array([[-0.7, -1], [-0.7, 1], [0.7, -1], [0.7, 1]])
    cell = rng.choice(4, size, p=prior)
    return *np.divmod(cell, 2), (means[cell] + rng.normal(size=(size, 2))) @ means.T


def believed(evidence, prior):
    return log_softmax(evidence + np.log(prior), axis=1).reshape(-1, 2, 2)


def dual_of(cells, metric="gap", positive=None):
    texts = TrainingRows(
        np.exp(cells).transpose(1, 2, 0), np.full(len(cells), 1 / len(cells)), np.ones((2, 2), bool)
    )
    return Dual(texts, aim_of(metric, positive, 2), np.ones(2))


def scored(solution, prior, new_prior):
    y, g, evidence = draw(new_prior, 100_000, seed=1)
    return Tally.of(y, expected_gain(believed(evidence, prior), solution.gains).argmax(axis=1), g, (2, 2))


SKEWED, UNEVEN = [0.4, 0.1, 0.1, 0.4], [0.5, 0.1, 0.15, 0.25]


@pytest.mark.parametrize("floor", [None, 0.7])
def test_the_slope_is_that_of_the_dual(floor):
    dual = dual_of(believed(draw(UNEVEN, 300)[2], UNEVEN), "equalised_odds")
    point = np.random.default_rng(0).random(12)
    numeric = approx_fprime(point, lambda flat: dual.value_and_slope(flat, 2.0, floor)[0], 1e-3)
    np.testing.assert_allclose(dual.value_and_slope(point, 2.0, floor)[1], numeric, atol=3e-4)


def test_with_the_true_posterior_it_reaches_the_best_fair_accuracy():
    first, *_, last = dual_of(believed(draw(SKEWED, 20_000)[2], SKEWED)).equal_rates()
    biased, fair = (scored(one, SKEWED, [0.25] * 4) for one in (first, last))
    assert biased.gap > 0.25 and fair.gap < 0.02
    assert fair.accuracy == pytest.approx(0.758, abs=0.005)


@pytest.mark.parametrize("raises", [False, True])
def test_it_is_as_accurate_as_the_linear_program(raises):
    cells = believed(draw(UNEVEN, 2000)[2], UNEVEN)
    dual, chances = dual_of(cells), np.exp(cells)
    solution = list(dual.raised_floors())[5] if raises else list(dual.equal_rates())[-1]
    # The unknowns are each row's chance of being given class 1.
    of_cell, recall = chances / chances.sum(axis=0), solution.hits / chances.mean(axis=0)
    if raises:
        floor = recall.min()
        limits = {
            "A_ub": np.hstack([of_cell[:, 0], -of_cell[:, 1]]).T,
            "b_ub": [1 - floor] * 2 + [-floor] * 2,
        }
        assert floor == pytest.approx(solution.details["floor"], abs=0.02)
    else:
        limits = {"A_eq": np.diff(of_cell)[..., 0].T, "b_eq": np.diff(recall)[:, 0] * [-1, 1]}
        assert np.abs(np.diff(recall)).max() < 0.02
    of_class = chances.sum(axis=2) / len(cells)
    best = of_class[:, 0].sum() - linprog(of_class[:, 0] - of_class[:, 1], bounds=(0, 1), **limits).fun
    assert solution.hits.sum() == pytest.approx(best, abs=0.002)


@pytest.mark.parametrize("metric", ["eo_gap", "fpr_gap", "equalised_odds", "demographic_parity"])
def test_it_closes_the_gap_that_the_metric_names(metric):
    first, *_, last = dual_of(believed(draw(UNEVEN, 20_000)[2], UNEVEN), metric, 1).equal_rates()
    before, after = (METRICS[metric].of_tally(scored(one, UNEVEN, UNEVEN), 1) for one in (first, last))
    assert after < 0.025 and before > 0.15


def test_gains_of_one_and_zero_keep_the_probabilities():
    cells = believed(draw(UNEVEN, 50)[2], UNEVEN)
    logits = expected_gain(cells, np.stack([np.ones((2, 2)), np.zeros((2, 2))]))
    np.testing.assert_allclose(softmax(logits, axis=1), np.exp(cells).sum(axis=2), atol=1e-6)


@pytest.mark.parametrize(("size", "trust"), [(40, 1 / 21), (40_000, 50 / 51)])
def test_a_cell_is_judged_by_its_labels_as_far_as_it_has_rows(size, trust):
    members = np.eye(4, dtype=bool)[np.arange(size) % 4].reshape(-1, 2, 2)
    cells = cell_shares(np.full((size, 2, 2), 0.25), members, np.ones(size))
    np.testing.assert_allclose(cells, trust * members + (1 - trust) / 4)

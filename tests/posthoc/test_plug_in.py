import numpy as np
import pytest
from scipy.optimize import approx_fprime, linprog
from scipy.special import log_softmax, softmax

import fairjax
from fairjax.metrics import METRICS, Tally
from fairjax.nn import expected_gain
from fairjax.posthoc.aims import aim_of
from fairjax.posthoc.evidence import Evidence, Predicted
from fairjax.posthoc.plug_in import Dual
from tests.helpers import KNOWN_ANSWER


def draw(prior, size, seed=0):
    """One axis moves by ±0.7 with the class, and one by ±1 with the group. The posterior is exact."""
    rng, means = np.random.default_rng(seed), np.array([[-0.7, -1], [-0.7, 1], [0.7, -1], [0.7, 1]])
    cell = rng.choice(4, size, p=prior)
    return *np.divmod(cell, 2), (means[cell] + rng.normal(size=(size, 2))) @ means.T


def believed(evidence, prior):
    return log_softmax(evidence + np.log(prior), axis=1).reshape(-1, 2, 2)


def evidence_of(cells, labelled=None):
    labelled = np.zeros(cells.shape, bool) if labelled is None else labelled
    return Evidence.of([Predicted(cells, labelled, np.ones(len(cells)))], np.ones((2, 2), bool))


def dual_of(cells, metric="gap", positive=None, labelled=None):
    return Dual(evidence_of(cells, labelled), aim_of(metric, positive, 2), np.ones(2))


def scored(solution, prior, new_prior):
    y, g, evidence = draw(new_prior, 100_000, seed=1)
    return Tally.of(y, expected_gain(believed(evidence, prior), solution.gains).argmax(axis=1), g, (2, 2))


SKEWED, UNEVEN = [0.4, 0.1, 0.1, 0.4], [0.5, 0.1, 0.15, 0.25]


@pytest.mark.parametrize("floor", [None, 0.7])
def test_the_slope_is_that_of_the_dual(floor):
    dual = dual_of(believed(draw(UNEVEN, 300)[2], UNEVEN), "equalised_odds")
    dual.bias += np.random.default_rng(1).normal(scale=0.1, size=dual.bias.shape)
    point = np.random.default_rng(0).random(12)
    numeric = approx_fprime(point, lambda flat: dual.value_and_gradient(flat, 2.0, floor)[0], 1e-3)
    np.testing.assert_allclose(dual.value_and_gradient(point, 2.0, floor)[1], numeric, atol=3e-4)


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
    of_cell, recall = chances / chances.sum(axis=0), solution.counts.tpr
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
    assert solution.counts.accuracy == pytest.approx(best, abs=0.002)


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
    cells = evidence_of(np.log(np.full((size, 2, 2), 0.25)), members).members.transpose(2, 0, 1)
    np.testing.assert_allclose(cells, trust * members + (1 - trust) / 4, atol=1e-6)


def test_labels_correct_the_rates_of_a_miscalibrated_model():
    y, g, evidence = draw(UNEVEN, 20_000)
    wrong = np.array([0.5, 0.01, 0.24, 0.25])
    labelled = np.eye(4, dtype=bool)[2 * y + g].reshape(-1, 2, 2)
    alone, corrected = (
        scored(list(dual_of(believed(evidence, wrong), labelled=one).equal_rates())[-1], wrong, UNEVEN).gap
        for one in (None, labelled)
    )
    assert corrected < 0.03 and alone > 2 * corrected


def test_where_the_rule_gains_nothing_it_costs_nothing():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(6000, 4))
    data = fairjax.load(
        features=x, label=x[:, 0] + rng.normal(size=6000) > 0, group=rng.integers(2, size=6000)
    )
    results = fairjax.compare(
        data, ["cells", "plug-in"], settings={"lr": 0.01, "width": 8}, seeds=1, progress=False
    )
    same = results.predictions("cells")["prediction"] == results.predictions("plug-in")["prediction"]
    assert same.mean() > 0.999 and len(results.candidates("plug-in")) == 1


def test_other_cell_shares_on_dev_are_not_taken_for_overfitting(known_answer):
    results = fairjax.compare(known_answer, "plug-in", settings=KNOWN_ANSWER, seeds=1, progress=False)
    assert results.summary["test_gap"].iloc[-1] < 0.05


def test_a_model_that_memorises_its_training_rows_still_gets_a_rule():
    rng = np.random.default_rng(0)
    y, g = np.divmod(rng.choice(4, 6200, p=SKEWED), 2)
    x = np.column_stack([1.4 * y, 2.5 * g, np.zeros((6200, 60))]) + rng.normal(size=(6200, 62))
    data = fairjax.load(
        features=x, label=y, group=g, split=np.repeat(["train", "dev", "test"], [600, 2000, 3600])
    )
    settings = {"lr": 0.01, "width": 64, "dropout": 0, "epochs": 25, "stop_on": "last"}
    results = fairjax.compare(data, ["plug-in"], settings=settings, seeds=1, tolerance=0.3, progress=False)
    assert results.history["loss.task"].iloc[-1] < 0.02
    assert results.summary["test_gap"][1] < 0.75 * results.summary["test_gap"][0]

import numpy as np
import pytest
from sklearn.linear_model import LinearRegression, LogisticRegression

from fairjax.posthoc.leace import eraser, group_concept, shrunk
from tests.helpers import quick

RNG = np.random.default_rng(0)
Y = RNG.integers(3, size=1500)
G = np.where(RNG.random(1500) < 0.5, Y, RNG.integers(3, size=1500))
MIXING = RNG.normal(size=(12, 12)) * np.geomspace(0.1, 10, 12)
HIDDEN = (RNG.normal(size=(1500, 12)) + RNG.normal(size=(3, 3, 12))[Y, G]) @ MIXING + 5
EQUAL, POOLED = np.ones(1500), np.zeros(1500, int)


def erased(strata, hidden=HIDDEN, weight=EQUAL, **options):
    projection, shift = eraser(hidden, group_concept(G, strata, weight), weight, **options)
    return hidden @ projection + shift


def largest_difference(hidden, g, strata):
    """Between two groups' means within one stratum."""
    means = [[hidden[(strata == s) & (g == k)].mean(axis=0) for k in set(g)] for s in set(strata)]
    return np.ptp(means, axis=1).max()


def test_no_linear_model_beats_the_constant_one():
    def largest_coefficient(hidden):
        return np.abs(LogisticRegression(solver="newton-cholesky").fit(hidden, G).coef_).max()

    assert largest_coefficient(erased(POOLED)) < 1e-3 < 0.1 < largest_coefficient(HIDDEN)


def test_by_class_the_groups_agree_within_each_class_and_the_classes_stay_apart():
    assert largest_difference(erased(Y), G, Y) < 1e-8 < 0.1 < largest_difference(erased(POOLED), G, Y)
    assert largest_difference(erased(Y), Y, POOLED) > 1


def test_it_removes_just_the_linear_prediction_from_the_best_guess_of_the_group():
    """Another derivation: regress the group on h, then take from h what that guess explains."""
    guess = LinearRegression().fit(HIDDEN, np.eye(3)[G, :2]).predict(HIDDEN)
    explained = LinearRegression().fit(guess, HIDDEN).predict(guess)
    np.testing.assert_allclose(erased(POOLED), HIDDEN - explained + HIDDEN.mean(axis=0), atol=1e-6)


def test_it_changes_less_than_the_orthogonal_projection_that_erases_as_much():
    centred = HIDDEN - HIDDEN.mean(axis=0)
    basis = np.linalg.qr(centred.T @ np.eye(3)[G, :2])[0]
    assert np.sum((erased(POOLED) - HIDDEN) ** 2) < 0.9 * np.sum((centred @ basis) ** 2)


def test_a_weight_of_two_is_a_row_twice():
    twice = np.append(np.arange(1500), np.arange(500))
    projection, shift = eraser(HIDDEN[twice], group_concept(G[twice], Y[twice], np.ones(2000)), np.ones(2000))
    np.testing.assert_allclose(erased(Y, weight=np.bincount(twice)), HIDDEN @ projection + shift, atol=1e-6)


def test_constant_and_repeated_units_do_no_harm():
    assert largest_difference(erased(Y, np.hstack([HIDDEN, HIDDEN[:, :2], np.ones((1500, 1))])), G, Y) < 1e-8
    assert erased(Y, np.zeros((1500, 3))) == pytest.approx(0)


def test_shrinkage_is_the_matrix_formula_and_still_erases():
    sample, n_rows = np.cov(HIDDEN[:30].T, bias=True), 30
    plain = np.eye(12) * np.trace(sample) / 12
    norm, overlap = np.sum(plain**2), np.trace(sample @ plain)
    kept = 1 - np.trace(sample) ** 2 * norm / n_rows / (np.sum(sample**2) * norm - overlap**2)
    expected = kept * sample + (1 - kept) * overlap / norm * plain
    np.testing.assert_allclose(shrunk(np.linalg.eigvalsh(sample), n_rows), np.linalg.eigvalsh(expected))
    assert largest_difference(erased(Y, shrink=True), G, Y) < 1e-8
    assert np.abs(erased(Y, shrink=True) - erased(Y)).max() > 0.01


def test_the_cutoff_spares_a_direction_that_hardly_tells_the_group():
    faint = erased(POOLED) + RNG.normal(size=(1500, 12)) * 1e-9
    faint = np.linalg.svd(faint - faint.mean(axis=0), full_matrices=False)[0][:, :10] * 1500**0.5
    faint[:, 0] += 0.01 * (G == 0)
    np.testing.assert_allclose(erased(POOLED, faint, cutoff=0.01), faint)
    assert np.abs(erased(POOLED, faint) - faint).max() > 1


def test_a_trained_model_is_erased_and_fairer(small):
    results, train = quick(small, "leace", {"by_class": True}, seeds=1), small.splits[0].train
    before, after = (
        largest_difference(results.hidden(name, "train").to_numpy(), small.g[train], small.y[train])
        for name in ("standard", "leace")
    )
    assert after < 1e-3 < 0.1 < before
    assert results.runs["leace.rank"].dropna().tolist() == [2]
    assert results.summary["test_gap"][1] < results.summary["test_gap"][0] / 2

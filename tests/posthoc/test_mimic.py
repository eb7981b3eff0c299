from dataclasses import replace

import numpy as np
import pytest
from scipy.linalg import sqrtm

from fairjax import Rows
from fairjax.parts.posthoc import adjusted
from fairjax.posthoc.mimic import Mimic
from tests.posthoc.models import blobs, dev_tally, untrained

RNG = np.random.default_rng(0)
G = RNG.choice(3, 3000, p=[0.3, 0.5, 0.2])
Y = (RNG.random(3000) < np.array([0.2, 0.5, 0.8])[G]).astype(int)
HIDDEN = np.einsum("ri,rij->rj", RNG.normal(size=(3000, 4)), (np.eye(4) + RNG.normal(0, 0.3, (3, 4, 4)))[G])
HIDDEN += RNG.normal(size=(3, 4))[G] + [3, 0, 0, 0] * Y[:, None]
ROWS = Rows(np.arange(3000), np.ones(3000), Y, G)


def steered(rows=ROWS, hidden=HIDDEN, **settings):
    projection, shift = Mimic(**{"smoothing": 1e-9} | settings).maps(hidden, rows, 3)
    return np.einsum("ri,rij->rj", hidden, projection[rows.g]) + shift[rows.g]


def test_each_group_gets_the_moments_of_the_largest_by_the_shortest_way():
    moved, target = steered(), np.cov(HIDDEN[G == 1].T, bias=True)
    for inside in (group == G for group in range(3)):
        np.testing.assert_allclose(moved[inside].mean(axis=0), HIDDEN[G == 1].mean(axis=0), atol=1e-4)
        np.testing.assert_allclose(np.cov(moved[inside].T, bias=True), target, atol=1e-4)
        # No map can do better than the Wasserstein distance between two Gaussians with these moments.
        own, step = np.cov(HIDDEN[inside].T, bias=True), (moved - HIDDEN)[inside]
        least = np.trace(own + target - 2 * sqrtm(own @ target).real)
        assert step.var(axis=0).sum() == pytest.approx(least, abs=1e-4)


def test_mean_matching_only_shifts():
    step = steered(covariance=False) - HIDDEN
    np.testing.assert_allclose(step[G == 0] + HIDDEN[G == 0].mean(0) - HIDDEN[G == 1].mean(0), 0, atol=1e-5)


def test_at_the_same_classes_the_groups_agree_within_each_class():
    def difference(moved):
        return np.ptp([moved[(group == G) & (Y == 1), 0].mean() for group in range(3)])

    assert difference(steered(same_classes=True)) < difference(steered()) / 3


def test_a_weight_of_two_is_a_row_twice():
    twice = np.append(np.arange(3000), np.arange(500))
    weighted = steered(replace(ROWS, weight=np.bincount(twice)), same_classes=True)
    np.testing.assert_allclose(
        weighted, steered(ROWS.take(twice), HIDDEN[twice], same_classes=True)[:3000], atol=1e-4
    )


def test_a_group_with_fewer_rows_than_units_is_not_blown_up():
    few = np.flatnonzero((G < 2) | (ROWS.index < 10))
    assert np.abs(Mimic().maps(HIDDEN[few], ROWS.take(few), 3)[0]).max() < 20


def test_the_new_head_reads_the_steered_rows_and_those_of_unknown_group():
    model = untrained(blobs(size=900))
    model = replace(model, rows=replace(model.rows, g=np.where(np.arange(300) < 200, model.rows.g, -1)))
    predictor = adjusted(model.predictor, Mimic(), Mimic().fit(model.trained))
    assert predictor.needs_group and dev_tally(model, predictor).accuracy > 0.9

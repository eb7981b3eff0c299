"""DFR and AFR, and the regressions that they share."""

from dataclasses import replace
from itertools import islice

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax
from sklearn.linear_model import LogisticRegression

import fairjax
from fairjax.posthoc.heads import (
    Afr,
    Dfr,
    HoldOut,
    Losses,
    balanced_subset,
    descend,
    lasso,
    logits_of,
    row_weights,
)
from tests.methods.cases import rows_of, setup_of
from tests.posthoc.models import blobs, dev_tally, tuned, untrained

RNG = np.random.default_rng(0)
Y = RNG.integers(3, size=200)
X = RNG.normal(size=(200, 6)) + np.eye(6)[Y] + RNG.normal(size=(200, 1))
WEIGHTS = RNG.exponential(size=(2, 200)) * (RNG.random((2, 200)) < 0.8)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("n_classes", [2, 3])
def test_the_lasso_is_scikit_learns(n_classes):
    y, strengths = Y % n_classes, np.array([1, 0.05])
    found = lasso(Losses(X, y, WEIGHTS, n_classes), 1 / (strengths * WEIGHTS.sum(axis=1)))
    for model, strength, weight in zip(found, strengths, WEIGHTS, strict=True):
        theirs = LogisticRegression(C=strength, penalty="elasticnet", l1_ratio=1, solver="saga", tol=1e-7)
        chances = theirs.set_params(max_iter=5000).fit(X, y, weight).predict_proba(X)
        np.testing.assert_allclose(softmax(logits_of(model, X), axis=1), chances, atol=0.01)
    assert (found[1] == 0).any()


def test_descent_ends_at_the_minimum_of_afrs_loss():
    def loss(flat):
        chances = log_softmax(logits_of(flat.reshape(3, 7), X), axis=1)[np.arange(200), Y]
        return -np.average(chances, weights=WEIGHTS[1]) + 0.2 * np.sum((flat - start.ravel()) ** 2)

    start = RNG.normal(size=(3, 7))
    last = next(islice(descend(Losses(X, Y, WEIGHTS, 3), start, 0.2), 200, None))
    np.testing.assert_allclose(last[1].ravel(), minimize(loss, start.ravel()).x, atol=1e-3)


def test_afrs_weights_are_the_papers():
    logits = np.log([[0.9, 0.1], [0.4, 0.6], [0.2, 0.8]])
    expected = np.exp(-3 * np.array([0.9, 0.4, 0.8])) / [2, 2, 1]
    found = row_weights(logits, np.array([0, 0, 1]), np.ones(3), np.array([3]), by_class=True)
    np.testing.assert_allclose(found[0], expected / expected.sum())


def test_a_share_of_each_class_is_held_out_with_all_its_copies():
    rows = rows_of([[40, 10], [5, 5], [1, 0]])
    twice = rows.take(rows.index.repeat(2))
    weight = HoldOut().select_rows(twice, setup_of(rows), np.random.default_rng(0)).weight
    assert np.bincount(twice.y, weight < 1e-9).tolist() == [20, 4, 0]
    assert (weight[::2] == weight[1::2]).all() and weight.mean() == pytest.approx(1)


def test_afr_learns_from_the_held_out_rows_alone():
    def heads(rows):
        return np.array(list(Afr().fit(replace(model, rows=rows).trained).values()))

    model = untrained(blobs(size=600))
    rows = HoldOut().select_rows(model.rows, model.trained.setup, np.random.default_rng(0))
    held = rows.weight < 1e-9
    np.testing.assert_array_equal(heads(replace(rows, y=np.where(held, rows.y, 0))), heads(rows))
    assert np.abs(heads(replace(rows, y=np.where(held, 1 - rows.y, rows.y))) - heads(rows)).max() > 0.1


def test_a_subset_has_equally_many_rows_of_each_cell():
    cells = [np.arange(3), np.arange(3, 20), np.arange(20, 30)]
    picked = balanced_subset(cells, RNG.exponential(size=35), RNG)
    assert [(np.count_nonzero(picked[cell]), picked[cell].sum()) for cell in cells] == [
        (3, pytest.approx(3))
    ] * 3
    assert not picked[30:].any()


def offer(model, **changes):
    trained, data, notes = model.trained, model.dataset, []
    trained = replace(trained, setup=replace(trained.setup, warn=notes.append))
    rows = fairjax.Rows(model.dev, np.ones(len(model.dev)), data.y[model.dev], data.g[model.dev])
    dev = fairjax.Dev(replace(rows, **changes), data.shape, None)
    return Dfr().candidates(trained, Dfr().fit(trained), dev), notes


def test_dfrs_candidates_are_compared_on_rows_that_they_have_not_seen():
    model, noise = untrained(blobs(size=300)), np.random.default_rng(0).integers(2, size=100)
    offered, _ = offer(model, y=noise)
    head, hidden = offered.adjustment(0).head, model.trained.outputs(model.dev).hidden
    seen = (hidden @ head["kernel"].T + head["bias"]).argmax(axis=1)
    assert np.mean(offered.logits(0).argmax(axis=1) == noise) < 0.6 < np.mean(seen == noise)


def test_dfr_fits_to_rows_of_known_group_and_says_when_they_are_too_few():
    model = untrained(blobs(size=300))
    y, g, known = model.dataset.y[model.dev], model.dataset.g[model.dev], np.arange(100) < 24
    one, other = (offer(model, g=np.where(known, g, -1), y=np.where(known, y, label)) for label in (0, 1))
    np.testing.assert_array_equal(one[0].adjustment(0).head["kernel"], other[0].adjustment(0).head["kernel"])
    assert "fewer than 10 rows" in one[1][0]
    (unchanged,), (note,) = offer(model, g=np.where(y == 0, g, -1))
    assert unchanged.head is None and "keeps the old head" in note


def test_dfr_drops_a_shortcut_that_the_training_rows_teach():
    columns = blobs(skew=0.0, size=1800)
    columns["features"] -= 2 * np.eye(8, dtype="f")[columns["label"]]
    model = untrained(columns)
    model = replace(model, rows=model.rows.take(model.rows.y == model.rows.g))
    tally = dev_tally(model, tuned(Dfr(), model).predictor)
    assert tally.accuracy > 0.7 and tally.gap < 0.1

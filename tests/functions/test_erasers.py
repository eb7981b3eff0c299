"""The erasers on plain arrays."""

import jax
import numpy as np
import pandas as pd
import pytest
from scipy.linalg import sqrtm
from sklearn.linear_model import LogisticRegression

from fairjax import InputError, erasers

RNG = np.random.default_rng(0)
G, Y = RNG.integers(3, size=3000), RNG.integers(2, size=3000)
MIXING = np.eye(8) + RNG.normal(0, 0.2, (8, 8))
X = (RNG.normal(size=(3000, 8)) + 2 * np.eye(8)[G] + 3 * np.eye(8)[6 + Y]) @ MIXING
X = X.astype(np.float32)


def accuracy(x, target):
    return LogisticRegression(max_iter=1000).fit(x, target).score(x, target)


def test_leace_follows_its_formula():
    centred, concept = X - X.mean(axis=0), np.eye(3)[G] - np.eye(3)[G].mean(axis=0)
    whiten = np.linalg.inv(sqrtm(np.cov(X.T, dtype=float)))
    cross = whiten @ centred.T @ concept
    expected = X - centred @ (np.linalg.inv(whiten) @ cross @ np.linalg.pinv(cross, 1e-6) @ whiten).T
    np.testing.assert_allclose(erasers.leace(X, G, shrink=False)(X), expected, atol=1e-3)


@pytest.mark.parametrize("fit", [erasers.leace, erasers.inlp])
def test_the_group_goes_and_the_class_stays(fit):
    eraser = fit(X, np.array(["a", "b", "c"])[G])
    erased = jax.jit(lambda eraser, x: eraser(x))(eraser, X)
    assert accuracy(X, G) > 0.8 and accuracy(erased, G) < 0.42 and accuracy(erased, Y) > 0.7
    assert eraser.rank == 8 - np.linalg.matrix_rank(eraser.projection, 1e-3)


def test_inlp_projects_orthogonally_up_to_its_rank():
    eraser = erasers.inlp(X, G == 0, max_rank=1)
    direction = LogisticRegression(max_iter=1000, tol=1e-8).fit(X, G == 0).coef_[0]
    direction /= np.linalg.norm(direction)
    np.testing.assert_allclose(eraser.projection, np.eye(8) - np.outer(direction, direction), atol=0.02)


def test_within_the_classes_the_groups_get_the_same_mean():
    erased = pd.DataFrame(erasers.leace(X, G, within=Y, cutoff=0)(X))
    means = erased.groupby([Y, G]).mean()
    assert (means - means.groupby(level=0).transform("mean")).abs().max(axis=None) < 1e-3


def test_a_weight_of_two_is_two_rows():
    weight = RNG.integers(3, size=3000)
    repeated = erasers.leace(X.repeat(weight, axis=0), G.repeat(weight), shrink=False)
    weighted = erasers.leace(X, G, sample_weight=weight, shrink=False)
    np.testing.assert_allclose(weighted(X), repeated(X), atol=1e-3)


@pytest.mark.parametrize("fit", [erasers.leace, erasers.inlp])
@pytest.mark.parametrize(("x", "group"), [(X, G[:-1]), (np.where(X > 5, np.nan, X), G), (X, None)])
def test_bad_input_is_refused(fit, x, group):
    with pytest.raises(InputError):
        fit(x, group)


@pytest.mark.parametrize("fit", [erasers.leace, erasers.inlp])
def test_a_group_of_minus_one_is_refused_where_it_may_mean_unknown(fit):
    with pytest.raises(InputError, match="If it means unknown"):
        fit(X, G - 1)
    assert fit(X, G - 1, sample_weight=1 * (G > 0)).rank == fit(X[G > 0], G[G > 0]).rank
    np.testing.assert_allclose(fit(X, 2 * (G > 0) - 1).projection, fit(X, G > 0).projection)

import jax
import jax.numpy as jnp
import mpmath
import numpy as np
import pytest
from scipy.spatial.distance import cdist

from fairjax import InputError, geometry

NORMS = [0.001, 0.01, 0.1, 1, 5, 20, 100]
PAIRS = {
    "hyperbolic": geometry.hyperbolic_distance,
    "euclidean": geometry.euclidean_distance,
    "cosine": geometry.cosine_distance,
}


def exact(u, v, c=1):
    """The textbook route, through the ball and arcosh, with enough digits to stay off the boundary."""
    with mpmath.workdps(400):
        root = mpmath.sqrt(c)
        x, y = (mpmath.matrix(w.tolist()) for w in (u, v))
        x, y = (w * mpmath.tanh(root * mpmath.norm(w)) / (root * mpmath.norm(w)) for w in (x, y))
        room = (1 - c * mpmath.norm(x) ** 2) * (1 - c * mpmath.norm(y) ** 2)
        return float(mpmath.acosh(1 + 2 * c * mpmath.norm(x - y) ** 2 / room) / root)


def vectors(norms, width, seed=0):
    directions = np.random.default_rng(seed).normal(size=(len(norms), width))
    return np.float32(directions / np.linalg.norm(directions, axis=1, keepdims=True) * np.c_[norms])


@pytest.mark.parametrize(("width", "c"), [(3, 1), (3, 0.25), (3, 2), (768, 1)])
def test_pairs_match_mpmath_for_every_two_norms(width, c):
    us, vs = vectors(np.repeat(NORMS, 7), width), vectors(np.tile(NORMS, 7), width, seed=1)
    expected = [exact(u, v, c) for u, v in zip(us, vs, strict=True)]
    np.testing.assert_allclose(geometry.hyperbolic_distance(us, vs, float(c)), expected, rtol=1e-5)


@pytest.mark.parametrize("nudge", [0.3, 0.09, 1e-2, 1e-4, 1e-6])
def test_near_duplicates_match_mpmath(nudge):
    us = vectors(np.repeat(NORMS, 7), 3)
    vs = us + vectors(nudge * np.repeat(NORMS, 7), 3, seed=1)
    expected = [exact(u, v) for u, v in zip(us, vs, strict=True)]
    np.testing.assert_allclose(geometry.hyperbolic_distance(us, vs), expected, rtol=1e-5)


def test_the_route_through_the_ball_agrees_near_the_origin_and_fails_far_from_it():
    def through_ball(norm):
        us, vs = vectors([norm] * 49, 3), vectors([norm] * 49, 3, seed=1)
        naive = geometry.poincare_distance(geometry.exp0(us, 0.5), geometry.exp0(vs, 0.5), 0.5)
        return np.allclose(naive, geometry.hyperbolic_distance(us, vs, 0.5), rtol=1e-4)

    assert through_ball(1)
    assert not through_ball(20)


def test_closed_forms_at_and_through_the_origin():
    u = np.float32([3, 4, 0])
    np.testing.assert_allclose(geometry.exp0(u / 5), np.tanh(1) * u / 5, rtol=1e-6)
    np.testing.assert_allclose(jax.jacobian(geometry.exp0)(0 * u), np.eye(3))
    others = np.stack([0 * u, 4 * u, -u])
    np.testing.assert_allclose(geometry.hyperbolic_distance(u, others), [10, 30, 20], rtol=1e-6)
    np.testing.assert_allclose(geometry.cosine_distance(u, others), [1, 0, 2], atol=1e-6)
    assert np.isnan(geometry.poincare_distance(u, -u))


@pytest.mark.parametrize("fast", [False, True])
@pytest.mark.parametrize("name", PAIRS)
def test_the_matrix_matches_an_independent_one_and_has_duplicates_at_zero(name, fast):
    us = vectors(NORMS * 3, 384)
    vs = np.vstack([us[:7], vectors([0.5, 50], 384, seed=1)])
    matrix = np.asarray(geometry.distance_matrix(us, vs, name, fast=fast))
    if name == "hyperbolic":
        expected = PAIRS[name](us[:, None], vs)
    else:
        expected = cdist(us, vs, name)
        np.testing.assert_allclose(PAIRS[name](us[:, None], vs), expected, rtol=1e-5, atol=1e-12)
    np.testing.assert_allclose(matrix, expected, rtol=1e-5, atol=1e-12)
    assert (np.diag(matrix)[:7] == 0).all()


def test_the_fast_matrix_has_every_duplicate_at_zero_in_wide_features():
    us = vectors(np.geomspace(0.001, 100, 300), 2304) + np.float32(0.01)
    assert not np.diag(geometry.distance_matrix(us, us[:299], fast=True)).any()


@pytest.mark.parametrize(
    "function",
    [
        *PAIRS.values(),
        lambda us, vs: geometry.poincare_distance(geometry.exp0(us / 100), geometry.exp0(vs / 100)),
        lambda us, vs: jnp.diag(geometry.distance_matrix(us, vs)),
        lambda us, vs: jnp.diag(geometry.distance_matrix(us, vs, fast=True)),
    ],
    ids=[*PAIRS, "ball", "matrix", "fast matrix"],
)
def test_duplicates_and_zero_vectors_have_finite_gradients(function):
    us, vs = vectors([*NORMS, 0, 0, 100, 1e-20, 1e-14], 3), vectors([*NORMS, 0, 100, 0, 1, 1], 3)
    distances, pull_back = jax.vjp(function, us, vs)
    assert not distances[:8].any()
    assert np.isfinite(pull_back(jnp.ones_like(distances))).all()


@pytest.mark.parametrize("norm", [0.01, 1, 50])
def test_the_gradient_matches_differences_of_the_exact_distance(norm):
    u, v = vectors([norm, norm / 2], 3)
    steps = 1e-6 * norm * np.eye(3)
    expected = [(exact(u + step, v) - exact(u - step, v)) / (2e-6 * norm) for step in steps]
    np.testing.assert_allclose(jax.grad(geometry.hyperbolic_distance)(u, v), expected, rtol=1e-3)


def test_half_precision_is_widened_and_nan_is_not_hidden():
    u = np.float16([300, 400])
    assert geometry.hyperbolic_distance(u, -u) == pytest.approx(2000)
    assert all(np.isnan(function(np.float16([np.nan, 1]), u)) for function in PAIRS.values())


def test_bad_arguments_are_refused():
    with pytest.raises(InputError, match="hyperbolic"):
        geometry.distance_matrix(np.eye(2), np.eye(2), "hyperbolc")
    with pytest.raises(InputError, match="two matrices"):
        geometry.distance_matrix(np.eye(2), np.eye(3))

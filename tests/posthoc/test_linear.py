import numpy as np
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression

from fairjax.posthoc.linear import fit, pose, zeros

RNG = np.random.default_rng(0)
Y = RNG.integers(3, size=500)
# Correlated units of very different sizes, far from the origin.
X = (
    (RNG.normal(size=(500, 8)) + np.eye(8)[Y]) * np.logspace(0.5, -2, 8) @ RNG.normal(size=(8, 8)) + 3
).astype("f")
WEIGHT = RNG.exponential(size=500).astype("f")


def reference(x, weight):
    return (
        LogisticRegression(solver="newton-cholesky", tol=1e-10)
        .fit(x.astype(float), Y, weight)
        .predict_proba(x)
    )


def test_the_refitted_head_is_scikit_learns_weighted_regression():
    head, _ = fit(X, pose(X, Y, WEIGHT, 3), np.eye(X.shape[1], dtype="f"), zeros(3, X.shape[1]))
    ours = softmax(X @ head.kernel.T + head.bias, axis=1)
    np.testing.assert_allclose(ours, reference(X, WEIGHT), atol=0.01)
    assert np.abs(ours - reference(X, None)).max() > 0.05


def test_a_fit_stays_within_its_subspace_from_any_start():
    removed = np.linalg.qr(RNG.normal(size=(8, 5)))[0]
    projection, problem = (np.eye(8) - removed @ removed.T).astype("f"), pose(X, Y, WEIGHT, 3)
    whole, _ = fit(X, problem, np.eye(8, dtype="f"), zeros(3, 8))
    assert np.abs(whole.kernel @ removed).max() > 0.1
    for start in (zeros(3, 8), whole):
        model, _ = fit(X, problem, projection, start)
        assert np.abs(model.kernel @ removed).max() < 1e-5
        ours = softmax(X @ model.kernel.T + model.bias, axis=1)
        np.testing.assert_allclose(ours, reference(X @ projection, WEIGHT), atol=0.01)

import tracemalloc

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from scipy.stats import chi2

from fairjax import Rows
from fairjax.methods import partners
from fairjax.methods.partners import Criteria, Distance, RowSpace, find_partners

N, DRAWS = 60, 1000


def problem(n=N, groups=3):
    """Off-centre, unscaled features. Odd positions are held out, and one training row lacks its group."""
    rng = np.random.default_rng(0)
    features = np.float32(rng.normal(5, 20, (2 * n, 6)))
    features[1::2] = np.nan
    g = np.append(-1, rng.integers(groups, size=n - 1))
    return features, Rows(np.arange(0, 2 * n, 2), np.ones(n), np.zeros(n, int), g)


def find(features, rows, criteria, draws=DRAWS, pool=4096, seed=0, distance="hyperbolic"):
    space = RowSpace(features, rows.index, Distance(distance), pool)
    return find_partners(space, rows, criteria, draws, pool, np.random.default_rng(seed))


def dense(features, rows, criteria, distance="hyperbolic"):
    """M, S and the eligible pairs by brute force, in float64 and by the textbook formulas."""
    x = np.float64(features[rows.index])
    x -= x.mean(axis=0)
    x /= np.sqrt(np.mean(np.sum(x**2, axis=1)))
    if distance == "hyperbolic":
        norm = np.linalg.norm(x, axis=1, keepdims=True)
        ball, room = np.tanh(norm) * x / norm, 1 - np.tanh(norm) ** 2
        d = np.arccosh(1 + 2 * cdist(ball, ball, "sqeuclidean") / (room * room.T))
    else:
        d = cdist(x, x, distance)
    m = d / d.max(axis=1, keepdims=True)
    same, known = np.equal.outer(rows.g, rows.g), np.outer(rows.g >= 0, rows.g >= 0)
    eligible = {"any": True, "same": same & known, "cross": ~same & known}[criteria.among] & (np.eye(N) == 0)
    if criteria.rule == "max":
        return m, eligible & (m >= criteria.threshold), eligible
    s = eligible.copy()
    for i in range(N):
        nearest_first = sorted(np.flatnonzero(eligible[i]), key=m[i].__getitem__)
        s[i, nearest_first[: int(criteria.threshold * len(nearest_first))]] = False
    return m, s, eligible


def is_uniform(counts, s):
    expected = np.broadcast_to(DRAWS / np.maximum(s.sum(axis=1, keepdims=True), 1), s.shape)[s]
    statistic = np.sum((counts[s] - expected) ** 2 / expected)
    return chi2.sf(statistic, s.sum() - s.any(axis=1).sum()) > 1e-4


@pytest.mark.parametrize("among", ["any", "same", "cross"])
@pytest.mark.parametrize(
    ("threshold", "rule", "distance"),
    [
        (0, "max", "hyperbolic"),
        (0.6, "max", "hyperbolic"),
        (0.9, "max", "hyperbolic"),
        (0.75, "quantile", "hyperbolic"),
        (0.6, "max", "euclidean"),
        (0.6, "max", "cosine"),
    ],
)
def test_partners_are_uniform_over_the_brute_force_set(among, threshold, rule, distance):
    features, rows = problem()
    criteria = Criteria(threshold, rule, among)
    found, (m, s, eligible) = (
        find(features, rows, criteria, distance=distance),
        dense(features, rows, criteria, distance),
    )
    assert np.isin(found.index, rows.index).all()
    columns, mixed = found.index // 2, s.any(axis=1)
    counts = np.array([np.bincount(row, minlength=N) for row in columns])
    np.testing.assert_array_equal(counts[mixed] > 0, s[mixed])
    assert is_uniform(counts, s)
    assert (found.index[~mixed] == rows.index[~mixed, None]).all()
    np.testing.assert_allclose(found.ratio, np.take_along_axis(m, columns, axis=1), rtol=1e-4, atol=1e-12)
    assert found.kept_share == pytest.approx(s.sum() / eligible.sum())


def test_the_check_of_uniformity_catches_a_preference_for_distant_rows():
    m, s, _ = dense(*problem(), Criteria(0.6))
    chances = m * s / np.sum(m * s, axis=1, keepdims=True)
    assert not is_uniform(np.random.default_rng(0).multinomial(DRAWS, chances), s)


@pytest.mark.parametrize("rule", ["max", "quantile"])
def test_a_threshold_of_one_leaves_the_farthest_row(rule):
    features, rows = problem()
    m, *_ = dense(features, rows, Criteria(1))
    assert (find(features, rows, Criteria(1, rule)).index // 2 == m.argmax(axis=1)[:, None]).all()


def test_identical_rows_mix_at_ratio_zero():
    features, rows = problem()
    assert not find(np.ones_like(features), rows, Criteria(0.5)).ratio.any()


@pytest.mark.parametrize("rule", ["max", "quantile"])
def test_one_group_leaves_no_cross_partners(rule):
    features, rows = problem(groups=1)
    found = find(features, rows, Criteria(0.5, rule, "cross"))
    assert (found.index == rows.index[:, None]).all()
    assert np.isnan(found.kept_share)


def test_past_the_pool_size_work_is_linear_and_partners_come_from_all_rows(monkeypatch):
    shapes, matrix = [], partners.geometry.distance_matrix

    def recorded(us, vs, *arguments, **options):
        shapes.append((len(us), len(vs)))
        return matrix(us, vs, *arguments, **options)

    monkeypatch.setattr(partners.geometry, "distance_matrix", recorded)
    features, rows = problem(20_001)
    tracemalloc.start()
    found = find(features, rows, Criteria(0.3, among="cross"), draws=4, pool=128)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert shapes == [(1001, 128)] * 20
    assert peak < len(rows) ** 2 / 10
    assert len(np.unique(found.index[1:])) > 15 * 128
    assert (rows.g[found.index[1:] // 2] != rows.g[1:, None]).all()
    assert found.ratio[1:].min() > 0.2999
    assert found.ratio.max() <= 1


def test_the_seed_decides_the_draws():
    first, again, other = (find(*problem(), Criteria(0.5), seed=seed).index for seed in (0, 0, 1))
    assert (first == again).all()
    assert (first != other).any()

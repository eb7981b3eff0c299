import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from fairjax import Rows, Setup
from fairjax.losses import target_distribution
from fairjax.methods.balance import Downsample, Reweight
from fairjax.metrics.tally import count_cells

COUNTS = np.array([[400, 100], [60, 240], [150, 50]])


def select(method, counts, positive=None, seed=0, order=None):
    """The rows that a method chooses from cells of these sizes, and its warnings."""
    y, g = np.divmod(np.repeat(np.arange(counts.size), counts.ravel()), counts.shape[1])
    rows, warnings = Rows(np.arange(len(y)), np.ones(len(y)), y, g), []
    names = (tuple(f"{kind}{i}" for i in range(n)) for kind, n in zip("yg", counts.shape, strict=True))
    setup = Setup(len(y), *names, positive, 1, None, warnings.append)
    rows = rows if order is None else rows.take(order)
    return method.select_rows(rows, setup, np.random.default_rng(seed)), warnings


def mass(rows, shape):
    cells = np.zeros(shape)
    np.add.at(cells, (rows.y, rows.g), rows.weight)
    return cells


@pytest.mark.parametrize(
    ("method", "positive", "expected"),
    [
        (Reweight("bd"), None, COUNTS / (2 * COUNTS.sum(axis=0))),
        (Reweight("cb"), None, [[0.25, 0.25], [0.15, 0.15], [0.1, 0.1]]),
        (Reweight("jb"), None, np.full((3, 2), 1 / 6)),
        (Reweight("eo"), None, [[0.25, 0.25], [0.15, 0.15], [0.1, 0.1]]),
        (Reweight("eo"), 1, [[0.4, 0.1], [0.15, 0.15], [0.15, 0.05]]),
        (Reweight("skew", 0.4), None, [[0.2, 0.3], [0.18, 0.12], [0.08, 0.12]]),
        (Reweight("skew", 0.5), None, [[0.25, 0.25], [0.15, 0.15], [0.1, 0.1]]),
    ],
)
def test_reweighting_gives_each_cell_its_target_mass(method, positive, expected):
    rows, _ = select(method, COUNTS, positive)
    np.testing.assert_allclose(mass(rows, COUNTS.shape) / COUNTS.sum(), expected)


@pytest.mark.parametrize(
    ("method", "positive", "expected"),
    [
        (Downsample("bd"), None, [[255, 100], [38, 240], [95, 50]]),
        (Downsample("jb"), None, [[50, 50], [50, 50], [50, 50]]),
        (Downsample("cb"), None, [[100, 100], [60, 60], [40, 40]]),
        (Downsample("eo"), None, [[100, 100], [60, 60], [40, 40]]),
        (Downsample("eo", keep_prior=False), None, [[100, 100], [60, 60], [50, 50]]),
        (Downsample("eo"), 1, [[400, 100], [60, 60], [150, 50]]),
        (Downsample("skew", 0.4), None, [[66, 100], [60, 40], [26, 40]]),
    ],
)
def test_down_sampling_keeps_the_largest_subset_with_the_target_shares(method, positive, expected):
    rows, _ = select(method, COUNTS, positive)
    assert count_cells(rows.y, rows.g, COUNTS.shape).tolist() == expected
    assert len(set(rows.index)) == len(rows)


def test_down_sampling_draws_anew_for_each_seed():
    first, again, other = (select(Downsample("eo"), COUNTS, seed=seed)[0].index for seed in (0, 0, 1))
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


def test_an_empty_cell_hands_its_share_to_its_class_with_a_warning():
    counts = np.array([[30, 10, 0], [20, 20, 20]])
    rows, warnings = select(Reweight("cb"), counts)
    np.testing.assert_allclose(mass(rows, counts.shape), [[20, 20, 0], [20, 20, 20]])
    assert "y0 / g2" in warnings[0]


def test_a_tiny_cell_that_shrinks_everything_is_named():
    rows, warnings = select(Downsample("eo"), np.array([[900, 1], [5, 5]]))
    assert count_cells(rows.y, rows.g, (2, 2)).min() == 1
    assert "y0 / g1 has only 1" in warnings[0]


@settings(derandomize=True, deadline=None, max_examples=60)
@given(
    arrays(int, st.tuples(st.integers(2, 4), st.integers(2, 4)), elements=st.integers(0, 40)).filter(np.any),
    st.sampled_from(["bd", "cb", "jb", "eo"]),
    st.integers(0, 99),
)
def test_row_order_and_names_change_nothing(counts, objective, seed):
    rng = np.random.default_rng(seed)
    renamed = np.ix_(rng.permutation(counts.shape[0]), rng.permutation(counts.shape[1]))
    assert target_distribution(counts, objective).sum() == pytest.approx(1)
    for method in (Reweight(objective), Downsample(objective)):
        plain = mass(select(method, counts)[0], counts.shape)
        shuffled = select(method, counts[renamed], order=rng.permutation(counts.sum()))[0]
        np.testing.assert_allclose(mass(shuffled, counts.shape), plain[renamed])
        assert np.array_equal(plain > 0, counts > 0)

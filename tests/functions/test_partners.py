"""DMix's plain functions under `jit`. tests/methods/test_partners.py checks their NumPy side."""

import jax
import numpy as np
import pytest
from scipy.spatial.distance import cdist
from scipy.stats import chisquare

from fairjax import geometry

X = np.random.default_rng(0).normal(size=(21, 4))
DISTANCES, GROUPS = cdist(X, X).astype("f"), np.arange(21) % 3 - 1


@pytest.mark.parametrize("rule", ["max", "quantile"])
@pytest.mark.parametrize("among", ["any", "same", "cross"])
def test_the_mask_is_the_same_on_the_device_as_on_the_host(rule, among):
    def mask(distances, groups, threshold):
        allowed = geometry.allowed_pairs(groups, among)
        return geometry.eligible_partners(geometry.ratio_matrix(distances), threshold, allowed, rule)

    on_host = mask(DISTANCES, GROUPS, 0.7)
    assert isinstance(on_host, np.ndarray) and on_host.any() and not on_host.diagonal().any()
    np.testing.assert_array_equal(jax.jit(mask)(DISTANCES, GROUPS, 0.7), on_host)


def test_partners_are_uniform_over_each_rows_mask_under_vmap():
    mask = geometry.eligible_partners(DISTANCES, 0.6, geometry.allowed_pairs(GROUPS, "cross"))
    keys = jax.random.split(jax.random.key(0), 4)
    columns, found = jax.jit(jax.vmap(lambda key: geometry.sample_partners(key, mask, 500)))(keys)
    np.testing.assert_array_equal(found[0, :, 0], mask.any(axis=1))
    for row in np.flatnonzero(mask.sum(axis=1) > 1):
        counts = np.bincount(np.ravel(columns[:, row]), minlength=21)
        assert not counts[~mask[row]].any() and chisquare(counts[mask[row]]).pvalue > 1e-4

"""Where the trade-off plot puts the labels of points that lie close together."""

import itertools

import numpy as np
import pytest

from fairjax.reporting.canvas import LABEL_SIZE, NEAR, free_spots


@pytest.mark.parametrize("seed", range(10))
def test_no_leader_crosses_a_label_and_no_label_without_one_is_ambiguous(seed):
    rng = np.random.default_rng(seed)
    points, widths = rng.normal([40, 250], 4, (4, 2)), rng.uniform(20, 60, 4)
    spots = free_spots(points, widths, np.array([500, 300]), np.empty((0, 2, 2)))
    halves = np.column_stack([widths / 2, np.full(4, LABEL_SIZE / 2)])
    for own, other in itertools.permutations(range(4), 2):
        leader = np.linspace(
            points[own], points[own].clip(spots[own] - halves[own], spots[own] + halves[own])
        )
        assert not (abs(leader - spots[other]) < halves[other]).all(axis=1).any()
        to_own, to_other = (
            np.linalg.norm((abs(spots[own] - points[n]) - halves[own]).clip(0)) for n in (own, other)
        )
        assert to_own > NEAR or to_own < to_other

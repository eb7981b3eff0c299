"""Balancing with overlapping identities, and with the user's weights."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.special import softmax

from fairjax import Batch, losses
from fairjax.methods.balance import Downsample, Reweight
from fairjax.methods.group_dro import GroupDro
from tests.methods.cases import call, first_step, output_with_losses, rows_of, setup_of

GROUPED = rows_of([[300, 100], [40, 160]])
ROWS = replace(GROUPED, g=np.zeros(600, int))
MEMBERSHIP = np.random.default_rng(0).random((600, 3)) < np.array([0.1, 0.4])[ROWS.y, None]
SETS = np.column_stack([MEMBERSHIP, ~MEMBERSHIP.any(axis=1)])


def weights(objective, rows=ROWS, **options):
    return Reweight(objective).select_rows(rows, setup_of(rows, **options), None).weight


@pytest.mark.parametrize("objective", ["bd", "cb", "jb", "skew"])
def test_identities_that_do_not_overlap_are_groups(objective):
    as_identity = weights(objective, positive=1, membership=GROUPED.g[:, None] == 0)
    np.testing.assert_allclose(as_identity, weights(objective, GROUPED, positive=1))


@pytest.mark.parametrize("rows", [ROWS, GROUPED, replace(GROUPED, g=np.where(ROWS.index % 2, GROUPED.g, -1))])
def test_a_row_counts_evenly_in_its_sets(rows):
    sets = np.column_stack([SETS, rows.g == 0, rows.g == 1]) if rows.g.any() else SETS
    expected = losses.balancing_weights(rows.y, sets / sets.sum(axis=1, keepdims=True), "cb", n_classes=2)
    np.testing.assert_allclose(weights("cb", rows, membership=MEMBERSHIP), expected, 1e-5)


def test_under_eo_the_sets_keep_their_sizes():
    def mass(positive):
        weight = weights("eo", positive=positive, membership=GROUPED.g[:, None] == 0)
        return np.bincount(2 * GROUPED.y + GROUPED.g, weight).reshape(2, 2)

    independent = np.outer([400, 200], [340, 260]) / 600
    np.testing.assert_allclose(mass(None), independent)
    np.testing.assert_allclose(mass(1), [[300, 100], independent[1]])


def test_reweighting_takes_away_most_of_what_an_identity_says_about_the_class():
    def spread(weight):
        return np.ptp((weight * ROWS.y) @ SETS / (weight @ SETS))

    assert spread(weights("eo", membership=MEMBERSHIP)) < spread(ROWS.weight) / 3


def test_identities_that_cover_all_rows_cause_no_warning(capsys):
    weights("eo", membership=GROUPED.g[:, None] == [0, 1])
    assert not capsys.readouterr().out


@pytest.mark.parametrize("batches", ["shuffled", "even"])
def test_group_dro_climbs_towards_the_worst_identity(batches):
    method, every = GroupDro(1.0, batches=batches), np.ones(600, bool)
    batch = Batch(
        None, np.eye(2, dtype="f")[ROWS.y], np.ones((600, 1)), ROWS.weight, every, every, ROWS.index
    )
    output = output_with_losses(ROWS, loss := 0.2 + 2.0 * (MEMBERSHIP[:, 1] & (ROWS.y == 0)))
    step = first_step(method, ROWS, membership=MEMBERSHIP)
    state = call(method, "update", step, batch, output, None)
    shares = batch.y[:, :, None] * (SETS / SETS.sum(axis=1, keepdims=True))[:, None]
    means = np.einsum("r,rys->ys", loss, shares) / shares.sum(axis=0)
    np.testing.assert_allclose(state.q, softmax(means), 1e-4)
    weighed = call(method, "weigh", step if batches == "even" else replace(step, state=state), batch, output)
    assert np.mean(weighed * loss) == pytest.approx(np.sum(softmax(means) * means), rel=1e-4)


@pytest.mark.parametrize("membership", [None, MEMBERSHIP])
def test_a_weight_of_three_is_a_row_thrice(membership):
    times = 1 + 2 * (GROUPED.index % 4 == GROUPED.y + 2 * GROUPED.g)
    repeated = GROUPED.take(GROUPED.index.repeat(times))
    np.testing.assert_allclose(
        weights("eo", replace(GROUPED, weight=1.0 * times), membership=membership),
        np.bincount(repeated.index, weights("eo", repeated, membership=membership)),
    )


def test_down_sampling_balances_the_weight_of_the_cells():
    rows = replace(GROUPED, weight=np.array([[1, 0.2], [2.0, 0.5]])[GROUPED.y, GROUPED.g])
    kept = Downsample("jb").select_rows(rows, setup_of(rows), np.random.default_rng(0))
    np.testing.assert_allclose(np.bincount(2 * kept.y + kept.g, kept.weight), 20)

from dataclasses import replace

import numpy as np
import pytest

from fairjax import InputError
from fairjax.methods.fairbatch import FairBatch
from fairjax.metrics.tally import count_cells
from tests.methods.cases import batch_of, call, first_step, output_with_losses, rows_of

COUNTS = np.array([[60, 30, 10], [20, 0, 80]])
LOSSES = np.array([[0.2, 0.5, 0.9], [1.0, 0.0, 0.3]])
ROWS = rows_of(COUNTS, unknown=10)
TRAIN = batch_of(ROWS), output_with_losses(ROWS, np.where(ROWS.g >= 0, LOSSES[ROWS.y, ROWS.g], 9))
SHUFFLED = np.tile(ROWS.index, 400)


def after(method, epochs, positive=None):
    step = first_step(method, ROWS, positive=positive)
    for _ in range(epochs):
        step = replace(step, state=call(method, "end_epoch", step, TRAIN, None))
    return step


def shares(step):
    return np.asarray(step.state.natural + step.state.moved)


def test_each_epoch_moves_a_step_from_the_best_group_to_the_worst():
    np.testing.assert_allclose(
        shares(after(FairBatch(0.1, moves="all"), 2)), [[0.4, 0.3, 0.3], [0.4, 0, 0.6]], 1e-6
    )


def test_only_the_advantaged_class_moves():
    moved = shares(after(FairBatch(0.1, moves="all"), 2, positive=1))
    np.testing.assert_allclose(moved, [[0.6, 0.3, 0.1], [0.4, 0, 0.6]], 1e-6)


def test_shares_stay_a_distribution_when_groups_run_out():
    np.testing.assert_allclose(
        shares(after(FairBatch(0.25, moves="all"), 9)), [[0, 0, 1], [1, 0, 0]], atol=1e-6
    )


def test_batches_have_those_shares_and_keep_their_classes():
    method = FairBatch(0.25, moves="all")
    step = after(method, 1)
    drawn, known = np.asarray(call(method, "sample", step, SHUFFLED)), ROWS.g[SHUFFLED] >= 0
    assert (ROWS.y[drawn] == ROWS.y[SHUFFLED]).all()
    assert (drawn == SHUFFLED)[~known].all()
    counts = count_cells(ROWS.y[drawn[known]], ROWS.g[drawn[known]], COUNTS.shape)
    np.testing.assert_allclose(counts / counts.sum(axis=1, keepdims=True), shares(step), atol=0.01)
    # The ten rows of a growing cell share its 35% alike.
    growing = np.bincount(drawn)[(ROWS.y == 0) & (ROWS.g == 2)]
    np.testing.assert_allclose(growing, 1400, rtol=0.1)


def test_under_the_authors_rule_only_the_class_with_the_widest_gap_moves():
    losses = np.array([[0.2, 0.5, 0.6], [1.0, 0.0, 0.3]])[ROWS.y, ROWS.g]
    method, train = FairBatch(0.1, moves="widest"), (TRAIN[0], output_with_losses(ROWS, losses))
    for positive, moved in ((None, [[0, 0, 0], [0.1, 0, -0.1]]), (0, [[-0.1, 0, 0.1], [0, 0, 0]])):
        step = first_step(method, ROWS, positive=positive)
        np.testing.assert_allclose(call(method, "end_epoch", step, train, None).moved, moved, atol=1e-6)


@pytest.mark.parametrize("seed", range(6))
def test_the_parity_form_is_the_authors(seed):
    rng = np.random.default_rng(seed)
    rows = rows_of(rng.integers(20, 60, size=(2, 2)))
    output = output_with_losses(rows, rng.uniform(0.1, 2, (2, 2))[rows.y, rows.g])
    second_less_first = [
        np.diff(
            [-output.logits[(rows.y == y) & (rows.g == g), 1].sum() / np.sum(rows.g == g) for g in (0, 1)]
        )[0]
        for y in (0, 1)
    ]
    y, expected = np.abs(second_less_first).argmax(), np.zeros((2, 2))
    expected[y] = np.sign(second_less_first[y]) * (1 if y else -1) * np.array([-0.1, 0.1])
    method = FairBatch(0.1, moves="widest", aim="parity")
    state = call(method, "end_epoch", first_step(method, rows), (batch_of(rows), output), None)
    np.testing.assert_allclose(state.moved, expected, atol=1e-6)


def test_parity_among_three_classes_needs_to_know_the_positive_one():
    with pytest.raises(InputError, match="needs --positive"):
        first_step(FairBatch(aim="parity"), rows_of([[2, 2]] * 3))

from dataclasses import replace

import numpy as np
import pytest
from scipy.special import softmax

import fairjax
from fairjax.methods.balance import Reweight
from fairjax.methods.group_dro import GroupDro
from tests.methods.cases import batch_of, call, first_step, output_with_losses, rows_of, setup_of

COUNTS = np.array([[16, 4, 0], [1, 9, 4]])
LOSSES = np.array([[0.2, 1.0, 0.0], [2.0, 0.4, 0.6]])
ROWS = rows_of(COUNTS, unknown=2)
OUTPUT = output_with_losses(ROWS, np.where(ROWS.g >= 0, LOSSES[ROWS.y, ROWS.g], 9))
FILLED = COUNTS > 0


def after(method, batches):
    step = first_step(method, ROWS)
    for batch in batches:
        step = replace(step, state=call(method, "update", step, batch, OUTPUT, None))
    return step


def test_q_takes_the_papers_exponentiated_steps():
    q = np.asarray(after(GroupDro(0.1, adjustment=2.0, batches="shuffled"), [batch_of(ROWS)] * 3).state.q)
    np.testing.assert_allclose(q[FILLED], softmax(0.3 * (LOSSES[FILLED] + 2 / COUNTS[FILLED] ** 0.5)), 1e-5)
    assert q[0, 2] == 0


def test_the_loss_becomes_that_of_the_worst_cell():
    method, batch = GroupDro(5.0, batches="shuffled"), batch_of(ROWS)
    weights, known = (
        np.asarray(call(method, "weigh", after(method, [batch] * 50), batch, OUTPUT)),
        ROWS.g >= 0,
    )
    assert np.mean((weights * LOSSES[ROWS.y, ROWS.g])[known]) == pytest.approx(LOSSES.max())
    assert weights[~known].tolist() == [1, 1]


def test_a_cell_is_not_forgotten_in_batches_that_lack_it():
    whole, lacking = batch_of(ROWS), batch_of(ROWS, padded=np.flatnonzero((ROWS.y == 1) & (ROWS.g == 0)))
    shares = [
        after(GroupDro(0.5, batches="shuffled"), [whole, *[batch] * 3]).state.q for batch in (whole, lacking)
    ]
    np.testing.assert_allclose(*shares, 1e-5)


def test_without_steps_it_is_joint_balance():
    method, batch = GroupDro(0.0, batches="shuffled"), batch_of(ROWS)
    balanced = Reweight("jb").select_rows(ROWS, setup_of(ROWS), None)
    np.testing.assert_allclose(
        call(method, "weigh", after(method, [batch]), batch, OUTPUT), balanced.weight, 1e-6
    )


def test_even_batches_come_evenly_from_the_cells_and_from_their_rows():
    method, shuffled = GroupDro(batches="even"), np.tile(ROWS.index, 1000)
    drawn, known = np.asarray(call(method, "sample", first_step(method, ROWS), shuffled)), ROWS.g >= 0
    assert (drawn == shuffled)[ROWS.g[shuffled] < 0].all()
    expected = 1000 * COUNTS.sum() / FILLED.sum() / COUNTS[ROWS.y, ROWS.g][known]
    np.testing.assert_allclose(np.bincount(drawn)[known], expected, rtol=0.15)


def test_even_batches_give_the_authors_loss():
    """q moves first, a cell counts by its mean in the batch, and one that the batch lacks has no loss."""
    method, lacking = GroupDro(0.5, batches="even"), (ROWS.y == 1) & (ROWS.g == 0)
    batch = batch_of(ROWS, padded=np.flatnonzero(lacking | (ROWS.g < 0) | (ROWS.index % 5 == 0)))
    losses = np.where(batch.cells.sum(axis=0) > 0, LOSSES, 0)[FILLED]
    weights = np.asarray(call(method, "weigh", after(method, [batch]), batch, OUTPUT))
    ours = weights @ LOSSES[ROWS.y, ROWS.g] / batch.valid.sum()
    assert ours == pytest.approx(softmax(2 * 0.5 * losses) @ losses, rel=1e-5)


@pytest.mark.parametrize("batches", ["shuffled", "even"])
def test_a_weight_of_two_is_a_row_twice(batches):
    def loss(rows):
        method, batch = GroupDro(1.0, 1.0, batches), batch_of(rows)
        output = output_with_losses(rows, losses := 0.1 + rows.index % 7 / 5)
        step = first_step(method, rows)
        step = replace(step, state=call(method, "update", step, batch, output, None))
        return np.average(losses, weights=call(method, "weigh", step, batch, output))

    rows = rows_of(COUNTS)
    times = 1 + rows.index % 2
    twice = rows.take(rows.index.repeat(times))
    assert loss(replace(rows, weight=times.astype("f"))) == pytest.approx(loss(twice), rel=1e-5)


@pytest.mark.parametrize(
    ("method", "reason"),
    [
        ("group-dro+rw-eo", "fixed weights would distort"),
        ("rw-jb+fairbatch", "fixed weights would distort"),
        ("group-dro+fairbatch", "both decide each cell's share"),
        ("group-dro+afr", "held-out rows alone"),
        ("dfr+afr", "both refit the head"),
        ("leace+inlp", "both erase the group"),
        ("bayes-gate+leace", "hidden layer to erase from"),
    ],
)
def test_senseless_combinations_are_refused_with_the_reason(small, method, reason):
    with pytest.raises(fairjax.InputError, match=reason):
        fairjax.compare(small, method)

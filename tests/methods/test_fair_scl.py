import numpy as np
import pytest
from scipy.special import logsumexp

from fairjax import Output
from fairjax.methods.fair_scl import FairScl
from tests.methods.cases import batch_of, call, first_step, random_output, rows_of

ROWS = rows_of([[5, 3], [3, 6], [1, 0]], unknown=2)
BATCH = batch_of(ROWS, padded=[3])
METHOD = FairScl(strength=0.5, temperature=0.2, within_class=False)


def penalty(hidden, method=METHOD):
    return call(method, "penalty", first_step(method, ROWS), BATCH, Output(hidden.astype(np.float32), None))


def by_loops(hidden, labels, among=True):
    unit, rows = hidden / np.linalg.norm(hidden, axis=1, keepdims=True), np.flatnonzero(BATCH.valid & among)
    terms = []
    for i in rows:
        similarity = {k: unit[i] @ unit[k] / 0.2 for k in rows if k != i}
        if partners := [k for k in similarity if labels[k] == labels[i] >= 0]:
            terms.append(logsumexp(list(similarity.values())) - np.mean([similarity[k] for k in partners]))
    return np.mean(terms or 0)


def test_the_penalty_is_the_formula():
    hidden = random_output(ROWS).hidden
    expected = 0.5 * (by_loops(hidden, ROWS.y) - by_loops(hidden, ROWS.g))
    assert penalty(hidden) == pytest.approx(expected, rel=1e-3)


def test_it_rewards_holding_the_class_and_punishes_holding_the_group():
    of_class, of_group = np.eye(4)[ROWS.y], np.eye(4)[ROWS.g]
    assert penalty(of_class) < -0.5 < 0.5 < penalty(of_group)


def test_within_classes_the_group_term_is_the_mean_of_each_classs_own():
    hidden = random_output(ROWS).hidden
    by_group = np.mean([by_loops(hidden, ROWS.g, ROWS.y == label) for label in range(3)])
    expected = 0.5 * (by_loops(hidden, ROWS.y) - by_group)
    assert penalty(hidden, METHOD.replace(within_class=True)) == pytest.approx(expected, rel=1e-3)

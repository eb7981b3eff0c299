import numpy as np
import pytest
from scipy.stats import rankdata, ttest_ind

from fairjax.metrics import Tally
from fairjax.metrics.ranking import CLEARLY, decision_evidence, ranking_evidence

ROWS = np.arange(300)


def test_with_one_group_and_two_classes_it_is_students_t_of_the_ranks_or_the_decisions():
    rng = np.random.default_rng(0)
    y = (rng.random(300) < 0.2).astype(int)
    score = np.round(rng.normal(0.4 * y), 1)  # with ties
    ranks, predicted = rankdata(score), (score > 0.5).astype(int)
    by_rank, by_decision = (ttest_ind(one[y == 1], one[y == 0]).statistic for one in (ranks, predicted))
    assert ranking_evidence(np.stack([0 * score, score], 1), y, 0 * y, ROWS) == pytest.approx(by_rank)
    assert decision_evidence(Tally.of(y, predicted, 0 * y, (2, 1))) == pytest.approx(by_decision)
    assert decision_evidence(Tally.of(y, 0 * y, 0 * y, (2, 1))) == 0


def test_a_dozen_rows_that_are_perfectly_told_apart_are_enough():
    y, g = np.divmod(ROWS[:12] % 4, 2)
    assert ranking_evidence(np.stack([0 * y, 20 * y + ROWS[:12]], 1), y, g, ROWS[:12]) > CLEARLY


@pytest.mark.parametrize("per_author", [1, 10])
def test_scores_that_know_only_the_group_show_no_evidence(per_author):
    rng, units, found = np.random.default_rng(0), ROWS // per_author, []
    for _ in range(300):
        g = rng.integers(3, size=300)
        y = np.where(rng.random(300) < 0.7, g, rng.integers(3, size=300))[units]
        logits = (3 * np.eye(3)[g] + rng.normal(size=(300, 3)))[units]
        found.append(ranking_evidence(logits, y, g[units], units))
        if per_author == 1:
            found.append(decision_evidence(Tally.of(y, logits.argmax(axis=1), g, (3, 3))))
    assert (np.mean(found), np.std(found)) == pytest.approx((0, 1), abs=0.15)
    assert np.mean(np.array(found) > CLEARLY) < 0.01

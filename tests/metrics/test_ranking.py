import numpy as np
import pytest
from scipy.stats import chi2_contingency, mannwhitneyu, norm

from fairjax.metrics import Tally
from fairjax.metrics.ranking import CLEARLY, decision_evidence, ranking_evidence

ROWS = np.arange(300)


def test_with_one_group_and_two_classes_the_ranking_is_mann_and_whitneys():
    rng = np.random.default_rng(0)
    y = (rng.random(300) < 0.2).astype(int)
    score = np.round(rng.normal(0.4 * y), 1)  # with ties
    p = mannwhitneyu(score[y == 1], score[y == 0], use_continuity=False, alternative="greater").pvalue
    assert ranking_evidence(np.stack([0 * score, score], 1), y, 0 * y, ROWS) == pytest.approx(
        norm.isf(p), rel=1e-6
    )


def test_with_one_group_and_two_classes_the_decisions_give_the_root_of_chi_squared():
    y, predicted = np.repeat([[0, 0, 1, 1], [0, 1, 0, 1]], [150, 50, 40, 60], axis=1)
    squared = chi2_contingency([[150, 50], [40, 60]], correction=False).statistic * 299 / 300
    assert decision_evidence(Tally.of(y, predicted, 0 * y, (2, 1))) == pytest.approx(squared**0.5)
    assert decision_evidence(Tally.of(y, 0 * y, 0 * y, (2, 1))) == 0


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

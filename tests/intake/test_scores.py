import numpy as np
import pandas as pd
import pytest

from fairjax.intake import scores
from fairjax.intake import scores as score_checks
from fairjax.system.errors import InputError


def read(table, score, classes, score_of=None):
    named = scores.score_columns(table, score)
    return scores.read_scores(named.values(), classes, score_of, named.keys())


def test_the_class_of_a_score_is_never_guessed():
    assert scores.find_score_class(None, [0, 1]) == 1
    assert scores.find_score_class(None, ["True", "False"]) == 0
    assert scores.find_score_class(None, [1, 2]) is None
    assert scores.find_score_class("Spam", ["ham", "spam"]) == 1
    with pytest.raises(InputError, match="--score-of: ham, spam"):
        read(None, [0.1, 0.9], ["ham", "spam"])
    with pytest.raises(InputError, match="Pass --score-of 0"):
        read(pd.DataFrame({"s": [0.1]}), "0=s", [0, 1], 1)


def test_columns_are_matched_to_classes_by_name():
    table = pd.DataFrame({"p_not_spam": [1], "spam_score": [2], "<=5": [0], "other": [0]})
    classes = ["<=5", "not spam", "spam"]
    for score in (
        ["spam_score", "<=5", "p_not_spam"],
        ["spam_score", "<=5=other", "p_not_spam"],
        {"spam": "spam_score", "not spam": [1], "<=5": "other"},
        table.iloc[:, :3],
    ):
        assert read(table, score, classes).tolist() == [[0, 1, 2]]
    with pytest.raises(InputError, match="no name says '<=5'"):
        read(table, ["spam_score", "other", "p_not_spam"], classes)
    with pytest.raises(InputError, match="which column is which class"):
        read(None, np.eye(3), classes)
    with pytest.raises(InputError, match="NaN or nothing in row 2"):
        read(None, [0.5, np.nan], [0, 1], 1)


def test_a_row_at_the_threshold_is_flagged():
    assert scores.decide(np.array([4.0, 5, 6]), 5, 0).tolist() == [1, 0, 0]
    assert scores.decide(read(None, np.float32([0.6, 0.7]), [0, 1], 1), 0.7, 1).tolist() == [0, 1]
    assert scores.decide(np.array([0.5]), 0.5 + 1e-12, 1).tolist() == [0]


@pytest.mark.parametrize(
    ("threshold", "message"), [(0.5, "every row"), (11, "no row"), (None, "from 1 to 10"), (np.nan, "finite")]
)
def test_a_threshold_must_be_on_the_scale(threshold, message):
    with pytest.raises(InputError, match=message):
        score_checks.check_threshold(np.arange(1.0, 11), threshold, 1, [])


def test_scores_that_run_the_wrong_way():
    y, notes = np.arange(40) % 2, []
    score_checks.check_direction(y * 1.0, y, ["a", "b"], 1, notes)
    assert not notes
    score_checks.check_direction(y[:4] * 1.0, y[:4], ["a", "b"], 0, notes)
    assert "may run the wrong way" in notes[0]
    with pytest.raises(InputError, match="pass --score-of b"):
        score_checks.check_direction(y * 1.0, y, ["a", "b"], 0, [])

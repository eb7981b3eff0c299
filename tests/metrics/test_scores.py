from functools import partial

import fairlearn.metrics as fairlearn
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import accuracy_score, f1_score, recall_score

from fairjax import InputError, metrics

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
BY_GROUP = [
    metrics.gap,
    metrics.tpr_gap,
    metrics.fpr_gap,
    metrics.tnr_gap,
    metrics.equalised_odds,
    metrics.demographic_parity,
    metrics.worst_group_accuracy,
]


def draw(seed, classes=4, groups=3, rows=500):
    rng = np.random.default_rng(seed)
    y, g = rng.integers(classes, size=rows), rng.integers(groups, size=rows)
    return y, np.where(rng.random(rows) < 0.4 + 0.15 * g, y, rng.integers(classes, size=rows)), g


def difference(metric, y, prediction, g):
    frame = fairlearn.MetricFrame(metrics={"it": metric}, y_true=y, y_pred=prediction, sensitive_features=g)
    return frame.difference()["it"]


@pytest.mark.parametrize("seed", range(3))
def test_many_classes_agree_with_scikit_learn_and_fairlearn(seed):
    y, prediction, g = draw(seed)
    prediction[:3] = 4  # a class that is only ever predicted
    gaps = [
        difference(partial(recall_score, labels=[c], average="macro"), y, prediction, g) for c in range(4)
    ]
    assert metrics.accuracy(y, prediction) == pytest.approx(accuracy_score(y, prediction))
    assert metrics.macro_f1(y, prediction) == pytest.approx(f1_score(y, prediction, average="macro"))
    assert metrics.gap(y, prediction, g) == pytest.approx(np.sqrt(np.mean(np.square(gaps))))
    assert metrics.tpr_gap(y, prediction, g, positive=2) == pytest.approx(gaps[2])
    assert metrics.fpr_gap(y, prediction, g, positive=2) == pytest.approx(
        fairlearn.false_positive_rate_difference(y == 2, prediction == 2, sensitive_features=g)
    )
    assert metrics.worst_group_accuracy(y, prediction, g) == pytest.approx(
        fairlearn.accuracy_score_group_min(y, prediction, sensitive_features=g)
    )


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (partial(metrics.tpr_gap, positive=1), fairlearn.true_positive_rate_difference),
        (partial(metrics.fpr_gap, positive=1), fairlearn.false_positive_rate_difference),
        (partial(metrics.tnr_gap, positive=1), fairlearn.true_negative_rate_difference),
        (metrics.equalised_odds, fairlearn.equalized_odds_difference),
        (metrics.demographic_parity, fairlearn.demographic_parity_difference),
    ],
)
def test_two_classes_agree_with_fairlearn_on_intersections(ours, theirs, seed):
    y, prediction, g = draw(seed, classes=2, groups=4)
    groups = pd.DataFrame({"a": g // 2, "b": g % 2})
    assert ours(y, prediction, groups) == pytest.approx(theirs(y, prediction, sensitive_features=groups))


@pytest.mark.parametrize("metric", BY_GROUP)
def test_row_order_and_names_change_nothing(metric):
    for seed in range(10):
        y, prediction, g = draw(seed, rows=10 + 20 * seed)  # the small ones have empty cells
        rng = np.random.default_rng(seed)
        order, classes = rng.permutation(len(y)), rng.permutation(["=1+1", "NA", "$x$", "-1"])
        groups = rng.permutation([7.5, -2, 0])
        changed = metric(classes[y][order], list(classes[prediction][order]), groups[g][order])
        assert changed == pytest.approx(metric(y, prediction, g), nan_ok=True)


def test_an_empty_cell_is_left_out():
    y, g = ["a", "a", "b", "b"], ["F", "M", "F", "F"]
    assert metrics.gap(y, y, g) == 0
    assert metrics.gap(y, ["a", "b", "a", "a"], g) == 1
    assert np.isnan(metrics.tpr_gap(y, y, g, positive="b"))


@pytest.mark.parametrize("metric", BY_GROUP[:-1])
def test_one_group_has_no_gap(metric):
    assert np.isnan(metric([0, 1], [0, 0], ["F", "F"]))


def test_intersections_are_tuples():
    assert metrics.gap([0, 0], [0, 1], [("a_b", "c"), ("a", "b_c")]) == 1


def test_loss_gap_is_signed_in_sorted_order():
    assert metrics.loss_gap([1, 3, 0.5], ["M", "M", "F"]) == -1.5
    assert np.isnan(metrics.loss_gap([1, 3, 0.5], list("abc")))
    assert metrics.loss_range([1, 3, 0.5], list("abc")) == 2.5


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([0, 1], [0], [0, 1]), "differ in length"),
        (([], [], []), "empty"),
        (([0, None], [0, 1], [0, 1]), "missing"),
        (([0, 1], np.eye(2), [0, 1]), "one class per row"),
        ((pd.Series([0, 1]), pd.Series([0, 1], [1, 0]), [0, 1]), "different indexes"),
        (([0, 1], [0, 1], [0, 1], "yes"), "positive class"),
    ],
)
def test_bad_arrays_are_refused(arguments, message):
    with pytest.raises(InputError, match=message):
        metrics.tpr_gap(*arguments)

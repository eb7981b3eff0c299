"""Scores that are not what they seem, through audit, repair and fairjax.metrics."""

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, log_softmax, softmax
from sklearn.metrics import roc_auc_score

import fairjax
from fairjax import InputError, metrics
from tests.helpers import load_scores

RNG = np.random.default_rng(31)
Y, GROUP = RNG.integers(2, size=(2, 600))
P = expit(2 * Y - 1 + 0.3 * GROUP + RNG.normal(size=600))
ROWS = {"label": Y, "group": GROUP}


def columns(matrix):
    return pd.DataFrame(matrix).add_prefix("logit_")


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("level", [0, 80])
def test_logits_rank_as_their_softmax(n_classes, level):
    rng = np.random.default_rng(n_classes)
    y = rng.integers(n_classes, size=600)
    logits = 1.5 * np.eye(n_classes)[y] + rng.normal(size=(600, n_classes))
    expected = np.mean([roc_auc_score(y == c, softmax(logits, axis=1)[:, c]) for c in range(n_classes)])
    shifted = logits + level + 4 * rng.normal(size=(600, 1))
    assert fairjax.audit(label=y, score=columns(shifted), group=GROUP)["auc"] == pytest.approx(expected)
    for scores in (shifted, logits - logits.mean(axis=1, keepdims=True), log_softmax(logits, axis=1)):
        assert metrics.auc(y, scores) == pytest.approx(expected)


def test_two_logits_are_cut_by_their_difference_and_never_one_alone():
    logits = columns(np.column_stack([np.log1p(-P), np.log(P)]) * 30 + 9 * RNG.normal(size=(600, 1)))
    found, expected = (fairjax.audit(score=score, at="fpr=0.1", **ROWS) for score in (logits, P))
    assert found["cells"] == expected["cells"] and found["auc"] == pytest.approx(expected["auc"])
    for entry in (fairjax.audit, fairjax.repair):
        with pytest.raises(InputError, match="look like logits"):
            entry(score=logits, threshold=0.5, **ROWS)
    percentages = columns(np.column_stack([1 - P, P]) * 100)
    assert fairjax.audit(score=percentages, threshold=70, **ROWS)["accuracy"] == np.mean((P >= 0.7) == Y)


@pytest.mark.parametrize("kind", [np.float16, jnp.bfloat16])
@pytest.mark.parametrize("tenths", [3, 6, 7, 9])
def test_a_half_precision_score_at_the_threshold_is_flagged(kind, tenths):
    votes = np.round(10 * P)
    score, flagged = np.asarray(votes / 10, kind), votes >= tenths
    assert fairjax.audit(score=score, threshold=tenths / 10, **ROWS)["accuracy"] == np.mean(flagged == Y)
    data = load_scores(score=score, threshold=tenths / 10, **ROWS)
    fitted = data.inputs.encode(data.splits[0].train)
    again = data.inputs.featurizer.encode(pd.DataFrame({"score": score}), None)
    for x in (fitted.x, again.x):
        np.testing.assert_array_equal(x.logits.argmax(axis=1), flagged)


@pytest.mark.parametrize("top", [1, 100])
def test_the_winning_confidence_is_turned_back_or_refused(top):
    confidence, prediction = top * np.maximum(P, 1 - P), (P > 0.5) * 1
    found = fairjax.audit(prediction=prediction, score=confidence, **ROWS)
    assert found["auc"] == pytest.approx(roc_auc_score(Y, P)) and "confidence" in found["warnings"][0]
    for call in (
        lambda: fairjax.audit(score=confidence, threshold=0.8 * top, **ROWS),
        lambda: fairjax.repair(score=confidence, at="fpr=0.2", **ROWS),
        lambda: metrics.auc(Y, confidence),
    ):
        with pytest.raises(InputError, match="look like the confidence in whichever class"):
            call()


def test_the_confidence_of_a_model_that_is_never_in_doubt_is_refused():
    confidence = expit(2 + 5 * abs(np.log(P / (1 - P))))
    with pytest.raises(InputError, match="look like the confidence in whichever class"):
        metrics.auc(Y, confidence)


def test_percentages_of_each_class_against_the_rest_are_no_logits():
    shares = np.column_stack([expit(np.random.default_rng(0).normal(size=600) - Y), P])
    found, expected = (
        fairjax.audit(score=columns(top * shares), threshold=top / 2, **ROWS) for top in (100, 1)
    )
    assert found["cells"] == expected["cells"] and found["auc"] == pytest.approx(expected["auc"])


def test_a_long_tail_does_not_make_percentages_of_losses():
    losses = np.r_[14, -np.log1p(-P[1:])]
    assert fairjax.audit(score=losses, threshold=0.7, **ROWS)["accuracy"] == np.mean((losses >= 0.7) == Y)
    with pytest.raises(InputError, match="as on a scale up to 100"):
        fairjax.audit(score=30 * P**4, threshold=0.5, **ROWS)


def test_high_scores_of_one_class_stay_as_they_are():
    similarity = 0.5 + P / 2
    by_group = (similarity > 0.72 + 0.05 * GROUP) * 1
    for how in ({"prediction": by_group}, {"threshold": 0.75}):
        assert fairjax.audit(score=similarity, **how, **ROWS)["auc"] == pytest.approx(roc_auc_score(Y, P))


@pytest.mark.parametrize("entry", [fairjax.audit, fairjax.repair])
@pytest.mark.parametrize("top", [10, 100, 1000])
def test_a_probability_is_no_threshold_for_points(entry, top):
    with pytest.raises(InputError, match=f"Give it on the scores' scale, as {top // 2}"):
        entry(score=np.round(top * P**4 / (P**4).max()), threshold=0.5, **ROWS)


@pytest.mark.parametrize("entry", [fairjax.audit, fairjax.repair])
@pytest.mark.parametrize(("point", "words"), [("fpr=0.001", "no row"), ("recall=0.999", "every row")])
def test_a_point_that_ties_put_out_of_reach_is_refused(entry, point, words):
    with pytest.raises(InputError, match=f"{point} is out of reach: it would flag {words}"):
        entry(score=np.round(P), at=point, **ROWS)


@pytest.mark.usefixtures("without_plots")
def test_a_later_report_refuses_such_a_point_too(tmp_path):
    fairjax.repair(score=np.round(P), threshold=0.5, out=tmp_path, progress=False, **ROWS)
    with pytest.raises(InputError, match="out of reach: it would flag no row"):
        fairjax.report(tmp_path, at="fpr=0.001")


def test_a_point_that_ties_leave_far_off_gives_its_rate():
    found = fairjax.audit(score=np.round(P), at="fpr=0.6", **ROWS)
    assert f"at a rate of {np.round(P)[Y == 0].mean():.4g}" in found["warnings"][0]
    assert not fairjax.audit(score=P, at="fpr=0.05", **ROWS)["warnings"]

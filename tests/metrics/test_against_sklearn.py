"""Scores, weights, unknown groups and identities, against scikit-learn and the definitions."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax
from sklearn import metrics as sk
from sklearn.calibration import calibration_curve

from fairjax import InputError, metrics
from fairjax.metrics.operating import parse_point, threshold_at
from fairjax.metrics.ranking import decision_evidence
from fairjax.metrics.registry import METRICS
from fairjax.metrics.resampling import Sample
from fairjax.metrics.tally import Tally
from fairjax.system import threads

RNG, N = np.random.default_rng(0), 900
ROWS = np.arange(N)
Y3, G = RNG.integers(3, size=(2, N))
Y = (Y3 == 2).astype(int)
PROBABILITIES = softmax((RNG.normal(size=(N, 3)) + np.eye(3)[Y3]).round(), axis=1)
GUESS, SCORE = PROBABILITIES.argmax(axis=1), PROBABILITIES[:, 2].round(1)
COPIES = RNG.integers(4, size=N)
WEIGHT = COPIES * RNG.random(N)
IDENTITIES = pd.DataFrame(RNG.random((N, 2)) < 0.4, columns=["a", "b"])

weighted = pytest.mark.parametrize("weight", [None, WEIGHT], ids=["plain", "weighted"])


@weighted
def test_the_areas_with_ties(weight):
    w = {"sample_weight": weight}
    for ours, theirs in (
        (metrics.auc, sk.roc_auc_score),
        (metrics.average_precision, sk.average_precision_score),
    ):
        assert ours(Y, SCORE, **w) == pytest.approx(theirs(Y, SCORE, **w))
        assert ours(Y, -SCORE, score_of=0, **w) == pytest.approx(theirs(1 - Y, -SCORE, **w))
        assert ours(Y3, PROBABILITIES, **w) == pytest.approx(theirs(np.eye(3)[Y3], PROBABILITIES, **w))


@weighted
def test_the_figures_of_decisions(weight):
    w = {"sample_weight": weight}
    assert metrics.accuracy(Y3, GUESS, **w) == pytest.approx(sk.accuracy_score(Y3, GUESS, **w))
    assert metrics.balanced_accuracy(Y3, GUESS, **w) == pytest.approx(
        sk.balanced_accuracy_score(Y3, GUESS, **w)
    )
    assert metrics.macro_f1(Y3, GUESS, **w) == pytest.approx(sk.f1_score(Y3, GUESS, average="macro", **w))

    def worst(sets):
        each = (rows * (1 if weight is None else weight) for rows in sets)
        return pytest.approx(
            min(sk.recall_score(Y3, GUESS, average=None, sample_weight=w).min() for w in each)
        )

    assert metrics.worst_cell_recall(Y3, GUESS, G, **w) == worst(g == G for g in range(3))
    assert metrics.worst_identity_recall(Y3, GUESS, IDENTITIES, **w) == worst(IDENTITIES.to_numpy().T)


@weighted
def test_the_identities_aucs(weight):
    found = metrics.identity_aucs(Y, SCORE, IDENTITIES, sample_weight=weight)
    for name, inside in IDENTITIES.items():
        bpsn, bnsp = np.where(Y, ~inside, inside), np.where(Y, inside, ~inside)
        for figure, rows in {"subgroup_auc": inside, "bpsn_auc": bpsn, "bnsp_auc": bnsp}.items():
            own = found.loc[name]
            expected = sk.roc_auc_score(Y, SCORE, sample_weight=rows * (1 if weight is None else weight))
            assert own[f"{figure}_low"] < own[figure] == pytest.approx(expected)
        assert found.loc[name, "rows"] == inside.sum()


def test_calibration_with_scores_on_the_bins_edges():
    def expected(true, stated):
        shares, means = calibration_curve(true, stated, n_bins=10)
        sizes = np.bincount(np.searchsorted(np.linspace(0, 1, 11)[1:-1], stated))
        return pytest.approx(np.average(np.abs(shares - means), weights=sizes[sizes > 0]))

    assert metrics.calibration_error(Y, SCORE) == expected(Y, SCORE)
    assert metrics.calibration_error(Y, SCORE, sample_weight=COPIES) == expected(
        Y.repeat(COPIES), SCORE.repeat(COPIES)
    )
    assert metrics.calibration_error(Y3, PROBABILITIES) == expected(GUESS == Y3, PROBABILITIES.max(axis=1))
    with pytest.raises(InputError, match="needs probabilities"):
        metrics.calibration_error(Y, 10 * SCORE)


@pytest.mark.parametrize(
    "name", ["gap", "tpr_gap", "tnr_gap", "equalised_odds", "demographic_parity", "worst_group_accuracy"]
)
def test_a_weight_counts_as_copies(name):
    figure = getattr(metrics, name)
    copied = figure(*(one.repeat(COPIES) for one in (Y3, GUESS, G)))
    assert figure(Y3, GUESS, G, sample_weight=COPIES) == pytest.approx(copied)


def test_losses_follow_the_weights():
    copied = metrics.loss_gap(SCORE.repeat(COPIES), Y.repeat(COPIES))
    assert metrics.loss_gap(SCORE, Y, sample_weight=COPIES) == pytest.approx(copied)
    table = metrics.intervals(Y3, {"m": GUESS}, G % 2, losses={"m": SCORE}, sample_weight=COPIES)
    assert table.loss_gap["m"] == pytest.approx(metrics.loss_gap(SCORE, G % 2, sample_weight=COPIES))


def test_columns_are_matched_to_classes_by_name():
    names = np.array(["b", "C", "a"])
    table = pd.DataFrame(PROBABILITIES, columns=names)
    assert metrics.auc(names[Y3], table) == pytest.approx(metrics.auc(Y3, PROBABILITIES))
    with pytest.raises(InputError, match="which column is which class"):
        metrics.auc(names[Y3], PROBABILITIES)
    with pytest.raises(InputError, match="high score stands for"):
        metrics.auc(names[Y], SCORE)
    with pytest.warns(UserWarning, match="cannot be judged"):
        assert np.isnan(metrics.auc(0 * Y, SCORE))


@pytest.mark.parametrize("g", [np.where(ROWS % 3, G, -1), None], ids=["some unknown", "identities alone"])
@pytest.mark.parametrize("name", METRICS)
def test_every_estimate_is_of_its_value_whatever_the_scale_of_the_weights(name, g):
    scores = np.stack([PROBABILITIES, PROBABILITIES[::-1]])
    found = []
    for scale in (1e-6, 1e3):
        sample = Sample(Y3, g, (3, 3), ROWS, scale * WEIGHT, IDENTITIES.to_numpy(), positive=1)
        sample = replace(sample, scale=np.arange(3.0))
        both, one = (sample.estimate(name, own.argmax(axis=-1), own) for own in (scores, scores[:1]))
        assert both.by_seed == pytest.approx(sample.values(name, scores.argmax(axis=-1), scores))
        value, low, high = one.interval()
        assert low <= value < high and np.isfinite(both.minus(one).interval()).all()
        found.append((low, high))
    assert found[0] == pytest.approx(found[1], abs=2e-3)


@pytest.mark.parametrize("many_rows", [0, np.inf], ids=["in threads", "in turn"])
def test_figures_that_share_a_ranking_are_each_what_they_are_alone(many_rows, monkeypatch):
    sample, scores = Sample(Y3, G, (3, 3), ROWS, WEIGHT), np.stack([PROBABILITIES, PROBABILITIES[::-1]])
    names, guess = ["average_precision", "gap", "calibration_error", "auc"], scores.argmax(axis=-1)
    alone = {name: sample.estimate(name, guess, scores).interval() for name in names}
    monkeypatch.setattr(threads, "MANY_ROWS", many_rows)
    together = sample.estimates(names, guess, scores)
    assert {name: one.interval() for name, one in together.items()} == alone
    for name, peer in (("auc", sk.roc_auc_score), ("average_precision", sk.average_precision_score)):
        expected = [peer(np.eye(3)[Y3], own, sample_weight=WEIGHT) for own in scores]
        assert together[name].by_seed == pytest.approx(expected)


def test_unknown_groups_count_for_the_task_alone():
    known = ROWS % 3 > 0
    tally = Tally.of(Y3, GUESS, np.where(known, G, -1), (3, 3))
    assert (tally.accuracy, tally.macro_f1) == (metrics.accuracy(Y3, GUESS), metrics.macro_f1(Y3, GUESS))
    assert tally.gap == metrics.gap(Y3[known], GUESS[known], G[known])
    as_a_group = Tally.of(Y3, GUESS, np.where(known, G, 3), (3, 4))
    assert decision_evidence(tally) == pytest.approx(decision_evidence(as_a_group))


def test_neither_weights_nor_overlaps_add_evidence():
    plain = decision_evidence(Tally.of(Y3, GUESS, 0 * G, (3, 1)))
    assert decision_evidence(Tally.of(Y3, GUESS, 0 * G, (3, 1), np.full(N, 50))) == pytest.approx(plain)
    assert decision_evidence(Tally.of(Y3, GUESS, None, (3, 4), None, np.ones((N, 4), bool))) == plain


def test_the_noise_of_auc_is_delongs():
    wins = np.sign(SCORE[Y == 1, None] - SCORE[Y == 0]) / 2
    variance = sum(side.var(ddof=1) / len(side) for side in (wins.mean(axis=0), wins.mean(axis=1)))
    estimate = Sample(Y, G, (2, 3), ROWS).estimate("auc", Y[None], np.stack([-SCORE, SCORE], -1)[None])
    assert estimate.replicates.std() == pytest.approx(variance**0.5, rel=0.08)


def test_a_few_perfect_rows_are_not_certain():
    y = np.arange(10) % 2
    sample = Sample(y, y * 0, (2, 1), ROWS[:10])
    for name in ("auc", "average_precision", "balanced_accuracy", "macro_f1", "worst_cell_recall"):
        value, low, _ = sample.estimate(name, y[None], np.eye(2)[y][None]).interval()
        assert value == 1 and low < 0.8


@weighted
@pytest.mark.parametrize("value", [0, 0.05, 0.5, 0.9, 1])
def test_an_operating_point_is_the_best_on_the_roc_curve(value, weight):
    fpr, tpr, _ = sk.roc_curve(Y, SCORE, sample_weight=weight, drop_intermediate=False)

    def reached(kind):
        flagged = threshold_at(kind, value, SCORE, Y == 1, weight) <= SCORE
        return [
            np.average(flagged, weights=(side == Y) * (1 if weight is None else weight)) for side in (0, 1)
        ]

    best = np.flatnonzero(fpr <= value + 1e-9)[-1], np.flatnonzero(tpr >= value - 1e-9)[0]
    assert reached("fpr") == pytest.approx([fpr[best[0]], tpr[best[0]]])
    assert reached("recall") == pytest.approx([fpr[best[1]], tpr[best[1]]])


@pytest.mark.parametrize("text", ["fpr", "0.05", "f1=0.9", "fpr=5", "fpr=nan", "recall=-0.1"])
def test_a_bad_operating_point_is_refused(text):
    with pytest.raises(InputError, match="--at"):
        parse_point(text)

"""A rule that moves decisions must leave the probabilities as near to the truth as it can."""

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import softmax
from sklearn.metrics import log_loss, roc_auc_score

import fairjax
from fairjax.nn import nearest_logits
from tests.helpers import quick


@pytest.mark.parametrize("classes", [2, 3, 7])
def test_the_result_is_the_nearest_distribution_in_which_the_decision_leads(classes):
    rng = np.random.default_rng(classes)
    given, decisions = rng.dirichlet(np.ones(classes), 12), rng.integers(classes, size=12)
    found = softmax(nearest_logits(np.log(given), decisions), axis=1)
    assert (found.argmax(axis=1) == decisions).all()
    for p, k, ours in zip(given, decisions, found, strict=True):
        limits = [
            {"type": "eq", "fun": lambda q: q.sum() - 1},
            {"type": "ineq", "fun": lambda q, k=k: q[k] - q},
        ]
        best = minimize(lambda q, p=p: np.sum((q - p) ** 2), p, constraints=limits, tol=1e-12).x
        np.testing.assert_allclose(
            ours, p if p.argmax() == k else best, atol=1e-12 if p.argmax() == k else 1e-4
        )


def test_it_pools_hundreds_of_classes_and_survives_float32():
    logits = (
        np.random.default_rng(0).normal(size=(50, 500)).astype(np.float32) * np.linspace(0, 40, 50)[:, None]
    )
    last = logits.argmin(axis=1)
    found = softmax(nearest_logits(logits.astype(np.float32), last), axis=1)
    assert found.dtype == np.float32 and (found.argmax(axis=1) == last).all()
    falling = -np.sort(-softmax(logits, axis=1))
    means = (falling[:, -1:] + falling[:, :-1].cumsum(axis=1)) / np.arange(2, 501)
    np.testing.assert_allclose(found.max(axis=1), means.max(axis=1), rtol=1e-3)


@pytest.fixture(scope="module")
def skewed():
    """Three classes, each mostly of one group, which the features reveal."""
    rng = np.random.default_rng(3)
    y = rng.choice(3, 6000, p=[0.5, 0.35, 0.15])
    g = rng.random(6000) < np.array([0.15, 0.85, 0.5])[y]
    x = np.column_stack([1.4 * np.eye(3)[y], 3 * g]) + rng.normal(size=(6000, 4))
    return x, y, g


@pytest.mark.parametrize(
    ("rule", "base"), [("plug-in+ensemble", "cells+ensemble"), ("thresholds", "standard")]
)
def test_a_fairness_rule_changes_a_probability_only_where_it_overrules_the_model(skewed, rule, base):
    x, y, g = skewed
    results = quick(fairjax.load(features=x, label=y, group=g), [rule, base], tolerance=0.05)
    test, table = results.predictions(rule).index, results.summary.set_index("method")
    ruled, plain = (results.model(name).predict_proba(x[test], group=g[test]) for name in (rule, base))
    same = ruled.argmax(axis=1) == plain.argmax(axis=1)
    assert 0.03 < 1 - same.mean() < 0.3 and table.test_gap[rule] < table.test_gap[base] / 2
    np.testing.assert_allclose(ruled[same], plain[same], atol=1e-4)
    unruled = results.model(rule).predict_proba(x[test], group=g[test], before_rule=True)
    np.testing.assert_allclose(unruled, plain, atol=1e-5)
    np.testing.assert_array_equal(ruled.argmax(axis=1), results.predictions(rule).prediction)
    assert table.test_log_loss[rule] < table.test_log_loss[base] + 0.04
    by_seed = [log_loss(y[test], softmax(one.astype(float), axis=1)) for one in results.logits(rule)]
    assert table.test_log_loss[rule] == pytest.approx(np.mean(by_seed), abs=1e-5)
    assert table.test_log_loss_low[rule] < table.test_log_loss[rule] < table.test_log_loss_high[rule]


def test_an_operating_point_keeps_the_probabilities_and_the_order_of_the_rows(skewed):
    x, y, g = skewed
    data = fairjax.load(features=x, label=1 * (y == 2), group=g)
    plain, moved = (
        quick(data, [], seeds=1, performance="accuracy", at=at).model("standard").predict_proba(x)[:, 1]
        for at in (None, "recall=0.95")
    )
    flagged = moved > 0.5
    assert flagged[y == 2].mean() > 0.9 > (plain > 0.5)[y == 2].mean()
    np.testing.assert_allclose(moved, np.where(flagged, plain.clip(0.5), plain), atol=1e-4)
    assert roc_auc_score(y == 2, moved) == pytest.approx(roc_auc_score(y == 2, plain), abs=1e-6)


def test_a_users_step_chooses_whether_the_probabilities_move(small):
    class Leaning(fairjax.PostHoc):
        field: str = "offsets"

        def fit(self, model):
            return fairjax.Adjustment(**{self.field: [0, 1]})

    results = quick(small, {"offsets": Leaning(), "thresholds": Leaning("thresholds")}, seeds=1)
    plain, offsets, thresholds = (softmax(results.logits(name)[0], axis=1) for name in results.summary.method)
    np.testing.assert_allclose(offsets, softmax(np.log(plain) + np.array([0, 1]), axis=1), atol=1e-5)
    assert (offsets.argmax(axis=1) == thresholds.argmax(axis=1)).all()
    np.testing.assert_allclose(thresholds[plain[:, 1] > 0.51], plain[plain[:, 1] > 0.51], atol=1e-5)


def test_a_users_code_after_a_rule_starts_from_the_probabilities(skewed, tmp_path):
    x, y, g = skewed
    results = quick(
        fairjax.load(features=x, label=y, group=g), {"rule": "plug-in", "same": "plug-in" + Same()}, seeds=1
    )
    results.model("same").save(tmp_path / "model")
    saved = fairjax.load_model(tmp_path / "model", code=[Same])
    np.testing.assert_allclose(saved.predict_proba(x), results.model("rule").predict_proba(x), atol=1e-6)


class Same(fairjax.PostHoc):
    def fit(self, model):
        return fairjax.Adjustment(learnt=np.float32(1))

    def apply(self, learnt, output, group):
        return learnt * output.logits


def test_a_step_that_only_calibrates_can_win_on_a_users_metric_called_log_loss(small):
    class Cooling(Same):
        def fit(self, model):
            return fairjax.Adjustment(learnt=np.float32(0.6))

    def doubled(y, probabilities, group):
        return 2 * log_loss(y, probabilities)

    results = quick(small, {"cool": Cooling()}, seeds=1, metrics={"log_loss": doubled}, metric="log_loss")
    assert results.recommended == "cool"
    assert results.summary.test_log_loss[1] == pytest.approx(
        2 * results.predictions("cool").loss.mean(), abs=1e-5
    )

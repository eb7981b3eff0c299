"""Where accuracy rewards a model that finds nothing."""

import numpy as np
import pytest
from scipy.special import log_softmax
from scipy.stats import norm
from sklearn.metrics import balanced_accuracy_score

import fairjax
from fairjax.evaluation.imbalance import class_offsets
from tests.helpers import quick
from tests.own import ideas

pytestmark = pytest.mark.usefixtures("without_plots")

METHODS = ["rw-jb", "leace", "thresholds", "plug-in", "dfr", "inlp", "ensemble"]


def rows(separation, share=0.07, size=9000):
    """The best balanced accuracy is Φ(separation / 2)."""
    rng = np.random.default_rng(5)
    y, g = 1 * (rng.random(size) < share), rng.integers(2, size=size)
    return np.column_stack([separation * y, g, 0 * y]) + rng.normal(size=(size, 3)), y, g


def load(*arguments, **options):
    x, y, g = rows(*arguments, **options)
    return fairjax.load(features=x, label=y, group=g)


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    return quick(load(1.1), METHODS, {"inlp.max_rank": 2}, out=tmp_path_factory.mktemp("rare"))


def test_every_method_decides_for_balanced_accuracy_and_the_report_says_why(results):
    (x, y, g), table = rows(1.1), results.summary.set_index("method")
    assert table.test_balanced_accuracy.min() > norm.cdf(0.55) - 0.06
    for name in table.index:
        test, saved = results.predictions(name).index, fairjax.load_model(results.model_folder(name))
        own = balanced_accuracy_score(y[test], saved.predict(x[test], group=g[test]))
        assert own == pytest.approx(table.saved_balanced_accuracy[name])
    folder = results.folder
    for text in (
        str(results),
        *((folder / one).read_text() for one in ("report.html", "models/leace/README.md")),
    ):
        assert "judged by balanced accuracy" in text


def test_a_near_constant_model_is_never_recommended_and_another_measure_needs_no_training(results):
    by_accuracy = quick(load(1.1), ["leace"], performance="accuracy", out=results.folder / "by accuracy")
    assert by_accuracy.recommended is None and by_accuracy.verdict == "not enough evidence"
    assert (
        "almost always gives one answer" in str(by_accuracy)
        and by_accuracy.summary.test_accuracy.min() > 0.92
    )
    again = fairjax.report(by_accuracy.folder, performance="balanced_accuracy")
    assert again.recommended and again.summary.test_balanced_accuracy.min() > 0.65
    assert "judged by" not in str(again)


@pytest.mark.parametrize(
    ("data", "options"),
    [((3.5,), {}), ((0.0, 0.5), {}), ((1.1,), {"select": "paper"})],
    ids=["a rare class that is easy to find", "even classes that tell nothing", "the paper's rule"],
)
def test_accuracy_stays_elsewhere(data, options):
    results = quick(load(*data), [], **options)
    assert "balanced" not in str(results)
    assert (results.logits("standard").max(axis=-1) != 0).all()  # no decision was moved


def test_under_a_measure_of_scores_the_decisions_still_find_the_class():
    results = quick(load(1.1), [], performance="average_precision")
    assert results.recommended == "standard" and results.summary.test_balanced_accuracy[0] > 0.65


def test_the_measure_follows_the_rule_through_reports_and_needs_no_code(tmp_path):
    class Nudge(fairjax.PostHoc):
        def fit(self, model):
            return fairjax.Adjustment(thresholds=[0, 0.05])

    assert quick(load(1.1), {"nudge": Nudge()}, seeds=1).summary.test_balanced_accuracy.min() > 0.65
    quick(load(1.1), {"own": fairjax.module(ideas.Bottleneck)}, seeds=1, out=tmp_path)
    reports = [
        fairjax.report(tmp_path, **one)
        for one in ({"select": "dto"}, {"select": "constrained", "tolerance": 0.01})
    ]
    assert ["judged by balanced" in str(one) for one in reports] == [False, True]


def test_a_constant_standard_model_is_not_one_to_keep():
    results = quick(load(1.1), ["rw-jb"], performance="accuracy")
    assert (results.recommended, results.verdict) == ("rw-jb", "not enough evidence")


def test_the_estimator_finds_it_too():
    x, y, g = rows(1.1)
    settings = {"lr": 1e-2, "width": 16, "epochs": 4, "batch_size": 64}
    with pytest.warns(UserWarning, match="judged by balanced accuracy"):
        classifier = fairjax.FairClassifier(settings=settings).fit(x, y, sensitive_features=g)
    assert classifier.model_.predict_proba(x, before_rule=True)[:, 1].mean() == pytest.approx(
        y.mean(), abs=0.02
    )
    assert balanced_accuracy_score(y, classifier.predict(x)) > 0.65


@pytest.mark.parametrize("trained_prior", [[0.8, 0.15, 0.05], [1, 1, 1], [0.1, 0.2, 0.7]])
def test_the_offsets_give_the_bayes_rule_whatever_prior_a_model_was_trained_under(trained_prior):
    rng, prior = np.random.default_rng(0), np.array([0.8, 0.15, 0.05])
    y = rng.choice(3, 60_000, p=prior)
    likelihood = np.eye(3)[y] + rng.normal(size=(len(y), 3))
    logits = log_softmax(likelihood + np.log(trained_prior), axis=1)
    total = class_offsets(logits, y, np.ones(len(y)), 1 / prior) + np.log(trained_prior)
    assert np.ptp(total) < 0.06


def test_the_weights_of_the_test_rows_reach_no_model():
    x, y, g = rows(1.5, size=1500)
    split, weight = np.resize(["train", "train", "dev", "test"], 1500), np.resize([1, 2, 5], 1500)
    each = (weight * np.where(split == "test", factor, 1) for factor in (1, 1000))
    light, heavy = (
        quick(fairjax.load(features=x, label=y, group=g, split=split, sample_weight=one), ["inlp"], seeds=1)
        for one in each
    )
    for method in ("standard", "inlp"):
        np.testing.assert_allclose(light.logits(method, "dev"), heavy.logits(method, "dev"), atol=1e-4)

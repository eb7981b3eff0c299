"""`compare` on rows as they are in real data: rare classes, weights, unknown groups and identities."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax
from sklearn import metrics as sk

import fairjax
from tests.helpers import quick, reviews

pytestmark = pytest.mark.usefixtures("without_plots")

IDENTITIES = ["first", "second"]


@pytest.fixture(scope="module")
def table():
    """Few rows are toxic, but most of those with an identity, which the features show."""
    rng, size = np.random.default_rng(0), 6000
    inside = rng.random((size, 2)) < 0.2
    y = 1 * (rng.random(size) < np.where(inside.any(axis=1), 0.8, 0.08))
    x = rng.normal(size=(size, 4)) + np.column_stack([1.6 * y, 3 * inside, 0 * y])
    columns = {"y": y, "g": np.where(inside.any(axis=1), "in", "out"), "w": rng.exponential(size=size)}
    split = np.repeat(["train", "dev", "test"], size // 3)
    return pd.DataFrame(
        columns | dict(zip(IDENTITIES, inside.T, strict=True)) | {"x": list(x), "split": split}
    )


def load(table, **options):
    return fairjax.load(table, label="y", features=np.stack(table.x), split="split", **options)


def test_every_model_gets_the_operating_point_and_keeps_it(table, tmp_path):
    methods = ["rw-eo", "thresholds", "plug-in+ensemble"]
    options = {"at": "fpr=0.05", "metric": "fpr_gap", "tolerance": 0.12}  # the base rates are far apart
    results = quick(load(table, group="g"), methods, **options, out=tmp_path)
    dev = table.query("split == 'dev' and y == 0")
    for name in results.summary["method"]:
        flagged = fairjax.load_model(results.model_folder(name)).predict(dev, features=np.stack(dev.x))
        assert flagged.sum() == int(0.05 * len(dev)), name
    gaps = results.summary.set_index("method")["test_fpr_gap"]
    assert (gaps[methods] < gaps["standard"] / 2).all()
    assert "FPR gap, points" in (tmp_path / "report.html").read_text("utf-8")
    again, toxic = fairjax.report(tmp_path, at="recall=0.9"), table.query("split == 'dev' and y == 1")
    assert again.model("rw-eo").predict(np.stack(toxic.x)).sum() == np.ceil(0.9 * len(toxic))


def test_weighted_figures_agree_with_scikit_learn_and_unknown_groups_count_for_the_task(table):
    table = table.assign(g=table.g.where(np.arange(len(table)) % 3 == 0))
    data = load(table, group="g", sample_weight="w", missing="keep")
    results = quick(data, ["thresholds", "plug-in"], seeds=1, performance="auc")
    test = table.query("split == 'test'")
    for row in results.summary.itertuples():
        chance = softmax(results.logits(row.method)[0].astype(float), axis=1)[:, 1]
        guess, weights = results.predictions(row.method).prediction, {"sample_weight": test.w}
        assert row.test_accuracy == pytest.approx(sk.accuracy_score(test.y, guess, **weights))
        assert row.test_auc == pytest.approx(sk.roc_auc_score(test.y, chance, **weights))
        assert row.test_average_precision == pytest.approx(
            sk.average_precision_score(test.y, chance, **weights)
        )
        parts = [test.g == name for name in ("in", "out")]
        recalls = [sk.recall_score(test.y[p], guess[p], average=None, sample_weight=test.w[p]) for p in parts]
        assert row.test_gap == pytest.approx(np.sqrt(np.mean(np.subtract(*recalls) ** 2)))
        areas = [sk.roc_auc_score(test.y[p], chance[p], sample_weight=test.w[p]) for p in parts]
        assert results.groups(row.method)["auc"].tolist() == pytest.approx(areas)
    assert results.predictions("standard").group.isna().tolist() == test.g.isna().tolist()
    assert "AUC % ↑" in repr(results) and any("unknown group were scored" in one for one in results.warnings)


def test_weights_steer_training_and_the_choice_of_epoch(table):
    plain, weighted = (
        quick(load(table.assign(w=1 + factor * table.y), group="g", sample_weight="w"), [], seeds=1)
        for factor in (0, 9)
    )
    assert weighted.predictions().prediction.mean() > 1.5 * plain.predictions().prediction.mean()
    dev = table.query("split == 'dev'")
    chances = softmax(weighted.logits(part="dev")[0].astype(float), axis=1)
    loss = sk.log_loss(dev.y, chances, sample_weight=1 + 9 * dev.y)
    assert weighted.history["dev_loss"].min() == pytest.approx(loss, abs=1e-5)


def test_under_balanced_accuracy_the_steps_find_the_rare_class(table):
    data, methods = load(table, group="g"), ["thresholds", "plug-in"]
    usual, balanced = (
        quick(data, methods, seeds=1, performance=one, tolerance=0.2).summary["test_balanced_accuracy"][1:]
        for one in ("accuracy", "balanced_accuracy")
    )
    assert (balanced > usual).all()


def test_identities_alone_are_measured_balanced_and_selected_on(table, tmp_path):
    methods = ["rw-jb", "group-dro", "plug-in"]
    results = quick(
        load(table, identity=IDENTITIES), methods, {"epochs": 25}, seeds=1, tolerance=0.2, out=tmp_path
    )
    worst = results.summary.set_index("method")["test_worst_identity_recall"]
    assert (worst[methods] > worst["standard"] + 0.03).all() and results.recommended in methods
    test, guess = table.query("split == 'test'"), results.predictions("standard").prediction
    recalls = [sk.recall_score(test.y[test[one]], guess[test[one]], average=None) for one in IDENTITIES]
    assert worst["standard"] == pytest.approx(np.min(recalls))
    margin, bpsn = np.diff(results.logits("standard")[0])[:, 0], test["first"] != (test.y == 1)
    assert results.identities("standard")["bpsn_auc"][0] == pytest.approx(
        sk.roc_auc_score(test.y[bpsn], margin[bpsn])
    )
    assert "BPSN AUC" in (tmp_path / "report.html").read_text("utf-8")
    assert "0 / first" in (tmp_path / "report.html").read_text("utf-8")


@pytest.mark.parametrize("method", ["gate", "leace", "thresholds", "adv+rw-eo"])
def test_a_method_that_needs_disjoint_groups_says_so(table, method):
    with pytest.raises(fairjax.InputError, match="needs disjoint groups"):
        quick(load(table, identity=IDENTITIES), method)


def test_an_operating_point_needs_its_class(table):
    data = load(table.assign(y=np.where(table.y, "toxic", "fine")), group="g")
    with pytest.raises(fairjax.InputError, match="--at needs --score-of"):
        quick(data, [], at="fpr=0.1")


def test_a_users_metric_gets_the_weights_if_it_takes_them():
    def weighted(y, probabilities, group, sample_weight):
        return np.average(probabilities.argmax(axis=1) != y, weights=sample_weight)

    def plain(y, probabilities, group):
        return np.mean(probabilities.argmax(axis=1) != y)

    data = fairjax.load(
        reviews(), label="label", group="gender", columns=["b"], sample_weight=reviews().a ** 2
    )
    results = quick(data, [], seeds=1, metrics={"weighted": weighted, "plain": plain})
    row = results.summary.iloc[0]
    assert row.test_weighted == pytest.approx(1 - row.test_accuracy) != row.test_plain
    assert row.dev_weighted == pytest.approx(1 - row.dev_accuracy)
    assert "The metric plain has no argument sample_weight" in " ".join(results.warnings)

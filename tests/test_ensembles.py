"""Ensembles over seeds, the strong recipe, and the default comparison that has both."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
from scipy.special import softmax

import fairjax
from fairjax.catalog.defaults import WITH_GROUPS
from tests.formats.write import SETTINGS, TABLE
from tests.helpers import QUICK, quick
from tests.release.surface import SAMPLES

pytestmark = pytest.mark.usefixtures("without_plots")

BEST = "strong+plug-in+ensemble"


@pytest.fixture(scope="module")
def results(small, without_plots, tmp_path_factory):
    methods = ["ensemble", "leace", "leace+ensemble", "thresholds+ensemble", "inlp", "inlp+ensemble"]
    return quick(small, methods, {"leace.by_class": True}, seeds=3, out=tmp_path_factory.mktemp("ensembles"))


@pytest.mark.parametrize("name", ["ensemble", "leace+ensemble", "inlp+ensemble"])
def test_an_ensemble_is_the_mean_of_its_members_also_once_it_is_saved(results, small, name):
    members = softmax(results.logits(name.removesuffix("ensemble").rstrip("+") or "standard"), axis=-1)
    x = small.inputs.array[small.splits[0].test]
    for chances in (
        softmax(results.logits(name), axis=-1),
        [fairjax.load_model(results.model_folder(name)).predict_proba(x)],
    ):
        np.testing.assert_allclose(chances, members.mean(axis=0, keepdims=True), atol=1e-5)


def test_an_ensemble_counts_as_one_model(results):
    scored, row = results.predictions("ensemble"), results.summary.set_index("method").loc["ensemble"]
    alone = fairjax.metrics.intervals(scored.label, {"one": scored.prediction}, scored.group).loc["one"]
    assert np.isnan(row["test_accuracy_std"]) and row["saved_gap"] == row["test_gap"]
    assert row[["test_accuracy_low", "test_accuracy_high"]].tolist() == pytest.approx(
        alone[["accuracy_low", "accuracy_high"]].tolist()
    )
    runs, history = (table.query("method == 'ensemble'") for table in (results.runs, results.history))
    assert runs["seed"].isna().tolist() == [True] and runs["ensemble.members"].tolist() == [3]
    assert set(history["seed"]) == {0, 1, 2}


def test_a_step_after_the_ensemble_has_one_curve(results):
    curve = results.candidates("thresholds+ensemble")
    row = results.summary.set_index("method").loc["thresholds+ensemble"]
    assert curve.query("selected")["test_gap"].tolist() == [row["test_gap"]] and row["needs_group"]


def test_another_seed_makes_another_ensemble(results, small):
    fewer = quick(small, "ensemble", seeds=2, out=shutil.copytree(results.folder, f"{results.folder}-2"))
    expected = softmax(results.logits("standard")[:2], axis=-1).mean(axis=0)
    np.testing.assert_allclose(softmax(fewer.logits("ensemble")[0], axis=-1), expected, atol=1e-5)


def test_the_strong_recipe_ignores_the_scale_of_the_inputs_and_follows_a_cosine(small):
    x = small.inputs.array.copy()
    x[:, 0] = 14.62
    moved = x * np.float32(64) + np.float32(8)
    moved[small.splits[0].test, 0] += 1  # a column that was constant in training says nothing
    plain, scaled = (
        quick(replace(small, inputs=replace(small.inputs, array=one)), "strong", seeds=1)
        for one in (x, moved)
    )
    np.testing.assert_allclose(plain.logits("strong"), scaled.logits("strong"), atol=1e-3)
    rates = plain.history.query("method == 'strong'")["lr"]
    np.testing.assert_allclose(rates, QUICK["lr"] * (1 + np.cos(np.pi * np.arange(4) / 4)) / 2)


def test_the_cosine_scales_each_step(small):
    def change(schedule):
        run = fairjax.stepper(small, settings=QUICK | {"schedule": schedule})
        state = run.init().replace(count=np.int32(30))  # of 4 epochs of 10 steps
        return run.step(state, run.batches(0)[0])[0].params["head"]["bias"] - state.params["head"]["bias"]

    np.testing.assert_allclose(
        change("cosine"), change("plateau") * (1 + np.cos(0.75 * np.pi)) / 2, rtol=1e-4
    )


def test_the_default_recommends_a_blind_model_and_test_labels_change_no_choice(small, tmp_path):
    y, test = small.y.copy(), small.splits[0].test
    y[test] = 1 - y[test]
    first, second = quick(small, None, out=tmp_path), quick(replace(small, y=y), None)
    assert first.summary["method"].tolist() == list(WITH_GROUPS)
    assert not first.model().needs_group and (first.recommended, first.ties) == (
        second.recommended,
        second.ties,
    )
    for method in first.summary["method"]:
        np.testing.assert_array_equal(first.logits(method), second.logits(method))
    assert json.loads((tmp_path / "store" / "plan.json").read_text())["rule"]["blind"]
    assert fairjax.report(tmp_path, blind=False).command.endswith("--no-blind")


def test_a_format_1_folder_takes_the_defaults_of_every_folder(tmp_path):
    folder = shutil.copytree(SAMPLES.parent / "formats" / "1" / "results", tmp_path / "results")
    data = fairjax.load(TABLE, label="label", group="gender", columns=["a", "b", "gender"], folds=2)
    results = quick(data, None, SETTINGS, seeds=1, out=folder)
    assert results.summary["method"].tolist() == list(WITH_GROUPS)
    assert results.summary["needs_group"].all()  # it is among the columns
    with pytest.raises(fairjax.InputError, match="no model is blind"):
        fairjax.report(folder, blind=True)


@pytest.mark.parametrize("method", ["rw-eo+plug-in", "gate+plug-in"])
def test_what_would_mislead_the_rule_is_refused(small, method):
    with pytest.raises(fairjax.InputError, match="makes no sense"):
        quick(small, method)

"""One comparison with a module, an optimiser, a step and a metric of the user's own, and its folder."""

import json
import shutil

import flax.linen as nn
import jax
import numpy as np
import pandas as pd
import pytest
from scipy.special import log_softmax, softmax

import fairjax
from fairjax import InputError
from tests.helpers import QUICK_FLAGS, quick, reviews, run_cli
from tests.own import ideas
from tests.own.ideas import Bottleneck, Sharpen, worst

pytestmark = pytest.mark.usefixtures("without_plots")

SEEDS, CODE = [13, 42], [Bottleneck, Sharpen, worst]
METHODS = {
    "mine": "rw-eo" + ideas.bottleneck + ideas.sgd + Sharpen(),
    "leace": "leace" + ideas.bottleneck + ideas.sgd,
}


@pytest.fixture(scope="module")
def epochs():
    return []


@pytest.fixture(scope="module")
def results(small, tmp_path_factory, epochs):
    options = {"seeds": SEEDS, "metrics": {"worst": worst}, "metric": "worst", "on_epoch": epochs.append}
    settings = {"by_class": True, "mine:lr": 0.1, "leace:lr": 0.1}
    return quick(small, METHODS, settings, out=tmp_path_factory.mktemp("own"), **options)


@pytest.fixture
def folder(results, tmp_path):
    return shutil.copytree(results.folder, tmp_path / "new[1]")


def test_logits_are_those_of_the_predictions_and_of_each_seeds_model(results, small):
    for part, rows in vars(small.splits[0]).items():
        logits = results.logits("mine", part=part)
        assert logits.shape == (2, len(rows), 2)
        for own, seed in zip(logits, SEEDS, strict=True):
            chances = results.model("mine", seed=seed).predict_proba(small.inputs.array[rows])
            np.testing.assert_allclose(chances, softmax(own, axis=1), atol=1e-5)
    loss = -log_softmax(logits[1], axis=1)[np.arange(len(rows)), small.y[rows]]
    np.testing.assert_allclose(results.predictions("mine", seed=42).loss, loss, atol=1e-5)
    with pytest.raises(InputError, match="Choose from: 13, 42"):
        results.model("mine", seed=0)


def test_a_listed_seed_is_that_seed(small):
    listed, counted = (quick(small, [], seeds=seeds).runs.set_index("seed") for seeds in ([1], 2))
    rounding = 0 if jax.default_backend() == "cpu" else 1e-5  # a GPU stacks the two seeds
    assert listed.test_loss_gap.to_dict() == {1: pytest.approx(counted.test_loss_gap[1], abs=rounding)}
    assert counted.test_loss_gap[0] != pytest.approx(counted.test_loss_gap[1], abs=1e-4)


def test_the_metric_has_columns_and_selects(results, small):
    test, row = small.splits[0].test, results.summary.set_index("method").loc["mine"]
    values = [worst(small.y[test], softmax(one, axis=1), small.g[test]) for one in results.logits("mine")]
    assert (row.test_worst, row.test_worst_std) == pytest.approx(
        (np.mean(values), np.std(values, ddof=1)), abs=1e-5
    )
    assert row.test_worst_low < row.test_worst < row.test_worst_high
    assert row.worst_change == pytest.approx(row.test_worst - results.summary.test_worst[0])
    curve = results.tradeoff("mine")
    near = curve[curve.dev_accuracy >= results.summary.dev_accuracy[0] - 0.02]
    assert curve["bottleneck.beta"].tolist() == [0.001, 0.1] and curve.dev_worst.nunique() == 2
    assert curve.dev_worst[curve.selected].item() == near.dev_worst.min() == pytest.approx(row.dev_worst)
    assert "worst ↓" in repr(results) and "Your metrics" in (results.folder / "report.html").read_text()


def test_a_steps_candidates_are_chosen_by_the_metric_and_listed(results):
    listed = results.candidates("mine", seed=42)
    run = results.runs.query("method == 'mine' and selected and seed == 42").iloc[0]
    chosen = listed[listed.selected].iloc[0]
    assert (chosen["sharpen.lean"], chosen.test_worst) == pytest.approx((run["sharpen.lean"], run.test_worst))
    assert listed.dev_worst.is_monotonic_increasing and listed.dev_accuracy.is_monotonic_increasing
    with pytest.raises(InputError, match="no post-hoc step that is tuned"):
        results.candidates("leace")


def test_the_history_has_each_term_and_the_callback_gets_its_rows(results, epochs):
    history, names = results.history, ["method", "setting", "seed", "epoch"]
    own = history[history.method == "mine"]
    assert len(history) == results.runs.epochs_run.sum() and set(own.seed) == set(SEEDS)
    np.testing.assert_allclose(own["loss.task"] + own["loss.bottleneck.norm"], own.train_loss, rtol=1e-5)
    assert (own["loss.bottleneck.norm"] > 0).all()
    called = pd.DataFrame(epochs).sort_values(names, ignore_index=True)
    pd.testing.assert_frame_equal(called, history.sort_values(names, ignore_index=True), check_like=True)


def test_a_model_loads_with_the_callers_code_and_no_other(results, folder, small):
    path, x = folder / "models" / "mine", small.inputs.array[:20]
    loaded = fairjax.load_model(path, module=Bottleneck, code=[Sharpen])
    np.testing.assert_allclose(loaded.predict_proba(x), results.model("mine").predict_proba(x), atol=1e-6)
    with pytest.raises(InputError, match=r"the module bottleneck.*--code package\.module:Bottleneck"):
        fairjax.load_model(path)
    with pytest.raises(InputError, match="the post-hoc step sharpen"):
        fairjax.load_model(path, module=Bottleneck)

    class Edited(Bottleneck):
        def __call__(self, x, train):
            return 0.9 * super().__call__(x, train)

    class Other(nn.Module):
        beta: float
        size: int

        @nn.compact
        def __call__(self, x, train):
            return nn.Dense(3)(x)

    with pytest.raises(InputError, match="not the one that this model was trained with"):
        fairjax.load_model(path, module=Edited, code=[Sharpen])
    with pytest.raises(InputError, match="does not fit the stored weights"):
        fairjax.load_model(path, module=Other, code=[Sharpen])


def test_a_report_under_the_stored_rule_needs_no_code(results, folder):
    shutil.rmtree(folder / "models")
    again = fairjax.report(folder)
    pd.testing.assert_frame_equal(again.summary, results.summary)
    pd.testing.assert_frame_equal(again.runs, results.runs)
    np.testing.assert_array_equal(again.logits("mine"), results.logits("mine"))
    assert fairjax.load_model(folder / "models" / "mine", code=CODE).method == "mine"
    with pytest.raises(InputError, match="the module bottleneck"):
        again.model("mine")


def test_another_rule_asks_for_the_code_and_leaves_the_folder_as_it_was(folder, small):
    plan = (folder / "store" / "plan.json").read_text()
    refused = run_cli("report", folder, "--metric", "gap")
    assert refused.status == 2 and "--code package.module:Sharpen" in refused.err
    assert (folder / "store" / "plan.json").read_text() == plan
    flags = [
        word for name in ("Bottleneck", "Sharpen", "worst") for word in ("--code", f"tests.own.ideas:{name}")
    ]
    assert run_cli("report", folder, "--metric", "gap", *flags).status == 0
    assert pd.read_csv(folder / "summary.csv").test_worst_high.notna().all()
    assert json.loads((folder / "store" / "plan.json").read_text())["rule"]["metric"] == "gap"


def test_the_command_line_takes_parts_and_metrics(tmp_path):
    table, out = tmp_path / "reviews.csv", tmp_path / "out"
    reviews().to_csv(table, index=False)
    columns = ["--columns", "a", "--columns", "b", "--label", "label", "--group", "gender"]
    code = ["--code", "tests.own.ideas:Bottleneck", "--code", "tests.own.ideas:worst"]
    methods = ["--methods", "rw-eo+bottleneck", "--methods", "ds-eo", "--set", "size=3", "--seeds", "7,"]
    done = run_cli(
        "compare", table, *columns, *code, *methods, *QUICK_FLAGS, "--metric", "worst", "--out", out
    )
    assert done.status == 0, done.err
    runs, model = pd.read_csv(out / "runs.csv"), out / "models" / "rw-eo+bottleneck"
    assert runs[["method", "seed"]].to_numpy().tolist() == [
        ["standard", 7],
        ["rw-eo+bottleneck", 7],
        ["ds-eo", 7],
    ]
    facts = json.loads((model / "model.json").read_text())
    assert (facts["base"]["n_inputs"], facts["base"]["module"]["width"]) == (2, 3)
    assert "--code" in run_cli("predict", model, table, "--out", tmp_path / "p.csv").err
    assert run_cli("predict", model, table, "--out", tmp_path / "p.csv", *code[:2]).status == 0
    results = fairjax.report(out)
    predicted = pd.read_csv(tmp_path / "p.csv").probability_pos[results.predictions("rw-eo+bottleneck").index]
    np.testing.assert_allclose(
        predicted, softmax(results.logits("rw-eo+bottleneck")[0], axis=1)[:, 1], atol=1e-5
    )


@pytest.mark.parametrize(
    ("metric", "message"),
    [
        ({"gap": worst}, "built-in column"),
        ([worst], "maps names to functions"),
        (
            {"rows": lambda y, probabilities, group: y},
            r"rows must return one number, not an array of shape \(200,\)",
        ),
        ({"short": lambda y: 0}, r"The metric short, called as .* TypeError"),
    ],
)
def test_a_faulty_metric_is_named(small, metric, message):
    with pytest.raises(InputError, match=message):
        quick(small, [], seeds=1, metrics=metric)


def test_a_metrics_interval_is_that_of_its_formula(small):
    """With one seed, a proportion's interval is 1.96 standard errors to each side."""
    row = quick(small, [], seeds=1, metrics={"first": ideas.accuracy_of_first_group}).summary.iloc[0]
    test = small.splits[0].test
    right = quick(small, [], seeds=1).predictions("standard").eval("prediction == label")
    cells = [right[(small.g[test] == 0) & (small.y[test] == c)] for c in range(2)]
    error = np.sqrt(sum(len(cell) * cell.var(ddof=0) for cell in cells)) / sum(map(len, cells))
    assert row.test_first_high - row.test_first == pytest.approx(1.96 * error, rel=0.15)

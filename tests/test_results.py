import numpy as np
import pytest

from fairjax import InputError, metrics
from tests.helpers import quick
from tests.pages import read_page, run_page


@pytest.fixture(scope="module")
def results(small):
    return quick(small, "rw-eo,soft-gate", seeds=3)


def test_the_promised_columns_come_first(results):
    assert " ".join(results.summary.columns[:11]) == (
        "method setting dev_accuracy dev_gap test_accuracy test_accuracy_std test_gap test_gap_std "
        "test_loss_gap dto needs_group"
    )
    assert " ".join(results.runs.columns[:10]) == (
        "method setting seed fold status epoch dev_accuracy dev_gap test_accuracy test_gap"
    )


def test_the_summary_follows_from_the_predictions(results):
    summary = results.summary.set_index("method")
    scored = {name: [results.predictions(name, seed) for seed in range(3)] for name in summary.index}
    predictions, losses = (
        {name: [one[column] for one in seeds] for name, seeds in scored.items()}
        for column in ("prediction", "loss")
    )
    y, g = scored["standard"][0]["label"], scored["standard"][0]["group"]
    expected = metrics.intervals(y, predictions, g, losses=losses).select_dtypes(float)
    for name, column in expected.items():
        found = summary[name if "change" in name else f"test_{name}"]
        assert found.tolist() == pytest.approx(column.tolist(), abs=0.02, nan_ok=True), name
    for name in ("gap", "fpr_gap", "equalised_odds", "demographic_parity", "worst_group_accuracy"):
        by_seed = [getattr(metrics, name)(y, one, g) for one in predictions["rw-eo"]]
        assert summary.loc["rw-eo", f"test_{name}"] == pytest.approx(np.mean(by_seed))


def test_hidden_vectors_are_what_the_head_reads(results):
    hidden, head = results.hidden("rw-eo"), results.model("rw-eo")._predictor.params["head"]
    scored = results.predictions("rw-eo")
    assert hidden.index.equals(scored.index) and len(results.hidden("rw-eo", "train")) == 600
    codes = (hidden.to_numpy() @ head["kernel"].T + head["bias"]).argmax(axis=1)
    assert (np.array(["no", "yes"])[codes] == scored["prediction"]).all()


def test_a_gated_model_leaks_the_group_and_more_than_a_plain_one(results):
    gated, plain = results.leakage("soft-gate"), results.leakage("rw-eo")
    assert gated["chance"] == 0.5 and min(gated["linear"], gated["mlp"]) > max(0.9, plain["linear"])


def test_arrays_hold_soft_gatings_grids(results):
    shapes = {name: array.shape for name, array in results.arrays("soft-gate").items()}
    assert shapes == {"soft_gate_accuracy": (101, 101), "soft_gate_gap": (101, 101)}


@pytest.mark.parametrize("options", [{"method": "rweo"}, {"part": "all"}, {"seed": 3}])
def test_what_does_not_exist_is_refused(results, options):
    with pytest.raises(InputError, match="Choose from"):
        results.hidden(**options)


def test_the_docs_name_every_column_and_metric(results):
    page = read_page("report.md")
    columns = [*results.summary.columns, *results.runs.columns[:14]]
    stems = {name.removesuffix("_low").removesuffix("_high").removesuffix("_std") for name in columns}
    assert [stem for stem in stems if f"`{stem}`" not in page] == []
    assert [
        name
        for name in metrics.__all__
        if f"`{name}{'[' if name.isupper() else '('}" not in read_page("metrics.md")
    ] == []


def test_the_docs_examples_run(results):
    page = run_page("metrics.md")
    assert metrics.gap(page["y"], page["guess"], page["gender"]) == pytest.approx(np.sqrt(0.125))
    assert run_page("uncertainty.md")["table"].loc["new", "gap_verdict"] == "lower"
    assert run_page("report.md", results=results)["scored"].shape == (200, 4)

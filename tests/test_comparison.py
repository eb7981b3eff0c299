"""The whole job from the command line, and what may happen to its folder afterwards."""

import json
import shutil

import jax
import numpy as np
import pandas as pd
import pytest

import fairjax
from fairjax.store.folder import Store
from tests.helpers import QUICK_FLAGS, quick, reviews, run_cli, run_python

SUMMARY = "method,setting,dev_accuracy,dev_gap,test_accuracy,test_accuracy_std,test_gap,test_gap_std,"
RUNS = "method,setting,seed,fold,status,epoch,dev_accuracy,dev_gap,test_accuracy,test_gap"


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    path = tmp_path_factory.mktemp("table") / "reviews.csv"
    reviews().to_csv(path, index=False)
    return path


@pytest.fixture(scope="module")
def compare(table, tiny_encoder):
    def run(out, *more, data=table):
        columns = ["--text", "text", "--label", "label", "--group", "gender", "--encoder", tiny_encoder]
        options = ["--methods", "rw-eo,gate+rw-eo", "--seeds", 2, *QUICK_FLAGS, "--set", "epochs=30"]
        return run_cli("compare", data, *columns, *options, "--out", out, *more)

    return run


@pytest.fixture(scope="module")
def finished(compare, tmp_path_factory):
    out = tmp_path_factory.mktemp("finished")
    done = compare(out)
    assert done.status == 0, done.err
    assert "gate+rw-eo *" in done.out
    assert "Training 6 runs" in done.err
    return out


@pytest.fixture
def folder(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "copy")


def assert_refused(done, cause):
    assert (done.status, done.out) == (2, "")
    assert cause in done.err
    assert len(done.err.strip().splitlines()) == 1


def test_the_folder_has_its_documented_files(finished):
    assert (finished / "summary.csv").read_text().startswith(SUMMARY + "test_loss_gap,dto,needs_group")
    assert (finished / "runs.csv").read_text().startswith(RUNS)
    summary, runs = (pd.read_csv(finished / name) for name in ("summary.csv", "runs.csv"))
    expected = runs.groupby("method", sort=False).test_gap.agg(["mean", "std"])
    np.testing.assert_allclose(summary[["test_gap", "test_gap_std"]], expected, atol=1e-12)
    assert json.loads(summary.setting[0])["epochs"] == 30
    assert json.loads((finished / "manifest.json").read_text())["command"].startswith("fairjax compare")
    assert (finished / "plots" / "tradeoff.png").stat().st_size > 5000


def test_a_moved_model_in_a_new_process_gives_the_predictions_that_were_scored(folder, table, tmp_path):
    scored = fairjax.report(folder).predictions("gate+rw-eo")
    model = (folder / "models" / "gate+rw-eo").rename(tmp_path / "model")
    shutil.rmtree(folder)
    out = tmp_path / "predictions.csv"
    run_python("-m", "fairjax", "predict", model, table, "--out", out, FAIRJAX_CACHE=str(tmp_path / "empty"))
    predicted = pd.read_csv(out).iloc[scored.index]
    assert list(predicted.columns) == [*reviews().columns, "prediction", "probability_neg", "probability_pos"]
    assert list(predicted.prediction) == list(scored.prediction)
    chance_of_truth = predicted.probability_pos.where(predicted.label == "pos", predicted.probability_neg)
    np.testing.assert_allclose(-np.log(chance_of_truth), scored.loss, atol=1e-4)


@pytest.mark.parametrize(
    ("more", "cause"),
    [
        (["--label", "lable"], "Did you mean 'label'"),
        (["--methods", "rw-oe"], "Unknown method 'rw-oe'"),
        (["--set", "droput=0.1"], "Did you mean 'dropout'"),
        (["--set", "lr"], "KEY=V1,V2"),
        (["--select", "best"], "Unknown selection rule"),
        (["--seeds", "0"], "at least 1"),
        (["--seeds", "3,3"], "a seed twice"),
        (["--code", "ideas.py"], "package.module:Name"),
        (["--code", "tests.own.ideas:Absent"], "has no attribute 'Absent'"),
        (["--code", "tests.own.ideas:sgd"], "is in none of the methods"),
    ],
)
def test_a_mistake_gets_one_message_before_any_work(compare, tmp_path, more, cause):
    assert_refused(compare(tmp_path / "out", *more), cause)
    assert not (tmp_path / "out").exists()


def test_a_missing_file_is_named(compare, tmp_path):
    assert_refused(compare(tmp_path / "out", data=tmp_path / "absent.csv"), "absent.csv")


def test_a_folder_of_other_files_is_left_alone(compare, tmp_path):
    (tmp_path / "summary.csv").write_text("mine")
    assert_refused(compare(tmp_path), "already holds other files")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_other_data_is_never_mixed_in(compare, folder):
    assert_refused(compare(folder, "--pooling", "cls"), "results for other data")


def test_two_processes_cannot_write_one_folder(compare, folder):
    with Store(folder).locked():
        assert_refused(compare(folder), "Another process")
        assert_refused(run_cli("report", folder), "Another process")


def test_only_what_is_new_is_trained_and_earlier_views_are_kept(compare, folder):
    before = (folder / "summary.csv").read_text()
    assert "Training" not in compare(folder).err
    assert not (folder / "earlier").exists()
    assert "Training 4 runs" in compare(folder, "--methods", "rw-eo,rw-eo+gate,ds-eo,rw-jb").err
    methods = ["standard", "rw-eo", "gate+rw-eo", "rw-eo+gate", "ds-eo", "rw-jb"]
    assert pd.read_csv(folder / "summary.csv").method.tolist() == methods, "a repeated list adds up"
    assert (folder / "earlier" / "1" / "summary.csv").read_text() == before
    assert fairjax.load_model(folder / "earlier" / "1" / "models" / "gate+rw-eo").needs_group
    said = compare(folder, "--seeds=3").err
    assert "Training 3 runs" in said and "--seeds 3 took the place of --seeds 2" in said
    assert "--set epochs=30 took the place of --set epochs=4" in said
    assert "Training 2 runs" in compare(folder, "--set", "rw-eo:lr=0.02").err
    assert pd.read_csv(folder / "runs.csv").query("method == 'rw-eo'").setting.str.contains("0.02").all()


def test_retrain_trains_everything_again(compare, folder):
    assert "Training 6 runs" in compare(folder, "--retrain").err


def test_no_file_is_a_pickle(finished):
    files = [path for path in finished.rglob("*") if path.is_file()]
    assert not [path for path in files if path.read_bytes()[:2] in (b"\x80\x04", b"\x80\x05")]
    for path in finished.rglob("*.npz"):
        with np.load(path, allow_pickle=False) as arrays:
            assert all(array.dtype != object for array in arrays.values())


def halve(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])


def from_the_future(path):
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format": 99}))


@pytest.mark.parametrize(
    ("pattern", "harm", "cause"),
    [
        ("model.json", halve, "damaged"),
        ("model.json", from_the_future, "Upgrade fairjax"),
        ("weights/*", halve, "damaged"),
        ("encoder/model.safetensors", halve, "damaged"),
    ],
)
def test_a_damaged_or_newer_model_gets_a_clear_error(folder, table, tmp_path, pattern, harm, cause):
    for path in (folder / "models" / "rw-eo").glob(pattern):
        harm(path)
    assert_refused(run_cli("predict", folder / "models" / "rw-eo", table, "--out", tmp_path / "p.csv"), cause)


@pytest.mark.parametrize(
    ("pattern", "harm", "cause"),
    [
        ("manifest.json", from_the_future, "Upgrade fairjax"),
        ("manifest.json", halve, "damaged"),
        ("store/plan.json", halve, "damaged"),
        ("store/plan.json", lambda path: path.unlink(), "has not finished"),
        ("store/data/rows.npz", halve, "damaged"),
        ("store/runs/*.npz", halve, "Delete it and run compare again"),
    ],
)
def test_a_damaged_or_newer_result_folder_gets_a_clear_error(folder, pattern, harm, cause):
    harm(next(folder.glob(pattern)))
    assert_refused(run_cli("report", folder), cause)


def test_bfloat16_is_close_to_float32_and_keeps_float32_weights(small):
    results = quick(small, {"half": "standard"}, {"half:precision": "bfloat16"}, seeds=1)
    half, full = (results.predictions(name).loss for name in ("half", "standard"))
    assert 0 < abs(half - full).mean() < 0.01
    weights = jax.tree.leaves(results.model("half")._predictor.params)
    assert {array.dtype.name for array in weights} == {"float32"}


def test_every_public_name_exists_and_help_imports_nothing_heavy():
    assert all(getattr(fairjax, name) for name in fairjax.__all__)
    loaded = run_python("-c", "import sys, fairjax.cli; print(*sys.modules)").split()
    assert not {"jax", "pandas", "transformers", "matplotlib"} & set(loaded)

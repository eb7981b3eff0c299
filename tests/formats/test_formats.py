"""What an earlier release wrote must open, whole, in this one."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import fairjax
from fairjax.store.upgrade import FORMAT
from tests.formats.own import CODE
from tests.formats.write import assert_same_model, later_models, models_in, probabilities

pytestmark = pytest.mark.usefixtures("without_plots")

FORMATS = range(1, FORMAT + 1)


@pytest.fixture(params=FORMATS)
def folder(request, tmp_path):
    return shutil.copytree(Path(__file__).parent / str(request.param), tmp_path / str(request.param))


def assert_same_predictions(folder):
    expected, rows = json.loads((folder / "probabilities.json").read_text()), pd.read_csv(folder / "rows.csv")
    models = models_in(folder)
    assert models.keys() == expected.keys()
    for name, model in models.items():
        now = probabilities(model, name, rows)
        assert_same_model(name, now, expected[name], 1e-3)
        if int(folder.name) >= 3:
            np.testing.assert_allclose(now, expected[name], atol=1e-3, err_msg=name)


def test_saved_models_predict_what_they_did(folder):
    assert_same_predictions(folder)


def test_a_result_folder_gives_the_same_tables_and_models_again(folder):
    for path in folder.glob("results*"):
        before = pd.read_csv(path / "summary.csv").loc[:, :"dto"]
        shutil.rmtree(path / "models")
        summary = fairjax.report(path).summary
        pd.testing.assert_frame_equal(summary[before.columns], before, atol=1e-6)
        # The group is among the input columns of the first folder, which format 1 did not count as a need.
        needs_group = (path.name == "results") | (summary.method == "thresholds")
        assert summary.needs_group.tolist() == needs_group.tolist()
    assert_same_predictions(folder)


def test_post_hoc_steps_can_be_tuned_again_under_another_rule(folder):
    runs = set(folder.glob("results/store/runs/*"))
    summary = fairjax.report(folder / "results", select="accuracy", code=CODE).summary
    assert set(folder.glob("results/store/runs/*")) > runs
    assert (summary.test_accuracy > 0.8).all()


@pytest.mark.parametrize("folder", FORMATS[2:], indirect=True)
def test_the_kinds_of_model_that_came_with_format_3(folder):
    before = pd.read_csv(folder / "labels/summary.csv").loc[:, :"dto"]
    expected = json.loads((folder / "later.json").read_text())
    for _ in range(2):  # as stored, and then as written again from the runs
        for name, now in later_models(folder).items():
            np.testing.assert_allclose(now, expected[name], atol=1e-3, err_msg=name)
        shutil.rmtree(folder / "labels/model")
        summary = fairjax.report(folder / "labels").summary
        pd.testing.assert_frame_equal(summary[before.columns], before, atol=1e-6)

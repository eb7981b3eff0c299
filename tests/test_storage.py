"""Stored files: under any path, and damaged in any place."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import fairjax
from tests.helpers import quick, reviews

pytestmark = pytest.mark.usefixtures("without_plots")

SAMPLES = Path(__file__).parent / "formats" / "1"


@pytest.fixture(scope="module")
def results(tiny_encoder, tmp_path_factory):
    data = fairjax.load(reviews(), text="text", label="label", group="gender", encoder=tiny_encoder)
    return quick(data, [], seeds=1, out=tmp_path_factory.mktemp("storage") / "new[1] *?é")


def test_a_model_loads_from_any_path_and_holds_none(results):
    model, texts = results.model_folder("standard"), ["she said good", "he was bad"]
    np.testing.assert_array_equal(
        fairjax.load_model(model).predict_proba(texts), results.model("standard").predict_proba(texts)
    )
    assert not [path for path in model.rglob("*") if path.is_file() and b"new[1]" in path.read_bytes()]


@pytest.mark.parametrize("written_there", [False, True])
def test_a_format_1_model_opens_under_such_a_path(tmp_path, written_there):
    moved = shutil.copytree(SAMPLES / "results" / "models" / "inlp", tmp_path / "new[1]")
    if written_there:  # the release then left out the index above the process's own
        (moved / "weights" / "manifest.ocdbt").unlink()
        shutil.rmtree(moved / "weights" / "d")
    rows, original = (
        pd.read_csv(SAMPLES / "rows.csv"),
        fairjax.load_model(SAMPLES / "results" / "models" / "inlp"),
    )
    np.testing.assert_array_equal(fairjax.load_model(moved).predict_proba(rows), original.predict_proba(rows))


def each_damage(files):
    """Each file in turn cut short, emptied and removed, and then put back."""
    assert files
    for path in files:
        whole = path.read_bytes()
        for content in (whole[: len(whole) // 2], b"", None):
            path.unlink()
            if content is not None:
                path.write_bytes(content)
            yield path
        path.write_bytes(whole)


def test_any_damaged_file_of_a_model_is_named(results, tmp_path):
    model = shutil.copytree(results.model_folder("standard"), tmp_path / "model")
    for path in each_damage(
        [path for path in model.rglob("*") if path.is_file() and path.name != "README.md"]
    ):
        with pytest.raises(fairjax.InputError, match=path.name):
            fairjax.load_model(model)


def test_damaged_format_1_weights_get_one_message_or_do_no_harm(tmp_path):
    model, refusals = shutil.copytree(SAMPLES / "models" / "features", tmp_path / "model"), 0
    expected = fairjax.load_model(model).predict_proba([[1.0, 2.0]])
    for _ in each_damage([path for path in (model / "weights").rglob("*") if path.is_file()]):
        try:
            np.testing.assert_array_equal(fairjax.load_model(model).predict_proba([[1.0, 2.0]]), expected)
        except fairjax.InputError as error:
            assert str(error).startswith(f"{model / 'weights'} is damaged") and "\n" not in str(error)
            refusals += 1
    assert refusals >= 3


def test_any_damaged_file_of_a_result_folder_is_named_or_made_again(results, tmp_path):
    folder = shutil.copytree(results.folder, tmp_path / "copy")
    files = [folder / "manifest.json", *(path for path in (folder / "store").rglob("*") if path.is_file())]
    for path in each_damage(files):
        if path.name in ("timings.json", "views.json"):
            assert fairjax.report(folder).summary.equals(results.summary)
        else:
            with pytest.raises(fairjax.InputError, match=f"{path.name}|has not finished"):
                fairjax.report(folder).hidden("standard")

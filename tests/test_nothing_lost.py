"""Stored work survives interruptions and reaches later versions, and other users cannot read the rows."""

import errno
import json
import os
import pickle
import shutil
import stat
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import fairjax
from fairjax.methods.balance import Reweight
from fairjax.posthoc.leace import Leace
from tests.helpers import quick, reviews, run_cli
from tests.own import ideas

pytestmark = pytest.mark.usefixtures("without_plots")


def trained_runs(data, folder, methods="rw-eo", stop_at=None, **options):
    """The runs that trained for an epoch. With `stop_at`, Ctrl-C comes in the first epoch of that run."""
    seen = {}

    def note(row):
        seen[row["method"], row["seed"]] = None
        if len(seen) == stop_at:
            raise KeyboardInterrupt

    try:
        quick(data, methods, out=folder, on_epoch=note, slots=1, **options)
    except KeyboardInterrupt:
        assert stop_at
    return list(seen)


def test_an_interrupted_retraining_keeps_every_run_and_carries_on(small, tmp_path):
    every, before = trained_runs(small, tmp_path), fairjax.report(tmp_path).summary
    assert trained_runs(small, tmp_path, retrain=True, stop_at=3) == every[:3]
    columns = ["test_accuracy", "test_gap", "test_log_loss"]
    pd.testing.assert_frame_equal(fairjax.report(tmp_path).summary[columns], before[columns])
    assert trained_runs(small, tmp_path, retrain=True) == every[2:]
    assert trained_runs(small, tmp_path, retrain=True) == every  # that one had ended


def test_a_new_version_of_a_part_makes_only_its_own_results_again(small, tmp_path, monkeypatch):
    methods, fits, fit = ["rw-eo", "leace"], [], Leace.fit
    trained_runs(small, tmp_path, methods)
    monkeypatch.setattr(Leace, "fit", lambda self, model: fits.append(self) or fit(self, model))
    assert not trained_runs(small, tmp_path, methods) and not fits
    monkeypatch.setattr(Leace, "version", 1)
    assert "an earlier version of leace" in fairjax.report(tmp_path).warnings[0] and not fits
    assert not trained_runs(small, tmp_path, methods) and len(fits) == 4
    monkeypatch.setattr(Reweight, "version", 1)
    assert trained_runs(small, tmp_path, methods) == [("rw-eo", 0), ("rw-eo", 1)] and len(fits) == 4
    trained_runs(small, tmp_path, methods, retrain=True)
    assert len(fits) == 8


def test_a_stored_step_without_a_setting_means_the_value_that_it_was_fitted_with():
    from fairjax.catalog import describe_step, find_step
    from fairjax.parts.code import Code

    assert (Leace().shrink, Leace().cutoff) == (True, 0.01)
    assert find_step({"name": "leace", "values": {"by_class": True}}, Code()) == Leace(True, False, 0.0)
    assert find_step(json.loads(json.dumps(describe_step(Leace(), "leace"))), Code()) == Leace()


def test_report_clears_an_operating_point_and_a_limit(small, tmp_path):
    plain = quick(small, "thresholds").summary
    quick(replace(small, score_of=1), "thresholds", at="fpr=0.05", max_gap=0.2, out=tmp_path)
    assert run_cli("report", tmp_path, "--at", "none").status == 0
    rule = fairjax.report(tmp_path)._card.rule
    assert (rule.at, rule.max_gap) == (None, 0.2)
    cleared = fairjax.report(tmp_path, max_gap="none")
    assert cleared.summary.test_gap.equals(plain.test_gap) and cleared.command.endswith("--max-gap none")


def test_a_passing_error_of_the_system_is_not_called_damage(small, tmp_path, monkeypatch):
    quick(small, [], seeds=1, out=tmp_path)

    def exhausted(*_, **__):
        raise OSError(errno.EMFILE, os.strerror(errno.EMFILE))

    with monkeypatch.context() as patch:
        patch.setattr(np, "load", exhausted)
        failed = run_cli("report", tmp_path)
    assert failed.status == 2 and "Too many open files" in failed.err and "rows.npz" in failed.err
    assert "damaged" not in failed.err and run_cli("report", tmp_path).status == 0


@pytest.fixture
def open_umask():
    before = os.umask(0o022)
    yield
    os.umask(before)


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


@pytest.mark.skipif(os.name != "posix", reason="the modes are POSIX's")
def test_the_rows_are_for_their_owner_and_a_copy_has_none(tiny_encoder, tmp_path, monkeypatch, open_umask):
    monkeypatch.setenv("FAIRJAX_CACHE", str(tmp_path / "cache"))
    data = fairjax.load(reviews(), text="text", label="label", group="gender", encoder=tiny_encoder)
    folder = quick(data, "mask", seeds=1, out=tmp_path / "results").folder
    arrays = [*folder.glob("store/**/*.np[yz]"), *tmp_path.glob("cache/**/*.npz")]
    assert len(arrays) > 8 and {mode(path) for path in arrays} == {0o600}
    assert mode(folder / "store") == mode(tmp_path / "cache" / "embeddings") == 0o700
    (folder / "store").chmod(0o755)  # as an earlier release left it
    copy = tmp_path / "shared"
    assert run_cli("report", folder, "--out", copy).status == 0
    assert mode(folder / "store") == 0o700
    files = [path for path in copy.rglob("*") if path.is_file()]
    assert (copy / "report.html") in files and {mode(path) for path in files} == {0o644}
    assert {path.parent.name for path in files if path.suffix in (".npy", ".npz")} == {"weights"}
    assert fairjax.load_model(copy / "models" / "mask").predict(["she said good"]).shape == (1,)
    assert "already exists" in run_cli("report", folder, "--out", copy).err


@pytest.mark.parametrize("lost", ["weights/arrays.npz", "model.json", "encoder/vocab.txt"])
def test_report_writes_an_incomplete_model_again_and_keeps_its_remains(text_results, tmp_path, lost):
    folder = shutil.copytree(text_results.folder, tmp_path / "copy")
    model, texts = folder / "models" / "standard", ["she said good", "he was bad"]
    (model / lost).unlink()
    (model / "notes.txt").write_text("mine")
    fairjax.report(folder)
    expected = text_results.model("standard").predict_proba(texts)
    np.testing.assert_array_equal(fairjax.load_model(model).predict_proba(texts), expected)
    assert (model / lost).exists() and (folder / "earlier/1/models/standard/notes.txt").read_text() == "mine"
    fairjax.report(folder)
    assert not (folder / "earlier" / "2").exists()


@pytest.fixture(scope="module")
def text_results(tiny_encoder, tmp_path_factory):
    data = fairjax.load(reviews(), text="text", label="label", group="gender", encoder=tiny_encoder)
    return quick(data, [], seeds=1, out=tmp_path_factory.mktemp("text"))


def test_a_card_follows_the_latest_command(text_results, tmp_path):
    folder = shutil.copytree(text_results.folder, tmp_path / "copy")
    (card := folder / "models" / "standard" / "README.md").write_text("An outdated card.")
    fairjax.report(folder)
    assert card.read_text() == text_results.model("standard")._card and not (folder / "earlier").exists()


def test_a_pickled_model_is_its_saved_form_and_needs_no_folder(text_results, small, tmp_path):
    folder, texts = (
        shutil.copytree(text_results.model_folder("standard"), tmp_path / "model"),
        ["she said good"],
    )
    pickled = pickle.dumps(fairjax.load_model(folder))
    shutil.rmtree(folder)
    assert b"fairjax.model" not in pickled
    np.testing.assert_array_equal(
        pickle.loads(pickled).predict_proba(texts), text_results.model("standard").predict_proba(texts)
    )
    own, x = quick(small, {"own": fairjax.module(ideas.Bottleneck)}, seeds=1).model("own"), small.inputs.array
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(own)).predict_proba(x), own.predict_proba(x))

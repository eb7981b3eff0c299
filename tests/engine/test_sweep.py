"""A run's result depends on its data, recipe and seed, and on nothing about how it was scheduled."""

import errno
import signal
import subprocess
import sys

import numpy as np
import pytest
from pandas.testing import assert_frame_equal

from fairjax.system import hardware
from fairjax.train import loop as fit
from tests.engine import job
from tests.helpers import quick, run_python

pytestmark = pytest.mark.usefixtures("without_plots")

# An accelerator stacks the runs that are left in another shape, which rounds otherwise.
EXACTLY = {"atol": 1e-4} if hardware.is_accelerator() else {"check_exact": True}


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory):
    return job.run(tmp_path_factory.mktemp("undisturbed"))


def assert_same(folder, undisturbed, **tolerance):
    assert_frame_equal(job.stored_figures(folder), job.stored_figures(undisturbed.folder), **tolerance)


def test_runs_stop_at_their_own_epochs_and_keep_their_best_weights(undisturbed):
    assert undisturbed.runs.epochs_run.nunique() > 1
    for outcome in undisturbed._card.outcomes.values():
        for record in (record for seeds in outcome.records[0] for record in seeds):
            losses = [epoch["dev_loss"] for epoch in record.history]
            assert record.epoch == np.argmin(losses) + 1
            assert record.dev_loss.mean() == pytest.approx(min(losses), abs=1e-5)


def test_a_run_alone_equals_the_same_run_in_a_sweep(undisturbed, small):
    alone = quick(small, [job.Drift()], job.SETTINGS | {"lr": 3e-2}, seeds=1).runs.iloc[-1]
    runs = undisturbed.runs
    within = runs[(runs.method == "drift") & (runs.setting == alone.setting) & (runs.seed == 0)].iloc[0]
    assert_frame_equal(*(one[:"test_loss_gap"].to_frame("run") for one in (alone, within)), **EXACTLY)


def test_stacked_slots_change_nothing(undisturbed, tmp_path):
    assert_same(job.run(tmp_path, slots=3).folder, undisturbed, atol=1e-4)


def test_four_devices_change_nothing(undisturbed, tmp_path):
    printed = run_python("-m", "tests.engine.job", tmp_path, JAX_PLATFORMS="cpu", JAX_NUM_CPU_DEVICES="4")
    assert printed.split()[0] == "4"
    assert_same(tmp_path, undisturbed, atol=1e-4)


def test_a_sweep_killed_at_several_points_ends_with_identical_figures(undisturbed, tmp_path, monkeypatch):
    # While the data is stored; in mid-epoch; before an old checkpoint goes; before a new one counts.
    for point in ("replace:3", "_train:12", "rmtree:3", "rename:2"):
        killed = subprocess.run([sys.executable, "-m", "tests.engine.job", tmp_path, "--kill-at", point])
        assert killed.returncode == -signal.SIGKILL
    first_steps, start = [], fit.Fit._start

    def watched(self, run):
        active, held = start(self, run)
        first_steps.append(int(held[0].count))
        return active, held

    monkeypatch.setattr(fit.Fit, "_start", watched)
    assert_same(job.run(tmp_path).folder, undisturbed, **EXACTLY)
    assert first_steps[0] > 10, "it carried on from the checkpoint"
    assert not list(tmp_path.glob("store/checkpoints/*/*")) + list(tmp_path.rglob(".partial*"))


@pytest.mark.parametrize("error", [KeyboardInterrupt(), OSError(errno.ENOSPC, "No space left on device")])
def test_ctrl_c_or_a_full_disk_in_a_method_with_state_loses_nothing(
    undisturbed, tmp_path, monkeypatch, error
):
    def fail():
        raise error

    quick(job.data(), ["ds-eo"], job.SETTINGS, out=tmp_path)
    with monkeypatch.context() as patch, pytest.raises(type(error)):
        job.interrupt(patch.setattr, "rename:6", fail)
        job.run(tmp_path)
    assert list(tmp_path.glob("store/checkpoints/*/[0-9]*"))
    assert_same(job.run(tmp_path).folder, undisturbed, **EXACTLY)

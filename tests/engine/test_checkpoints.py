"""The last complete checkpoint can be resumed, whatever became of the one after it."""

import errno
import resource
import signal
import threading
import time
from contextlib import contextmanager

import jax.numpy as jnp
import numpy as np
import pytest

from fairjax.train.checkpoints import Checkpoints
from fairjax.train.monitor import Monitor
from tests.engine import job


def state(value):
    return [np.full((2, 3), value, jnp.bfloat16), np.int32(value), np.zeros((0, 2)), np.full(4, value > 0)]


def opened(folder):
    return Checkpoints(folder, is_void=lambda key: False)


def assert_resumes(folder, value):
    monitor, held = opened(folder).restore("run", state(0))
    assert monitor.step == value
    for found, expected in zip(held, state(value), strict=True):
        np.testing.assert_array_equal(found, expected, strict=True)


def save(checkpoints, value):
    checkpoints.save({"run": (Monitor(step=value), state(value))})


@contextmanager
def files_of_at_most(size):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@pytest.fixture
def folder(tmp_path):
    save(opened(folder := tmp_path / "new[1] *?é"), 1)
    return folder


def test_the_latest_checkpoint_alone_is_kept_with_its_types(folder):
    save(opened(folder), 2)
    assert_resumes(folder, 2)
    assert [path.name for path in folder.iterdir()] == ["2"]


def test_a_run_that_waits_for_a_slot_passes_to_the_next_checkpoint(folder):
    checkpoints = opened(folder)
    checkpoints.save({"other": (Monitor(), state(2))})
    checkpoints.clear()
    assert_resumes(folder, 1)


def test_an_unfinished_checkpoint_is_gone_before_the_sweep_goes_on(folder):
    for number in range(2000):  # a thread that deleted these in the background would still be at work
        (folder / "2.orbax-checkpoint-tmp" / str(number)).mkdir(parents=True)
    checkpoints = opened(folder)
    assert [path.name for path in folder.iterdir()] == ["1"]
    assert checkpoints.restore("run", state(0))[0].step == 1
    checkpoints.clear()
    assert not folder.exists()


def test_ctrl_c_during_a_save_lets_it_finish(folder, monkeypatch, request):
    def press():  # the pauses let the caller begin to wait, and would let it leave too early
        time.sleep(0.3)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        time.sleep(0.3)

    usual = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores the signal
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, usual))
    job.interrupt(monkeypatch.setattr, "rename:1", press)
    with pytest.raises(KeyboardInterrupt):
        save(opened(folder), 2)
    assert [path.name for path in folder.iterdir()] == ["2"]
    assert_resumes(folder, 2)


def test_a_write_that_the_system_refuses_raises_its_error_and_prints_nothing(folder, capfd, caplog):
    large = list(np.random.default_rng(0).random((4, 2**19)))
    with files_of_at_most(2**21), pytest.raises(OSError) as raised:
        opened(folder).save({"run": (Monitor(), large)})
    assert raised.value.errno == errno.EFBIG
    assert_resumes(folder, 1)
    assert not capfd.readouterr().err and not caplog.records


@pytest.mark.parametrize("damage", ["changed", "cut", "missing"])
def test_a_damaged_checkpoint_starts_its_runs_again(tmp_path, monkeypatch, damage):
    weights, said = np.arange(10_000.0), []
    opened(tmp_path / "host").save({"run": (Monitor(step=1), [weights])})
    largest = max(
        (path for path in tmp_path.rglob("*") if path.is_file()), key=lambda one: one.stat().st_size
    )
    content = bytearray(largest.read_bytes())
    content[len(content) // 2] ^= 1
    largest.write_bytes(content[:100] if damage == "cut" else content)
    if damage == "missing":
        largest.unlink()
    monkeypatch.setattr("fairjax.train.checkpoints.say", said.append)
    monitor, (held,) = opened(tmp_path / "host").restore("run", [weights * 0])
    assert monitor.step == 0 and not held.any()
    assert len(said) == 1 and "is damaged" in said[0]

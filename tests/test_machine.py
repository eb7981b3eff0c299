"""The device, the memory that a process may use, and the cache of compiled programs."""

import os
import warnings

import jax
import numpy as np
import pytest

from fairjax.system import compiled, hardware
from tests.helpers import quick

JOB = "system.slice/slurmstepd.scope/job_7"


@pytest.mark.parametrize(
    ("membership", "root", "limit", "in_use", "unlimited"),
    [
        (f"0::/{JOB}/step_0/task_0", "", "memory.max", "anon", "max"),
        (
            f"5:cpu:/\n4:memory:/{JOB}/step_0/task_0\n0::/",
            "memory",
            "memory.limit_in_bytes",
            "total_rss",
            2**63,
        ),
    ],
)
def test_free_memory_is_under_the_limit_of_a_slurm_job(
    membership, root, limit, in_use, unlimited, tmp_path, monkeypatch
):
    for path, (most, used) in {
        "": (9000, 400),
        JOB: (5000, 300),
        f"{JOB}/step_0/task_0": (unlimited, 100),
    }.items():
        (folder := tmp_path / root / path).mkdir(parents=True, exist_ok=True)
        (folder / limit).write_text(f"{most}\n")
        (folder / "memory.stat").write_text(f"{in_use} {used}\nfile 4000\n")
    (tmp_path / "cgroup").write_text(membership + "\n")
    monkeypatch.setattr(hardware, "CGROUPS", tmp_path)
    monkeypatch.setattr(hardware, "MEMBERSHIPS", tmp_path / "cgroup")
    assert hardware.free_host_bytes() == 4700
    (tmp_path / "cgroup").write_text(membership.replace(JOB, "docker/1") + "\n")  # only its root is mounted
    assert hardware.free_host_bytes() == 8600


@pytest.fixture
def programs(tmp_path, monkeypatch):
    """The folder of compiled programs, in a process whose user has given JAX no cache."""
    monkeypatch.setenv("FAIRJAX_CACHE", str(tmp_path))
    before = jax.config.jax_compilation_cache_dir
    compiled._configure({"jax_compilation_cache_dir": None})
    yield tmp_path / "compiled"
    compiled._configure({"jax_compilation_cache_dir": before})


def run_program(size=3):
    with warnings.catch_warnings(action="error"), compiled.keeping_programs():
        assert np.asarray(jax.jit(lambda x: x * 2)(np.ones(size))).sum() == 2 * size


def test_a_truncated_entry_is_replaced(programs):
    run_program()
    (entry,) = programs.glob("*lambda*-cache")
    entry.write_bytes(short := entry.read_bytes()[:-20])
    run_program()
    assert entry.read_bytes() != short
    written = entry.stat().st_mtime_ns
    run_program()
    assert entry.stat().st_mtime_ns == written


def test_the_least_recently_used_entries_make_room_even_if_they_were_written_without_a_cap(
    programs, monkeypatch
):
    run_program()
    (oldest,) = programs.glob("*lambda*-cache")
    for path in (*programs.glob("*-atime"), programs / ".checked"):
        path.unlink()
    monkeypatch.setattr(compiled, "LARGEST_CACHE", cap := int(3.5 * oldest.stat().st_size))
    for size in range(4, 9):
        run_program(size)
    sizes = [entry.stat().st_size for entry in programs.glob("*-cache")]
    assert not oldest.exists() and len(sizes) > 1 and sum(sizes) <= cap


@pytest.mark.skipif(os.name == "nt", reason="Windows has no modes")
def test_programs_are_not_kept_where_others_can_write(programs):
    programs.mkdir()
    programs.chmod(0o770)
    run_program()
    assert not list(programs.iterdir())


@pytest.mark.parametrize(
    ("files", "visible", "warns"),
    [(["nvidia0"], "0", True), (["nvidia0"], "", False), (["nvidiactl"], "0", False)],
)
def test_the_device_is_named_and_recorded_and_an_unused_card_gets_a_warning(
    files, visible, warns, small, tmp_path, monkeypatch, capsys
):
    for name in files:
        (tmp_path / name).touch()
    monkeypatch.setattr(hardware, "DEVICE_FILES", tmp_path)
    monkeypatch.setattr(hardware, "is_accelerator", lambda: False)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    monkeypatch.delenv("JAX_PLATFORMS", raising=False)
    [device], said = set(quick(small, [], progress=True).runs["device"]), capsys.readouterr().err
    assert device.endswith(jax.devices()[0].device_kind) and f"Device: {device}." in said
    assert ("NVIDIA card, but JAX is running on the CPU" in said) == warns

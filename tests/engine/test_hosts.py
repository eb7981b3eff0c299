"""Several processes on one machine stand for several hosts."""

import os
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from pandas.testing import assert_frame_equal

import fairjax
from fairjax.train.hosts import deal
from tests.engine import job
from tests.helpers import quick

pytestmark = pytest.mark.usefixtures("without_plots")


def on_two_hosts(*arguments, module="tests.engine.job"):
    """The first has one device, and the second two."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    cluster = {"JAX_COORDINATOR_ADDRESS": address, "JAX_COORDINATOR_BIND_ADDRESS": address}
    cluster |= {"JAX_NUM_PROCESSES": "2", "JAX_PLATFORMS": "cpu"}

    def host(number):
        own = {"JAX_PROCESS_ID": str(number), "JAX_NUM_CPU_DEVICES": str(number + 1)}
        command = [sys.executable, "-m", module, *arguments]
        return subprocess.run(
            command, env=os.environ | cluster | own, capture_output=True, text=True, timeout=280
        )

    with ThreadPoolExecutor() as pool:
        return list(pool.map(host, range(2)))


def test_hosts_with_unequal_devices_share_the_runs_and_change_nothing(tmp_path):
    alone, hosts = job.run(tmp_path / "alone"), on_two_hosts(tmp_path / "shared", "--distributed")
    assert [host.returncode for host in hosts] == [0, 0], [host.stderr for host in hosts]
    printed = [host.stdout.split()[-4:] for host in hosts]
    assert printed == [[devices, "2", "True", str(len(alone.runs))] for devices in "12"]
    assert_frame_equal(job.stored_figures(tmp_path / "shared"), job.stored_figures(alone.folder), atol=1e-4)


def test_every_host_resumes_from_its_own_checkpoint(tmp_path):
    hosts = on_two_hosts(tmp_path, module="tests.engine.resuming_hosts")
    assert [host.returncode for host in hosts] == [0, 0], [host.stderr for host in hosts]


def test_an_error_on_the_first_host_stops_the_other_with_its_message(tmp_path):
    first, second = on_two_hosts(tmp_path, "--distributed", "--fail-first-host")
    assert first.returncode and second.returncode
    assert "Host 0 stopped: The disk is full." in second.stderr


def test_unlike_hosts_agree_on_a_precision_and_refuse_unlike_data(tiny_encoder, tmp_path):
    hosts = on_two_hosts(tiny_encoder, tmp_path, module="tests.engine.unlike_hosts")
    assert [host.returncode for host in hosts] == [0, 0], [host.stderr for host in hosts]
    for host in hosts:
        assert "2 runs in float32" in host.stdout and "The hosts have different data" in host.stdout


def test_hosts_that_were_never_connected_are_told_how(small, tmp_path, monkeypatch):
    monkeypatch.setattr("jax.process_count", lambda: 4)  # as on a TPU pod
    with pytest.raises(fairjax.InputError, match=r"one of 4 hosts.* --distributed"):
        quick(small, [], out=tmp_path)
    assert not list(tmp_path.iterdir())


def test_runs_are_dealt_by_cost_and_by_devices():
    assert deal([9, 1, 1, 1, 3, 3], devices=[1, 1]) == [0, 1, 1, 1, 1, 1]
    assert sorted(deal([1] * 8, devices=[1, 3])) == [0] * 2 + [1] * 6

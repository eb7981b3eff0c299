import numpy as np

from experiments.bench import host
from experiments.bench.cases import SHAPES
from experiments.gpu_check import agreement
from fairjax.catalog import CATALOG
from tests.helpers import run_python


def test_it_covers_every_method_and_step():
    assert CATALOG.keys() <= set(agreement.METHODS)


def test_a_method_that_differs_from_the_cpu_is_marked():
    cpu = np.tile([0.7, 0.3], (100, 1))
    ours = {
        "same": cpu + 1e-5,
        "near": cpu + np.array([0.1, -0.1]),
        "wrong": cpu[:, ::-1],
        "broken": cpu * np.nan,
    }
    rows = agreement.verdicts(ours, dict.fromkeys(ours, cpu))
    assert [(row["check"].partition(":")[0], row["met"]) for row in rows] == [
        ("1 of 4 methods", "yes"),
        ("near", "yes"),
        ("wrong", "WRONG"),
        ("broken", "WRONG"),
    ]


def test_the_hosts_seconds_are_read_from_its_threads_clock(monkeypatch):
    ticks = iter(range(10**6))
    monkeypatch.setattr(host.time, "thread_time", lambda: next(ticks))
    seconds = host.host_seconds(SHAPES[0], 0.02, 1, "standard,leace")
    assert seconds == dict.fromkeys(host.OUTSIDE_TRAINING, 1) | {"saving": seconds["saving"]}


def test_scaled_down_on_cpu_devices_it_writes_one_table(tmp_path):
    flags = "--scale", 0.005, "--methods", "standard,leace", "--out", tmp_path / "check.md"
    devices = {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": "2"}
    printed = run_python("-m", "experiments.gpu_check", *flags, HF_HUB_OFFLINE="1", **devices)
    assert printed.strip() == (tmp_path / "check.md").read_text(encoding="utf-8").strip()
    assert printed.startswith("2 × cpu") and "2 of 2 methods" in printed
    assert printed.count("ms per run-epoch") == 6 and printed.count("Table 7 at") == 2

"""The host's own work outside training for the first paper's Table 7, which no accelerator shortens.

python -m experiments.bench.host [--scale 0.1]

The dev and test rows are of full size, and the training is cut short. fairjax is made to take a
GPU's paths, and to keep NumPy's work in the main thread. The figures are that thread's CPU time,
and so leave out its waiting for XLA.
"""

import argparse
import math
import os
import time
from dataclasses import replace
from unittest import mock

from experiments import common
from experiments.bench import cold_start
from experiments.bench.cases import SHAPES, Shape
from experiments.bench.isolation import measure

TRAINING_ROWS, SEEDS = 8_000, 5
OUTSIDE_TRAINING = ("scoring", "saving", "selecting", "reporting")


def host_seconds(shape: Shape, scale: float, seeds: int, methods: str | None = None) -> dict[str, float]:
    with (
        mock.patch("jax.default_backend", lambda: "gpu"),
        mock.patch("fairjax.system.threads.MANY_ROWS", math.inf),
        mock.patch("fairjax.system.progress.time", perf_counter=time.thread_time, monotonic=time.monotonic),
    ):
        timings = cold_start.table_7(replace(shape, rows=TRAINING_ROWS), scale, seeds, methods, {"epochs": 1})
    return {activity: timings[activity] for activity in OUTSIDE_TRAINING}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1.0, help="a share of the rows")
    scale, rows = parser.parse_args().scale, []
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    for shape in SHAPES:
        seconds = measure("host.host_seconds", shape, scale, SEEDS)
        seconds["all"] = sum(seconds.values())
        rows.append({"shape": shape.name} | {name: f"{own:.1f}" for name, own in seconds.items()})
    common.show(f"Table 7 with {SEEDS} seeds: the host's seconds outside training, on one core", rows)


if __name__ == "__main__":
    main()

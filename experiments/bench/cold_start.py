"""All 16 rows of Table 7 of "Balancing out Bias", on generated data of both full shapes, to the report.

python -m experiments.bench.cold_start [--scale 0.01]
"""

import argparse
import tempfile
import time
from typing import Any

import numpy as np

import fairjax
from experiments import common
from experiments.bench.cases import SHAPES, Shape
from experiments.bench.isolation import measure

TABLE_7 = (
    "standard,inlp,adv,dadv,ds-eo,rw-eo,gate,gate+ds-eo,gate+rw-eo,uniform-gate,soft-gate-acc,soft-gate,"
    "dadv+ds-eo,inlp+ds-eo,dadv+rw-eo,inlp+rw-eo"
)
DEV_AND_TEST = {"Moji": (8_000, 8_000), "Bios": (40_000, 99_000)}


def generated(shape: Shape, scale: float) -> "fairjax.Dataset":
    """Noise with a direction per class and one for the group, which follows the class in 80% of rows."""
    sizes = [int(scale * size) for size in (shape.rows, *DEV_AND_TEST[shape.name])]
    x, y, _ = shape.random_rows(sum(sizes))
    g = (y + (np.random.default_rng(1).random(len(y)) < 0.2)) % 2
    x[np.arange(len(y)), y] += np.log2(shape.classes)
    x[:, -1] += 2 * g - 1
    split = np.repeat(["train", "dev", "test"], sizes)
    return fairjax.load(features=x, label=y, group=g, split=split, title=f"generated, {shape.name}'s shape")


def table_7(
    shape: Shape, scale: float, seeds: int, methods: str | None = None, settings: dict[str, Any] | None = None
) -> dict[str, float]:
    """Seconds by activity."""
    settings = {"lr": 1e-3, "batch_size": shape.batch_size} | common.PAPERS_PATIENCE | (settings or {})
    settings |= {"adv.strength": 1.0} if "adv" in (methods or TABLE_7) else {}
    with tempfile.TemporaryDirectory() as out:
        data = generated(shape, scale)
        return fairjax.compare(data, methods or TABLE_7, settings=settings, seeds=seeds, out=out).timings


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1.0, help="a share of the rows, to try it on a CPU")
    parser.add_argument("--seeds", type=int, default=5)
    arguments, started = parser.parse_args(), time.perf_counter()
    for shape in SHAPES:
        timings = measure("cold_start.table_7", shape, arguments.scale, arguments.seeds)
        print(shape.name, {activity: round(seconds) for activity, seconds in timings.items()})
    print(f"Both tables took {time.perf_counter() - started:.0f} s.")


if __name__ == "__main__":
    main()

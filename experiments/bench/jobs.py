"""Whole jobs that people wait for. They use only the public API, so that any checkout can run them.

python experiments/bench/jobs.py JOB [SIZE=N ...]
"""

import json
import sys
import tempfile
import time
from typing import Any

import numpy as np
import pandas as pd

import fairjax

PAPERS = "rw-eo,ds-eo,gate+rw-eo,soft-gate,adv,dadv,inlp,dmix"
USUAL = "rw-eo,leace,thresholds,gate+rw-eo,strong+plug-in+ensemble"


def _compare(data: "fairjax.Dataset", methods: Any, **options: Any) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as out:
        return fairjax.compare(data, methods, out=out, progress=False, **options).timings


def small() -> dict[str, float]:
    """Eight of the papers' methods on 1,000 rows: nearly all fixed cost."""
    data = fairjax.generate(train=1000, dev=300, test=300)
    return _compare(data, PAPERS, seeds=3, settings={"lr": 1e-3, "adv.strength": 1.0, "epochs": 3})


def edit() -> dict[str, float]:
    """The seconds from an edit of a penalty to the new table, as in a notebook."""
    data = fairjax.generate(train=1000, dev=300, test=300)

    def table(power: int, out: str) -> "fairjax.Results":
        class Shrink(fairjax.Method):
            def penalty(self, step, batch, output):
                return 0.01 * batch.mean((output.hidden**power).sum(axis=1))

        settings = {"lr": 1e-3, "epochs": 3}
        results = fairjax.compare(
            data, ["rw-eo", Shrink()], seeds=3, settings=settings, out=out, progress=False
        )
        repr(results)
        return results

    with tempfile.TemporaryDirectory() as out:
        table(2, out)
        started, used = time.perf_counter(), time.process_time()
        timings = table(4, out).timings
        return timings | {"seconds": time.perf_counter() - started, "cpu": time.process_time() - used}


def _rows(rows: int, classes: int, groups: int, width: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Noise with a direction for each class. The group follows the class, and its first value is harder."""
    rng = np.random.default_rng(0)
    y = rng.integers(classes, size=rows)
    g = np.where(rng.random(rows) < 0.4, y, rng.integers(groups, size=rows)) % groups
    x = rng.standard_normal((rows, width), np.float32)
    x[np.arange(rows), y] += np.log(classes) + np.where(g == 0, -0.5, 0.5)
    return x, y, g


def large(rows: int = 40_000, classes: int = 28, groups: int = 2, seeds: int = 5) -> dict[str, float]:
    """Six methods with hardly any training, on as many dev and test rows as Bios has."""
    sizes = [rows // 5, rows, rows * 99 // 40]
    x, y, g = _rows(sum(sizes), classes, groups, max(classes, 64))
    data = fairjax.load(features=x, label=y, group=g, split=np.repeat(["train", "dev", "test"], sizes))
    return _compare(data, USUAL, seeds=seeds, settings={"lr": 3e-3, "epochs": 1})


def repair(rows: int = 10_000, classes: int = 200, groups: int = 2) -> dict[str, float]:
    """Thresholds for a model with many classes."""
    logits, y, g = _rows(rows, classes, groups, classes)
    scores = pd.DataFrame(np.exp(logits) / np.exp(logits).sum(axis=1, keepdims=True))
    with tempfile.TemporaryDirectory() as out:
        return fairjax.repair(label=y, score=scores, group=g, out=out, progress=False).timings


if __name__ == "__main__":
    job, *sizes = sys.argv[1:]
    timings = globals()[job](**{name: int(size) for name, size in (one.split("=") for one in sizes)})
    print(json.dumps(timings))

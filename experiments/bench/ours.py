"""fairjax, through the same `compare` as any other use, and the machine's bare rates."""

import itertools
import os
import resource
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd

import fairjax
from experiments.bench.cases import DROPOUT, MAX_LENGTH, TUNING_BATCH, Job

HELD_OUT = 1024


def _best_seconds(work: Callable[[], jax.Array], repeats: int = 8) -> float:
    def once() -> float:
        started = time.perf_counter()
        work().block_until_ready()
        return time.perf_counter() - started

    return min(once() for _ in range(repeats))


def device() -> tuple[str, str, int]:
    return jax.default_backend(), jax.devices()[0].device_kind, jax.local_device_count()


def has_bfloat16() -> bool:
    """Whether its products are clearly the faster."""
    return machine("bfloat16")["flops"] > 1.2 * machine("float32")["flops"]


def machine(precision: str) -> dict[str, float]:
    """Operations per second in a large square product, and bytes per second in a large update."""
    size = 2048 if jax.default_backend() == "cpu" else 8192
    square = jax.random.normal(jax.random.key(0), (size, size), precision)
    # A CPU uses its bfloat16 instructions only for a result in float32.
    matmul = jax.jit(partial(jnp.matmul, preferred_element_type=jnp.float32))
    add, held = jax.jit(lambda x: x + 1, donate_argnums=0), [jnp.zeros(16 * size**2)]

    def stream() -> jax.Array:
        held[0] = add(held[0])
        return held[0]

    flops = 2 * size**3 / _best_seconds(lambda: matmul(square, square))
    return {"flops": flops, "bandwidth": 2 * held[0].nbytes / _best_seconds(stream)}


def _peak_bytes() -> float:
    if stats := jax.local_devices()[0].memory_stats():
        return stats["peak_bytes_in_use"]
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def train(job: Job, method: str) -> dict[str, float]:
    x, y, g = job.shape.random_rows(job.shape.rows + 2 * HELD_OUT)
    split = np.repeat(["train", "dev", "test"], [job.shape.rows, HELD_OUT, HELD_OUT])
    settings = {
        "lr": np.linspace(1e-4, 1e-3, job.settings),
        "dropout": DROPOUT,
        "batch_size": job.shape.batch_size,
        "epochs": job.epochs,
        "patience": job.epochs,
        "precision": job.precision,
    }
    settings |= {"dadv": {"adv.strength": 1.0}, "dmix": {"dmix.threshold": 0.5}}.get(method, {})
    # The method takes the place of the standard row, so that nothing else is trained.
    data = fairjax.load(features=x, label=y, group=g, split=split)
    ends: list[tuple[float, int]] = []

    def note(epoch: dict[str, Any]) -> None:
        ends.append((time.perf_counter(), epoch["epoch"]))

    options = {"settings": settings, "seeds": job.seeds, "progress": False, "on_epoch": note}
    results = fairjax.compare(data, {"standard": method}, **options)
    # All the time that passes, but for the first epoch, in which the baselines warm up too.
    later = [now - before for (before, _), (now, epoch) in itertools.pairwise(ends) if epoch > 1]
    return {
        "seconds": sum(later) / len(later),
        "compile": results.timings["compiling"],
        "memory": _peak_bytes(),
    }


def in_both_precisions(job: Job) -> dict[str, float]:
    """The standard model's seconds per run-epoch."""
    return {one: train(replace(job, precision=one), "standard")["seconds"] for one in ("float32", "bfloat16")}


def encode(encoder: str, texts: list[str], precision: str) -> float:
    """Seconds, with empty caches."""
    with tempfile.TemporaryDirectory() as os.environ["FAIRJAX_CACHE"]:
        started = time.perf_counter()
        fairjax.embed(texts, encoder, max_length=MAX_LENGTH, encoder_precision=precision)
        return time.perf_counter() - started


def fine_tune(encoder: str, table: pd.DataFrame, layers: int, epochs: int) -> dict[str, float]:
    started, columns = time.perf_counter(), {name: name for name in table}
    data = fairjax.load(table, **columns, encoder=encoder, max_length=MAX_LENGTH, finetune=True)
    settings = {"finetune.layers": layers, "epochs": epochs, "stop_on": "last", "batch_size": TUNING_BATCH}
    results = fairjax.compare(data, [], settings=settings, seeds=1, progress=False)
    figures = {"accuracy": results.summary["test_accuracy"].item(), "compile": results.timings["compiling"]}
    return figures | {"seconds": time.perf_counter() - started}

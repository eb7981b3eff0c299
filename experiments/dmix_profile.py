"""Where a training step of `dmix` spends its time, at Moji's shape: the profile in docs/speed.md.

It times three steps that each add one thing to the last, and reports the differences. They go through
`compare`, as in the benchmark: `stepper` compiles another program, whose parts cost differently.
"""

import argparse
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import jax.numpy as jnp
import numpy as np

import fairjax
from experiments import common
from experiments.bench.cases import DROPOUT, SHAPES, WIDTH, Shape
from experiments.bench.isolation import in_rounds

SHAPE = SHAPES[0]
BATCHES, EPOCHS, HELD_OUT = 4, 4, 64
# A small pool finds the partners sooner, and leaves the step as it is.
DMIX = {"dmix.threshold": 0.5, "dmix.pool": 64}
STEPS: dict[str, tuple[str, dict[str, Any]]] = {
    "standard": ("standard", {}),
    "fixed": ("dmix", DMIX | {"dmix.learn": False}),
    "learnt": ("dmix", DMIX),
}


def step_seconds(data: fairjax.Dataset, method: str, settings: dict[str, Any]) -> float:
    # The method takes the place of the standard row, so that nothing else is trained.
    results = fairjax.compare(data, {"standard": method}, settings=settings, seeds=1, progress=False)
    return results.timings["training"] / (EPOCHS * BATCHES)


def product_seconds(shape: Shape) -> float:
    """The bare product that carries the gradient from the first layer to the inputs."""
    slopes, kernel = jnp.ones((shape.batch_size, WIDTH)), jnp.ones((WIDTH, shape.inputs))
    (slopes @ kernel).block_until_ready()
    started = time.perf_counter()
    for _ in range(BATCHES):
        (slopes @ kernel).block_until_ready()
    return (time.perf_counter() - started) / BATCHES


def cases(shape: Shape) -> dict[str, Callable[[], float]]:
    rows = BATCHES * shape.batch_size
    x, y, g = shape.random_rows(rows + 2 * HELD_OUT)
    split = np.repeat(["train", "dev", "test"], [rows, HELD_OUT, HELD_OUT])
    data = fairjax.load(features=x, label=y, group=g, split=split)
    shared = {"lr": 1e-3, "dropout": DROPOUT, "batch_size": shape.batch_size, "epochs": EPOCHS}
    steps = {name: partial(step_seconds, data, method, shared | own) for name, (method, own) in STEPS.items()}
    return {**steps, "product": partial(product_seconds, shape)}


def shares(seconds: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Each part's share of the `dmix` step of the same round."""
    parts = {
        "the step of `standard`": seconds["standard"],
        "fetching and mixing the partners": seconds["fixed"] - seconds["standard"],
        "learning the ratios: the product for the inputs' gradient": seconds["product"],
        "learning the ratios: the rest": seconds["learnt"] - seconds["fixed"] - seconds["product"],
    }
    return {part: taken / seconds["learnt"] for part, taken in parts.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5, help="each figure is the median of this many")
    rounds = max(parser.parse_args().rounds, 1)
    seconds = {name: np.array(taken) for name, taken in in_rounds(rounds, cases(SHAPE)).items()}
    rows = [
        {
            "part": part,
            "share of a step, %": f"{100 * np.median(share):z.0f}",
            "range over rounds": f"{100 * share.min():z.0f} to {100 * share.max():z.0f}",
        }
        for part, share in shares(seconds).items()
    ]
    learnt, fixed = (np.median(seconds[name] / seconds["standard"]) for name in ("learnt", "fixed"))
    note = f"A step takes {learnt:.1f} times as long as standard's, and {fixed:.1f} with dmix.learn=false."
    common.show(f"A step of dmix at {SHAPE.name}'s shape", rows, [note])


if __name__ == "__main__":
    common.run(main)

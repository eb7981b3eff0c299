"""Estimate what training costs on a GPU, from the kernels that XLA compiles for it.

make gpu-estimate [ARGS="moji/gate/float32 --kernels"]
"""

import argparse
import json
import math
from pathlib import Path
from typing import Any

import flax.linen as nn
import jax
import numpy as np

import fairjax
from experiments.bench.cases import SHAPES
from experiments.gpu_estimate import compiler, cost

SEEDS, SETTINGS, BATCHES = 5, 16, 13
CASES = [
    *(f"{shape}/standard/{precision}" for precision in ("float32", "bfloat16") for shape in ("moji", "bios")),
    *(f"moji/{method}/float32" for method in ("gate", "dadv", "dmix", "module")),
]
ONE_SETTING = {"dadv": {"adv.strength": 1.0}, "dmix": {"dmix.threshold": 0.5}}


class UsersMLP(nn.Module):
    """The default network, as a user would write it with Flax's own layers."""

    @nn.compact
    def __call__(self, x: jax.Array, train: bool) -> jax.Array:
        return nn.tanh(nn.Dense(300)(nn.tanh(nn.Dense(300)(x))))


class Compiled(BaseException):
    """Ends a comparison before it trains."""


def training_program(case: str) -> jax.stages.Compiled:
    """Return the H100's program for 80 runs of a case such as `moji/standard/float32`."""
    name, method, precision = case.split("/")
    [shape] = (one for one in SHAPES if one.name.lower() == name)
    x, y, g = shape.random_rows(BATCHES * shape.batch_size)
    settings = {"lr": np.geomspace(1e-4, 1e-2, SETTINGS), "batch_size": shape.batch_size}
    settings |= {"precision": precision} | ONE_SETTING.get(method, {})

    def stop(_: str, program: jax.stages.Compiled) -> None:
        raise Compiled(program)

    data, methods = (
        fairjax.load(features=x, label=y, group=g),
        fairjax.module(UsersMLP()) if method == "module" else method,
    )
    try:
        with compiler.watching(stop, "train_block".__eq__):
            options = {"seeds": SEEDS, "slots": SEEDS * SETTINGS, "progress": False}
            fairjax.compare(data, {"standard": methods}, settings=settings, **options)
    except Compiled as stopped:
        return stopped.args[0]
    raise RuntimeError("The comparison compiled no training program.")


def estimate(case: str, lists_kernels: bool) -> dict[str, Any]:
    program = training_program(case)
    kernels = cost.step_kernels(program.as_text())
    [shape] = (one for one in SHAPES if case.startswith(one.name.lower()))
    ms = 1e3 * math.ceil(shape.rows / shape.batch_size) / (SEEDS * SETTINGS)
    for one in sorted(kernels, key=lambda one: -one.seconds) if lists_kernels else ():
        sizes = f"{one.nbytes / 1e6:6.0f} MB {one.flops / 1e9:4.0f} GFLOP"
        print(f"{ms * one.seconds:7.3f} ms {sizes}  {one.name:32} {one.result:.90}")
    return {
        "ms_per_run_epoch": round(ms * sum(one.seconds for one in kernels), 2),
        "products_ms": round(ms * sum(one.seconds for one in kernels if one.flops), 2),
        "kernels": len(kernels),
        "gb_per_step": round(sum(one.nbytes for one in kernels) / 1e9, 2),
        "scratch_gb": round(program.memory_analysis().temp_size_in_bytes / 1e9, 2),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("cases", nargs="*", default=CASES, metavar="SHAPE/METHOD/PRECISION")
    parser.add_argument("--kernels", action="store_true", help="list each case's kernels, the slowest first")
    parser.add_argument("--out", type=Path, default=Path("results/gpu-estimate.json"))
    arguments = parser.parse_args()
    compiler.install()
    found = {}
    for case in arguments.cases:
        found[case] = estimate(case, arguments.kernels)
        print(case, json.dumps(found[case]), flush=True)
    arguments.out.parent.mkdir(parents=True, exist_ok=True)
    arguments.out.write_text(json.dumps(found, indent=2) + "\n")


if __name__ == "__main__":
    main()

"""Check the accelerator against the CPU, measure it, and write one table. It needs no network.

The status is 1 if a result is wrong. A missed target of speed only shows in the table.
"""

import argparse
import sys
import time
from collections.abc import Iterator
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

from experiments import common
from experiments.bench.cases import SHAPES, Job
from experiments.bench.isolation import measure
from experiments.gpu_check import agreement
from experiments.gpu_check.agreement import WRONG, row

# Times the speed of hand-batched PyTorch in tf32, and seconds.
TARGETS, COLD_START = {"float32": 2, "bfloat16": 3}, 300
PARTS = ("agreement", "speed", "cold-start")


def speed(scale: float) -> Iterator[dict[str, str]]:
    seeds, settings = (5, 16) if scale == 1 else (2, 2)
    for shape in SHAPES:
        job = Job(replace(shape, rows=round(scale * shape.rows)), seeds, settings, 4, "float32")
        peer = measure("baselines.hand_batched", job) if find_spec("torch") else None
        title = f"{shape.name}'s shape, {job.runs} runs, ms per run-epoch"
        yield row(f"{title}: hand-batched PyTorch", f"{1e3 * peer:.3g}" if peer else "torch is not installed")
        for precision, seconds in measure("ours.in_both_precisions", job).items():
            figure, target = f"{1e3 * seconds:.3g}", TARGETS[precision]
            if peer:
                met = "yes" if peer / seconds >= target else "no"
                yield row(f"{title}: {precision}", f"{figure}, × {peer / seconds:.2f}", f"× {target}", met)
            else:
                yield row(f"{title}: {precision}", figure)


def cold_start(scale: float, methods: str | None) -> Iterator[dict[str, str]]:
    started = time.perf_counter()
    for shape in SHAPES:
        timings = measure("cold_start.table_7", shape, scale, 5 if scale == 1 else 2, methods)
        parts = ", ".join(f"{activity} {seconds:.0f}" for activity, seconds in timings.items())
        yield row(f"Table 7 at {shape.name}'s shape, seconds", parts)
    seconds = time.perf_counter() - started
    met = "yes" if seconds <= COLD_START else "no"
    yield row("Both from a cold start, seconds", f"{seconds:.0f}", f"at most {COLD_START}", met)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--scale", type=float, default=1.0, help="a share of the rows, to try it on a CPU")
    parser.add_argument("--methods", help="such as standard,inlp, in place of all and of Table 7's")
    parser.add_argument("--out", type=Path, default=Path("results/gpu-check.md"))
    arguments, started = parser.parse_args(), time.perf_counter()
    platform, kind, count = measure("ours.device")
    if platform == "cpu" and arguments.scale == 1:
        parser.error("JAX finds no accelerator. Install fairjax[cuda], or try the CPU with --scale 0.01.")
    methods = arguments.methods.split(",") if arguments.methods else agreement.METHODS
    parts = {
        "agreement": lambda: agreement.check(methods),
        "speed": lambda: speed(arguments.scale),
        "cold-start": lambda: cold_start(arguments.scale, arguments.methods),
    }
    rows = []
    arguments.out.parent.mkdir(parents=True, exist_ok=True)
    for name in arguments.only:
        print(f"{name}, after {time.perf_counter() - started:.0f} s", file=sys.stderr, flush=True)
        for one in parts[name]():
            rows.append(one)
            title = f"{count} × {kind}, in {time.perf_counter() - started:.0f} s"
            arguments.out.write_text(f"{title}\n\n{common.markdown(rows)}\n", encoding="utf-8")
    print(arguments.out.read_text(encoding="utf-8"))
    sys.exit(any(one["met"] == WRONG for one in rows))


if __name__ == "__main__":
    main()

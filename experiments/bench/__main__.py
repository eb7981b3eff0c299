"""Measure fairjax beside the machine's limits and beside PyTorch, and print Markdown tables."""

import argparse
import multiprocessing
from dataclasses import replace
from functools import partial
from statistics import median

from experiments.bench import encoder
from experiments.bench.cases import SHAPES, Job, bytes_per_epoch, flops_per_epoch
from experiments.bench.isolation import in_rounds, measure

METHODS = ("standard", "gate", "dadv", "dmix")
BASELINES = {"PyTorch, plain loop": "baselines.plain_loop", "PyTorch, hand-batched": "baselines.hand_batched"}


def training_table(job: Job, methods: list[str], rounds: int) -> None:
    cases = {"machine": partial(measure, "ours.machine", job.precision)}
    cases |= {name: partial(measure, function, job) for name, function in BASELINES.items()}
    cases |= {method: partial(measure, "ours.train", job, method) for method in methods}
    taken = in_rounds(rounds, cases)

    def middle(name: str, figure: str) -> float:
        return median(one[figure] for one in taken[name])

    flops, bandwidth = middle("machine", "flops"), middle("machine", "bandwidth")
    shape, baselines = job.shape, [median(taken[name]) for name in BASELINES]
    print(f"\n{shape.name}: {shape.rows:,} rows, {job.runs} runs of {job.epochs} epochs, {job.precision}.")
    print(f"Bare matmul {flops / 1e9:,.0f} GFLOP/s, memory {bandwidth / 1e9:,.0f} GB/s.\n")
    print(
        "| case | ms per run-epoch | floor, ms | floor ÷ time | × plain | × batched | compile, s | peak GB |"
    )
    print("| --- |" + " ---: |" * 7)
    for name in [*BASELINES, *methods]:
        method, ours = (name, True) if name in methods else ("standard", False)
        seconds = middle(name, "seconds") if ours else median(taken[name])
        floor = max(flops_per_epoch(shape, method) / flops, bytes_per_epoch(shape, method) / bandwidth)
        cells = [name, f"{1e3 * seconds:.4g}", f"{1e3 * floor:.4g}", f"{floor / seconds:.2f}"]
        cells += [f"{baseline / seconds:.2f}" if method == "standard" else "" for baseline in baselines]
        cells += (
            [f"{middle(name, 'compile'):.1f}", f"{middle(name, 'memory') / 1e9:.1f}"] if ours else ["", ""]
        )
        print("| " + " | ".join(cells) + " |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=[*METHODS, "encoder"], default=[*METHODS, "encoder"])
    parser.add_argument("--rounds", type=int, default=3, help="each figure is the median of this many")
    arguments = parser.parse_args()
    platform, kind, count = measure("ours.device")
    on_cpu = platform == "cpu"
    print(f"{count} × {kind}, with {multiprocessing.cpu_count()} CPU cores.")
    if methods := [method for method in METHODS if method in arguments.only]:
        for shape in SHAPES:
            if on_cpu:
                training_table(
                    Job(replace(shape, rows=20_480), 2, 1, 3, "float32"), methods, arguments.rounds
                )
            for precision in () if on_cpu else ("float32", "bfloat16"):
                training_table(Job(shape, 5, 16, 5, precision), methods, arguments.rounds)
    if "encoder" in arguments.only:
        encoder.table(encoder.generated(10_000 if on_cpu else 200_000), 1)


if __name__ == "__main__":
    main()

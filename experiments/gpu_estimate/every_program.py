"""Compile every method's training, scoring and post-hoc programs for an H100, at a small size.

make gpu-compile [ARGS="dadv inlp"]

The comparisons run on the CPU, by a GPU's paths. The status is 1 if a program does not compile, or if a
training step has a loop that reports to the host.
"""

import multiprocessing
import os
import sys
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor

import jax

from experiments.gpu_estimate import compiler, cost


def compiled(methods: Sequence[str]) -> Counter[str]:
    """Return how many programs of each name were compiled."""
    compiler.install()
    from experiments.gpu_check.agreement import probabilities

    names: Counter[str] = Counter()

    def check(name: str, program: jax.stages.Compiled) -> None:
        names[name] += 1
        if name in ("train_block", "tally_dev") and (loops := cost.reporting_loops(program.as_text())):
            raise RuntimeError(f"{name} has loops that report to the host: {loops}")

    with compiler.watching(check):
        probabilities(methods, on_cpu=True)
    return names


def main() -> None:
    from experiments.gpu_check.agreement import METHODS

    methods = sys.argv[1:] or METHODS
    shards = min(os.cpu_count() or 1, len(methods), 4)
    with ProcessPoolExecutor(shards, multiprocessing.get_context("spawn")) as pool:
        names = sum(pool.map(compiled, [methods[n::shards] for n in range(shards)]), Counter())
    listed = ", ".join(f"{count} {name}" for name, count in names.most_common())
    print(f"{names.total()} programs of {len(methods)} methods compile for an H100: {listed}.")


if __name__ == "__main__":
    main()

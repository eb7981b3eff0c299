"""Time the gate's training and compiling as the number of groups grows.

python -m experiments.bench.many_groups
"""

import argparse
from functools import partial
from statistics import median

import numpy as np

import fairjax
from experiments import common
from experiments.bench.isolation import in_rounds, measure

GROUPS, BATCH, STEPS, EPOCHS = (2, 16, 32), 512, 50, 3


def gate_timings(groups: int) -> dict[str, float]:
    """Train one gated model on random rows, and return the seconds by activity."""
    rng, rows = np.random.default_rng(0), BATCH * STEPS
    split = np.repeat(["train", "dev", "test"], [rows, BATCH, BATCH])
    x, y = rng.standard_normal((len(split), 768), np.float32), rng.integers(2, size=len(split))
    names = np.char.add("group ", rng.integers(groups, size=len(split)).astype(str))
    data = fairjax.load(features=x, label=y, group=names, split=split)
    settings = {"lr": 1e-3, "batch_size": BATCH, "epochs": EPOCHS}
    return fairjax.compare(data, {"standard": "gate"}, settings=settings, seeds=1, progress=False).timings


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3, help="each time is the median of this many")
    cases = {str(groups): partial(measure, "many_groups.gate_timings", groups) for groups in GROUPS}
    rows = [
        {"groups": groups}
        | {f"{key}, s": f"{median(one[key] for one in rounds):.1f}" for key in ("training", "compiling")}
        for groups, rounds in in_rounds(parser.parse_args().rounds, cases).items()
    ]
    common.show(f"The gate, {EPOCHS * STEPS} steps of {BATCH} rows", rows)


if __name__ == "__main__":
    common.run(main)

"""This version beside 0.1.0, with empty caches: a whole command, and the gate as its groups grow.

python -m experiments.bench.release CHECKOUT [-- DATA --text text --label y --group g]

CHECKOUT is a folder with commit be6af58. What follows `--` goes to `fairjax compare` as it is.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import numpy as np
import pandas as pd

import fairjax

HERE = Path(__file__).parents[2]
FIVE_METHODS = "standard,rw-eo,leace,thresholds,gate+rw-eo"
GROUPS, BATCH, STEPS, EPOCHS = (2, 16, 32), 512, 50, 3


def run_in(checkout: Path, *arguments: str) -> str:
    with tempfile.TemporaryDirectory() as cache:
        own = {"PYTHONPATH": str(checkout), "FAIRJAX_CACHE": cache, "JAX_COMPILATION_CACHE_DIR": cache}
        return subprocess.check_output([sys.executable, "-P", *arguments], env=os.environ | own, text=True)


def gate_timings(groups: int) -> dict[str, float]:
    """Runs under either version."""
    rng, rows = np.random.default_rng(0), BATCH * STEPS
    split = np.repeat(["train", "dev", "test"], [rows, BATCH, BATCH])
    x, y = rng.standard_normal((len(split), 768), np.float32), rng.integers(2, size=len(split))
    names = np.char.add("group ", rng.integers(groups, size=len(split)).astype(str))
    data = fairjax.load(features=x, label=y, group=names, split=split)
    settings = {"lr": 1e-3, "batch_size": BATCH, "epochs": EPOCHS}
    return fairjax.compare(data, {"standard": "gate"}, settings=settings, seeds=1, progress=False).timings


def gate_rows(versions: dict[str, Path], rounds: int) -> list[dict[str, object]]:
    rows: list[dict[str, object]] = []
    for groups in GROUPS:
        script = (
            f"import json, runpy; print(json.dumps(runpy.run_path({__file__!r})['gate_timings']({groups})))"
        )
        taken = [[json.loads(run_in(one, "-c", script)) for one in versions.values()] for _ in range(rounds)]
        rows.append({"groups": groups})
        for activity in ("training", "compiling"):
            old, new = (median(one[activity] for one in own) for own in zip(*taken, strict=True))
            rows[-1] |= {f"{activity}, s": f"{old:.1f} → {new:.1f}", f"× in {activity}": f"{old / new:.2f}"}
    return rows


def whole_command(checkout: Path, flags: list[str]) -> tuple[dict[str, float], pd.DataFrame]:
    """Seconds by activity, and the results."""
    with tempfile.TemporaryDirectory() as scratch:
        out, started = Path(scratch) / "out", time.perf_counter()
        run_in(checkout, "-m", "fairjax", "compare", *flags, "--methods", FIVE_METHODS, "--out", str(out))
        whole = time.perf_counter() - started
        seconds = json.loads((out / "store/timings.json").read_text())
        return seconds | {"all": whole}, pd.read_csv(out / "summary.csv")


def command_rows(versions: dict[str, Path], flags: list[str], rounds: int) -> list[dict[str, object]]:
    taken = [[whole_command(checkout, flags) for checkout in versions.values()] for _ in range(rounds)]
    columns, seconds = {}, {}
    for name, own in zip(versions, zip(*taken, strict=True), strict=True):
        timings, summaries = zip(*own, strict=True)
        seconds[name] = pd.DataFrame(timings)
        columns[name] = {f"{key}, s": f"{value:.0f}" for key, value in seconds[name].median().items()} | {
            f"`{row.method}`, accuracy / GAP %": f"{100 * row.test_accuracy:.1f} / {100 * row.test_gap:.1f}"
            for row in summaries[0].itertuples()
        }
        ratios = seconds[name]["all"] / seconds["0.1.0"]["all"]
        columns[name]["÷ 0.1.0 in each round"] = ", ".join(f"{ratio:.2f}" for ratio in ratios)
    return pd.DataFrame(columns).reset_index(names="").to_dict("records")


def main() -> None:
    from experiments import common  # not at the top, which 0.1.0 runs too

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout", type=Path)
    parser.add_argument("flags", nargs="*", help="of the command to time; without them the gate is timed")
    parser.add_argument("--rounds", type=int, default=3, help="each figure is the median of this many")
    given = parser.parse_args()
    versions = {"0.1.0": given.checkout.resolve(), "now": HERE}
    if given.flags:
        rows = command_rows(versions, given.flags, given.rounds)
        common.show("The five methods of 0.1.0, from a cold start", rows)
    else:
        common.show(f"The gate, {EPOCHS * STEPS} steps of {BATCH} rows", gate_rows(versions, given.rounds))


if __name__ == "__main__":
    main()

"""What people wait for outside training: the fixed cost, and tuning and reporting at real size.

python -m experiments.bench.waiting [PART ...] [--against CHECKOUT]

Each job is a process of its own, and its CPU time includes the imports. With another checkout of fairjax,
the two take turns.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from experiments import common

JOBS = Path(__file__).with_name("jobs.py")
USUAL_SIZES = {"rows": 40_000, "classes": 28, "groups": 2}
Cost = dict[str, float]


def cost(checkout: Path, cache: str, *job: str) -> Cost:
    environment = os.environ | {"PYTHONPATH": str(checkout), "FAIRJAX_CACHE": cache}
    started = time.perf_counter()
    with subprocess.Popen([sys.executable, JOBS, *job], env=environment, stdout=subprocess.PIPE) as process:
        timings, (_, status, usage) = process.stdout.read(), os.wait4(process.pid, 0)
    if status:
        sys.exit(f"The job {' '.join(job)} failed under {checkout}.")
    whole = {"seconds": time.perf_counter() - started, "cpu": usage.ru_utime + usage.ru_stime}
    return (
        whole
        | {"peak GB": usage.ru_maxrss / (1e9 if sys.platform == "darwin" else 1e6)}
        | json.loads(timings)
    )


def costs(part: str, checkout: Path) -> Iterator[tuple[str, Cost]]:
    with tempfile.TemporaryDirectory() as cache:
        if part == "small":
            yield "small, cold", cost(checkout, cache, part)
            yield "small, warm", cost(checkout, cache, part)
        elif part == "growth":
            yield "large, one seed", cost(checkout, cache, "large", "seeds=1")
            for name, size in USUAL_SIZES.items():
                yield f"10 × the {name}", cost(checkout, cache, "large", "seeds=1", f"{name}={10 * size}")
        else:
            yield part, cost(checkout, cache, part)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parts = ["small", "edit", "large", "repair", "growth"]
    parser.add_argument("parts", nargs="*", default=parts, help=", ".join(parts))
    parser.add_argument("--against", type=Path, help="another checkout, to compare CPU times with")
    parser.add_argument("--rounds", type=int, default=1, help="report the median of so many")
    arguments = parser.parse_args()
    checkouts = [JOBS.parents[2], *filter(None, [arguments.against])]
    for part in arguments.parts:
        taken: dict[str, dict[Path, list[Cost]]] = {}
        for checkout in checkouts * arguments.rounds:
            for name, one in costs(part, checkout):
                taken.setdefault(name, {}).setdefault(checkout, []).append(one)
        rows = []
        for name, by_checkout in taken.items():
            ours, *others = by_checkout.values()
            row = {key: f"{statistics.median(one.get(key, 0) for one in ours):.1f}" for key in ours[0]}
            for theirs in others:
                row["other's cpu"] = f"{statistics.median(one['cpu'] for one in theirs):.1f}"
                row["÷ other, by round"] = " ".join(
                    f"{a['cpu'] / b['cpu']:.2f}" for a, b in zip(ours, theirs, strict=True)
                )
            rows.append({"job": name} | row)
        common.show(part, rows)
        sys.stdout.flush()


if __name__ == "__main__":
    main()

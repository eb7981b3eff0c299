"""How often the default comparison claims a gain that is not there, on generated data.

The group has nothing to do with the features or the class, so every model's true GAP is 0, unless it reads
the group. Each model's true accuracy comes from many fresh rows.
"""

import argparse

import numpy as np

import fairjax
from experiments import common

SETTINGS = {"width": 8, "depth": 1, "lr": 0.03, "epochs": 4}
SIZES = {"train": 1000, "dev": 400, "test": 1000}
FRESH = 50_000


def draw(rng: np.random.Generator, size: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    y, g = rng.integers(2, size=size), 1 * (rng.random(size) < 0.3)
    return rng.normal(size=(size, 4)) + np.outer(2 * y - 1, [0.7, 0, 0, 0]), y, g


def false_claims(rng: np.random.Generator, seeds: int) -> dict[str, bool]:
    x, y, g = draw(rng, sum(SIZES.values()))
    data = fairjax.load(features=x, label=y, group=g, split=np.repeat(list(SIZES), list(SIZES.values())))
    results = fairjax.compare(data, settings=SETTINGS, seeds=seeds, progress=False)
    summary, (x, y, g) = results.summary.set_index("method"), draw(rng, FRESH)

    def accuracy(method: str) -> float:
        return np.mean([results.model(method, seed).predict(x, group=g) == y for seed in range(seeds)])

    false = set(summary.index[summary["gap_verdict"] == "lower"])
    more_accurate = summary.index[summary["accuracy_verdict"] == "higher"]
    false |= {method for method in more_accurate if accuracy(method) <= accuracy("standard")}
    of_the_group = "The gain in" in " ".join(repr(results).split())
    return {
        "for the recommended method": results.recommended in false,
        "for any method": bool(false),
        "from knowing the group": of_the_group,
        "anywhere in the report": bool(false) or of_the_group,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--trials", type=int, default=200)
    parser.add_argument("--seeds", type=int, default=3)
    arguments, rng = parser.parse_args(), np.random.default_rng(0)
    trials = [false_claims(rng, arguments.seeds) for _ in range(arguments.trials)]
    rows = [
        {
            "a false gain is claimed": claim,
            "% of reports": common.percent(np.mean([one[claim] for one in trials])),
        }
        for claim in trials[0]
    ]
    common.show(f"{len(trials)} generated data sets", rows)


if __name__ == "__main__":
    common.run(main)

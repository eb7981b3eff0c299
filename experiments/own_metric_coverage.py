"""How often the 95% interval of a user's own metric covers the trained model's true value."""

import argparse

import numpy as np

import fairjax
from experiments import common

SETTINGS = {"depth": 0, "lr": 0.05, "epochs": 3}
SIZES = {"train": 600, "dev": 200, "test": 1000}


def mean_loss(y: np.ndarray, probabilities: np.ndarray, group: np.ndarray) -> float:
    return -np.log(probabilities[np.arange(len(y)), y]).mean()


def worst_cell_error(y: np.ndarray, probabilities: np.ndarray, group: np.ndarray) -> float:
    cells = 2 * y + group
    return (np.bincount(cells, probabilities.argmax(axis=1) != y) / np.bincount(cells)).max()


METRICS = {"mean_loss": mean_loss, "worst_cell_error": worst_cell_error}


def draw(rng: np.random.Generator, size: int, skew: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    y = np.arange(size) % 2
    g = np.where(np.arange(size) // 2 % 10 < 10 * skew, y, 1 - y)
    return rng.normal(size=(size, 2)) + np.stack([0.7 * (2 * y - 1), 2 * g - 1], axis=1), y, g


def covered(rng: np.random.Generator) -> dict[tuple[str, str], bool]:
    """For a biased model, and for a fair one, whose cells are so alike that their maximum is skewed."""
    x, y, g = map(np.concatenate, zip(draw(rng, 600, 0.8), draw(rng, 1200, 0.5), strict=True))
    data = fairjax.load(features=x, label=y, group=g, split=np.repeat(list(SIZES), list(SIZES.values())))
    results = fairjax.compare(data, ["rw-eo"], settings=SETTINGS, seeds=1, metrics=METRICS, progress=False)
    x, y, g = draw(rng, 100_000, 0.5)
    found = {}
    for row in results.summary.to_dict("records"):
        chances = results.model(row["method"]).predict_proba(x)
        for name, metric in METRICS.items():
            found[row["method"], name] = (
                row[f"test_{name}_low"] <= metric(y, chances, g) <= row[f"test_{name}_high"]
            )
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=200)
    rng = np.random.default_rng(0)
    trials = [covered(rng) for _ in range(parser.parse_args().trials)]
    rows = [
        {
            "method": key[0],
            "metric": key[1],
            "covered %": common.percent(np.mean([one[key] for one in trials])),
        }
        for key in trials[0]
    ]
    common.show(f"{len(trials)} generated data sets", rows)


if __name__ == "__main__":
    common.run(main)

"""How often `fairjax.metrics.intervals` covers the truth, on generated predictions whose truth is known.

    python -m experiments.coverage [--trials 400] [--only WORD]

Each row has a difficulty that all models share, and each run adds noise of its own. A run gets a
row right when the sum is below the threshold that gives the run's true recall in that cell.
"""

import argparse
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from experiments import common
from fairjax import metrics

SHARED = 0.7  # of the variance that decides whether a row is right; the rest is the run's own
WITHIN_AUTHOR = 0.5  # of the variance of the difficulty
BIOS_CELLS = np.array([[166, 309], [467, 45], [223, 200], [432, 260], [59, 338]])
SKEWED_CELLS = np.geomspace([600, 300], [40, 5], 28).round().astype(int)
FALLING_CELLS = np.geomspace([600, 20], [20, 600], 6).round().astype(int).T
HEADINGS = {
    "accuracy": "covers accuracy",
    "gap": "covers GAP",
    "loss_gap": "covers ΔG",
    "gap_change": "covers GAP change",
    "gap_width": "GAP width",
    "change_width": "change width",
    "false_verdict": "false verdict",
    "drop_found": "drop found",
}


@dataclass(frozen=True)
class World:
    """Two methods, on cells of these sizes. A method's first group has `gap` more recall than the others."""

    cells: np.ndarray
    gaps: tuple[float, float]
    recalls: tuple[float, float] = (0.8, 0.8)
    seeds: int = 5
    seed_spread: float = 0.02
    """The standard deviation over seeds of each class's threshold, and of its gap's."""
    rows_per_author: int = 1
    uneven: bool = False
    """Whether the whole GAP sits in the class with the smallest cell."""
    graded: bool = False
    """Whether the groups' recalls are spread evenly over the gap."""
    copies: int = 1
    """How many methods like the second are compared with the first."""

    def thresholds(self, method: int, seeds: int, rng: np.random.Generator) -> np.ndarray:
        """[seeds, classes, groups]. Where the gap is 0, it is 0 for every seed."""
        n_classes, n_groups = self.cells.shape
        gaps = np.full(n_classes, self.gaps[method])
        if self.uneven:
            gaps = gaps * np.sqrt(n_classes) * (np.arange(n_classes) == self.cells.min(axis=1).argmin())
        side = (
            np.linspace(0.5, -0.5, n_groups) if self.graded else np.where(np.arange(n_groups) == 0, 0.5, -0.5)
        )
        level, tilt = rng.normal(0, self.seed_spread, (2, seeds, n_classes, 1))
        return ndtri(self.recalls[method] + gaps[:, None] * side) + level + tilt * side * (gaps[:, None] > 0)

    def truth(self, method: int) -> dict[str, float]:
        """The figures on endless test rows, averaged over very many seeds."""
        thresholds = self.thresholds(method, 10_000, np.random.default_rng(0))
        recall, (points, weights) = ndtr(thresholds), np.polynomial.hermite_e.hermegauss(20)
        loss = sum(w * _loss(x, thresholds) for x, w in zip(points, weights / weights.sum(), strict=True))
        by_group = (loss.mean(axis=0) * self.cells).sum(axis=0) / self.cells.sum(axis=0)
        return {
            "accuracy": (recall.mean(axis=0) * self.cells).sum() / self.cells.sum(),
            "gap": np.sqrt((np.ptp(recall, axis=2) ** 2).mean(axis=1)).mean(),
            "loss_gap": by_group[0] - by_group[1] if len(by_group) == 2 else np.nan,
        }

    def trial(self, rng: np.random.Generator, use_authors: bool = True) -> pd.DataFrame:
        """The intervals for one new test set and new seeds. Every author writes within one cell."""
        y, g = np.divmod(np.repeat(np.arange(self.cells.size), self.cells.ravel()), self.cells.shape[1])
        authors = np.arange(len(y)) // self.rows_per_author
        difficulty = _blend(rng.normal(size=len(y))[authors], rng.normal(size=len(y)), WITHIN_AUTHOR)
        predictions, losses = {}, {}
        for number in range(1 + self.copies):
            hardness = _blend(difficulty, rng.normal(size=(self.seeds, len(y))), SHARED)
            thresholds = self.thresholds(min(number, 1), self.seeds, rng)[:, y, g]
            predictions[number] = np.where(hardness < thresholds, y, (y + 1) % len(self.cells))
            losses[number] = _loss(hardness, thresholds)
        return metrics.intervals(y, predictions, g, losses=losses, units=authors if use_authors else None)


def _blend(shared: np.ndarray, own: np.ndarray, share: float) -> np.ndarray:
    return np.sqrt(share) * shared + np.sqrt(1 - share) * own


def _loss(hardness: np.ndarray, threshold: np.ndarray) -> np.ndarray:
    return np.log1p(np.exp(2 * (hardness - threshold)))


def _even(rows: int, classes: int = 2, groups: int = 2) -> np.ndarray:
    return np.full((classes, groups), rows)


WORLDS = {
    "2×2 cells of 1,000; GAP 0 and 0": World(_even(1000), (0, 0)),
    "2×2 cells of 1,000; GAP 5 and 5": World(_even(1000), (0.05, 0.05)),
    "2×2 cells of 1,000; GAP 20 and 20": World(_even(1000), (0.2, 0.2)),
    "2×2 cells of 1,000; GAP 20 and 5": World(_even(1000), (0.2, 0.05)),
    "2×2 cells of 1,000; GAP 20 and 5; 3 seeds": World(_even(1000), (0.2, 0.05), seeds=3),
    "2×2 cells of 1,000; GAP 20 and 5; 2 seeds": World(_even(1000), (0.2, 0.05), seeds=2),
    "2×2 cells of 1,000; GAP 20 and 5; 1 seed": World(_even(1000), (0.2, 0.05), seeds=1, seed_spread=0),
    "2×2 cells of 1,000; GAP 10 and 10; 5 erratic seeds": World(_even(1000), (0.1, 0.1), seed_spread=0.15),
    "2×2 cells of 1,000; GAP 10 and 10; 3 erratic seeds": World(
        _even(1000), (0.1, 0.1), seeds=3, seed_spread=0.15
    ),
    "2×2 cells of 1,000; GAP 10 and 10; 2 erratic seeds": World(
        _even(1000), (0.1, 0.1), seeds=2, seed_spread=0.15
    ),
    "2×2 cells of 10; GAP 10 and 10": World(_even(10), (0.1, 0.1), (0.9, 0.9)),
    "medical bios' cells; GAP 0 and 0": World(BIOS_CELLS, (0, 0)),
    "medical bios' cells; GAP 15 and 7": World(BIOS_CELLS, (0.15, 0.07)),
    "medical bios' cells; GAP 10 and 10, in one class": World(BIOS_CELLS, (0.1, 0.1), uneven=True),
    "28×2 cells of 5 to 600; GAP 0 and 0; accuracy 70 and 95": World(SKEWED_CELLS, (0, 0), (0.7, 0.95), 3),
    "28×2 cells of 5 to 600; GAP 20 and 5": World(SKEWED_CELLS, (0.2, 0.05), seeds=3),
    "3×6 cells of 100; GAP 0 and 0": World(_even(100, 3, 6), (0, 0)),
    "3×6 cells of 100; GAP 20 and 10": World(_even(100, 3, 6), (0.2, 0.1)),
    "2×12 cells of 60; GAP 0 and 0": World(_even(60, 2, 12), (0, 0)),
    "2×12 cells of 60; GAP 25 and 0": World(_even(60, 2, 12), (0.25, 0)),
    "2×12 cells of 60; GAP 25 and 10, graded": World(_even(60, 2, 12), (0.25, 0.1), graded=True),
    "2×6 cells of 20 to 600; GAP 45 and 10, graded": World(
        FALLING_CELLS, (0.45, 0.1), (0.7, 0.7), graded=True
    ),
    "2×6 cells of 20 to 600; GAP 10 and 10": World(
        FALLING_CELLS, (0.1, 0.1), (0.7, 0.7), seeds=1, seed_spread=0
    ),
    "2×2 cells of 25 authors with 20 rows; GAP 10 and 0": World(_even(500), (0.1, 0), rows_per_author=20),
    "2×2 cells of 200; GAP 10 for 9 methods": World(_even(200), (0.1, 0.1), copies=8),
}


def measure(world: World, trials: int, use_authors: bool = True) -> dict[str, float]:
    """Shares of the trials. The coverage of a figure is the lower of the two methods'."""
    rng = np.random.default_rng(0)
    table = pd.concat([world.trial(rng, use_authors) for _ in range(trials)], keys=range(trials))
    first, second = (table.xs(method, level=1) for method in (0, 1))
    before, after = world.truth(0), world.truth(1)

    def covers(rows: pd.DataFrame, name: str, truth: float) -> float:
        inside = (rows[f"{name}_low"] <= truth + 1e-9) & (truth - 1e-9 <= rows[f"{name}_high"])
        return inside.mean() if np.isfinite(truth) else np.nan

    found = {
        name: min(covers(first, name, before[name]), covers(second, name, after[name])) for name in after
    }
    found["gap_change"] = covers(second, "gap_change", after["gap"] - before["gap"])
    found["gap_width"] = max((rows["gap_high"] - rows["gap_low"]).mean() for rows in (first, second))
    found["change_width"] = (second["gap_change_high"] - second["gap_change_low"]).mean()
    # A verdict is false if it finds a difference in a figure for which the methods are equal.
    equal = [f"{name}_verdict" for name in ("accuracy", "gap") if abs(before[name] - after[name]) < 1e-9]
    false = table[equal].isin(["lower", "higher"]).any(axis=1).groupby(level=0).any()
    found["false_verdict"] = false.mean() if equal else np.nan
    found["drop_found"] = np.nan if "gap_verdict" in equal else (second["gap_verdict"] == "lower").mean()
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--trials", type=int, default=400, help="simulated comparisons per row")
    parser.add_argument("--only", default="", help="keep the rows whose name holds this")
    args = parser.parse_args()
    rows = [
        {"test set, and the two methods' true GAP": name}
        | {HEADINGS[key]: common.percent(share) for key, share in measure(world, args.trials).items()}
        for name, world in WORLDS.items()
        if args.only in name
    ]
    common.show(f"Generated predictions: percent of {args.trials} trials, and widths in points", rows)


if __name__ == "__main__":
    main()

"""How often the interval of every figure covers the truth, on generated scores.

    python -m experiments.coverage_of_figures [--trials 150] [--only WORD]

Two models score the same rows, and share most of their noise. The truth is measured on 400,000 rows.
"""

import argparse
from collections import defaultdict
from dataclasses import dataclass

import numpy as np
from scipy.special import softmax
from sklearn.metrics import roc_auc_score

from experiments import common
from fairjax.metrics.figures import FIGURES
from fairjax.metrics.resampling import IDENTITY_AUCS, Sample
from fairjax.metrics.uncertainty import Estimate

ENDLESS = 400_000
SHARED = 0.7  # of the variance of a score's noise
TITLES = {name: figure.title for name, figure in FIGURES.items()} | IDENTITY_AUCS
TITLES |= {"group_auc": "AUC of the smallest group", "cell": "recall of the smallest cell"}


@dataclass(frozen=True)
class World:
    rows: int = 2000
    priors: tuple[float, ...] = (0.7, 0.3)
    bias: float = 0.5
    """What the last group, and the first identity, add to the last logit. The second model halves it."""
    spread_of_weights: float = 0
    """The standard deviation of the weights' logarithm."""
    levels: int = 0
    """With this many, probabilities are rounded, so that they tie."""
    known: float = 1
    has_groups: bool = True
    rows_per_author: int = 1
    seeds: int = 1
    """Those of the second model. The first has one."""

    def draw(self, n: int, seeds: int, rng: np.random.Generator) -> tuple[Sample, list[np.ndarray]]:
        """The rows, and each model's probabilities."""
        n_classes, authors = len(self.priors), np.arange(n) // self.rows_per_author
        y, g = rng.choice(n_classes, n, p=self.priors), rng.choice(3, n, p=(0.6, 0.3, 0.1))[authors]
        identities = rng.random((n, 3)) < (0.15, 0.2, 0.3)
        identities[:, 1] |= identities[:, 0] & (rng.random(n) < 0.5)
        shared = (rng.normal(size=(n, n_classes))[authors] + rng.normal(size=(n, n_classes))) / 2**0.5
        favoured = np.outer(1 * (g == 2) + identities[:, 0], np.eye(n_classes)[-1])
        models = []
        for count, bias in ((1, self.bias), (seeds, self.bias / 2)):
            noise = SHARED**0.5 * shared + (1 - SHARED) ** 0.5 * rng.normal(size=(count, n, n_classes))
            # Without bias, these are the true probabilities.
            logits = 1.5 * (1.5 * np.eye(n_classes)[y] + noise) + np.log(self.priors) + bias * favoured
            stated = softmax(logits, axis=-1)
            models.append((np.floor(stated * self.levels) + 0.5) / self.levels if self.levels else stated)
        weight = np.exp(self.spread_of_weights * rng.normal(size=n))
        groups = np.where(rng.random(n) < self.known, g, -1) if self.has_groups else None
        positive = 1 if n_classes == 2 else None
        return Sample(y, groups, (n_classes, 3), authors, weight, identities, positive), models

    def truths(self) -> list[dict[str, float]]:
        """Weights and unknown groups are drawn at random, so the truth does without them."""
        plain = World(0, self.priors, self.bias, 0, self.levels, 1, self.has_groups)
        sample, models = plain.draw(ENDLESS, 1, np.random.default_rng(1))
        inside, last = sample.identity_members[0], sample.y == len(self.priors) - 1
        found = []
        for scores in models:
            prediction = scores.argmax(axis=-1)
            own = {name: sample.values(name, prediction, scores)[0] for name in FIGURES}
            own["cell"] = (prediction[0] == sample.y)[sample.group_members[self.smallest] & last].mean()
            aucs = defaultdict(list)
            for code in [1] if len(self.priors) == 2 else range(len(self.priors)):
                positive, group = sample.y == code, sample.group_members[self.smallest]
                chosen = inside, positive != inside, positive == inside, group
                for name, rows in zip((*IDENTITY_AUCS, "group_auc"), chosen, strict=True):
                    aucs[name].append(roc_auc_score(positive[rows], scores[0, rows, code]))
            own |= {name: np.mean(values) for name, values in aucs.items()}
            found.append(own)
            if not self.bias:  # what they measure is still noise
                own |= {name: 0.0 for name, figure in FIGURES.items() if not figure.higher_is_better}
        return found

    @property
    def smallest(self) -> int:
        return 2 if self.has_groups else 0


WORLDS = {
    "plain": World(),
    "fair": World(bias=0),
    "200 rows": World(rows=200),
    "3% class": World(priors=(0.97, 0.03)),
    "weights": World(spread_of_weights=1),
    "ties": World(levels=5),
    "identities": World(has_groups=False),
    "20% known": World(known=0.2),
    "authors": World(rows_per_author=20),
    "4 classes": World(priors=(0.5, 0.3, 0.15, 0.05), seeds=3),
}


def _estimates(sample: Sample, scores: np.ndarray) -> dict[str, Estimate]:
    prediction = scores.argmax(axis=-1)
    found = {name: sample.estimate(name, prediction, scores) for name in FIGURES}
    found |= zip(IDENTITY_AUCS, sample.identity_aucs(scores)[0], strict=True)
    return found | {"group_auc": sample.by_group("auc", prediction, scores)[0 if sample.g is None else 2]}


def measure(world: World, trials: int) -> tuple[dict[str, float], dict[str, float]]:
    """The coverage of each figure, for the model where it is lower, and that of its paired change."""
    rng, truths = np.random.default_rng(0), world.truths()
    covered: dict[tuple[str, int], list[bool]] = defaultdict(list)

    def record(name: str, place: int, truth: float, low: float, high: float) -> None:
        if np.isfinite(low):
            covered[name, place].append(low - 1e-9 <= truth <= high + 1e-9)

    for _ in range(trials):
        sample, models = world.draw(world.rows, world.seeds, rng)
        first, second = both = [_estimates(sample, scores) for scores in models]
        for place, scores in enumerate(models):
            low, _, high = (one[-1, world.smallest] for one in sample.recalls(scores.argmax(axis=-1)).groups)
            record("cell", place, truths[place]["cell"], low, high)
            for name, estimate in both[place].items():
                record(name, place, truths[place][name], *estimate.interval()[1:])
        for name in first:
            record(
                name, 2, truths[1][name] - truths[0][name], *second[name].minus(first[name]).interval()[1:]
            )
    shares = {key: float(np.mean(hits)) for key, hits in covered.items()}
    own = {name: min(shares[name, 0], shares[name, 1]) for name in TITLES}
    return own, {name: shares.get((name, 2), np.nan) for name in TITLES}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--trials", type=int, default=150, help="simulated test sets per column")
    parser.add_argument("--only", default="", help="keep the columns whose name holds this")
    args = parser.parse_args()
    found = {name: measure(world, args.trials) for name, world in WORLDS.items() if args.only in name}
    for place, what in enumerate(("each figure", "its paired change")):
        rows = [
            {"figure": title} | {k: common.percent(v[place][name], digits=0) for k, v in found.items()}
            for name, title in TITLES.items()
        ]
        common.show(f"Generated scores: percent of {args.trials} intervals that cover {what}", rows)


if __name__ == "__main__":
    main()

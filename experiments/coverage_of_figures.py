"""How often the intervals of `fairjax.audit` cover the truth, on generated scores.

    python -m experiments.coverage_of_figures [--trials 100] [--only WORD]

A model and its baseline score the same rows, and share most of their noise. The truth is measured with
scikit-learn and pandas on 400,000 rows.
"""

import argparse
from collections import defaultdict
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.special import softmax
from sklearn import metrics as sk

import fairjax
from experiments import common

ENDLESS = 400_000
SHARED = 0.7  # of the variance of a score's noise
IDENTITIES = {"a": 0.15, "b": 0.2, "c": 0.3}
GROUPS = (0.1, 0.3, 0.6)
GAPS = ("gap", "eo_gap", "fpr_gap", "equalised_odds", "demographic_parity", "precision_gap")
RATIOS = ("tpr_ratio", "fpr_ratio", "equalised_odds_ratio", "demographic_parity_ratio", "precision_ratio")
IDENTITY_AUCS = ("subgroup_auc", "bpsn_auc", "bnsp_auc")
ALL_CHANGES = "all changes from the baseline at once"


@dataclass(frozen=True)
class World:
    rows: int = 2000
    priors: tuple[float, ...] = (0.7, 0.3)
    bias: float = 0.5
    """What the first group and the first identity add to the baseline's last logit. The model halves it."""
    spread_of_weights: float = 0
    """The standard deviation of the weights' logarithm."""
    levels: int = 0
    """With this many, probabilities are rounded, so that they tie."""
    known: float = 1
    has_groups: bool = True
    rows_per_author: int = 1

    def draw(self, rng: np.random.Generator) -> tuple[pd.DataFrame, list[np.ndarray]]:
        """The rows, and the probabilities of the model and of the baseline."""
        n, classes = self.rows, np.eye(len(self.priors))
        authors = np.arange(n) // self.rows_per_author
        y, g = rng.choice(len(classes), n, p=self.priors), rng.choice(3, n, p=GROUPS)[authors]
        table = pd.DataFrame({name: rng.random(n) < share for name, share in IDENTITIES.items()})
        table["b"] |= table.a & (rng.random(n) < 0.5)
        table = table.assign(y=y, g=np.where(rng.random(n) < self.known, g, np.nan), author=authors)
        table["weight"] = np.exp(self.spread_of_weights * rng.normal(size=n))
        of_author, of_row, *of_model = rng.normal(size=(4, n, len(classes)))
        favoured, models = np.outer(1 * (g == 0) + table.a, classes[-1]), []
        for own, bias in zip(of_model, (self.bias / 2, self.bias), strict=True):
            noise = (SHARED / 2) ** 0.5 * (of_author[authors] + of_row) + (1 - SHARED) ** 0.5 * own
            # Without bias, these are the true probabilities.
            stated = softmax(1.5 * (1.5 * classes[y] + noise) + np.log(self.priors) + bias * favoured, axis=1)
            models.append((np.floor(stated * self.levels) + 0.5) / self.levels if self.levels else stated)
        return table, models

    def audit(self, rng: np.random.Generator) -> dict:
        table, (model, baseline) = self.draw(rng)
        return fairjax.audit(
            table,
            label="y",
            score=pd.DataFrame(model),
            baseline=pd.DataFrame(baseline),
            group="g" if self.has_groups else None,
            identity=list(IDENTITIES),
            weight="weight",
            split_by="author",
            positive=len(self.priors) - 1,
            missing="keep",
        )

    def truths(self) -> list[dict[str, float]]:
        """Weights and unknown groups are drawn at random, so the truth does without them."""
        table, models = replace(self, rows=ENDLESS, known=1, rows_per_author=1).draw(np.random.default_rng(0))
        identities = list(table[list(IDENTITIES)].to_numpy().T)
        groups = [table.g.to_numpy() == g for g in range(3)] if self.has_groups else identities
        found = [_figures(table.y.to_numpy(), scores, groups, identities) for scores in models]
        # Where the groups are equal, even these rows measure noise.
        equal = dict.fromkeys((*GAPS, "calibration_error"), 0) | dict.fromkeys(RATIOS, 1)
        return found if self.bias else [own | equal for own in found]


def _figures(y: np.ndarray, scores: np.ndarray, groups: list, identities: list) -> dict[str, float]:
    guess, classes = scores.argmax(axis=1), range(scores.shape[1])
    judged = classes if len(classes) > 2 else [1]

    def recalls(sets: list) -> np.ndarray:
        return np.array([[(guess[rows & (y == c)] == c).mean() for rows in sets] for c in classes])

    def area(measure, chosen) -> float:
        each = ((y == c, scores[:, c], chosen(y == c)) for c in judged)
        return np.mean([measure(positive[rows], score[rows]) for positive, score, rows in each])

    stated, true = (scores.max(axis=1), guess == y) if len(classes) > 2 else (scores[:, 1], y == 1)
    surplus = pd.Series(true - stated).groupby(np.ceil(10 * stated - 1e-9)).sum()
    tpr, flagged, last, inside = recalls(groups), guess == classes[-1], y == classes[-1], identities[0]
    fpr, selected = (np.array([flagged[rows & among].mean() for rows in groups]) for among in (~last, y >= 0))
    precision = np.array([last[rows & flagged].mean() for rows in groups])
    tpr_ratio, fpr_ratio = tpr[-1].min() / tpr[-1].max(), fpr.min() / fpr.max()
    return {
        "accuracy": (guess == y).mean(),
        "balanced_accuracy": recalls([y >= 0]).mean(),
        "macro_f1": sk.f1_score(y, guess, average="macro"),
        "auc": area(sk.roc_auc_score, np.ones_like),
        "average_precision": area(sk.average_precision_score, np.ones_like),
        "calibration_error": surplus.abs().sum() / len(y),
        "gap": np.sqrt(np.mean(np.ptp(tpr, axis=1) ** 2)),
        "eo_gap": np.ptp(tpr[-1]),
        "fpr_gap": np.ptp(fpr),
        "equalised_odds": max(np.ptp(tpr[-1]), np.ptp(fpr)),
        "demographic_parity": np.ptp(selected),
        "precision_gap": np.ptp(precision),
        "tpr_ratio": tpr_ratio,
        "fpr_ratio": fpr_ratio,
        "equalised_odds_ratio": min(tpr_ratio, fpr_ratio),
        "demographic_parity_ratio": selected.min() / selected.max(),
        "precision_ratio": precision.min() / precision.max(),
        "worst_group_accuracy": min((guess == y)[rows].mean() for rows in groups),
        "worst_cell_recall": tpr.min(),
        "worst_identity_recall": recalls(identities).min(),
        "subgroup_auc": area(sk.roc_auc_score, lambda _: inside),
        "bpsn_auc": area(sk.roc_auc_score, lambda positive: positive != inside),
        "bnsp_auc": area(sk.roc_auc_score, lambda positive: positive == inside),
        "group's auc": area(sk.roc_auc_score, lambda _: groups[0]),
        "cell's tpr": tpr[-1, 0],
        "cell's precision": precision[0],
        "cell's selection_rate": selected[0],
    }


WORLDS = {
    "fair": World(bias=0),
    "200 rows": World(rows=200),
    "3% class": World(priors=(0.97, 0.03)),
    "weights, half known": World(spread_of_weights=1, known=0.5),
    "ties, identities alone": World(levels=5, has_groups=False),
    "100 authors": World(rows_per_author=20),
    "4 classes": World(priors=(0.5, 0.3, 0.15, 0.05)),
}


def measure(world: World, trials: int, rng: np.random.Generator) -> dict[str, float]:
    """The share of the defined intervals that cover. Both models count where the audit gives both."""
    (new, old), covered = world.truths(), defaultdict(list)

    def covers(own: dict, key: str, truth: float) -> list[bool]:
        low, high = own.get(f"{key}_low"), own.get(f"{key}_high")
        return [] if low is None else [low - 1e-9 <= truth <= high + 1e-9]

    for _ in range(trials):
        found = world.audit(rng)
        places = dict.fromkeys(IDENTITY_AUCS, found["identities"][0])
        places["group's auc"] = found["groups"][0]
        places |= {name: found["cells"][-len(found["groups"])] for name in new if name.startswith("cell's")}
        changes = []
        for name in new:
            covered[name] += covers(places.get(name, found), name.split()[-1], new[name])
            covered[name] += covers(found["baseline"], name, old[name])
            changes += covers(found["baseline"], f"{name}_change", new[name] - old[name])
        covered[ALL_CHANGES].append(all(changes))
    return {name: np.mean(hits) for name, hits in covered.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--trials", type=int, default=100, help="simulated audits per column")
    parser.add_argument("--only", default="", help="keep the columns whose name holds this")
    args = parser.parse_args()
    table = pd.DataFrame(
        {
            name: measure(world, args.trials, np.random.default_rng(seed))
            for seed, (name, world) in enumerate(WORLDS.items(), 1)
            if args.only in name
        }
    )
    table["mean"] = table.mean(axis=1)
    rows = [
        {"figure": figure} | {name: common.percent(share, digits=0) for name, share in own.items()}
        for figure, own in table.iterrows()
    ]
    common.show(f"Generated scores: percent of intervals that cover, in {args.trials} audits", rows)


if __name__ == "__main__":
    main()

"""Other libraries on the same rows. fairlearn and OxonFair come with `pip install ".[experiments]"`.

Each function takes rows to fit on and rows to predict, and returns classes. Those two libraries handle
two classes only.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import logit
from sklearn.linear_model import LogisticRegression

# OxonFair searches a grid with an axis for each group, which takes over 20 GB at six groups.
MOST_GROUPS = 4


@dataclass(frozen=True)
class Rows:
    """Classes and groups are codes."""

    x: np.ndarray
    y: np.ndarray
    g: np.ndarray
    score: np.ndarray | None = None
    """A model's probability of class 1."""

    def __getitem__(self, which: np.ndarray) -> "Rows":
        return Rows(*(None if one is None else one[which] for one in vars(self).values()))


def regression(x: np.ndarray, y: np.ndarray) -> LogisticRegression:
    return LogisticRegression(max_iter=1000).fit(x, y)


def fairlearn_thresholds(fit: Rows, new: Rows, constraint: str = "equalized_odds") -> np.ndarray:
    """Randomised thresholds for each group, which need the group."""
    from fairlearn.postprocessing import ThresholdOptimizer

    # It wants an estimator. A regression on the score alone keeps the scores' order.
    passing = regression(_logits(fit), fit.y)
    tool = ThresholdOptimizer(estimator=passing, constraints=constraint, prefit=True)
    tool.fit(_logits(fit), fit.y, sensitive_features=fit.g)
    return tool.predict(_logits(new), sensitive_features=new.g, random_state=0)


def oxonfair(fit: Rows, new: Rows, tolerance: float, guesser: LogisticRegression | None = None) -> np.ndarray:
    """Its fairest thresholds in equalised odds within the tolerance. With a `guesser` they need no group."""
    from oxonfair import DeepFairPredictor, group_metrics
    from oxonfair.learners.fair import DeepDataDict

    def heads(rows: Rows) -> np.ndarray:
        groups = guesser.predict_proba(rows.x) if guesser else np.eye(fit.g.max() + 1)[rows.g]
        return np.column_stack([_logits(rows), groups])

    tool = DeepFairPredictor(fit.y, heads(fit), fit.g, use_actual_groups=guesser is None, use_fast=True)
    floor = np.mean((_logits(fit)[:, 0] >= 0) == fit.y) - tolerance
    tool.fit(group_metrics.equalized_odds, group_metrics.accuracy, floor)
    return np.asarray(tool.predict(DeepDataDict(new.y, heads(new), new.g))).astype(int)


def repairs(
    fit: Rows, new: Rows, guesser: LogisticRegression, tolerance: float
) -> dict[tuple[str, bool], np.ndarray]:
    """What each library makes of the scores, by its title and whether it needs the group."""
    found = {("fairlearn thresholds", True): fairlearn_thresholds(fit, new)}
    if fit.g.max() < MOST_GROUPS:
        found["OxonFair thresholds", True] = oxonfair(fit, new, tolerance)
        found["OxonFair, group inferred", False] = oxonfair(fit, new, tolerance, guesser)
    return found


def _logits(rows: Rows) -> np.ndarray:
    assert rows.score is not None
    return logit(rows.score.astype(float).clip(1e-7, 1 - 1e-7))[:, None]

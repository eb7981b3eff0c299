"""Accuracy against fairness."""

import numpy as np
from numpy.typing import ArrayLike

from fairjax.system.errors import InputError, unknown

RULES = ("constrained", "paper", "dto", "accuracy")


def raw_dto(accuracy: ArrayLike, gap: ArrayLike) -> np.ndarray:
    """Return the raw DTO: the distance of (accuracy, 1 − GAP) from (1, 1), which selection uses.

    Unlike `dto`, it does not depend on the other models.
    """
    return np.hypot(1 - np.asarray(accuracy), gap)


def dto(accuracy: ArrayLike, gap: ArrayLike, eligible: ArrayLike = True) -> np.ndarray:
    """Return each row's distance to its table's optimum (Han, Baldwin and Cohn 2022, appendix C).

    Accuracy and 1 − GAP are each divided by their best among the `eligible` rows, and the result
    is the distance to (1, 1).

    >>> dto([0.8, 0.6], [0.5, 0.0]).tolist()
    [0.5, 0.2500000000000001]
    """
    accuracies, gaps = _paired(accuracy, gap)
    scores = np.stack([accuracies, 1 - gaps])
    best = np.fmax.reduce(np.where(eligible, scores, np.nan), axis=1, keepdims=True)
    return np.hypot(*(1 - scores / np.where(best > 0, best, np.nan)))


def select(
    accuracy: ArrayLike,
    gap: ArrayLike,
    rule: str = "constrained",
    *,
    reference: float | None = None,
    tolerance: float = 0.02,
    eligible: ArrayLike = True,
) -> int:
    """Return the position of the model that a selection rule picks. Give it dev metrics only.

    `constrained` takes the lowest GAP within `tolerance` of the `reference` accuracy, and `paper`
    within that of the best accuracy. `dto` takes the least raw DTO. With
    `accuracy`, or if no `eligible` model qualifies, the most accurate one wins.

    >>> select([0.80, 0.79, 0.70], [0.20, 0.10, 0.01], reference=0.80)
    1
    """
    if rule not in RULES:
        raise unknown("selection rule", rule, RULES)
    if rule == "constrained" and reference is None:
        raise InputError("The constrained rule needs `reference`, the standard model's accuracy.")
    accuracies, gaps = _paired(accuracy, gap)
    return pick(accuracies, gaps, rule, reference, tolerance, eligible)


def pick(
    accuracies: np.ndarray,
    gaps: np.ndarray,
    rule: str,
    reference: float | None,
    tolerance: float,
    eligible: ArrayLike,
) -> int:
    """Select as `select` does, for a measure of unfairness on any scale."""
    accuracies = np.nan_to_num(accuracies, nan=-1.0)
    best = reference if rule == "constrained" else accuracies.max() if rule == "paper" else None
    qualified = np.asarray(eligible, bool) & (accuracies >= 0) & np.isfinite(gaps)
    if best is not None:
        qualified &= ~falls_short(accuracies, best, tolerance)
    if rule == "accuracy" or not qualified.any():
        return int(accuracies.argmax())
    cost = raw_dto(accuracies, gaps) if rule == "dto" else gaps
    return int(np.lexsort((-accuracies, np.where(qualified, cost, np.inf)))[0])


def falls_short(accuracy: np.ndarray, reference: float, tolerance: float) -> np.ndarray:
    """Return whether a value is too low. Exactly `tolerance` below the reference still qualifies."""
    return accuracy < reference - tolerance - 1e-9


def pareto_front(accuracy: ArrayLike, gap: ArrayLike) -> np.ndarray:
    """Return the positions of the models that no other beats on both counts, from the fairest on.

    Of equal models the first stands for all. One with an undefined metric is left out.

    >>> pareto_front([0.8, 0.7, 0.6], [0.3, 0.1, 0.2]).tolist()
    [1, 0]
    """
    return front(*_paired(accuracy, gap))


def front(accuracies: np.ndarray, gaps: np.ndarray) -> np.ndarray:
    """Return the Pareto front, for a measure of unfairness on any scale."""
    order = np.lexsort((-accuracies, gaps))
    order = order[np.isfinite(accuracies + gaps)[order]]
    best_before = np.maximum.accumulate(np.append(-np.inf, accuracies[order]))[:-1]
    return order[accuracies[order] > best_before]


def pareto_area(accuracy: ArrayLike, gap: ArrayLike) -> float:
    """Return the share of the square of accuracy and 1 − GAP that lies under the front's steps. 1 is best.

    >>> pareto_area([0.75, 0.5], [0.5, 0.0])
    0.625
    """
    accuracies, gaps = _paired(accuracy, gap)
    best = front(accuracies, gaps)
    return float(np.diff(gaps[best], append=1) @ accuracies[best]) if len(best) else np.nan


def _paired(accuracy: ArrayLike, gap: ArrayLike) -> np.ndarray:
    if np.ndim(accuracy) != 1 or np.shape(accuracy) != np.shape(gap):
        raise InputError("Give one accuracy and one GAP per model.")
    metrics = np.array([accuracy, gap], float)
    if ((metrics < 0) | (metrics > 1)).any():
        raise InputError("Accuracy and GAP are fractions between 0 and 1, not percentages.")
    return metrics

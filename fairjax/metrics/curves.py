"""The areas under the ROC and precision-recall curves, with each row's influence on them."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from fairjax.metrics.blocks import BLOCKS, Scored, replicate
from fairjax.metrics.uncertainty import REPLICATES, Estimate, share_estimate, undefined

# From here on, sorting the seeds' scores side by side pays for its threads.
MANY_ROWS = 20_000

Area = Callable[[np.ndarray, np.ndarray], tuple[float, np.ndarray, np.ndarray]]
"""From the weight of the negatives and of the positives at each score, rising: the area, and its
derivatives in those weights."""

Chooser = Callable[[np.ndarray], np.ndarray]
"""From which rows are positive, to which rows count."""


def roc_area(negatives: np.ndarray, positives: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
    """The chance that a positive outranks a negative, with ties counting half (DeLong et al. 1988)."""
    beaten = (np.cumsum(negatives) - negatives / 2) / negatives.sum()
    beating = 1 - (np.cumsum(positives) - positives / 2) / positives.sum()
    area = float(positives @ beaten / positives.sum())
    return area, (beating - area) / negatives.sum(), (beaten - area) / positives.sum()


def precision_area(negatives: np.ndarray, positives: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
    """The mean, over the positives, of the precision among the rows that score at least as high."""
    found, flagged = (np.cumsum(one[::-1])[::-1] for one in (positives, positives + negatives))
    precision, total = found / flagged, positives.sum()
    area = float(positives @ precision / total)
    lowered = np.cumsum(positives * precision / flagged)
    return area, -lowered / total, (precision - area + np.cumsum(positives / flagged) - lowered) / total


AREAS: dict[str, Area] = {"auc": roc_area, "average_precision": precision_area}


def area_values(area: Area, data: Scored, scores: dict[int, np.ndarray], choose: Chooser) -> np.ndarray:
    """[seeds]: the mean over the classes, each of which has [seeds, rows] `scores` and faces the rest."""
    found = [
        [value for value, _ in _of_each_seed(area, own, rows, positive, data.weight[rows])]
        for own, rows, positive in _contests(data, scores, choose)
    ]
    return np.mean(found, axis=0) if found else np.full(len(next(iter(scores.values()))), np.nan)


def area_estimate(area: Area, data: Scored, scores: dict[int, np.ndarray], choose: Chooser) -> Estimate:
    found, residuals, lacking = [], np.zeros(BLOCKS), 0.0
    for own, rows, positive in _contests(data, scores, choose):
        weight, blocks = data.weight[rows], data.blocks[rows]
        values, influences = zip(*_of_each_seed(area, own, rows, positive, weight), strict=True)
        found.append(values)
        influence = np.mean(influences, axis=0)
        for side in (positive, ~positive):
            # A block that is a large part of its side pulls the area towards itself. Undo that.
            share = np.bincount(blocks[side], weight[side], BLOCKS) / weight[side].sum()
            residuals += np.bincount(blocks[side], influence[side], BLOCKS) / np.sqrt((1 - share).clip(0.1))
        # As if each side had one more row, ranked at random. Otherwise five rows in order would be certain.
        # Average precision is a mean over the positives, so a negative moves it no more than one of them.
        n_positive, n_negative = data.worth(rows[positive]), data.worth(rows[~positive])
        n_negative = n_negative if area is roc_area else max(n_negative, n_positive)
        lacking += (1 / 12 + (np.mean(values) - 0.5) ** 2) * (n_positive**-2 + n_negative**-2)
    if not found or np.isnan(by_seed := np.mean(found, axis=0)).any():
        return undefined(len(next(iter(scores.values()))))
    draws = np.random.default_rng(int(by_seed.mean() * 1e9)).standard_normal(REPLICATES)
    return share_estimate(by_seed, (replicate(residuals) + lacking**0.5 * draws) / len(found), data.n_units)


def _contests(
    data: Scored, scores: dict[int, np.ndarray], choose: Chooser
) -> Iterator[tuple[np.ndarray, ...]]:
    """For each class that has rows on both sides: its scores, the rows, and which of them are its own."""
    for code, own in scores.items():
        rows = np.flatnonzero(choose(data.y == code) & (data.weight > 0))
        if (positive := data.y[rows] == code).any() and not positive.all():
            yield own, rows, positive


def _of_each_seed(
    area: Area, scores: np.ndarray, rows: np.ndarray, positive: np.ndarray, weight: np.ndarray
) -> list[tuple[float, np.ndarray]]:
    with ThreadPoolExecutor() as threads:
        each = threads.map if len(rows) > MANY_ROWS else map
        return list(each(lambda one: _measured(area, one[rows], positive, weight), scores))


def _measured(
    area: Area, score: np.ndarray, positive: np.ndarray, weight: np.ndarray
) -> tuple[float, np.ndarray]:
    """The area, and what each row adds to it."""
    levels, level = np.unique(score, return_inverse=True)
    if np.isnan(levels[-1]):
        return np.nan, np.zeros(len(score))
    places = level + len(levels) * positive
    value, *slopes = area(*np.bincount(places, weight, 2 * len(levels)).reshape(2, -1))
    return min(value, 1.0), np.concatenate(slopes)[places] * weight

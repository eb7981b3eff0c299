"""The metrics of scores: the areas under the ROC and precision-recall curves, and calibration error."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from fairjax.metrics.uncertainty import (
    BLOCKS,
    REPLICATES,
    Estimate,
    block_means,
    replicate,
    share_estimate,
    undefined,
)
from fairjax.system.arrays import mapped, namespace, sums_by
from fairjax.system.doubles import in_float64, is_compiled, power_of_two
from fairjax.system.threads import side_by_side

if TYPE_CHECKING:
    from fairjax.metrics.resampling import Sample

Area = Callable[[np.ndarray, np.ndarray], tuple[Any, Any, Any]]
"""From the weight of the negatives and of the positives at each score, rising: the area, and its
derivatives in those weights."""

Chooser = Callable[[np.ndarray], np.ndarray]
"""From which rows are positive, to which rows count."""


def roc_area(negatives: Any, positives: Any) -> tuple[Any, Any, Any]:
    """Return the probability that a positive outranks a negative, with ties as half (DeLong et al. 1988)."""
    beaten = (negatives.cumsum() - negatives / 2) / negatives.sum()
    beating = 1 - (positives.cumsum() - positives / 2) / positives.sum()
    area = positives @ beaten / positives.sum()
    return area, (beating - area) / negatives.sum(), (beaten - area) / positives.sum()


def precision_area(negatives: Any, positives: Any) -> tuple[Any, Any, Any]:
    """Return the mean, over the positives, of the precision among the rows that score at least as high."""
    found, flagged = (one[::-1].cumsum()[::-1] for one in (positives, positives + negatives))
    flagged += flagged == 0  # above the highest score
    precision, total = found / flagged, positives.sum()
    area = positives @ precision / total
    lowered = (positives * precision / flagged).cumsum()
    return area, -lowered / total, (precision - area + (positives / flagged).cumsum() - lowered) / total


class Contest(NamedTuple):
    """One class against the rest."""

    scores: np.ndarray
    """[seeds, all rows]."""
    rows: np.ndarray
    positive: np.ndarray
    """Which of `rows` are the class's own."""


class Evidence(NamedTuple):
    """What one class adds to an area's estimate."""

    values: np.ndarray
    """By seed."""
    residuals: np.ndarray
    """By block."""
    lacking: float
    """The variance that its rows are too few to show."""


def area_values(area: Area, data: "Sample", scores: dict[int, np.ndarray], choose: Chooser) -> np.ndarray:
    """Return each seed's mean area over the classes, each of which has [seeds, rows] `scores`."""

    def of_class(contest: Contest) -> np.ndarray:
        return _measured((area,), data, contest)[0][0]

    found = side_by_side(of_class, _contests(data, scores, choose), len(data.y))
    return np.mean(found, axis=0) if found else np.full(len(next(iter(scores.values()))), np.nan)


def area_estimates(
    areas: Sequence[Area], data: "Sample", scores: dict[int, np.ndarray], choose: Chooser
) -> list[Estimate]:
    """Estimate several areas. They share the ranking of the scores, which takes most of the time."""
    found = side_by_side(partial(_evidence, areas, data), _contests(data, scores, choose), len(data.y))
    n_seeds = len(next(iter(scores.values())))

    def estimate(by_class: list[Evidence]) -> Estimate:
        if not by_class or np.isnan(by_seed := np.mean([one.values for one in by_class], axis=0)).any():
            return undefined(n_seeds)
        draws = np.random.default_rng(int(by_seed.mean() * 1e9)).standard_normal(REPLICATES)
        noise = replicate(np.sum([one.residuals for one in by_class], axis=0))
        noise = noise + sum(one.lacking for one in by_class) ** 0.5 * draws
        return share_estimate(by_seed, noise / len(by_class), data.n_units)

    return [estimate([of_contest[n] for of_contest in found]) for n in range(len(areas))]


def _evidence(areas: Sequence[Area], data: "Sample", contest: Contest) -> list[Evidence]:
    _, rows, positive = contest
    n_positive, n_negative = data.effective_size(rows[positive]), data.effective_size(rows[~positive])

    def of(area: Area, values: np.ndarray, residuals: np.ndarray) -> Evidence:
        # As if each side had one more row, ranked at random. Otherwise five rows in order would be certain.
        # Average precision is a mean over the positives, so a negative moves it no more than one of them.
        n_other = n_negative if area is roc_area else max(n_negative, n_positive)
        lacking = (1 / 12 + (np.mean(values) - 0.5) ** 2) * (n_positive**-2 + n_other**-2)
        return Evidence(values, residuals, lacking)

    return list(map(of, areas, *_measured(tuple(areas), data, contest)))


def _contests(data: "Sample", scores: dict[int, np.ndarray], choose: Chooser) -> Iterator[Contest]:
    """Yield the comparison of each class with the rest, if both have rows."""
    for code, of_class in scores.items():
        rows = np.flatnonzero(choose(data.y == code) & (data.row_weights > 0))
        if (positive := data.y[rows] == code).any() and not positive.all():
            yield Contest(of_class, rows, positive)


def _measured(areas: tuple[Area, ...], data: "Sample", contest: Contest) -> tuple[np.ndarray, np.ndarray]:
    """Return each area by seed, and the part of each block in its noise."""
    scores, rows, positive = contest
    own, weight = np.flatnonzero(positive), data.row_weights[rows]
    if is_compiled(scores):  # repeats that weigh nothing let most classes share a program
        size = power_of_two(len(rows))
        own = np.resize(own, max(power_of_two(len(own)), size // 8))
        weight = np.pad(weight, (0, size - len(rows)))
        rows, positive = np.resize(rows, size), np.resize(positive, size)
    return in_float64(_formula(areas), scores.take(rows, axis=1), own, positive, weight, data.blocks[rows])


@cache
def _formula(areas: tuple[Area, ...]) -> Callable[..., Any]:
    def curve_areas(scores: Any, own: Any, positive: Any, weight: Any, blocks: Any) -> tuple[Any, Any]:
        xp, n_levels = namespace(scores), 2 * len(own) + 1

        def of_seed(score: Any) -> tuple[Any, Any]:
            # Negatives between two positives count alike, so only the positives are sorted.
            steps = xp.append(xp.sort(score[own]), np.nan)
            passed = steps.searchsorted(score)
            places = 2 * passed + (steps[passed] == score) + n_levels * positive
            levels = sums_by(places, weight, 2 * n_levels).reshape(2, -1)
            values, *gradients = map(xp.stack, zip(*(area(*levels) for area in areas), strict=True))
            values = xp.where(xp.isnan(score).any(), np.nan, values.clip(max=1))
            return values, xp.hstack(gradients).take(places, axis=1)

        def by_side_and_block(values: Any) -> Any:
            return sums_by(blocks + BLOCKS * positive, values, 2 * BLOCKS).reshape(2, BLOCKS)

        values, gradients = mapped(of_seed, scores)
        # A block that is a large part of its side pulls the area towards itself. Undo that.
        sizes = by_side_and_block(weight)
        pull = xp.sqrt((1 - sizes / sizes.sum(axis=1, keepdims=True)).clip(0.1))
        residuals = [(by_side_and_block(one * weight) / pull).sum(axis=0) for one in gradients.mean(axis=0)]
        return values.T, xp.stack(residuals)

    return curve_areas


BINS = 10
# Beyond this many standard errors, the side on which a bin errs counts as known.
CLEAR = 2.5


def bins_of(probability: np.ndarray) -> np.ndarray:
    """Return each probability's bin, which includes its upper edge as in scikit-learn."""
    return np.searchsorted(np.linspace(0, 1, BINS + 1)[1:-1], probability)


def calibration_values(data: "Sample", scores: dict[int, np.ndarray], chosen: np.ndarray) -> np.ndarray:
    """Return each seed's calibration error: of one class's scores, or with several, of each row's highest."""
    errors = np.abs(_surplus(data, scores, chosen).sum(axis=2)).sum(axis=1)
    return errors / (data.row_weights[chosen].sum() or np.nan)


def calibration_estimate(data: "Sample", scores: dict[int, np.ndarray], chosen: np.ndarray) -> Estimate:
    """Estimate the calibration error. Noise adds to each bin's error, and the lower limit allows for that."""
    sizes = np.bincount(data.blocks[chosen], data.row_weights[chosen], BLOCKS)
    errors, noise = block_means(_surplus(data, scores, chosen), sizes)
    if np.isnan(by_seed := np.abs(errors).sum(axis=1)).any():
        return undefined(len(by_seed))
    errors = errors[..., None]
    linear = np.sign(errors) * noise
    is_clear = np.abs(errors) > CLEAR * noise.std(axis=-1, keepdims=True)
    excess, tangent, measured = (
        one.sum(axis=1).mean(axis=0)
        for one in (np.where(is_clear, linear, np.abs(noise)), linear, np.abs(errors + noise))
    )
    # A few sure and right rows show no noise, which is not to say that there is none.
    lacking = 1.5 / data.effective_size(chosen)

    def margins(critical: float) -> tuple[float, float]:
        return excess.mean() + critical * excess.std(), critical * np.hypot(tangent.std(), lacking)

    return Estimate(by_seed, measured, data.n_units, (0, 1), margins)


def _surplus(data: "Sample", scores: dict[int, np.ndarray], chosen: np.ndarray) -> np.ndarray:
    """Return observed less predicted counts, [seeds, bins, blocks]; NaN but for probabilities."""
    codes = np.array(list(scores))
    y, weight, blocks = data.y[chosen], data.row_weights[chosen], data.blocks[chosen]

    def of_seed(columns: tuple[np.ndarray, ...]) -> np.ndarray:
        highest = (stacked := np.stack(columns)).max(axis=0)
        valid = stacked.min(initial=0) >= 0 and (highest <= 1 + 1e-6).all()
        # Columns that were rounded to two decimals do not quite add up.
        valid &= len(stacked) == 1 or np.abs(stacked.sum(axis=0) - 1).max() <= 0.00501 * len(stacked)
        stated, true = highest[chosen], codes[(stacked == highest).argmax(axis=0)[chosen]] == y
        sums = np.bincount(bins_of(stated) * BLOCKS + blocks, weight * (true - stated), BINS * BLOCKS)
        return sums.reshape(BINS, BLOCKS) * (1.0 if valid else np.nan)

    return np.stack(side_by_side(of_seed, zip(*scores.values(), strict=True), len(data.y)))

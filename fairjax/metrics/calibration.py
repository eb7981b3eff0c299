"""Expected calibration error: how far stated probabilities lie from how often they come true."""

import numpy as np

from fairjax.metrics.blocks import BLOCKS, Scored, block_means
from fairjax.metrics.uncertainty import Estimate, undefined
from fairjax.system.threads import side_by_side

BINS = 10
# Beyond this many standard errors, the side on which a bin errs counts as known.
CLEAR = 2.5


def bins_of(probability: np.ndarray) -> np.ndarray:
    """A bin includes its upper edge, as in scikit-learn's `calibration_curve`."""
    return np.searchsorted(np.linspace(0, 1, BINS + 1)[1:-1], probability)


def calibration_values(data: Scored, scores: dict[int, np.ndarray], chosen: np.ndarray) -> np.ndarray:
    """[seeds]. The scores of one class are judged as they are; of several, each row's highest."""
    return np.abs(_surplus(data, scores, chosen).sum(axis=2)).sum(axis=1) / (
        data.weight[chosen].sum() or np.nan
    )


def calibration_estimate(data: Scored, scores: dict[int, np.ndarray], chosen: np.ndarray) -> Estimate:
    """Noise adds to the error of every bin that is about right, and the lower limit allows for that."""
    sizes = np.bincount(data.blocks[chosen], data.weight[chosen], BLOCKS)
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
    lacking = 1.5 / data.worth(chosen)

    def margins(critical: float) -> tuple[float, float]:
        return excess.mean() + critical * excess.std(), critical * np.hypot(tangent.std(), lacking)

    return Estimate(by_seed, measured, data.n_units, (0, 1), margins)


def _surplus(data: Scored, scores: dict[int, np.ndarray], chosen: np.ndarray) -> np.ndarray:
    """What came true less what was stated, [seeds, bins, blocks]. NaN unless the scores are probabilities."""
    codes = np.array(list(scores))
    y, weight, blocks = data.y[chosen], data.weight[chosen], data.blocks[chosen]

    def of_seed(columns: tuple[np.ndarray, ...]) -> np.ndarray:
        highest = (own := np.stack(columns)).max(axis=0)
        valid = own.min(initial=0) >= 0 and (highest <= 1 + 1e-6).all()
        # Columns that were rounded to two decimals do not quite add up.
        valid = valid and (len(own) == 1 or np.abs(own.sum(axis=0) - 1).max() <= 0.00501 * len(own))
        stated, true = highest[chosen], codes[(own == highest).argmax(axis=0)[chosen]] == y
        sums = np.bincount(bins_of(stated) * BLOCKS + blocks, weight * (true - stated), BINS * BLOCKS)
        return sums.reshape(BINS, BLOCKS) * (1.0 if valid else np.nan)

    return np.stack(side_by_side(of_seed, zip(*scores.values(), strict=True), len(data.y)))

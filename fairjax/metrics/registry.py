"""The built-in metrics. One record defines each, and all else follows from it.

That is its function in `fairjax.metrics`, its scorer, its choice in `--metric`, `--performance` or `--limit`,
its columns, its interval and its words in the report.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, Literal

import numpy as np

from fairjax.metrics import curves
from fairjax.metrics.rates import (
    ACCURACY,
    FALSE_POSITIVES,
    JACCARD,
    PRECISION,
    RECALL,
    SELECTION,
    Rate,
    gap_estimate,
    largest,
    least_ratio,
    of_classes,
    ratio_estimate,
    worst_estimate,
)
from fairjax.metrics.tally import Tally, defined_mean, ratio, rms, spread
from fairjax.metrics.uncertainty import Estimate, share_estimate, undefined

if TYPE_CHECKING:
    from fairjax.metrics.resampling import Sample

EVERY = slice(None)
Role = Literal["performance", "fairness", "other"]


@dataclass(frozen=True)
class Metric:
    """What all metrics have. Each subclass below is one form of metric, with its value and its interval."""

    title: str
    """As it stands in the middle of a sentence."""
    meaning: str
    """What follows the title and the word `is`."""

    role: ClassVar[Role] = "other"
    """Whether `--performance` or `--metric` may name it."""
    higher_is_better: ClassVar[bool] = False
    needs_scores: ClassVar[bool] = False
    is_share: ClassVar[bool] = True
    """Whether it lies between 0 and 1, and is shown in percent."""

    @property
    def needs(self) -> str | None:
        """The argument without which it is not measured: `score`, `positive`, `identity` or `order`."""
        return "score" if self.needs_scores else None

    def of_tally(self, tally: Tally, positive: int | None) -> np.ndarray:
        """Return its value for each set of counts. `positive` is the advantaged class."""
        raise NotImplementedError

    def of_rows(self, sample: "Sample", prediction: np.ndarray) -> np.ndarray:
        """Return its value for each set of predictions, [..., rows]."""
        return self.of_tally(sample.tally(prediction), sample.positive)

    def estimate(self, sample: "Sample", prediction: np.ndarray) -> Estimate:
        """Return its value for [seeds, rows] predictions, with its sampling noise."""
        raise NotImplementedError


class Accuracy(Metric):
    role, higher_is_better = "performance", True

    def of_tally(self, tally: Tally, positive: int | None) -> np.ndarray:
        return tally.accuracy

    def estimate(self, sample: "Sample", prediction: np.ndarray) -> Estimate:
        return sample.share(prediction == sample.y)


@dataclass(frozen=True)
class ClassMean(Metric):
    """The mean over the classes of a rate, or of a smooth function of it."""

    rate: Rate
    function: Callable[[np.ndarray], np.ndarray] = lambda rate: rate
    derivative: Callable[[np.ndarray], np.ndarray] = lambda rate: 0 * rate + 1

    role, higher_is_better = "performance", True

    def of_tally(self, tally: Tally, positive: int | None) -> np.ndarray:
        return defined_mean(self.function(self.rate.of(tally.pooled)[..., 0]))

    def estimate(self, sample: "Sample", prediction: np.ndarray) -> Estimate:
        if np.isnan(by_seed := self.of_tally(sample.tally(prediction), None)).any():
            return undefined(len(prediction))
        [rates] = sample.rates(self.rate.counts, prediction, [EVERY])
        noise = self.derivative(rates.values)[..., None] * rates.noise
        return share_estimate(by_seed, defined_mean(noise.swapaxes(1, 2)).mean(axis=0), sample.n_units)


@dataclass(frozen=True)
class RateGap(Metric):
    """The largest difference between groups in any of some rates, which `combine` joins over the classes."""

    rates: tuple[Rate, ...]
    combine: Callable[[np.ndarray], np.ndarray] = rms
    positive: Literal["ignored", "optional", "needed"] = "optional"
    """Unless the advantaged class is ignored, the metric is that class's own."""

    role: ClassVar[Role] = "fairness"

    @property
    def needs(self) -> str | None:
        return "positive" if self.positive == "needed" else None

    def classes(self, positive: int | None) -> slice:
        """Return the classes that it compares."""
        return EVERY if positive is None or self.positive == "ignored" else slice(positive, positive + 1)

    def of_tally(self, tally: Tally, positive: int | None) -> np.ndarray:
        gaps = np.stack([spread(rate.of(tally))[..., self.classes(positive)] for rate in self.rates])
        # One rate's gap alone is only a lower limit, and a small one would pass for fair.
        is_defined = np.isfinite(gaps).all(axis=0).any(axis=-1)
        return np.where(is_defined, self.combine(np.fmax.reduce(gaps)), np.nan)

    def estimate(self, sample: "Sample", prediction: np.ndarray) -> Estimate:
        tally, classes = sample.tally(prediction), self.classes(sample.positive)
        if np.isnan(self.of_tally(tally, sample.positive)).any():
            return undefined(len(prediction))
        counts = of_classes(classes, self.rates)
        values = np.ascontiguousarray(ratio(*counts(tally)).swapaxes(1, 2))
        noises = (rates.noise for rates in sample.rates(counts, prediction, sample.group_members))
        return gap_estimate(values, noises, self.combine if classes == EVERY else largest, sample.n_units)


class RateRatio(RateGap):
    """The lowest group's rate over the highest group's, in the class and the rate where that is least."""

    role, higher_is_better = "other", True

    def of_tally(self, tally: Tally, positive: int | None) -> np.ndarray:
        each = np.stack([least_ratio(rate.of(tally))[..., self.classes(positive)] for rate in self.rates])
        is_defined = np.isfinite(each).all(axis=0).any(axis=-1)
        return np.where(is_defined, np.fmin.reduce(each, axis=(0, -1)), np.nan)

    def estimate(self, sample: "Sample", prediction: np.ndarray) -> Estimate:
        if np.isnan(self.of_tally(sample.tally(prediction), sample.positive)).any():
            return undefined(len(prediction))
        counts = of_classes(self.classes(sample.positive), self.rates)
        return ratio_estimate(sample.rates(counts, prediction, sample.group_members), sample.n_units)


@dataclass(frozen=True)
class WorstRate(Metric):
    """The lowest rate of any class within any group, or within any identity."""

    rate: Rate
    of_identities: bool = False

    role, higher_is_better = "fairness", True

    @property
    def needs(self) -> str | None:
        return "identity" if self.of_identities else None

    def of_tally(self, tally: Tally, positive: int | None) -> np.ndarray:
        if (cells := tally.identities if self.of_identities else tally) is None:
            return np.full(tally.hits.shape[:-2], np.nan)
        return np.fmin.reduce(self.rate.of(cells), axis=(-2, -1))

    def estimate(self, sample: "Sample", prediction: np.ndarray) -> Estimate:
        if np.isnan(self.of_tally(sample.tally(prediction), None)).any():
            return undefined(len(prediction))
        members = sample.identity_members if self.of_identities else sample.group_members
        return worst_estimate(sample.rates(self.rate.counts, prediction, members), sample.n_units)


class OrderMetric(Metric):
    """A metric of how far the predicted class lies from the true one, in the classes' own units."""

    is_share = False

    @property
    def needs(self) -> str | None:
        return "order"

    def of_tally(self, tally: Tally, positive: int | None) -> np.ndarray:
        """Counts do not say how far off a miss is."""
        return np.full(tally.hits.shape[:-2], np.nan)


class MeanAbsoluteError(OrderMetric):
    role = "performance"

    def of_rows(self, sample: "Sample", prediction: np.ndarray) -> np.ndarray:
        return sample.means(np.abs(sample.errors(prediction)))

    def estimate(self, sample: "Sample", prediction: np.ndarray) -> Estimate:
        errors = np.abs(sample.errors(prediction))
        return sample.mean(errors, least=0) if np.isfinite(errors).all() else undefined(len(prediction))


@dataclass(frozen=True)
class ErrorGap(OrderMetric):
    """The largest difference between groups in the mean of a function of the error."""

    function: Callable[[np.ndarray], np.ndarray]

    role = "fairness"

    def of_rows(self, sample: "Sample", prediction: np.ndarray) -> np.ndarray:
        values = self.function(sample.errors(prediction))
        gaps = spread(np.stack([sample.means(values, rows) for rows in sample.group_members], axis=-1))
        return np.where(np.isfinite(values).all(axis=-1), gaps, np.nan)

    def estimate(self, sample: "Sample", prediction: np.ndarray) -> Estimate:
        if np.isnan(self.of_rows(sample, prediction)).any():
            return undefined(len(prediction))
        return sample.mean_gap(self.function(sample.errors(prediction)))


class ScoreMetric(Metric):
    """A metric of scores, which come as [seeds, rows] for each class that counts."""

    needs_scores = True

    def of_scores(self, rows: "Sample", scores: dict[int, np.ndarray]) -> np.ndarray:
        """Return its value for each seed."""
        raise NotImplementedError

    def estimate_within(self, rows: "Sample", scores: dict[int, np.ndarray], chosen: np.ndarray) -> Estimate:
        """Return its value on the `chosen` rows, with its sampling noise."""
        raise NotImplementedError


@dataclass(frozen=True)
class CurveArea(ScoreMetric):
    """The area under a curve. `Sample` estimates all of these at once, from one ranking of the scores."""

    area: curves.Area

    role, higher_is_better = "performance", True

    def of_scores(self, rows: "Sample", scores: dict[int, np.ndarray]) -> np.ndarray:
        return curves.area_values(self.area, rows, scores, np.ones_like)


class CalibrationError(ScoreMetric):
    def of_scores(self, rows: "Sample", scores: dict[int, np.ndarray]) -> np.ndarray:
        return curves.calibration_values(rows, scores, np.ones(len(rows.y), bool))

    def estimate_within(self, rows: "Sample", scores: dict[int, np.ndarray], chosen: np.ndarray) -> Estimate:
        return curves.calibration_estimate(rows, scores, chosen)


METRICS: dict[str, Metric] = {
    "accuracy": Accuracy("accuracy", "the share of correct predictions"),
    "gap": RateGap(
        "GAP",
        "how much more often a class is recognised in one group than in another: the root mean square of the "
        "classes' differences in recall",
        (RECALL,),
        positive="ignored",
    ),
    "macro_f1": ClassMean(
        "macro F1",
        "the mean F1 of the classes that occur or are predicted",
        JACCARD,
        function=lambda index: 2 * index / (1 + index),
        derivative=lambda index: 2 / (1 + index) ** 2,
    ),
    "worst_group_accuracy": WorstRate("worst-group accuracy", "the lowest accuracy of any group", ACCURACY),
    "fpr_gap": RateGap(
        "FPR gap",
        "the difference between the groups in how often a class is predicted wrongly",
        (FALSE_POSITIVES,),
    ),
    "equalised_odds": RateGap(
        "equalised-odds gap",
        "the larger of the groups' differences in recall and in false positives",
        (RECALL, FALSE_POSITIVES),
        largest,
    ),
    "demographic_parity": RateGap(
        "demographic-parity gap",
        "the difference between the groups in how often a class is predicted",
        (SELECTION,),
        largest,
    ),
    "eo_gap": RateGap(
        "equal-opportunity gap",
        "the difference between the groups in the recall of the advantaged class",
        (RECALL,),
        positive="needed",
    ),
    "precision_gap": RateGap(
        "precision gap",
        "the difference between the groups in how often the prediction of a class is right",
        (PRECISION,),
    ),
    "balanced_accuracy": ClassMean(
        "balanced accuracy",
        "the mean of the classes' recalls, so a rare class counts like a common one",
        RECALL,
    ),
    "worst_cell_recall": WorstRate(
        "worst-cell recall", "the lowest recall of any class in any group", RECALL
    ),
    "worst_identity_recall": WorstRate(
        "worst-identity recall",
        "the lowest recall of any class within any identity",
        RECALL,
        of_identities=True,
    ),
    "auc": CurveArea(
        "AUC",
        "the area under the ROC curve, for more than two classes the mean of each against the rest",
        curves.roc_area,
    ),
    "average_precision": CurveArea(
        "average precision", "the mean precision at the scores of a class's own rows", curves.precision_area
    ),
    "calibration_error": CalibrationError(
        "calibration error",
        "the mean distance between predicted probability and observed frequency, in ten equal bins",
    ),
    "mean_absolute_error": MeanAbsoluteError(
        "mean absolute error",
        "the mean distance between the predicted and the true class, for ordered classes",
    ),
    "mae_gap": ErrorGap("MAE gap", "the difference between the groups in mean absolute error", np.abs),
    "signed_error_gap": ErrorGap(
        "signed-error gap",
        "the difference between the groups in how far too high the predictions are",
        np.positive,
    ),
}
"""Every built-in metric, by its name in tables and options."""

RATIOS = {
    "gap": ("tpr_ratio", "TPR"),
    "fpr_gap": ("fpr_ratio", "FPR"),
    "equalised_odds": ("equalised_odds_ratio", "equalised-odds"),
    "demographic_parity": ("demographic_parity_ratio", "demographic-parity"),
    "precision_gap": ("precision_ratio", "precision"),
}
"""The gaps that have a ratio beside them, with its name and the first word of its title."""


def _ratio_beside(gap: Metric, word: str) -> RateRatio:
    assert isinstance(gap, RateGap)
    rates = " or ".join(f"{rate.name} rate" if rate is SELECTION else rate.name for rate in gap.rates)
    return RateRatio(f"{word} ratio", f"the lowest group's {rates} over the highest group's", gap.rates)


METRICS |= {name: _ratio_beside(METRICS[gap], word) for gap, (name, word) in RATIOS.items()}


OF_ORDER = [name for name, metric in METRICS.items() if metric.needs == "order"]
NO_ORDER = "needs ordered classes: labels that are numbers, or an ordered categorical"


def with_role(role: str) -> list[str]:
    return [name for name, metric in METRICS.items() if metric.role == role]

"""The one evaluation: several models on the same rows, and their paired differences from a baseline.

`compare`, `repair`, `evaluate`, `audit` and `metrics.intervals` all get their intervals and verdicts here.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from fairjax.metrics.registry import METRICS
from fairjax.metrics.resampling import Sample
from fairjax.metrics.uncertainty import ALPHA, Estimate, Interval

Estimates = dict[str, Estimate]
"""One model's, by metric."""
UNDEFINED = Interval(np.nan, np.nan, np.nan)
FLIP_RATE = "flip_rate"
OF_LOSSES = {"loss_gap": Sample.loss_gap, "log_loss": Sample.log_loss}


@dataclass(frozen=True, eq=False)
class Predictions:
    """What one model, or each seed of one method, made of some rows."""

    classes: np.ndarray
    """[seeds, rows]."""
    scores: Callable[[], np.ndarray | None] = lambda: None
    """Returns [seeds, rows, classes]. Those are large, so they are made only when a metric needs them."""
    loss: np.ndarray | None = None
    """[seeds, rows]."""
    others: Mapping[str, Callable[[], Estimate]] = field(default_factory=dict)
    """Metrics that need more than these arrays: the flip rate, and a user's."""

    def estimates(self, rows: Sample, metrics: Sequence[str]) -> Estimates:
        built_in = [name for name in metrics if name in METRICS]
        scores = self.scores() if any(METRICS[name].needs_scores for name in built_in) else None
        found = rows.estimates(built_in, self.classes, scores)

        def other(name: str) -> Estimate:
            if name in self.others:
                return self.others[name]()
            assert self.loss is not None
            return OF_LOSSES[name](rows, self.loss)

        return {name: found.get(name) or other(name) for name in metrics}


def evaluate(rows: Sample, models: Mapping[str, Predictions], metrics: Sequence[str]) -> dict[str, Estimates]:
    """Return each model's metrics. They share their resamples of the rows, and so are paired."""
    return {name: model.estimates(rows, list(dict.fromkeys(metrics))) for name, model in models.items()}


def is_gain(metric: str, verdict: str) -> bool:
    """Return whether a change's verdict is for the better. Flips and a user's metrics are better lower."""
    return verdict == ("higher" if metric in METRICS and METRICS[metric].higher_is_better else "lower")


def changes(
    estimates: Mapping[str, Estimates], baseline: str, metrics: Sequence[str], tests: int | None = None
) -> dict[str, dict[str, Interval]]:
    """Return each model's metrics less the baseline's, with simultaneous 95% intervals.

    By Bonferroni's correction, the probability of even one false verdict is at most 5%. Each model counts for
    `tests` verdicts, by default one for each metric. The baseline's own changes are undefined.
    """
    alpha = ALPHA / max((tests or len(metrics)) * (len(estimates) - 1), 1)

    def change(model: str, metric: str) -> Interval:
        if model == baseline or baseline not in estimates:
            return UNDEFINED
        return estimates[model][metric].minus(estimates[baseline][metric]).interval(alpha)

    return {model: {metric: change(model, metric) for metric in metrics} for model in estimates}


def interval_columns(estimates: Mapping[str, Estimate], prefix: str = "") -> dict[str, Any]:
    """Return the columns NAME, NAME_low and NAME_high of each metric."""
    return _merged(one.interval().columns(prefix + name) for name, one in estimates.items())


def change_columns(changed: Mapping[str, Interval], undefined: str | None = None) -> dict[str, Any]:
    """Return the columns NAME_change, with its limits, and NAME_verdict. ΔG has a sign, and so no verdict.

    `undefined` is the verdict where a change has no interval. The baseline itself has none.
    """

    def verdict(change: Interval) -> str | None:
        return None if change is UNDEFINED else undefined if np.isnan(change.low) else change.verdict

    return _merged(
        one.columns(f"{name}_change") | ({} if name == "loss_gap" else {f"{name}_verdict": verdict(one)})
        for name, one in changed.items()
    )


def _merged(parts: Iterable[Mapping[str, Any]]) -> dict[str, Any]:
    return {key: value for part in parts for key, value in part.items()}

"""A user's own metrics. Their values are kept in the store, so that a report needs no code to show them."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Real
from typing import Any

import numpy as np

from fairjax.data.dataset import Dataset, Fold
from fairjax.metrics.registry import METRICS
from fairjax.metrics.uncertainty import Estimate
from fairjax.parts.code import Code, missing_code
from fairjax.store.records import Record, probabilities
from fairjax.system.compiled import under_revision
from fairjax.system.errors import InputError, blaming, listing

UserMetric = Callable[..., Any]

RESAMPLES = 200
# Names that would take the place of a built-in column, alone or with an ending such as `_low`.
TAKEN = (*METRICS, "loss", "loss_gap", "loss_range", "gap_chance", "flip_rate")
ENDINGS = ("_std", "_low", "_high", "_change", "_verdict")


@dataclass(eq=False)
class UserMetrics:
    names: Sequence[str] = ()
    code: Code = field(default_factory=Code)
    kept: dict[str, dict[str, Any]] = field(default_factory=dict)
    """By name, the values so far."""
    gaps: dict[str, str] = field(default_factory=dict)
    """By name, why a table's cells for it are empty."""

    def __post_init__(self) -> None:
        self.kept = {name: self.kept.get(name, {}) for name in self.names}

    @staticmethod
    def of(metrics: Any) -> "UserMetrics":
        """Check the argument `metrics`."""
        metrics = metrics or {}
        if not isinstance(metrics, Mapping) or not all(
            isinstance(name, str) and name and callable(function) for name, function in metrics.items()
        ):
            raise InputError('metrics maps names to functions, as in {"worst": worst}.')
        for name in metrics:
            if name in TAKEN or name.endswith(ENDINGS) or name.startswith("gap_by_"):
                raise InputError(
                    f"The metric {name!r} would take the name of a built-in column. Give it another."
                )
        return UserMetrics(list(metrics), Code.of(dict(metrics)))

    def try_out(self, dataset: Dataset) -> None:
        """Call each metric once, so that a mistake in it shows before training."""
        dev = dataset.splits[0].dev
        logits = np.random.default_rng(0).normal(size=(len(dev), dataset.trained_shape[0]))
        for name in self.names:
            self.of_logits(name, dataset, dev, logits)

    def of_logits(self, name: str, dataset: Dataset, rows: np.ndarray, logits: np.ndarray) -> float:
        # In the usual layout, which a user's compiled code may count on.
        return self._call(name, dataset, rows, np.ascontiguousarray(probabilities([logits], dataset)[0]))

    def of_run(self, name: str, record: Record, part: str, fold: Fold, code: Code) -> float:
        key = f"{part} {record.path.stem} {record.version}"
        if record.failed:
            return np.nan
        if key not in self.kept[name] and self.code.metric(name):
            logits = record.judged_logits(part, fold, code)
            self.kept[name][key] = self.of_logits(name, fold.dataset, fold.rows_of(part), logits)
        return self.kept[name].get(key, np.nan)

    def estimate(
        self, dataset: Dataset, rows: np.ndarray, scores: Callable[[], np.ndarray], key: str, name: str
    ) -> Estimate:
        """Return it by a bootstrap that all models and seeds share. `key` names the model in `kept`."""
        if key not in self.kept[name] and self.code.metric(name):
            y, g, seeds = dataset.y[rows], dataset.g[rows], np.ascontiguousarray(scores())
            samples = [np.arange(len(rows)), *_resamples(y * (dataset.shape[1] + 1) + g, dataset.units[rows])]
            values = np.array([[self._call(name, dataset, rows[s], p[s]) for p in seeds] for s in samples])
            self.kept[name][key] = [values[0].tolist(), values[1:].mean(axis=1).tolist()]
        if key not in self.kept[name]:
            self.gaps[name] = "its code was not given. Pass it with --code or code="
            return Estimate(np.full(1, np.nan), np.full(RESAMPLES, np.nan), 1, (-np.inf, np.inf))
        by_seed, replicates = map(np.array, self.kept[name][key])
        if np.isnan(replicates).any():
            self.gaps.setdefault(name, "it is not finite on the test rows, or on some resamples of them")
        return Estimate(by_seed, replicates, len(np.unique(dataset.units[rows])), (-np.inf, np.inf))

    def notes(self, dataset: Dataset) -> list[str]:
        """Return what the metrics' columns lack, and what the metrics are not told."""
        notes = [f"The metric {name} has empty cells, because {why}." for name, why in self.gaps.items()]
        given = filter(self.code.metric, self.names)
        unweighted = [name for name in given if not _takes_weights(self.require(name))]
        if unweighted and dataset.weight is not None:
            notes.append(
                f"The metric {listing(unweighted)} has no argument sample_weight, so it ignores the weights."
            )
        held_out = np.concatenate([rows for split in dataset.splits for rows in (split.dev, split.test)])
        if self.names and (dataset.g[held_out] < 0).any():
            notes.append("Your own metrics get the group -1 for rows whose group is unknown.")
        return notes

    def require(self, name: str) -> UserMetric:
        if (function := self.code.metric(name)) is None:
            raise missing_code(f"the metric {name}", name)
        return function

    def _call(self, name: str, dataset: Dataset, rows: np.ndarray, predicted: np.ndarray) -> float:
        function, weights = self.require(name), {}
        if _takes_weights(function):
            weights["sample_weight"] = np.ones(len(rows)) if dataset.weight is None else dataset.weight[rows]
        culprit = f"The metric {name}, called as {name}(y, probabilities, group),"
        with blaming(culprit), under_revision(self.code.revision):
            value = function(dataset.y[rows], predicted, dataset.g[rows], **weights)
        if not isinstance(value, Real) and getattr(value, "shape", None) != ():
            found = f"an array of shape {value.shape}" if hasattr(value, "shape") else type(value).__name__
            raise InputError(f"The metric {name} must return one number, not {found}.")
        return float(value) if np.isfinite(value) else np.nan


def _takes_weights(function: UserMetric) -> bool:
    return "sample_weight" in inspect.signature(function).parameters


def _resamples(cells: np.ndarray, units: np.ndarray) -> list[np.ndarray]:
    """Draw units with replacement, within the cell of their first row, so that no cell goes empty."""
    _, first, unit_of_row = np.unique(units, return_index=True, return_inverse=True)
    order = np.argsort(cells[first], kind="stable")
    ordered = cells[first][order]
    starts, ends = (np.searchsorted(ordered, ordered, side) for side in ("left", "right"))
    rng = np.random.default_rng(0)
    copies = (np.bincount(order[rng.integers(starts, ends)], minlength=len(first)) for _ in range(RESAMPLES))
    return [np.repeat(np.arange(len(units)), count[unit_of_row]) for count in copies]

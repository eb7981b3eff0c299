"""A method's test figures for each cell, group and identity, with intervals that hold one at a time."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from fairjax.data.dataset import Dataset
from fairjax.evaluation.outcomes import Outcome
from fairjax.metrics.resampling import Sample


def score_metrics(dataset: Dataset) -> list[str]:
    """Scores that were given are calibrated and shifted on the way in, so only their order is the user's."""
    return ["auc", "average_precision", *["calibration_error"] * (not dataset.has_scores)]


def cell_recalls(
    dataset: Dataset, rows: np.ndarray, sample: Sample, prediction: np.ndarray
) -> list[dict[str, Any]]:
    """`prediction` is [seeds, rows]."""
    found = sample.recalls(prediction)
    kinds: list[tuple[str, Sequence[str], np.ndarray, Any]] = []
    if dataset.has_groups:
        kinds.append(("group", dataset.group_names, dataset.counts(rows), found.groups))
    if dataset.identities:
        kinds.append(("identity", dataset.identities, dataset.identity_counts(rows), found.identities))
    return [
        {"class": dataset.class_names[y], "kind": kind, "name": names[g], "rows": counts[y, g]}
        | {"recall": limits.value[y, g], "recall_low": limits.low[y, g], "recall_high": limits.high[y, g]}
        for kind, names, counts, limits in kinds
        for y, g in np.ndindex(counts.shape)
    ]


@dataclass(frozen=True, eq=False)
class Breakdown:
    outcomes: Mapping[str, Outcome]
    _tables: dict[tuple[str, str], pd.DataFrame] = field(default_factory=dict)

    def cells(self, method: str) -> pd.DataFrame:
        """Each class's recall in each group and identity, beside the standard model's."""
        own, standard = (self._table(self._recalls, name) for name in (method, "standard"))
        before = standard["recall"] * (np.nan if self.outcomes["standard"].failed else 1)
        return own.assign(standard_recall=before, change=own["recall"] - before)

    def groups(self, method: str) -> pd.DataFrame:
        """The figures of its scores within each group, or each identity where there are no groups."""
        return self._table(self._by_group, method).copy()

    def identities(self, method: str) -> pd.DataFrame:
        """The three AUCs of Borkan et al. (2019). Empty without identities."""
        return self._table(self._by_identity, method).copy()

    def _table(self, make: Callable[[Outcome], list[dict[str, Any]]], method: str) -> pd.DataFrame:
        if (key := (make.__name__, method)) not in self._tables:
            self._tables[key] = pd.DataFrame(make(self.outcomes[method]))
        return self._tables[key]

    @cached_property
    def _sample(self) -> Sample:
        standard = self.outcomes["standard"]
        return standard.dataset.sample(standard.test_rows)

    def _recalls(self, outcome: Outcome) -> list[dict[str, Any]]:
        return cell_recalls(outcome.dataset, outcome.test_rows, self._sample, outcome.test_prediction)

    def _by_group(self, outcome: Outcome) -> list[dict[str, Any]]:
        dataset, scores = outcome.dataset, outcome.scores_on("test")
        sizes = dataset.counts(outcome.test_rows).sum(axis=0)
        table = [{"name": name, "rows": size} for name, size in zip(dataset.column_names, sizes, strict=True)]
        found = self._sample.by_group(score_metrics(dataset), outcome.test_prediction, scores)
        for row, figures in zip(table, found, strict=True):
            for figure, own in figures.items():
                row |= own.interval().columns(figure)
        return table

    def _by_identity(self, outcome: Outcome) -> list[dict[str, Any]]:
        dataset = outcome.dataset
        if not dataset.identities:
            return []
        sizes = dataset.identity_counts(outcome.test_rows).sum(axis=0)
        table = [{"name": name, "rows": size} for name, size in zip(dataset.identities, sizes, strict=True)]
        for row, three in zip(table, self._sample.identity_aucs(outcome.scores_on("test")), strict=True):
            for kind, own in zip(("subgroup_auc", "bpsn_auc", "bnsp_auc"), three, strict=True):
                row |= own.interval().columns(kind)
        return table

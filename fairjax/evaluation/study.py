"""Several comparisons, of data sets or of labels, and the methods' ranks across them (Demšar 2006)."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import scipy  # its statistics, which are slow to import, load on first use

from fairjax.evaluation.comparison import Comparison
from fairjax.metrics.registry import METRICS
from fairjax.metrics.tradeoff import dto
from fairjax.metrics.uncertainty import ALPHA
from fairjax.system.errors import shared_first

PERMUTATIONS = 9_999


@dataclass(frozen=True, eq=False)
class Ranking:
    by_data: pd.DataFrame
    """Each method's rank on each data set. Methods are the index."""
    table: pd.DataFrame
    p_value: float
    critical_difference: float

    @staticmethod
    def of(comparisons: Mapping[str, Comparison]) -> "Ranking":
        first = next(iter(comparisons.values()))
        methods = [m for m in first.outcomes if all(m in one.outcomes for one in comparisons.values())]
        by_data, on_dev = (
            pd.DataFrame({name: _ranks(one, methods, part) for name, one in comparisons.items()}, methods)
            # Where the test rows are hidden, the columns `test_*` speak of the dev rows.
            for part in ("test", "test" if first.dataset.hides_test else "dev")
        )
        p_value, least = friedman(by_data.to_numpy()), critical_difference(*by_data.shape)
        mean = by_data.mean(axis=1)
        ahead = (mean[first.baseline] - mean) * (p_value <= ALPHA)
        verdicts = np.select([ahead > least, ahead < -least], ["better", "worse"], "unclear")
        table = pd.DataFrame({"mean_rank": mean, "dev_mean_rank": on_dev.mean(axis=1)})
        table["verdict"] = pd.Series(verdicts, methods).drop(first.baseline)
        table["needs_group"] = [
            any(one.outcomes[m].needs_group for one in comparisons.values()) for m in methods
        ]
        table = table.sort_values("mean_rank", kind="stable").rename_axis("method").reset_index()
        return Ranking(by_data, table, p_value, least)


def _ranks(comparison: Comparison, methods: list[str], part: str) -> np.ndarray:
    """Rank by DTO in the two headline metrics. A model that could not be recommended comes last."""
    rule, dataset, rows = comparison.rule, comparison.dataset, [comparison.rows[name] for name in methods]
    performance, fairness = (np.array([row[f"{part}_{key}"] for row in rows], float) for key in rule.headline)
    metric = METRICS[rule.headline[1]]
    gap = 1 - fairness if metric.higher_is_better else fairness
    gap = gap if metric.is_share or dataset.scale is None else (gap / np.ptp(dataset.scale)).clip(max=1)
    is_usable = np.array([comparison.outcomes[name].dev.is_usable for name in methods], bool)
    distances = dto(rule.as_performance(performance, dataset), gap, is_usable)
    return scipy.stats.rankdata(np.where(is_usable & np.isfinite(distances), distances, np.inf))


def friedman(ranks: np.ndarray) -> float:
    """Return Friedman's p-value for [methods, data sets]. It permutes, and so holds for few data sets."""
    if min(ranks.shape) < 2:
        return np.nan
    rng, observed = np.random.default_rng(0), np.square(ranks.sum(axis=1)).sum()
    sums = sum(rng.permuted(np.tile(column, (PERMUTATIONS, 1)), axis=1) for column in ranks.T)
    return float((np.count_nonzero(np.square(sums).sum(axis=1) >= observed - 1e-9) + 1) / (PERMUTATIONS + 1))


def critical_difference(n_methods: int, n_data: int) -> float:
    """Return the least difference in mean rank that is significant by Nemenyi's test."""
    if min(n_methods, n_data) < 2:
        return np.nan
    quantile = scipy.stats.studentized_range.ppf(1 - ALPHA, n_methods, np.inf)
    return float(quantile * np.sqrt(n_methods * (n_methods + 1) / (12 * n_data)))


DATA, LABEL = "data", "label"


@dataclass(frozen=True, eq=False)
class Comparisons:
    key: str
    """What a task is, and the name of its column."""
    tasks: dict[str, Comparison]
    command: str

    def stacked(self, table_of: Callable[[Comparison], pd.DataFrame]) -> pd.DataFrame:
        """Return the tasks' tables as one, with each row's task in the first column."""
        tables = {name: table_of(comparison) for name, comparison in self.tasks.items()}
        return pd.concat(tables, names=[self.key]).reset_index(self.key).reset_index(drop=True)

    @property
    def first(self) -> Comparison:
        """It speaks for all in what they share, such as the baseline and the seeds."""
        return next(iter(self.tasks.values()))

    @cached_property
    def summary(self) -> pd.DataFrame:
        return self.stacked(
            lambda one: one.published.assign(recommended=one.summary["method"] == one.recommended)
        )

    @cached_property
    def ranking(self) -> Ranking:
        return Ranking.of(self.tasks)

    @cached_property
    def warnings(self) -> list[str]:
        return shared_first({name: comparison.warnings for name, comparison in self.tasks.items()})

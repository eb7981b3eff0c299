"""Any models on the same test rows: the summary's test columns, and each model's metrics by cell and group.

The tables and plots of a report are made from a `Scorecard`. A `Comparison` is one that also knows the runs.
"""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from fairjax.data.dataset import Dataset
from fairjax.evaluation.selection import Rule
from fairjax.evaluation.user_metrics import UserMetrics
from fairjax.metrics.evaluation import (
    FLIP_RATE,
    OF_LOSSES,
    Estimates,
    Predictions,
    change_columns,
    changes,
    evaluate,
    interval_columns,
)
from fairjax.metrics.rates import PRECISION, RECALL
from fairjax.metrics.registry import METRICS, OF_ORDER, RATIOS
from fairjax.metrics.resampling import Sample
from fairjax.metrics.tally import group_losses, signed_loss_gap, spread
from fairjax.metrics.tradeoff import dto
from fairjax.metrics.uncertainty import ENDS
from fairjax.system.errors import unknown

Row = dict[str, Any]

# The order of the summary's first columns. A metric's limits follow it, unless they are listed themselves.
COLUMNS = """
    method setting dev_accuracy dev_gap test_accuracy test_accuracy_std test_gap test_gap_std test_loss_gap
    dto needs_group status infers_group ensemble train_rows seconds test_accuracy_low test_accuracy_high
    test_gap_low test_gap_high test_loss_gap_low test_loss_gap_high test_gap_chance accuracy_change
    accuracy_verdict gap_change gap_verdict loss_gap_change test_loss_range test_macro_f1
    test_worst_group_accuracy test_fpr_gap test_equalised_odds test_demographic_parity test_eo_gap
    test_balanced_accuracy test_worst_cell_recall test_loss_gap_std test_auc test_average_precision
    test_calibration_error test_worst_cell_recall_low test_worst_cell_recall_high
""".split()  # noqa: SIM905
# Every model has a verdict on accuracy and on GAP.
VERDICTS = 2
MOST_SHOWN = 4


def _kept(rows_of: Callable[[Any, Predictions], list[Row]]) -> Callable[[Any, str], pd.DataFrame]:
    """Make a method take a model's name, and compute that model's table once."""

    def table(card: "Scorecard", model: str) -> pd.DataFrame:
        if (key := (rows_of.__name__, model)) not in card._tables:
            card._tables[key] = pd.DataFrame(rows_of(card, card.models[model]))
        return card._tables[key].copy()

    return table


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Scorecard:
    dataset: Dataset
    rule: Rule
    """It names the two headline metrics."""
    models: Mapping[str, Predictions]
    """Of `test_rows`."""
    facts: Mapping[str, Row]
    """Each model's columns that are no metrics: `status`, `needs_group`, `infers_group` and `ensemble`."""
    baseline: str = "standard"
    """The model that the paired changes are taken from."""
    part: str = "test"
    """The rows that the columns `test_*` speak of. `published` names them for it."""
    of_scores: bool = False
    """Whether the models repair a user's scores, of which only the order is the user's."""
    metrics: UserMetrics = field(default_factory=UserMetrics)
    notes: Sequence[str] = ()
    _tables: dict[tuple[str, str], pd.DataFrame] = field(default_factory=dict)

    @cached_property
    def test_rows(self) -> np.ndarray:
        """Each fold's in turn."""
        return self.dataset.rows_of(self.part)

    @cached_property
    def sample(self) -> Sample:
        return self.dataset.sample(self.test_rows)

    @property
    def n_seeds(self) -> int:
        return max(len(model.classes) for model in self.models.values())

    @property
    def reference(self) -> str:
        """The model that the plots and the cells start from."""
        return self.baseline

    def named(self, model: str | None) -> str:
        """Return the model that a user names, by default the baseline."""
        if (model := model or self.baseline) not in self.models:
            raise unknown("model", model, self.models)
        return model

    @property
    def further(self) -> Mapping[str, "Scorecard"]:
        """The same models on each further test split."""
        return {}

    @property
    def recommended(self) -> str | None:
        """Test rows alone recommend no model."""
        return None

    @cached_property
    def trained(self) -> list[str]:
        """The models that did not diverge."""
        return [name for name, facts in self.facts.items() if facts["status"] != "failed"]

    @cached_property
    def shown(self) -> list[str]:
        """The models whose cells the report shows, from the baseline on."""
        return list(dict.fromkeys([self.reference, *self.trained]))[:MOST_SHOWN]

    @cached_property
    def recalls(self) -> dict[str, np.ndarray]:
        """The mean recall, [classes, groups], of the models that are shown."""
        return {name: self.sample.tally(self.models[name].classes).tpr.mean(axis=0) for name in self.shown}

    @property
    def score_metrics(self) -> list[str]:
        """Given scores are calibrated on the way in, so only the metrics of their order apply."""
        applying = {name: metric for name, metric in METRICS.items() if metric.needs_scores}
        return [name for name, one in applying.items() if one.role == "performance" or not self.of_scores]

    @property
    def has_log_loss(self) -> bool:
        """A user's metric of that name keeps its columns."""
        return not self.of_scores and "log_loss" not in self.metrics.names

    @property
    def has_flips(self) -> bool:
        return FLIP_RATE in self.models[self.baseline].others

    @cached_property
    def warnings(self) -> list[str]:
        """All that a reader of the results should know."""
        _ = self.summary  # which tells the user's metrics of their gaps
        return [*self.dataset.notes, *self.notes, *self.metrics.notes(self.dataset)]

    @cached_property
    def estimates(self) -> dict[str, Estimates]:
        """The metrics that have intervals. A model that failed stands in only if all did, for the columns."""
        worst = "worst_identity_recall" if self.dataset.identities else "worst_cell_recall"
        metrics = [*self._compared, *self.score_metrics, worst, *self.metrics.names]
        metrics += [] if self.dataset.scale is None else OF_ORDER
        metrics += [FLIP_RATE] if self.has_flips else []
        metrics += ["log_loss"] if self.has_log_loss else []
        models = {name: self.models[name] for name in self.trained or [self.baseline]}
        return evaluate(self.sample, models, metrics)

    @property
    def _compared(self) -> list[str]:
        return list(dict.fromkeys(["accuracy", "gap", "loss_gap", *self.rule.headline]))

    @cached_property
    def summary(self) -> pd.DataFrame:
        """A row per model. One that failed has no metrics."""
        users = self.metrics.names
        built_in = changes(self.estimates, self.baseline, self._compared, VERDICTS)
        of_users = changes(self.estimates, self.baseline, users, VERDICTS + len(users))
        rows = {
            name: self._row(name) | change_columns(built_in[name], "unclear") | change_columns(of_users[name])
            for name in self.estimates
        }
        rows |= {name: dict.fromkeys(rows[name], np.nan) for name in rows if name not in self.trained}
        table = pd.DataFrame({"method": name} | facts for name, facts in self.facts.items())
        table = table.join(pd.DataFrame.from_dict(rows, orient="index"), on="method")
        table["dto"] = dto(table["test_accuracy"], table["test_gap"], table["status"] == "ok")
        first = (name + end for name in COLUMNS for end in ENDS if not end or name + end not in COLUMNS)
        return table[list(dict.fromkeys([*filter(table.__contains__, first), *table]))]

    @cached_property
    def rows(self) -> dict[str, Row]:
        """The summary's rows, by model."""
        return {row["method"]: row for row in self.summary.to_dict("records")}

    @cached_property
    def published(self) -> pd.DataFrame:
        """The summary as users get it: with columns named for their rows, and any further splits' too."""
        table = self.summary
        if self.part == "dev":
            table = table.drop(
                columns=[name for name in table if name.replace("dev_", "test_", 1) in {*table} - {name}]
            )
        table = table.rename(columns=lambda name: re.sub("^test_", f"{column_prefix(self.part)}_", name))
        for part, card in self.further.items():
            changed = card.summary.filter(regex="_(change|change_low|change_high|verdict)$")
            own = card.summary.filter(regex="^test_").rename(columns=lambda name: name.removeprefix("test_"))
            table = table.join(own.join(changed).add_prefix(f"{column_prefix(part)}_"))
        return table

    def _row(self, name: str) -> Row:
        sample, model, estimates = self.sample, self.models[name], self.estimates[name]
        tally, losses = sample.tally(model.classes), mean_losses(model.loss, sample)
        of_counts = (key for key in sample.metrics if not METRICS[key].needs_scores)
        by_seed = {
            key: estimates[key].by_seed if key in OF_ORDER else METRICS[key].of_tally(tally, sample.positive)
            for key in of_counts
        }
        by_seed |= {"loss_gap": signed_loss_gap(losses), "loss_range": spread(losses)}
        row = interval_columns(estimates, "test_")
        row |= {f"test_{key}": one.mean() for key, one in by_seed.items()}
        for key in (*self._compared, *self.metrics.names):  # one seed has no standard deviation
            values = by_seed.get(key, estimates[key].by_seed)
            row[f"test_{key}_std"] = np.std(values, ddof=1) if len(values) > 1 else np.nan
        row["test_gap_chance"] = sample.chance_gap(model.classes == sample.y)
        alone = {column: rows.estimate("gap", model.classes) for column, rows in self._by_attribute()}
        return row | interval_columns(alone, "test_gap_by_")

    def _by_attribute(self) -> Iterator[tuple[str, Sample]]:
        """Yield the rows as each group column divides them, if the groups are intersections."""
        dataset, columns = self.dataset, self.dataset.group_columns
        for position, column in enumerate(columns if len(columns) > 1 else ()):
            codes = pd.factorize(pd.Series([group[position] for group in dataset.groups], dtype=object))[0]
            yield column, self.sample.grouped_by(np.append(codes, -1)[dataset.g[self.test_rows]])

    def cells(self, model: str) -> pd.DataFrame:
        """Return each class's recall and precision in each group and identity, and the baseline's recall."""
        table, baseline = self._cells(model), self._cells(self.reference)
        before = baseline["recall"] * (1 if self.reference in self.trained else np.nan)
        column = "standard_recall" if self.reference == "standard" else "baseline_recall"
        precision = list(table.filter(like="precision"))
        recall = table.drop(columns=precision).assign(**{column: before}, change=table["recall"] - before)
        return recall.join(table[precision])

    @property
    def all_cells(self) -> pd.DataFrame:
        """The `cells` of every model that did not diverge, as in cells.csv."""
        each = {name: self.cells(name) for name in self.trained}
        return pd.concat(each, names=["method"]).reset_index("method") if each else pd.DataFrame()

    def disparities(self, model: str) -> Row:
        """Return the gaps that have a ratio, and those ratios, with intervals."""
        names = [name for gap, (ratio, _) in RATIOS.items() for name in (self.difference(gap), ratio)]
        return interval_columns(self.models[model].estimates(self.sample, names))

    def difference(self, gap: str) -> str:
        """Return the gap that speaks of the same classes as its ratio."""
        return "eo_gap" if gap == "gap" and self.dataset.positive is not None else gap

    @_kept
    def _cells(self, model: Predictions) -> list[Row]:
        return cell_rates(self.dataset, self.test_rows, self.sample, model.classes)

    @_kept
    def groups(self, model: Predictions) -> list[Row]:
        """Return the metrics of its scores within each group, or each identity where there are no groups."""
        found = self.sample.by_group(self.score_metrics, model.classes, model.scores())
        return _named(self.dataset.column_names, self.dataset.counts(self.test_rows), found)

    @_kept
    def identities(self, model: Predictions) -> list[Row]:
        """Return the three AUCs of Borkan et al. (2019). The table is empty without identities."""
        if not self.dataset.identities or (scores := model.scores()) is None:
            return []
        counts = self.dataset.identity_counts(self.test_rows)
        return _named(self.dataset.identities, counts, self.sample.identity_aucs(scores))


def column_prefix(part: str) -> str:
    """Return what a part's columns begin with. `test_balanced` must not take `test_balanced_accuracy`."""
    is_taken = any(f"test_{name}".startswith(f"{part}_") for name in (*METRICS, *OF_LOSSES, FLIP_RATE))
    return f"{part}_split" if is_taken and part != "test" else part


def _named(names: Sequence[str], counts: np.ndarray, found: Sequence[Estimates]) -> list[Row]:
    each = zip(names, counts.sum(axis=0), found, strict=True)
    return [{"name": name, "rows": rows} | interval_columns(estimates) for name, rows, estimates in each]


def mean_losses(loss: np.ndarray | None, sample: Sample) -> np.ndarray:
    """Return each group's mean of [..., rows] losses. Without groups, all rows are one."""
    assert loss is not None
    return group_losses(loss, 0 * sample.y if sample.g is None else sample.g, sample.shape[1], sample.weight)


def cell_rates(dataset: Dataset, rows: np.ndarray, sample: Sample, prediction: np.ndarray) -> list[Row]:
    """Return each cell's recall and precision, with intervals that hold for one cell at a time."""
    kinds = []
    if dataset.has_groups:
        kinds.append(("group", dataset.group_names, dataset.counts(rows), sample.group_members))
    if dataset.identities:
        kinds.append(("identity", dataset.identities, dataset.identity_counts(rows), sample.identity_members))
    table = []
    for kind, names, counts, members in kinds:
        rates = sample.limits(RECALL, prediction, members).columns("recall")
        rates |= sample.limits(PRECISION, prediction, members).columns("precision")
        for y, g in np.ndindex(counts.shape):
            cell = {"class": dataset.class_names[y], "kind": kind, "name": names[g], "rows": counts[y, g]}
            table.append(cell | {key: one[y, g] for key, one in rates.items()})
    return table

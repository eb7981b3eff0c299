"""The tables of a comparison: a row for each method, each run, and each epoch."""

import json
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from fairjax.data.dataset import Dataset
from fairjax.data.folds import Fold
from fairjax.metrics.comparing import JUDGED, UNDEFINED, interval_columns
from fairjax.metrics.resampling import Sample
from fairjax.metrics.tally import group_losses, signed_loss_gap, spread
from fairjax.metrics.tradeoff import dto
from fairjax.metrics.uncertainty import ALPHA
from fairjax.results.evaluation import Outcome
from fairjax.results.own_metrics import OwnMetrics
from fairjax.store.records import Record

FIRST_COLUMNS = (
    *("method", "setting", "dev_accuracy", "dev_gap", "test_accuracy", "test_accuracy_std"),
    *("test_gap", "test_gap_std", "test_loss_gap", "dto", "needs_group", "status"),
)
EPOCH_COLUMNS = ("train_loss", "dev_loss", "dev_accuracy", "dev_gap", "lr")


def summary_table(outcomes: Mapping[str, Outcome], metrics: OwnMetrics) -> pd.DataFrame:
    """A row per method. One that failed has no figures."""
    standard = outcomes["standard"]
    dataset, rows = standard.dataset, standard.test_rows
    y, g, units = dataset.y[rows], dataset.g[rows], dataset.units[rows]
    correct = {name: outcome.test_prediction == y for name, outcome in outcomes.items()}
    # The failed ones stand in only where nothing else would give the table its columns.
    usable = [name for name, outcome in outcomes.items() if not outcome.failed] or ["standard"]
    uncertainty = interval_columns(
        Sample(y, g, dataset.shape, units),
        {name: correct[name] for name in usable},
        {name: outcomes[name].test_loss for name in usable},
        "standard",
    )
    alone = {
        column: Sample(y, codes[g], (dataset.shape[0], codes.max() + 1), units)
        for column, codes in _attributes(dataset)
    }

    def figures_of(name: str) -> dict[str, Any]:
        figures = {
            key if "_change" in key or "_verdict" in key else f"test_{key}": value
            for key, value in uncertainty[name].items()
        } | _figures(outcomes[name])
        for column, sample in alone.items():
            figures |= sample.gap(correct[name]).interval().columns(f"test_gap_by_{column}")
        return dict.fromkeys(figures, np.nan) if outcomes[name].failed else figures

    figures = pd.DataFrame.from_dict({name: figures_of(name) for name in usable}, orient="index")
    table = pd.DataFrame(map(_facts, outcomes.values())).join(figures, on="method")
    for name in metrics.names:
        table = table.join(_own_columns(name, outcomes, metrics), on="method")
    table["dto"] = dto(table["test_accuracy"], table["test_gap"], table["status"] == "ok")
    return table[[*FIRST_COLUMNS, *(column for column in table if column not in FIRST_COLUMNS)]]


def _own_columns(metric: str, outcomes: Mapping[str, Outcome], metrics: OwnMetrics) -> pd.DataFrame:
    estimates = {
        name: None if one.failed else metrics.on_test(metric, one.selected, one.folds, one.code)
        for name, one in outcomes.items()
    }
    alpha = ALPHA / max((len(JUDGED) + len(metrics.names)) * (len(outcomes) - 1), 1)
    table, standard = {}, estimates["standard"]
    for name, outcome in outcomes.items():
        own, pairs = estimates[name], zip(outcome.folds, outcome.selected, strict=True)
        dev = [metrics.of_run(metric, run, "dev", fold, outcome.code) for fold, runs in pairs for run in runs]
        change = own.minus(standard).interval(alpha) if own and standard and name != "standard" else UNDEFINED
        table[name] = {
            f"dev_{metric}": np.mean(dev),
            **(own.interval() if own else UNDEFINED).columns(f"test_{metric}"),
            f"test_{metric}_std": _std(own.by_seed) if own else np.nan,
            **change.columns(f"{metric}_change"),
            f"{metric}_verdict": None if np.isnan(change.low) else change.verdict,
        }
    return pd.DataFrame.from_dict(table, orient="index")


def each_run(outcomes: Iterable[Outcome]) -> Iterator[tuple[dict[str, Any], Outcome, int, Fold, Record]]:
    """The columns that name a run, its method, its setting's position, its fold and its record."""
    for outcome in outcomes:
        for number, setting in enumerate(outcome.settings):
            for fold, records in zip(outcome.folds, outcome.records, strict=True):
                for seed, record in zip(outcome.seeds, records[number], strict=True):
                    names = {
                        "method": outcome.name,
                        "setting": setting_text(setting),
                        "seed": seed,
                        "fold": fold.number,
                    }
                    yield names, outcome, number, fold, record


def runs_table(outcomes: Mapping[str, Outcome], metrics: OwnMetrics) -> pd.DataFrame:
    return pd.DataFrame(
        names
        | _run_row(record, outcome.dataset, fold.number)
        | {"selected": number == outcome.chosen[fold.number] and not outcome.failed}
        | {
            f"{part}_{name}": metrics.of_run(name, record, part, fold, outcome.code)
            for name in metrics.names
            for part in ("dev", "test")
        }
        | ({"diverged": record.divergence} if record.divergence else {})
        | record.details
        for names, outcome, number, fold, record in each_run(outcomes.values())
    )


def history_table(outcomes: Mapping[str, Outcome]) -> pd.DataFrame:
    return pd.DataFrame(
        names | history_row(epoch, figures)
        for names, *_, record in each_run(outcomes.values())
        for epoch, figures in enumerate(record.history, 1)
    )


def history_row(epoch: int, figures: Mapping[str, float]) -> dict[str, float]:
    return {"epoch": epoch} | {name: figures[name] for name in EPOCH_COLUMNS} | dict(figures)


def _attributes(dataset: Dataset) -> Iterator[tuple[str, np.ndarray]]:
    """If the groups are intersections: each column, with its own code for every intersection."""
    for position, column in enumerate(dataset.group_columns if len(dataset.group_columns) > 1 else ()):
        yield column, pd.factorize(pd.Series([group[position] for group in dataset.groups], dtype=object))[0]


def _facts(outcome: Outcome) -> dict[str, Any]:
    records = [record for fold in outcome.selected for record in fold]
    return {
        "method": outcome.name,
        "setting": setting_text(outcome.settings[outcome.chosen[0]]),
        "needs_group": outcome.needs_group,
        "status": "failed" if outcome.failed else "ok" if outcome.dev.learnt else "learnt nothing",
        "train_rows": records[0].n_rows,
        "seconds": np.mean([record.seconds for record in records]),
    }


def _figures(outcome: Outcome) -> dict[str, float]:
    dataset, dev, test = outcome.dataset, outcome.dev_tallies, outcome.test_tally
    losses = group_losses(outcome.test_loss, dataset.g[outcome.test_rows], dataset.shape[1])
    by_seed: dict[str, Any] = {
        "dev_accuracy": [tally.accuracy for tally in dev],
        "dev_gap": [tally.gap for tally in dev],
        "test_accuracy": test.accuracy,
        "test_gap": test.gap,
        "test_loss_gap": signed_loss_gap(losses),
        "test_loss_range": spread(losses),
    } | {f"test_{name}": values for name, values in test.further_figures(dataset.positive).items()}
    spreads = {f"{name}_std": _std(by_seed[name]) for name in ("test_accuracy", "test_gap", "test_loss_gap")}
    return {name: float(np.mean(values)) for name, values in by_seed.items()} | spreads


def _run_row(record: Record, dataset: Dataset, fold: int) -> dict[str, Any]:
    split = dataset.splits[fold]
    dev = dataset.tally(split.dev, record.dev_prediction)
    test = dataset.tally(split.test, record.test_prediction)
    losses = group_losses(record.test_loss, dataset.g[split.test], dataset.shape[1])
    figures = {
        "dev_accuracy": dev.accuracy,
        "dev_gap": dev.gap,
        "test_accuracy": test.accuracy,
        "test_gap": test.gap,
        "test_loss_gap": signed_loss_gap(losses),
    }
    return (
        {"status": "failed" if record.failed else "ok", "epoch": record.epoch}
        | {name: np.nan if record.failed else float(value) for name, value in figures.items()}
        | {"epochs_run": len(record.history), "seconds": record.seconds}
    )


def setting_text(setting: dict[str, Any]) -> str:
    return json.dumps(setting, sort_keys=True)


def _std(values: Any) -> float:
    """The sample standard deviation over seeds, which one seed does not have."""
    return float(np.std(values, ddof=1)) if len(values) > 1 else np.nan

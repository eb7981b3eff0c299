"""The tables of a comparison: a row for each method, run, epoch, setting or candidate."""

import json
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from fairjax.data.dataset import Dataset, Fold
from fairjax.evaluation.breakdown import score_metrics
from fairjax.evaluation.outcomes import Outcome, flip_rate
from fairjax.evaluation.selection import Rule, Scores
from fairjax.evaluation.user_metrics import UserMetrics
from fairjax.metrics.comparing import JUDGED, UNDEFINED, interval_columns
from fairjax.metrics.resampling import Sample
from fairjax.metrics.tally import group_losses, signed_loss_gap, spread
from fairjax.metrics.tradeoff import dto, front
from fairjax.metrics.uncertainty import ALPHA, Estimate
from fairjax.parts.method import predictor_of
from fairjax.parts.posthoc import Ensemble, is_tuned
from fairjax.store.records import Record, probabilities
from fairjax.system.errors import InputError

FIRST_COLUMNS = (
    *("method", "setting", "dev_accuracy", "dev_gap", "test_accuracy", "test_accuracy_std"),
    *("test_gap", "test_gap_std", "test_loss_gap", "dto", "needs_group", "status"),
)
EPOCH_COLUMNS = ("train_loss", "dev_loss", "dev_accuracy", "dev_gap", "lr")


def summary_table(outcomes: Mapping[str, Outcome], rule: Rule, metrics: UserMetrics) -> pd.DataFrame:
    """A row per method. One that failed has no figures."""
    standard = outcomes["standard"]
    dataset, rows = standard.dataset, standard.test_rows
    sample, y, g = dataset.sample(rows), dataset.y[rows], dataset.g[rows]
    correct = {name: outcome.test_prediction == y for name, outcome in outcomes.items()}
    # The failed ones stand in only where nothing else would give the table its columns.
    usable = [name for name, outcome in outcomes.items() if not outcome.failed] or ["standard"]
    uncertainty = interval_columns(
        sample,
        {name: correct[name] for name in usable},
        {name: outcomes[name].test_loss for name in usable},
        "standard",
    )
    further = _further_intervals(sample, {name: outcomes[name] for name in usable}, rule)
    alone = {
        column: replace(sample, g=np.append(codes, -1)[g], shape=(dataset.shape[0], codes.max() + 1))
        for column, codes in _attributes(dataset)
    }
    first_fold = dataset.sample(dataset.splits[0].test)

    def figures_of(name: str) -> dict[str, Any]:
        figures = {
            key if "_change" in key or "_verdict" in key else f"test_{key}": value
            for key, value in uncertainty[name].items()
        } | _figures(outcomes[name], rule)
        for column, own in alone.items():
            figures |= own.gap(correct[name]).interval().columns(f"test_gap_by_{column}")
        figures |= further[name] | saved_model_metrics(outcomes[name], first_fold, rule)
        if dataset.swapped:
            figures |= flip_rate(outcomes[name], "test").interval().columns("test_flip_rate")
        if rule.counts_flips:
            figures["dev_flip_rate"] = flip_rate(outcomes[name], "dev").by_seed.mean()
        if shows_log_loss(dataset, metrics):
            figures |= sample.log_loss(outcomes[name].test_loss).interval().columns("test_log_loss")
        return dict.fromkeys(figures, np.nan) if outcomes[name].failed else figures

    figures = pd.DataFrame.from_dict({name: figures_of(name) for name in usable}, orient="index")
    table = pd.DataFrame(map(_facts, outcomes.values())).join(figures, on="method")
    for name in metrics.names:
        table = table.join(_own_columns(name, outcomes, metrics), on="method")
    table["dto"] = dto(table["test_accuracy"], table["test_gap"], table["status"] == "ok")
    return table[[*FIRST_COLUMNS, *(column for column in table if column not in FIRST_COLUMNS)]]


def shows_log_loss(dataset: Dataset, metrics: UserMetrics) -> bool:
    """Of given scores only the order is the user's, and a user's metric of this name keeps its columns."""
    return not dataset.has_scores and "log_loss" not in metrics.names


def _further_intervals(
    sample: Sample, outcomes: Mapping[str, Outcome], rule: Rule
) -> dict[str, dict[str, Any]]:
    """For the figures of scores, and for the rule's own where they are not accuracy and GAP."""
    judged = [figure for figure in rule.headline if figure not in JUDGED]
    dataset, estimates = outcomes[next(iter(outcomes))].dataset, {}
    worst = ["worst_identity_recall" if dataset.identities else "worst_cell_recall"]
    for name, outcome in outcomes.items():
        scores = outcome.scores_on("test")
        scores[np.isnan(scores)] = 0
        figures = [*judged, *score_metrics(dataset), *worst]
        estimates[name] = sample.estimates(figures, outcome.test_prediction, scores)
    alpha, table = ALPHA / max(len(JUDGED) * (len(outcomes) - 1), 1), {}
    for name, own in estimates.items():
        row: dict[str, Any] = {}
        for figure, estimate in own.items():
            row |= estimate.interval().columns(f"test_{figure}")
        for figure in judged:
            standard = estimates.get("standard", {}).get(figure) if name != "standard" else None
            row |= _judged_columns(figure, own[figure], standard, alpha)
        table[name] = row
    return table


def _judged_columns(
    name: str, own: Estimate | None, standard: Estimate | None, alpha: float
) -> dict[str, Any]:
    change = own.minus(standard).interval(alpha) if own and standard else UNDEFINED
    return {
        f"test_{name}_std": _std(own.by_seed) if own else np.nan,
        **change.columns(f"{name}_change"),
        f"{name}_verdict": None if np.isnan(change.low) else change.verdict,
    }


def saved_model_metrics(outcome: Outcome, sample: Sample, rule: Rule, position: int = 0) -> dict[str, float]:
    """Of one seed's model, on the first fold's test rows. By default that is the one that is saved."""
    prediction, scores = _predicted(outcome, outcome.selected[0][position], outcome.folds[0], "test", rule)
    estimates = {figure: sample.estimate(figure, prediction, scores) for figure in rule.headline}
    return {
        k: v for name, one in estimates.items() for k, v in one.interval().columns(f"saved_{name}").items()
    }


def _predicted(
    outcome: Outcome, record: Record, fold: Fold, part: str, rule: Rule
) -> tuple[np.ndarray, np.ndarray | None]:
    """One run's predictions and, if the rule reads them, probabilities, with a leading axis of one seed."""
    logits = record.judged_logits(part, fold, outcome.code) if rule.needs_scores else None
    scores = None if logits is None else np.nan_to_num(probabilities(logits[None], fold.dataset))
    return getattr(record, f"{part}_prediction")[None], scores


def _own_columns(metric: str, outcomes: Mapping[str, Outcome], metrics: UserMetrics) -> pd.DataFrame:
    estimates = {
        name: None if one.failed else metrics.on_test(metric, one.selected, one.folds, one.code)
        for name, one in outcomes.items()
    }
    alpha = ALPHA / max((len(JUDGED) + len(metrics.names)) * (len(outcomes) - 1), 1)
    table, standard = {}, estimates["standard"]
    for name, outcome in outcomes.items():
        own, pairs = estimates[name], zip(outcome.folds, outcome.selected, strict=True)
        dev = [metrics.of_run(metric, run, "dev", fold, outcome.code) for fold, runs in pairs for run in runs]
        table[name] = {
            f"dev_{metric}": np.mean(dev),
            **(own.interval() if own else UNDEFINED).columns(f"test_{metric}"),
            **_judged_columns(metric, own, None if name == "standard" else standard, alpha),
        }
    return pd.DataFrame.from_dict(table, orient="index")


def each_run(
    outcomes: Iterable[Outcome], members: bool = False
) -> Iterator[tuple[dict[str, Any], Outcome, int, Fold, Record]]:
    """The columns that name a run, its method, its setting's position, its fold and its record.

    An ensemble is one run without a seed, unless its `members` are asked for.
    """
    for outcome in outcomes:
        for number, setting in enumerate(outcome.settings):
            for fold, records in zip(outcome.folds, outcome.records, strict=True):
                seeds, runs = outcome.seeds, records[number]
                if outcome.is_ensemble and members:
                    runs = outcome.adjusters[fold.number][number][1]
                for seed, record in zip(seeds if len(runs) == len(seeds) else [None], runs, strict=True):
                    names = {
                        "method": outcome.name,
                        "setting": setting_text(setting),
                        "seed": seed,
                        "fold": fold.number,
                    }
                    yield names, outcome, number, fold, record


def runs_table(outcomes: Mapping[str, Outcome], rule: Rule, metrics: UserMetrics) -> pd.DataFrame:
    table = pd.DataFrame(
        names
        | _run_row(outcome, record, fold, rule)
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
    return table.astype({"seed": "Int64"}) if table["seed"].isna().any() else table


def history_table(outcomes: Mapping[str, Outcome]) -> pd.DataFrame:
    return pd.DataFrame(
        names | history_row(epoch, figures)
        for names, *_, record in each_run(outcomes.values(), members=True)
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
        "infers_group": outcome.infers_group,
        "status": "failed" if outcome.failed else "ok" if outcome.dev.learnt else "learnt nothing",
        "ensemble": outcome.is_ensemble,
        "train_rows": records[0].n_rows,
        "seconds": np.mean([record.seconds for record in records]),
    }


def _figures(outcome: Outcome, rule: Rule) -> dict[str, float]:
    dataset, test = outcome.dataset, outcome.test_tally
    losses = _group_losses(outcome.test_loss, dataset, outcome.test_rows)
    dev = [
        _values(outcome, record, fold, "dev", rule)
        for fold, records in zip(outcome.folds, outcome.selected, strict=True)
        for record in records
    ]
    by_seed: dict[str, Any] = {name: [one[name] for one in dev] for name in dev[0]} | {
        "test_accuracy": test.accuracy,
        "test_gap": test.gap,
        "test_loss_gap": signed_loss_gap(losses),
        "test_loss_range": spread(losses),
    }
    by_seed |= {f"test_{name}": values for name, values in test.further_metrics(dataset.positive).items()}
    spreads = {f"{name}_std": _std(by_seed[name]) for name in ("test_accuracy", "test_gap", "test_loss_gap")}
    return {name: float(np.mean(values)) for name, values in by_seed.items()} | spreads


def _values(outcome: Outcome, record: Record, fold: Fold, part: str, rule: Rule) -> dict[str, float]:
    sample, predicted = (
        fold.dataset.sample(getattr(fold.split, part)),
        _predicted(outcome, record, fold, part, rule),
    )
    return {f"{part}_{name}": sample.values(name, *predicted)[0] for name in rule.figures}


def _group_losses(loss: np.ndarray, dataset: Dataset, rows: np.ndarray) -> np.ndarray:
    weight = None if dataset.weight is None else dataset.weight[rows]
    return group_losses(loss, dataset.g[rows], dataset.shape[1], weight)


def _run_row(outcome: Outcome, record: Record, fold: Fold, rule: Rule) -> dict[str, Any]:
    figures = _values(outcome, record, fold, "dev", rule) | _values(outcome, record, fold, "test", rule)
    figures["test_loss_gap"] = float(
        signed_loss_gap(_group_losses(record.test_loss, fold.dataset, fold.split.test))
    )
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


def over_settings(outcome: Outcome, runs: pd.DataFrame, rule: Rule, metrics: UserMetrics) -> pd.DataFrame:
    own = runs[runs["method"] == outcome.name].groupby("setting", sort=False)
    figures = [f"{part}_{name}" for name in (*rule.figures, *metrics.names) for part in ("dev", "test")]
    axes = pd.DataFrame(outcome.settings, own.size().index)
    table = axes.loc[:, axes.nunique() > 1].join(own[figures].mean(skipna=False))
    dev = Scores.stack(
        [Scores.stack([one.at(n) for one in outcome.scores]).mean() for n in range(len(table))]
    )
    on_front = np.isin(np.arange(len(table)), _front(dev))
    table = table.assign(on_front=on_front, selected=own["selected"].any(), setting=table.index)
    return table.reset_index(drop=True)


def over_candidates(outcome: Outcome, position: int, metrics: UserMetrics) -> pd.DataFrame:
    """Of one seed's last tuned step, at the first fold's selected setting."""
    adjuster, bases = outcome.adjusters[0][outcome.chosen[0]]
    steps = adjuster.steps
    last = max((n for n, step in enumerate(steps) if is_tuned(step)), default=None)
    if last is None or any(isinstance(step, Ensemble) for step in steps[last:]):
        whose = "of the ensemble's own " * adjuster.is_ensemble
        raise InputError(
            f"{outcome.name} has no post-hoc step {whose}that is tuned. Its curve is "
            f"tradeoff({outcome.name!r})."
        )
    tuner, judge, fold, dataset = adjuster.tuner, adjuster.tuner.judge, outcome.folds[0], outcome.dataset
    team, every = slice(None) if adjuster.is_ensemble else slice(position, position + 1), judge.everyone
    models, fitted, rest = adjuster.fitted(bases[team], outcome.seeds[team])
    if earlier := rest[: last - len(steps)]:
        models = tuner.tuned(earlier, models, fitted, every)
        fitted = list(tuner.fit(steps[last], models))
    offered = tuner.candidates(steps[last], models[0], fitted[0], every)
    scores = judge.of_candidates(offered, every, all_of_them=True)
    selected = judge.choose(scores, every)

    def row(number: int) -> dict[str, Any]:
        after = tuner.after(steps[last], models[0], offered.adjustment(number))
        after = tuner.at_point(tuner.tuned(steps[last + 1 :], [after], None, every)[0], every)
        figures = dict(after.details)
        for part, rows in (("dev", fold.split.dev), ("test", fold.split.test)):
            logits, sample = (
                predictor_of(after.model).logits(fold.near_x, dataset.g, rows),
                dataset.sample(rows),
            )
            predicted = logits.argmax(axis=1)[None], probabilities(logits[None], dataset)
            figures |= {f"{part}_{name}": sample.values(name, *predicted)[0] for name in judge.rule.figures}
            figures |= {
                f"{part}_{name}": metrics.of_logits(name, dataset, rows, logits) for name in metrics.names
            }
        return figures | {"selected": number == selected}

    return pd.DataFrame(map(row, dict.fromkeys([*_front(scores).tolist(), selected])))


def _front(scores: Scores) -> np.ndarray:
    return front(scores.performance, np.where(scores.decisive, scores.unfairness, np.nan))

"""The tables of a comparison's runs: a row for each run, epoch, setting or candidate."""

import json
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from fairjax.data.dataset import Fold
from fairjax.evaluation.outcomes import Outcome
from fairjax.evaluation.scorecard import column_prefix, mean_losses
from fairjax.evaluation.selection import Rule, Scores
from fairjax.evaluation.user_metrics import UserMetrics
from fairjax.metrics.evaluation import interval_columns
from fairjax.metrics.resampling import Sample
from fairjax.metrics.tally import signed_loss_gap
from fairjax.metrics.tradeoff import front
from fairjax.parts.method import predictor_of
from fairjax.parts.posthoc import Ensemble, is_tuned
from fairjax.store.records import Record, probabilities
from fairjax.system.errors import InputError

EPOCH_COLUMNS = ("train_loss", "dev_loss", "dev_accuracy", "dev_gap", "lr")


def saved_model_metrics(outcome: Outcome, sample: Sample, rule: Rule, position: int = 0) -> dict[str, float]:
    """Return those of one seed's model on the first fold's `sample`. The first seed's is the one saved."""
    record, part = outcome.selected[0][position], outcome.dataset.final_part
    predicted = _predicted(outcome, record, outcome.folds[0], part, rule)
    return interval_columns(sample.estimates(rule.headline, *predicted), "saved_")


def dev_means(outcome: Outcome, rule: Rule, metrics: UserMetrics) -> dict[str, float]:
    """Return the dev metrics of the selected setting, averaged over its runs."""
    each = [
        _values(rule, fold, "dev", *_predicted(outcome, record, fold, "dev", rule))
        | {f"dev_{name}": metrics.of_run(name, record, "dev", fold, outcome.code) for name in metrics.names}
        for fold, records in zip(outcome.folds, outcome.selected, strict=True)
        for record in records
    ]
    return {name: float(np.mean([one[name] for one in each])) for name in each[0]}


def _predicted(
    outcome: Outcome, record: Record, fold: Fold, part: str, rule: Rule
) -> tuple[np.ndarray, np.ndarray | None]:
    """Return one run's predictions and, if the rule reads them, probabilities, as those of one seed."""
    logits = record.judged_logits(part, fold, outcome.code) if rule.needs_scores else None
    scores = None if logits is None else np.nan_to_num(probabilities(logits[None], fold.dataset))
    return record.scores_on(part, fold)[0][None], scores


def each_run(
    outcomes: Iterable[Outcome], members: bool = False
) -> Iterator[tuple[dict[str, Any], Outcome, int, Fold, Record]]:
    """Yield each run's naming columns, its method, its setting's position, its fold and its record.

    An ensemble is one run without a seed, unless its `members` are asked for.
    """
    for outcome in outcomes:
        for number, setting in enumerate(outcome.settings):
            for fold, records in zip(outcome.folds, outcome.records, strict=True):
                seeds, runs = outcome.seeds, records[number]
                if outcome.is_ensemble and members:
                    runs = outcome.adjusters[fold.number][number][1]
                for seed, record in zip(seeds if len(runs) == len(seeds) else [None], runs, strict=True):
                    names = {"method": outcome.name, "setting": setting_text(setting)}
                    yield names | {"seed": seed, "fold": fold.number}, outcome, number, fold, record


def runs_table(outcomes: Mapping[str, Outcome], rule: Rule, metrics: UserMetrics) -> pd.DataFrame:
    table = pd.DataFrame(
        names
        | _run_row(outcome, record, fold, rule)
        | {"selected": number == outcome.chosen[fold.number] and not outcome.failed}
        | {
            f"{column_prefix(part)}_{name}": metrics.of_run(name, record, part, fold, outcome.code)
            for name in metrics.names
            for part in fold.dataset.scored_parts
        }
        | ({"device": record.device} if record.device else {})
        | ({"diverged": record.divergence} if record.divergence else {})
        | record.details
        for names, outcome, number, fold, record in each_run(outcomes.values())
    )
    return table.astype({"seed": "Int64"}) if table["seed"].isna().any() else table


def history_table(outcomes: Mapping[str, Outcome]) -> pd.DataFrame:
    return pd.DataFrame(
        names | history_row(epoch, values)
        for names, *_, record in each_run(outcomes.values(), members=True)
        for epoch, values in enumerate(record.history, 1)
    )


def history_row(epoch: int, values: Mapping[str, float]) -> dict[str, float]:
    return {"epoch": epoch} | {name: values[name] for name in EPOCH_COLUMNS} | dict(values)


def facts_of(outcome: Outcome) -> dict[str, Any]:
    records = [record for fold in outcome.selected for record in fold]
    return {
        "setting": setting_text(outcome.settings[outcome.chosen[0]]),
        "needs_group": outcome.needs_group,
        "infers_group": outcome.infers_group,
        "status": "failed" if outcome.failed else "ok" if outcome.dev.learnt else "learnt nothing",
        "ensemble": outcome.is_ensemble,
        "train_rows": records[0].n_rows,
        "seconds": np.mean([record.seconds for record in records]),
    }


def _values(rule: Rule, fold: Fold, part: str, *predicted: Any) -> dict[str, float]:
    """Return the rule's metrics of one run, from what `_predicted` gives."""
    sample, prefix = fold.dataset.sample(fold.rows_of(part)), column_prefix(part)
    return {f"{prefix}_{name}": sample.values(name, *predicted)[0] for name in rule.always_measured}


def _run_row(outcome: Outcome, record: Record, fold: Fold, rule: Rule) -> dict[str, Any]:
    values: dict[str, float] = {}
    for part in fold.dataset.scored_parts:
        values |= _values(rule, fold, part, *_predicted(outcome, record, fold, part, rule))
    part = fold.dataset.final_part
    losses = mean_losses(record.scores_on(part, fold)[1], fold.dataset.sample(fold.rows_of(part)))
    values[f"{part}_loss_gap"] = float(signed_loss_gap(losses))
    return (
        {"status": "failed" if record.failed else "ok", "epoch": record.epoch}
        | {name: np.nan if record.failed else float(value) for name, value in values.items()}
        | {"epochs_run": len(record.history), "seconds": record.seconds}
    )


def setting_text(setting: dict[str, Any]) -> str:
    return json.dumps(setting, sort_keys=True)


def over_settings(outcome: Outcome, runs: pd.DataFrame, rule: Rule, metrics: UserMetrics) -> pd.DataFrame:
    by_setting = runs[runs["method"] == outcome.name].groupby("setting", sort=False)
    parts = list(map(column_prefix, outcome.dataset.scored_parts))
    values = [f"{part}_{name}" for name in (*rule.always_measured, *metrics.names) for part in parts]
    axes = pd.DataFrame(outcome.settings, by_setting.size().index)
    table = axes.loc[:, axes.nunique() > 1].join(by_setting[values].mean(skipna=False))
    by_fold = (Scores.stack([one.at(n) for one in outcome.scores]) for n in range(len(table)))
    dev = Scores.stack([one.mean() for one in by_fold])
    on_front = np.isin(np.arange(len(table)), _front(dev))
    table = table.assign(on_front=on_front, selected=by_setting["selected"].any(), setting=table.index)
    return table.reset_index(drop=True)


def over_candidates(outcome: Outcome, position: int, metrics: UserMetrics) -> pd.DataFrame:
    """Return the candidates of one seed's last tuned step, at the first fold's selected setting."""
    adjuster, bases = outcome.adjusters[0][outcome.chosen[0]]
    steps = adjuster.steps
    last = max((n for n, step in enumerate(steps) if is_tuned(step)), default=None)
    if last is None or any(isinstance(step, Ensemble) for step in steps[last:]):
        whose = "of the ensemble's own " if adjuster.is_ensemble else ""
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
        values = dict(after.details)
        for part, rows in ((one, fold.rows_of(one)) for one in dataset.scored_parts):
            logits = predictor_of(after.model).logits(fold.near_x, dataset.g, rows)
            values |= _values(
                judge.rule, fold, part, logits.argmax(1)[None], probabilities([logits], dataset)
            )
            for name in metrics.names:
                values[f"{column_prefix(part)}_{name}"] = metrics.of_logits(name, dataset, rows, logits)
        return values | {"selected": number == selected}

    return pd.DataFrame(map(row, dict.fromkeys([*_front(scores).tolist(), selected])))


def _front(scores: Scores) -> np.ndarray:
    return front(scores.performance, np.where(scores.decisive, scores.unfairness, np.nan))

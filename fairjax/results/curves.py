"""A method's trade-off between accuracy and fairness, as a table."""

from typing import Any

import numpy as np
import pandas as pd

from fairjax.core.posthoc import Ensemble, is_tuned
from fairjax.core.setup import predictor_of
from fairjax.metrics.tradeoff import front
from fairjax.results.evaluation import Outcome
from fairjax.results.own_metrics import OwnMetrics
from fairjax.results.selection import Rule, Scores
from fairjax.store.records import probabilities
from fairjax.system.errors import InputError


def over_settings(outcome: Outcome, runs: pd.DataFrame, rule: Rule, metrics: OwnMetrics) -> pd.DataFrame:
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


def over_candidates(outcome: Outcome, position: int, metrics: OwnMetrics) -> pd.DataFrame:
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

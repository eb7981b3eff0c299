"""A method's trade-off between accuracy and fairness, as a table."""

from typing import Any

import numpy as np
import pandas as pd

from fairjax.core.posthoc import is_tuned
from fairjax.core.setup import predictor_of
from fairjax.metrics.tradeoff import front
from fairjax.results.evaluation import Outcome
from fairjax.results.own_metrics import OwnMetrics
from fairjax.results.selection import Scores
from fairjax.system.errors import InputError


def over_settings(outcome: Outcome, runs: pd.DataFrame, metrics: OwnMetrics) -> pd.DataFrame:
    own = runs[runs["method"] == outcome.name].groupby("setting", sort=False)
    figures = [f"{part}_{name}" for name in ("accuracy", "gap", *metrics.names) for part in ("dev", "test")]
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
    found = outcome.adjusters[0][outcome.chosen[0]]
    if found is None or not found[0].uses_dev:
        raise InputError(
            f"{outcome.name} has no post-hoc step that is tuned. Its curve is tradeoff({outcome.name!r})."
        )
    adjuster, bases = found
    tuner, fold, dataset = adjuster.tuner, outcome.folds[0], outcome.dataset
    (model,), (fitted,), steps = adjuster.fitted([bases[position]], [outcome.seeds[position]])
    every, last = np.ones(len(fold.split.dev), bool), max(n for n, step in enumerate(steps) if is_tuned(step))
    if last:
        model = tuner.tuned(steps[:last], model, fitted, every)
        (fitted,) = tuner.fit(steps[last], [model])
    offered = tuner.candidates(steps[last], model, fitted, every)
    scores = tuner.scores(offered, every, all_of_them=True)
    selected = tuner.rule.choose(scores, float(tuner.reference.mean()))

    def row(number: int) -> dict[str, Any]:
        after = tuner.after(steps[last], model, offered.adjustment(number))
        if later := steps[last + 1 :]:
            after = tuner.tuned(later, after, tuner.fit(later[0], [after])[0], every)
        figures = dict(after.details)
        for part, rows in (("dev", fold.split.dev), ("test", fold.split.test)):
            logits = predictor_of(after.model).logits(fold.x, dataset.g, rows)
            tally = dataset.tally(rows, logits.argmax(axis=1))
            figures |= {f"{part}_accuracy": float(tally.accuracy), f"{part}_gap": float(tally.gap)}
            figures |= {
                f"{part}_{name}": metrics.of_logits(name, dataset, rows, logits) for name in metrics.names
            }
        return figures | {"selected": number == selected}

    return pd.DataFrame(map(row, dict.fromkeys([*_front(scores).tolist(), selected])))


def _front(scores: Scores) -> np.ndarray:
    return front(scores.accuracy, np.where(scores.decisive, scores.unfairness, np.nan))

"""The metrics as functions of a user's own labels. Those of `METRICS` are made from their records."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from fairjax.intake.class_labels import class_names
from fairjax.intake.containers import is_table
from fairjax.intake.labels import spelling_key
from fairjax.intake.roles import ColumnSpec
from fairjax.intake.scores import by_class_name, check_confidence, find_score_class, per_class, read_scores
from fairjax.metrics.arguments import (
    Labelled,
    as_losses,
    class_column,
    empty_cell_notes,
    empty_identity_notes,
    group_codes,
    labelled,
    needed,
    read_arrays,
    warn,
    weights,
)
from fairjax.metrics.evaluation import Predictions, change_columns, changes, evaluate, interval_columns
from fairjax.metrics.rates import ACCURACY, PRECISION, SELECTION, Rate
from fairjax.metrics.registry import METRICS, NO_ORDER, RateGap, RateRatio, WorstRate
from fairjax.metrics.tally import group_losses, signed_loss_gap, spread
from fairjax.system.errors import InputError

Weights = ArrayLike | None
ALIASES = {"tpr_gap": "eo_gap", "tnr_gap": "fpr_gap"}
"""The equal-opportunity gap is that in the true positive rate, and TNR = 1 − FPR."""


def function_of(name: str) -> Callable[..., float]:
    """Return a metric's public function, whose arguments follow from what the metric reads."""
    key = ALIASES.get(name, name)
    metric = METRICS[key]

    def of_scores(
        y: ArrayLike, score: ArrayLike, *, score_of: Any = None, sample_weight: Weights = None
    ) -> float:
        rows, scores = _scored(y, score, score_of, sample_weight)
        value = float(rows.sample.values(key, rows.sample.y[None], scores)[0])
        if np.isnan(value) and np.isfinite(scores).all() and metric.role == "other":
            raise InputError(
                "Calibration needs probabilities: from 0 to 1, and adding up to 1 over the classes."
            )
        return value

    def of_task(y: ArrayLike, prediction: ArrayLike, *, sample_weight: Weights = None) -> float:
        return _value(key, ColumnSpec(label=y, sample_weight=sample_weight), prediction)

    def of_identities(
        y: ArrayLike, prediction: ArrayLike, identities: ArrayLike, *, sample_weight: Weights = None
    ) -> float:
        identities = () if identities is None else identities
        return _value(key, ColumnSpec(label=y, identity=identities, sample_weight=sample_weight), prediction)

    def of_groups(
        y: ArrayLike, prediction: ArrayLike, group: ArrayLike, *, sample_weight: Weights = None
    ) -> float:
        return of_class(y, prediction, group, sample_weight=sample_weight)

    def of_class(
        y: ArrayLike,
        prediction: ArrayLike,
        group: ArrayLike,
        positive: Any = None,
        *,
        sample_weight: Weights = None,
    ) -> float:
        spec = ColumnSpec(label=y, group=needed(group), sample_weight=sample_weight)
        return _value(key, spec, prediction, positive)

    function: Callable[..., float] = of_groups
    detail = ""
    if metric.needs_scores:
        function = of_scores
    elif isinstance(metric, RateRatio):
        function = of_class
        detail = " It is that of the class `positive`, or else the least over the classes. 1 is equal."
    elif metric.role != "fairness":
        function = of_task
    elif metric.needs == "identity":
        function, detail = of_identities, " `identities` has a column of 0 and 1 for each."
    elif isinstance(metric, RateGap) and metric.positive != "ignored":
        over_classes = "the largest" if metric.combine.__name__ == "largest" else "the root mean square"
        function = of_class
        detail = f" It is that of the class `positive`, or else {over_classes} over the classes. 0 is fair."
    function.__name__ = function.__qualname__ = name
    function.__module__ = "fairjax.metrics"
    function.__doc__ = f"Return the {metric.title}, which is {metric.meaning}.{detail}"
    return function


def _value(name: str, spec: ColumnSpec, prediction: Any, positive: Any = None) -> float:
    metric = METRICS[name]
    rows = labelled(spec, [(prediction, class_column(prediction, "prediction"))], positive=positive)
    if metric.needs == "order":
        if rows.sample.scale is None:
            raise InputError(f"{name} {NO_ORDER}.")
        return float(metric.of_rows(rows.sample, rows.predictions[0]))
    tally = rows.sample.tally(rows.predictions[0])
    rates: tuple[Rate, ...] = metric.rates if isinstance(metric, RateGap) else ()
    if isinstance(metric, WorstRate):
        rates = (metric.rate,)
    if rows.identities:
        warn(empty_identity_notes(tally.rows, rows.classes, rows.identities))
    elif set(rates) - {ACCURACY, PRECISION, SELECTION}:  # these need no row in each cell
        warn(empty_cell_notes(tally.rows, rows.classes, rows.groups))
    return float(metric.of_tally(tally, rows.sample.positive))


def _scored(
    y: Any, score: Any, score_of: Any, weight: Any, identities: Any = None
) -> tuple[Labelled, np.ndarray]:
    """Return the rows, and their scores as those of one seed."""
    if not is_table(score) and np.ndim(score) == 2 and (width := np.shape(score)[1]) > 1:
        numbered = dict(zip(map(str, range(width)), np.asarray(score).T, strict=True))
        rows = labelled(ColumnSpec(label=y, score=numbered))
        are_numbers = set(map(spelling_key, rows.classes)) <= set(numbered)
        score = numbered if are_numbers or len(class_names(rows.roles.label)) == width else score
    rows = labelled(ColumnSpec(label=y, score=score, identity=identities, sample_weight=weight))
    classes, labels, notes = rows.classes, rows.roles.label, list[str]()
    if len(classes) < 2:
        warn([f"Every row has the label {classes[0]!r}, so the scores cannot be judged."])
        return rows, np.full((1, len(labels), 2), np.nan)
    code = find_score_class(score_of, classes, labels)
    if score_of is not None and len(classes) > 2:
        raise InputError(f"score_of needs two classes. For one against the rest, pass y == {score_of!r}.")
    scores = read_scores(rows.roles.of("scores"), classes, code, by_class_name(rows.roles.scores, labels))
    check_confidence(scores, rows.sample.y, code, notes)
    warn(notes)
    return replace(rows, sample=replace(rows.sample, score_of=code)), per_class(scores, code)[None]


def identity_aucs(
    y: ArrayLike,
    score: ArrayLike,
    identities: ArrayLike,
    *,
    score_of: Any = None,
    sample_weight: Weights = None,
) -> pd.DataFrame:
    """Return each identity's subgroup, BPSN and BNSP AUC (Borkan et al. 2019), with 95% intervals.

    `identities` has a column of 0 and 1 for each, and a row may be in several or in none.
    """
    rows, scores = _scored(y, score, score_of, sample_weight, () if identities is None else identities)
    found = zip(rows.identities, rows.sample.identity_members, rows.sample.identity_aucs(scores), strict=True)
    table = {name: {"rows": members.sum()} | interval_columns(aucs) for name, members, aucs in found}
    return pd.DataFrame.from_dict(table, orient="index")


def _mean_losses(loss: ArrayLike, group: ArrayLike, weight: Weights) -> np.ndarray:
    roles = read_arrays(ColumnSpec(label=loss, group=needed(group), sample_weight=weight), "loss")
    g, groups = group_codes(roles)
    return group_losses(as_losses(roles.label), g, len(groups), weights(roles))


def loss_gap(loss: ArrayLike, group: ArrayLike, *, sample_weight: Weights = None) -> float:
    """Return ΔG: the mean loss of the first group, in sorted order, minus that of the second."""
    return float(signed_loss_gap(_mean_losses(loss, group, sample_weight)))


def loss_range(loss: ArrayLike, group: ArrayLike, *, sample_weight: Weights = None) -> float:
    """Return the largest mean loss of a group minus the smallest, for any number of groups."""
    return float(spread(_mean_losses(loss, group, sample_weight)))


def intervals(
    y: ArrayLike,
    predictions: Mapping[str, ArrayLike],
    group: ArrayLike,
    *,
    losses: Mapping[str, ArrayLike] | None = None,
    units: ArrayLike | None = None,
    sample_weight: Weights = None,
) -> pd.DataFrame:
    """Return 95% intervals for each model's accuracy and GAP, and its paired difference from the first model.

    Args:
        y: The class of each test row.
        predictions: For each model's name, its predictions: [rows], or [seeds, rows].
        group: The group of each test row.
        losses: Each row's loss, in the form of `predictions`. With them, ΔG gets intervals too.
        units: Equal for rows that are not independent, such as those of one author.
        sample_weight: How much each row counts. Only the ratios matter: a heavy row is still one draw.
    """
    if not isinstance(predictions, Mapping) or not predictions:
        raise InputError('predictions maps each model\'s name to its predictions, as in {"mine": array}.')
    seeds = {name: _seeds_of(one, str(name)) for name, one in predictions.items()}
    stacks = {name: np.atleast_2d(as_losses(one)) for name, one in (losses or {}).items()}
    shapes = {name: (len(columns), len(columns[0])) for name, columns in seeds.items()}
    if losses and {name: stack.shape for name, stack in stacks.items()} != shapes:
        raise InputError("losses must have the names and shapes of predictions.")

    def as_given(arrays: Mapping[str, Any]) -> list[tuple[Any, pd.Series]]:
        """Pair each column with its argument. A DataFrame's index counts the seeds, and so is left out."""
        each = ((arrays[name], column) for name in arrays for column in seeds[name])
        return [(None if isinstance(given, pd.DataFrame) else given, column) for given, column in each]

    spec = ColumnSpec(label=y, group=needed(group), sample_weight=sample_weight)
    rows = labelled(spec, as_given(predictions), units=units, beside=as_given(losses or {}))
    sample, coded = rows.sample, iter(rows.predictions)
    warn(empty_cell_notes(sample.tally(sample.y).rows, rows.classes, rows.groups))
    models = {
        name: Predictions(np.stack([next(coded) for _ in columns]), loss=stacks.get(name))
        for name, columns in seeds.items()
    }
    metrics = ["accuracy", "gap", "loss_gap"] if losses else ["accuracy", "gap"]
    estimates = evaluate(sample, models, metrics)
    changed = changes(estimates, next(iter(models)), metrics, tests=2)
    table = {
        name: interval_columns(estimates[name])
        | {"gap_chance": sample.chance_gap(model.classes == sample.y)}
        | change_columns(changed[name], "unclear")
        for name, model in models.items()
    }
    return pd.DataFrame.from_dict(table, orient="index")


def _seeds_of(predictions: Any, name: str) -> list[pd.Series]:
    """Return one column for each seed."""
    values = np.asarray(predictions, None if hasattr(predictions, "dtype") else object)
    stacked = values.ndim == 2 and (values.shape[1] > 1 or len(values) == 1)
    return [class_column(one, name) for one in (values if stacked and len(values) else [predictions])]

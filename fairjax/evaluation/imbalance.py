"""Rare classes: noticing that accuracy rewards finding nothing, and deciding for another measure."""

from dataclasses import replace

import numpy as np

from fairjax.data.dataset import Dataset
from fairjax.evaluation.selection import WEIGHT_POWERS, Rule
from fairjax.metrics.ranking import LEAST_VARIETY, variety
from fairjax.metrics.uncertainty import ONE_SIDED
from fairjax.store.codec import Plan
from fairjax.store.folder import Store
from fairjax.store.records import Record

# The standard model must avoid this share of the majority class's errors. On many rows, less is significant.
LEAST_GAIN = 0.05
# Where no class is this many times as common as another, accuracy and balanced accuracy agree.
LEAST_IMBALANCE = 1.25
FITTING_ROUNDS = 25


def settled_rule(rule: Rule, store: Store, plan: Plan, dataset: Dataset) -> Rule:
    """Return the rule with its measure of performance, and with the class weights that decisions are set for.

    Only the constrained rule switches to balanced accuracy. The others are defined on accuracy.
    """
    may_switch = plan.chooses_measure and rule.select == "constrained"
    is_rare = (may_switch or rule.needs_scores) and not _beats_majority(store, plan, dataset)
    if plan.chooses_measure:
        rule = replace(rule, performance="balanced_accuracy" if may_switch and is_rare else "accuracy")
    # AUC and average precision ignore the decisions, but GAP means nothing unless they find the rare class.
    balance = WEIGHT_POWERS.get(rule.performance, float(is_rare))
    has_own_point = bool(rule.at) or dataset.has_scores
    median = rule.performance == "mean_absolute_error" and not has_own_point
    return replace(
        rule, balance=0.0 if has_own_point else balance, switched=may_switch and is_rare, median=median
    )


def majority_class(dataset: Dataset) -> int:
    """Return the commonest class of the first fold's training rows."""
    return int(_class_sizes(dataset).argmax())


def _class_sizes(dataset: Dataset) -> np.ndarray:
    train = dataset.splits[0].train
    return np.bincount(dataset.y[train], None if dataset.weight is None else dataset.weight[train])


def _beats_majority(store: Store, plan: Plan, dataset: Dataset) -> bool:
    """Return whether the standard model significantly beats the majority class on dev, or need not."""
    sizes, points = _class_sizes(dataset), next(m["points"] for m in plan.methods if m["name"] == "standard")
    settings = ([[Record.load(store.run_path(key)) for key in keys] for keys in p["runs"]] for p in points)
    finite = (folds for folds in settings if not any(run.failed for runs in folds for run in runs))
    predictions = [np.hstack([[run.dev_prediction for run in runs] for runs in folds]) for folds in finite]
    rows = np.bincount(dataset.y[dataset.splits[0].train])
    # Weights that alone make a class the commonest are the user's own costs, which balancing would undo.
    if sizes.max() < LEAST_IMBALANCE * sizes.min() or rows[sizes.argmax()] < LEAST_IMBALANCE * rows.min():
        return True
    if not predictions:
        return False
    sample = dataset.sample(dataset.rows_of("dev"))
    best = max(predictions, key=lambda prediction: sample.values("accuracy", prediction).mean())
    majority = sample.share(sample.y[None] == sizes.argmax())
    gain = sample.estimate("accuracy", best).over_rows().minus(majority).interval(ONE_SIDED)
    is_large = gain.value >= LEAST_GAIN * (1 - majority.by_seed.mean())
    return bool(gain.low > 0 and is_large and variety(sample.tally(best)).mean() >= LEAST_VARIETY)


def class_offsets(
    logits: np.ndarray, y: np.ndarray, weight: np.ndarray, class_weight: np.ndarray
) -> np.ndarray:
    """Return what to add to a model's logits, [classes], for it to decide under these class weights.

    For a calibrated model that is `log(class_weight)`. One that was trained on reweighted rows has made some
    of that shift already. So the offsets are fitted to the class-weighted cross-entropy by iterative
    scaling, which is far less noisy than a search for the best threshold.
    """
    known = y < len(class_weight)
    logits, y = logits[known].astype(float), y[known]
    weight = weight[known] * class_weight[y]
    odds = np.exp(logits - logits.max(axis=1, keepdims=True))
    target = np.bincount(y, weight, len(class_weight))
    factors = class_weight.astype(float)
    for _ in range(FITTING_ROUNDS):
        expected = factors * ((weight / (odds @ factors)) @ odds)
        factors *= np.where(target > 0, target / expected.clip(1e-12), 1)
    return np.log(factors / factors.max()).astype(np.float32)

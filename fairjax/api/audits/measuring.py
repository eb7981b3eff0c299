"""The figures of an audit."""

from dataclasses import replace
from typing import Any

import numpy as np

from fairjax.api.audits.models import Model
from fairjax.api.audits.reading import Audited
from fairjax.metrics import rates
from fairjax.metrics.comparing import UNDEFINED
from fairjax.metrics.figures import FIGURES
from fairjax.metrics.resampling import IDENTITY_AUCS, Sample
from fairjax.metrics.uncertainty import ALPHA, Estimate

Row = dict[str, Any]

# In the order of the keys.
FURTHER = (
    "macro_f1",
    "worst_group_accuracy",
    "fpr_gap",
    "equalised_odds",
    "demographic_parity",
    "eo_gap",
    "balanced_accuracy",
    "worst_cell_recall",
    "worst_identity_recall",
)
OF_SCORES = tuple(name for name, figure in FIGURES.items() if figure.needs_scores)


def measure(audited: Audited) -> Row:
    sample, model = audited.sample, audited.model
    estimates, correct = _estimates(sample, model), model.prediction == sample.y
    found = {"rows": len(sample.y)} | _columns({name: estimates[name] for name in ("accuracy", "gap")})
    found |= {"gap_chance": sample.chance_gap(correct)} | _columns(estimates)
    is_binary = model.scores is not None and model.scores.shape[-1] == 2
    return found | {
        "known_rows": (audited.checked if sample.g is None else sample.g >= 0).sum(),
        "threshold": None if model.threshold is None else float(model.threshold),
        "score_of": audited.classes[1 if sample.score_of is None else sample.score_of] if is_binary else None,
        "attributes": {name: _alone(sample, codes, correct) for name, codes in audited.attributes.items()},
        "groups": _groups(audited),
        "cells": [
            {"class": name, "group": list(group)} | cell
            for name, own in zip(audited.classes, _cells(sample, model), strict=True)
            for group, cell in zip(audited.groups, own, strict=True)
        ],
        "identities": _identities(audited),
        "baseline": _baseline(sample, audited.baseline, estimates) if audited.baseline else None,
    }


def _estimates(sample: Sample, model: Model) -> dict[str, Estimate]:
    absent = {"eo_gap": sample.positive is None, "worst_identity_recall": sample.identities is None}
    names = [name for name in ("accuracy", "gap", *FURTHER, *OF_SCORES) if not absent.get(name)]
    return sample.estimates(names, model.prediction, model.scores)


def _columns(estimates: dict[str, Estimate]) -> Row:
    each = (estimate.interval().columns(name) for name, estimate in estimates.items())
    return {key: value for own in each for key, value in own.items()}


def _alone(sample: Sample, codes: np.ndarray, correct: np.ndarray) -> Row:
    own = replace(sample, g=codes, shape=(sample.shape[0], codes.max() + 1), identities=None)
    return own.gap(correct).interval().columns("gap") | {"gap_chance": own.chance_gap(correct)}


def _of_scores(sample: Sample, model: Model, names: tuple[str, ...]) -> list[Row]:
    return list(map(_columns, sample.by_group(names, model.prediction, model.scores)))


def _groups(audited: Audited) -> list[Row]:
    sample, model = audited.sample, audited.model
    accuracy = sample.tally(model.prediction[0]).group_accuracy
    low, _, high = (one[0] for one in sample.limits(rates.accuracy, model.prediction, sample.group_members))
    return [
        {"group": list(audited.groups[g]), "rows": sample.group_members[g].sum(), "accuracy": accuracy[g]}
        | {"accuracy_low": low[g], "accuracy_high": high[g]}
        | figures
        for g, figures in enumerate(_of_scores(sample, model, OF_SCORES))
    ]


def _cells(sample: Sample, model: Model) -> list[list[Row]]:
    """By class and column. Counts are of rows, and rates follow the weights."""
    counts, tally = (one.tally(model.prediction[0]) for one in (replace(sample, weight=None), sample))
    arrays = {"rows": counts.rows, "correct": counts.hits, "predicted": counts.predicted}
    arrays |= {"tpr": tally.tpr, "fpr": tally.fpr, "selection_rate": tally.selection_rate}
    for name, kind in {"tpr": rates.recall, "fpr": rates.false_positives}.items():
        limits = sample.limits(kind, model.prediction, sample.group_members)
        arrays |= {f"{name}_low": limits.low, f"{name}_high": limits.high}
    n_classes, n_columns = tally.rows.shape
    return [
        [{name: one[y, g] for name, one in arrays.items()} for g in range(n_columns)]
        for y in range(n_classes)
    ]


def _identities(audited: Audited) -> list[Row]:
    if not audited.identities:
        return []
    sample, model = replace(audited.sample, g=None), audited.model
    scores = np.full((1, len(sample.y), 2), np.nan) if model.scores is None else model.scores
    aucs, cells = sample.identity_aucs(scores, audited.checked), _cells(sample, model)
    return [
        {"name": audited.identities[k], "rows": sample.identity_members[k].sum()}
        | _columns(dict(zip(IDENTITY_AUCS, aucs[k], strict=True)))
        | figures
        | {"cells": [{"class": name} | own[k] for name, own in zip(audited.classes, cells, strict=True)]}
        for k, figures in enumerate(_of_scores(sample, model, ("average_precision", "calibration_error")))
    ]


def _baseline(sample: Sample, baseline: Model, new: dict[str, Estimate]) -> Row:
    """Its own figures, and the audited model's less them."""
    old = _estimates(sample, baseline)
    changes = {name: new[name].minus(old[name]) for name in old}
    changes = {name: one for name, one in changes.items() if np.isfinite(one.by_seed).all()}
    found: Row = {"name": baseline.name}
    found["threshold"] = None if baseline.threshold is None else float(baseline.threshold)
    for name, own in old.items():
        # Bonferroni's correction: the chance of even one false verdict is ALPHA.
        change = changes[name].interval(ALPHA / len(changes)) if name in changes else UNDEFINED
        found |= own.interval().columns(name) | change.columns(f"{name}_change")
        found[f"{name}_verdict"] = change.verdict if name in changes else None
    return found

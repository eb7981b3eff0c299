"""What an audit finds: its metrics, its warnings, and whether its limits are met."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from fairjax.evaluation.audited import Audited, AuditedModel
from fairjax.intake.labels import Label, group_name
from fairjax.metrics import rates
from fairjax.metrics.arguments import empty_cell_notes, empty_identity_notes
from fairjax.metrics.comparing import UNDEFINED
from fairjax.metrics.operating import SLACK, parse_share
from fairjax.metrics.ranking import CLEARLY, decision_evidence
from fairjax.metrics.registry import METRICS
from fairjax.metrics.resampling import IDENTITY_AUCS, Sample
from fairjax.metrics.tally import FEW_ROWS, ratio
from fairjax.metrics.uncertainty import ALPHA, Estimate
from fairjax.system.errors import InputError, listing, unknown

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
OF_SCORES = tuple(name for name, figure in METRICS.items() if figure.needs_scores)


def measure(audited: Audited) -> Row:
    sample, model = audited.sample, audited.model
    estimates, correct = _estimates(sample, model), model.prediction == sample.y
    found = {"rows": len(sample.y)} | _interval_columns(
        {name: estimates[name] for name in ("accuracy", "gap")}
    )
    found |= {"gap_chance": sample.chance_gap(correct)} | _interval_columns(estimates)
    is_binary = model.scores is not None and model.scores.shape[-1] == 2
    return found | {
        "known_rows": (audited.checked if sample.g is None else sample.g >= 0).sum(),
        "threshold": None if model.threshold is None else float(model.threshold),
        "score_of": audited.classes[1 if sample.score_of is None else sample.score_of] if is_binary else None,
        "attributes": {name: _alone(sample, codes, correct) for name, codes in audited.attributes.items()},
        "groups": _group_rows(audited),
        "cells": [
            {"class": name, "group": list(group)} | cell
            for name, own in zip(audited.classes, _cells(sample, model), strict=True)
            for group, cell in zip(audited.groups, own, strict=True)
        ],
        "identities": _identity_rows(audited),
        "baseline": _baseline(sample, audited.baseline, estimates) if audited.baseline else None,
    }


def _estimates(sample: Sample, model: AuditedModel) -> dict[str, Estimate]:
    absent = {"eo_gap": sample.positive is None, "worst_identity_recall": sample.identities is None}
    names = [name for name in ("accuracy", "gap", *FURTHER, *OF_SCORES) if not absent.get(name)]
    return sample.estimates(names, model.prediction, model.scores)


def _interval_columns(estimates: dict[str, Estimate]) -> Row:
    each = (estimate.interval().columns(name) for name, estimate in estimates.items())
    return {key: value for own in each for key, value in own.items()}


def _alone(sample: Sample, codes: np.ndarray, correct: np.ndarray) -> Row:
    own = replace(sample, g=codes, shape=(sample.shape[0], codes.max() + 1), identities=None)
    return own.gap(correct).interval().columns("gap") | {"gap_chance": own.chance_gap(correct)}


def _of_scores(sample: Sample, model: AuditedModel, names: tuple[str, ...]) -> list[Row]:
    return list(map(_interval_columns, sample.by_group(names, model.prediction, model.scores)))


def _group_rows(audited: Audited) -> list[Row]:
    sample, model = audited.sample, audited.model
    accuracy = sample.tally(model.prediction[0]).group_accuracy
    low, _, high = (one[0] for one in sample.limits(rates.accuracy, model.prediction, sample.group_members))
    return [
        {"group": list(audited.groups[g]), "rows": sample.group_members[g].sum(), "accuracy": accuracy[g]}
        | {"accuracy_low": low[g], "accuracy_high": high[g]}
        | figures
        for g, figures in enumerate(_of_scores(sample, model, OF_SCORES))
    ]


def _cells(sample: Sample, model: AuditedModel) -> list[list[Row]]:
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


def _identity_rows(audited: Audited) -> list[Row]:
    if not audited.identities:
        return []
    sample, model = replace(audited.sample, g=None), audited.model
    scores = np.full((1, len(sample.y), 2), np.nan) if model.scores is None else model.scores
    aucs, cells = sample.identity_aucs(scores, audited.checked), _cells(sample, model)
    return [
        {"name": audited.identities[k], "rows": sample.identity_members[k].sum()}
        | _interval_columns(dict(zip(IDENTITY_AUCS, aucs[k], strict=True)))
        | figures
        | {"cells": [{"class": name} | own[k] for name, own in zip(audited.classes, cells, strict=True)]}
        for k, figures in enumerate(_of_scores(sample, model, ("average_precision", "calibration_error")))
    ]


def _baseline(sample: Sample, baseline: AuditedModel, new: dict[str, Estimate]) -> Row:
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


def cautions(audited: Audited) -> list[str]:
    sample, classes = audited.sample, audited.classes
    tally, notes = sample.tally(audited.model.prediction[0]), list(audited.notes)
    if sample.g is None and len(audited.identities) == 1:
        notes.append("GAP needs two identities. To compare this one with all other rows, pass it as --group.")
    else:
        notes += empty_cell_notes(tally.rows, classes, audited.groups)
    small = _small_cells(sample, classes, list(map(group_name, audited.groups)))
    if sample.g is not None and tally.identities:
        notes += empty_identity_notes(tally.identities.rows, classes, audited.identities)
        small += _small_cells(replace(sample, g=None), classes, audited.identities)
    if small:
        kind = "few rows" if sample.weight is None else "the evidence of few unweighted rows"
        named = listing(f"{name} ({rows})" for rows, name in sorted(small))
        notes.append(f"Cells with {kind}, whose rates are noisy: {named}.")
    if not decision_evidence(tally) > CLEARLY:
        notes.append(
            "The predictions do not clearly tell the classes apart within the groups, so a low GAP means "
            f"nothing. Always predicting the majority class would be {tally.majority_rate:.1%} accurate."
        )
    return notes


def _small_cells(sample: Sample, classes: Sequence[Label], columns: Sequence[str]) -> list[tuple[int, str]]:
    """A few heavy rows make a large cell a small one."""
    weight = np.ones(len(sample.y)) if sample.weight is None else sample.weight / sample.weight.max()
    small = []
    for name, rows in zip(columns, sample.group_members, strict=True):
        sizes, squares = (np.bincount(sample.y[rows], weight[rows] ** power) for power in (1, 2))
        worth = np.rint(ratio(sizes**2, squares))
        small += [
            (int(worth[y]), f"{classes[y]} / {name}") for y in np.flatnonzero(worth < FEW_ROWS).tolist()
        ]
    return small


NAMES = (*METRICS, *IDENTITY_AUCS)


def parse_limits(given: Any) -> list[tuple[str, float]]:
    """From `gap=0.05`, a list of such texts, or a mapping."""
    if isinstance(given, Mapping):
        given = [f"{name}={value}" for name, value in given.items()]
    limits = []
    for text in () if given is None else given if isinstance(given, list | tuple) else [given]:
        name, equals, number = (part.strip() for part in str(text).partition("="))
        if not equals:
            raise InputError(f"--limit takes FIGURE=FRACTION, as in --limit gap=0.05, not {text!r}.")
        if (key := name.lower().replace("-", "_")) not in NAMES:
            raise unknown("figure for --limit", name, NAMES)
        limits.append((key, parse_share(number, f"--limit {text}")))
    return limits


def check_measured(limits: list[tuple[str, float]], flags: Mapping[str, Any]) -> None:
    """Refuse a limit on a figure that these arguments do not give."""
    for name, _ in limits:
        needs = {
            "--positive": name == "eo_gap",
            "--identity": name in (*IDENTITY_AUCS, "worst_identity_recall"),
            "--score": name in IDENTITY_AUCS or METRICS[name].needs_scores,
        }
        if lacking := [flag for flag, needed in needs.items() if needed and flags[flag] is None]:
            raise InputError(f"A limit on {name} needs {' and '.join(lacking)}.")


def judge(limits: list[tuple[str, float]], found: Mapping[str, Any]) -> list[dict[str, Any]]:
    """A limit is the worst value allowed. One on an identity's AUC holds for each identity."""
    checks = []
    for name, limit in limits:
        is_floor = name in IDENTITY_AUCS or METRICS[name].higher_is_better
        for own in found["identities"] if name in IDENTITY_AUCS else [found]:
            value = own.get(name)
            met = None if value is None else (limit - value if is_floor else value - limit) <= SLACK
            checks.append(
                {"figure": name, "identity": own.get("name"), "bound": "at least" if is_floor else "at most"}
                | {"limit": limit, "value": value, "low": own.get(f"{name}_low")}
                | {"high": own.get(f"{name}_high"), "met": met}
            )
    return checks

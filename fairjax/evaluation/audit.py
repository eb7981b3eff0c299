"""What an audit finds: its metrics, its warnings, and whether its limits are met."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from fairjax.evaluation.audited import Audited, AuditedModel
from fairjax.intake.labels import Label, group_name
from fairjax.metrics import rates
from fairjax.metrics.arguments import empty_cell_notes, empty_identity_notes
from fairjax.metrics.evaluation import (
    FLIP_RATE,
    Estimates,
    change_columns,
    changes,
    evaluate,
    interval_columns,
    is_gain,
)
from fairjax.metrics.operating import SLACK, parse_share
from fairjax.metrics.ranking import CLEARLY, decision_evidence
from fairjax.metrics.registry import METRICS, OF_ORDER
from fairjax.metrics.resampling import IDENTITY_AUCS, Sample
from fairjax.metrics.tally import FEW_ROWS, ratio
from fairjax.metrics.uncertainty import ENDS
from fairjax.system.errors import InputError, listing, unknown

Row = dict[str, Any]

OF_SCORES = [name for name, metric in METRICS.items() if metric.needs_scores]
WITHOUT_LABELS = [name for name, one in METRICS.items() if getattr(one, "rates", ()) == (rates.SELECTION,)]
# What an audit without labels keeps of each group, identity and cell.
LABEL_FREE = ("group", "name", "class", "cells", "predicted", *(f"selection_rate{end}" for end in ENDS))


def measure(audited: Audited) -> Row:
    """Return the audit's object, but for its limits and warnings."""
    sample, model, baseline = audited.sample, audited.model, audited.baseline
    models = {"model": model.predictions} | ({"baseline": baseline.predictions} if baseline else {})
    estimates = evaluate(sample, models, sample.metrics)
    headline = {name: estimates["model"][name] for name in ("accuracy", "gap")}
    found = {"rows": len(sample.y)} | interval_columns(headline)
    found["gap_chance"] = sample.chance_gap(model.prediction == sample.y)
    found |= interval_columns(estimates["model"])
    known = audited.checked if audited.identities and sample.g is None else np.any(sample.group_members, 0)
    is_binary = model.scores is not None and model.scores.shape[-1] == 2
    found |= {
        "known_rows": known.sum(),
        "threshold": None if model.threshold is None else float(model.threshold),
        "score_of": audited.classes[1 if sample.score_of is None else sample.score_of] if is_binary else None,
        "attributes": {name: _alone(sample, codes, model) for name, codes in audited.attributes.items()},
        "groups": _group_rows(audited) if audited.has_people else [],
        "cells": [
            {"class": name, "group": list(group)} | cell
            for name, of_class in zip(audited.classes, _cells(sample, model), strict=True)
            for group, cell in zip(audited.groups, of_class, strict=audited.has_people)
        ],
        "identities": _identity_rows(audited),
        "baseline": _baseline(baseline, estimates) if baseline else None,
    }
    return found if audited.has_labels else _without_labels(found)


def _without_labels(found: Row) -> Row:
    """Blank all that speaks of the true classes."""

    def blanked(row: Row, kept: Sequence[str]) -> Row:
        cells = {"cells": [blanked(cell, LABEL_FREE) for cell in row["cells"]]} if "cells" in row else {}
        return {name: value if name in kept else None for name, value in row.items()} | cells

    kept = ["rows", "known_rows", "threshold", "score_of", *(n + end for n in WITHOUT_LABELS for end in ENDS)]
    lists = {n: [blanked(one, (*LABEL_FREE, "rows")) for one in found[n]] for n in ("groups", "identities")}
    return blanked(found, kept) | lists | {"attributes": {}}


def _alone(sample: Sample, codes: np.ndarray, model: AuditedModel) -> Row:
    """Return the GAP between the values of one of several group columns."""
    rows = sample.grouped_by(codes)
    gap = interval_columns(rows.estimates(["gap"], model.prediction, None))
    return gap | {"gap_chance": rows.chance_gap(model.prediction == rows.y)}


def _of_scores(sample: Sample, model: AuditedModel, names: Sequence[str]) -> list[Row]:
    return list(map(interval_columns, sample.by_group(names, model.prediction, model.scores)))


def _group_rows(audited: Audited) -> list[Row]:
    sample, model = audited.sample, audited.model
    accuracy = sample.tally(model.prediction[0]).group_accuracy
    _, low, high = (one[0] for one in sample.limits(rates.ACCURACY, model.prediction, sample.group_members))
    return [
        {"group": list(audited.groups[g]), "rows": sample.group_members[g].sum(), "accuracy": accuracy[g]}
        | {"accuracy_low": low[g], "accuracy_high": high[g]}
        | of_scores
        for g, of_scores in enumerate(_of_scores(sample, model, OF_SCORES))
    ]


def _cells(sample: Sample, model: AuditedModel) -> list[list[Row]]:
    """Return the cells by class and column. Counts are of rows, and rates follow the weights."""
    counts, tally = (one.tally(model.prediction[0]) for one in (replace(sample, weight=None), sample))
    arrays = {"rows": counts.rows, "correct": counts.hits, "predicted": counts.predicted}
    kinds = {"tpr": rates.RECALL, "fpr": rates.FALSE_POSITIVES}
    kinds |= {"selection_rate": rates.SELECTION, "precision": rates.PRECISION}
    arrays |= {name: rate.of(tally) for name, rate in kinds.items()}
    for name, rate in kinds.items():
        limits = sample.limits(rate, model.prediction, sample.group_members)
        arrays |= {f"{name}_low": limits.low, f"{name}_high": limits.high}
    classes, columns = map(range, tally.rows.shape)
    return [[{name: one[y, g] for name, one in arrays.items()} for g in columns] for y in classes]


def _identity_rows(audited: Audited) -> list[Row]:
    if not audited.identities:
        return []
    sample, model = replace(audited.sample, g=None), audited.model
    scores = np.full((1, len(sample.y), 2), np.nan) if model.scores is None else model.scores
    aucs, cells = sample.identity_aucs(scores, audited.checked), _cells(sample, model)
    return [
        {"name": audited.identities[k], "rows": sample.identity_members[k].sum()}
        | interval_columns(aucs[k])
        | of_scores
        | {"cells": [{"class": name} | cells[y][k] for y, name in enumerate(audited.classes)]}
        for k, of_scores in enumerate(_of_scores(sample, model, [n for n in OF_SCORES if n != "auc"]))
    ]


def _baseline(baseline: AuditedModel, estimates: dict[str, Estimates]) -> Row:
    """Return the baseline's metrics, and the audited model's less them."""
    metrics = list(estimates["baseline"])
    defined = sum(all(np.isfinite(one[name].by_seed).all() for one in estimates.values()) for name in metrics)
    changed = changes(estimates, "baseline", metrics, tests=defined)["model"]
    found: Row = {"name": baseline.name}
    found["threshold"] = None if baseline.threshold is None else float(baseline.threshold)
    for name, estimate in estimates["baseline"].items():
        found |= interval_columns({name: estimate}) | change_columns({name: changed[name]})
    return found


def cautions(audited: Audited) -> list[str]:
    sample, classes = audited.sample, audited.classes
    tally, notes = sample.tally(audited.model.prediction[0]), list(audited.notes)
    if not audited.has_labels or not audited.has_people:
        return notes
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
            "The predictions are near chance within the groups, so a low GAP means "
            f"nothing. Always predicting the majority class would be {tally.majority_rate:.1%} accurate."
        )
    return notes


def _small_cells(sample: Sample, classes: Sequence[Label], columns: Sequence[str]) -> list[tuple[int, str]]:
    """Return the cells with a small effective sample size, each with that size."""
    weight = np.ones(len(sample.y)) if sample.weight is None else sample.weight / sample.weight.max()
    small = []
    for name, rows in zip(columns, sample.group_members, strict=True):
        sizes, squares = (np.bincount(sample.y[rows], weight[rows] ** power) for power in (1, 2))
        effective = np.rint(ratio(sizes**2, squares))
        few = np.flatnonzero(effective < FEW_ROWS).tolist()
        small += [(int(effective[y]), f"{classes[y]} / {name}") for y in few]
    return small


NAMES = (*METRICS, *IDENTITY_AUCS, FLIP_RATE)


def parse_limits(given: Any) -> list[tuple[str, float]]:
    """Read limits from `gap=0.05`, a list of such texts, or a mapping."""
    if isinstance(given, Mapping):
        given = [f"{name}={value}" for name, value in given.items()]
    limits = []
    for text in () if given is None else given if isinstance(given, list | tuple) else [given]:
        name, equals, number = (part.strip() for part in str(text).partition("="))
        if not equals:
            raise InputError(f"--limit takes METRIC=FRACTION, as in --limit gap=0.05, not {text!r}.")
        if (key := name.lower().replace("-", "_")) not in NAMES:
            raise unknown("metric for --limit", name, NAMES)
        limits.append((key, parse_share(number, f"--limit {text}", np.inf if key in OF_ORDER else 1)))
    return limits


def check_measured(limits: list[tuple[str, float]], given: Mapping[str, Any]) -> None:
    """Refuse a limit on a metric that these arguments do not give."""
    for name, _ in limits:
        needs: list[Any] = ["identity", "score"]
        if name not in IDENTITY_AUCS:
            needs = ["swap" if name == FLIP_RATE else METRICS[name].needs]
        needs += [] if name in (FLIP_RATE, *WITHOUT_LABELS) else ["label"]
        if lacking := [f"--{one}" for one in needs if given.get(one, True) is None]:
            raise InputError(f"A limit on {name} needs {' and '.join(lacking)}.")


def judge(limits: list[tuple[str, float]], found: Mapping[str, Any]) -> list[dict[str, Any]]:
    """Check each limit, the worst value allowed. One on an identity's AUC holds for each identity."""
    checks = []
    for name, limit in limits:
        is_floor = name in IDENTITY_AUCS or is_gain(name, "higher")
        bound = {"bound": "at least" if is_floor else "at most", "limit": limit}
        for result in found["identities"] if name in IDENTITY_AUCS else [found]:
            value = result.get(name)
            met = None if value is None else (limit - value if is_floor else value - limit) <= SLACK
            measured = {"value": value, "low": result.get(f"{name}_low"), "high": result.get(f"{name}_high")}
            checks.append({"figure": name, "identity": result.get("name")} | bound | measured | {"met": met})
    return checks

"""`fairjax.audit`: the fairness of predictions or scores from any model."""

import math
import os
from pathlib import Path
from typing import Any

import numpy as np

from fairjax.data.tables import read_table
from fairjax.evaluation.audit import cautions, check_measured, judge, measure, parse_limits
from fairjax.evaluation.audited import Audited, Choices, check_arguments, read
from fairjax.intake.labels import group_name
from fairjax.intake.roles import ColumnSpec
from fairjax.system.errors import InputError
from fairjax.system.files import atomic, write_json


def audit(
    data: Any = None,
    *,
    label: Any,
    prediction: Any = None,
    group: Any = None,
    score: Any = None,
    threshold: float | None = None,
    at: str | None = None,
    score_of: Any = None,
    identity: Any = None,
    weight: Any = None,
    baseline: Any = None,
    baseline_threshold: float | None = None,
    limit: Any = None,
    out: str | os.PathLike[str] | None = None,
    positive: Any = None,
    split_by: Any = None,
    missing: str = "error",
    allow_pickle: bool = False,
    encoding: str | None = None,
    delimiter: str | None = None,
) -> dict[str, Any]:
    """Measure the fairness of any model's predictions or scores.

    It returns the object that `fairjax audit --json` prints. Metrics are fractions, or None where undefined.

    Args:
        data: A file or a DataFrame. Without it, pass arrays in place of the columns' names.
        label, prediction: The true and the predicted classes.
        group: The protected attribute. A list of columns stands for their intersections.
        score: The model's scores, on any scale. With more than two classes, a column for each.
        threshold: A row whose score is at or above it is flagged.
        at: Sets the threshold on these rows, as `fpr=0.05` or `recall=0.9`.
        score_of: The class that a high score stands for. With labels 0 and 1, it is 1.
        identity: Columns of 0 and 1, which may overlap. Without `group`, gaps are taken between them.
        weight: How much each row counts.
        baseline: Another model's predictions or scores on the same rows, to compare with.
        baseline_threshold: The baseline's threshold, if it is not the model's.
        limit: The worst value allowed for each of some metrics, as in `{"gap": 0.05, "auc": 0.9}`.
        out: A folder for report.html and audit.json.
        positive: The advantaged class.
        split_by: Rows with the same value, such as an author's, do not count as independent.
        missing: For rows with an empty cell: `error`, `drop`, or `keep` those that lack only the group.
        allow_pickle: Open a folder of Bios pickles.
        encoding: That of a text file, such as `cp1250`. Without it, it is detected.
        delimiter: The character between the cells of a text file. Without it, it is detected.
    """
    spec = ColumnSpec.among(locals() | {"sample_weight": weight})
    choices = Choices(positive, score_of, threshold, baseline_threshold, at)
    check_arguments(spec, choices)
    limits = parse_limits(limit)
    check_measured(limits, {"positive": positive, "identity": identity, "score": score})
    if out is not None:
        _check_folder(Path(out).resolve(), data)
    table = None
    if data is not None:
        table = read_table(data, spec.wanted, allow_pickle, encoding, delimiter, only_wanted=True)
    audited = read(table, spec, choices)
    found = _with_nulls(measure(audited))
    found |= {"limits": judge(limits, found), "warnings": cautions(audited)}
    if out is not None:
        _write(Path(out), found, audited)
    return found


def _check_folder(folder: Path, data: Any) -> None:
    if folder.is_file():
        raise InputError(f"--out names a folder, but {folder} is a file.")
    if isinstance(data, str | os.PathLike) and Path(data).expanduser().resolve() == folder / "audit.json":
        raise InputError(f"--out would overwrite the input {data}. Choose another folder.")
    if (folder / "report.html").exists() and not (folder / "audit.json").exists():
        raise InputError(f"{folder} has a report.html that is not an audit's. Choose another folder.")


def _write(folder: Path, found: dict[str, Any], audited: Audited) -> None:
    from fairjax.reporting.audit_page import Curves, audit_page  # matplotlib is slow to import

    sample, scores, curves = audited.sample, audited.model.scores, []
    if scores is not None and scores.shape[-1] == 2:
        code = audited.classes.index(found["score_of"])
        weight = np.ones(len(sample.y)) if sample.weight is None else sample.weight
        rows = scores[0, :, code], sample.y == code, weight
        curves = [Curves(kind, members, *rows) for kind, members in _lines(audited).items()]
    page = audit_page(audited.model.name, found, curves)
    write_json(folder / "audit.json", found)
    with atomic(folder / "report.html") as scratch:
        scratch.write_text(page, encoding="utf-8")


def _lines(audited: Audited) -> dict[str, dict[str, np.ndarray]]:
    """Return the rows behind each line of the groups' plots, and of the identities'."""
    sample, lines = audited.sample, {}
    if sample.g is not None:
        lines["group"] = dict(zip(map(group_name, audited.groups), sample.group_members, strict=True))
    if sample.identities is not None:
        lines["identity"] = dict(zip(audited.identities, sample.identity_members, strict=True))
        if (others := audited.checked & ~sample.identities.any(axis=1)).any():
            lines["identity"].setdefault("(none of these)", others)
    return lines


def _with_nulls(value: Any) -> Any:
    """Return the value as JSON can hold it: plain numbers, and None for NaN."""
    if isinstance(value, dict):
        return {key: _with_nulls(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_with_nulls, value))
    value = value.item() if isinstance(value, np.generic | np.ndarray) else value
    return None if isinstance(value, float) and not math.isfinite(value) else value

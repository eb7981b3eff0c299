"""`fairjax.audit`: the fairness of any model, from its predictions, its scores or its answers about texts."""

import math
import os
import re
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fairjax.data.asking import asking
from fairjax.data.tables import read_table
from fairjax.evaluation.audit import cautions, check_measured, judge, measure, parse_limits
from fairjax.evaluation.audited import Audited, Choices, check_arguments, read
from fairjax.intake.containers import as_table
from fairjax.intake.labels import group_name
from fairjax.intake.multilabel import by_label, flags, label_columns, only, thresholds_by_label
from fairjax.intake.names import column_key
from fairjax.intake.roles import ColumnSpec, read_columns
from fairjax.metrics.tally import FEW_ROWS
from fairjax.metrics.uncertainty import ALPHA
from fairjax.system.errors import InputError, about, listing, shared_first
from fairjax.system.files import write_file, write_json
from fairjax.system.progress import showing

Tasks = dict[str | None, tuple[ColumnSpec, Choices]]
ANSWERS = ("label", "prediction", "scores", "baseline", "weight", "text", "split_by")
OUTPUT = re.compile(r"(fairjax_)*(probability_|prediction(_|$))")


def audit(
    data: Any = None,
    *,
    label: Any = None,
    prediction: Any = None,
    group: Any = None,
    score: Any = None,
    threshold: Any = None,
    at: str | None = None,
    score_of: Any = None,
    identity: Any = None,
    weight: Any = None,
    baseline: Any = None,
    baseline_threshold: float | None = None,
    text: Any = None,
    model: Any = None,
    swap: Any = None,
    slices: bool = False,
    examples: int = 0,
    encoder: str | Path | None = None,
    max_length: int | None = None,
    limit: Any = None,
    out: str | os.PathLike[str] | None = None,
    positive: Any = None,
    split_by: Any = None,
    missing: str = "error",
    allow_pickle: bool = False,
    encoding: str | None = None,
    delimiter: str | None = None,
    progress: bool = True,
) -> dict[str, Any]:
    """Measure the fairness of any model, from its predictions, its scores or its answers about texts.

    It returns the object that `fairjax audit --json` prints. Metrics are fractions, or None where undefined.
    With several labels, `labels` maps each one to such an object.

    Args:
        data: A file or a DataFrame. Without it, pass arrays in place of the columns' names.
        label, prediction: The true and the predicted classes. Without `label`, only selection rates and
            flips are measured. Several columns of 0 and 1, or a column of lists, are several labels.
        group: The protected attribute. A list of columns stands for their intersections.
        score: The model's scores, on any scale. With more than two classes, a column for each.
        threshold: A row whose score is at or above it is flagged. Several labels may have one each.
        at: Sets the threshold on these rows, as `fpr=0.05`, `recall=0.9` or `precision=0.9`.
        score_of: The class that a high score stands for. With labels 0 and 1, it is 1.
        identity: Columns of 0 and 1, which may overlap. Without `group`, gaps are taken between them.
        weight: How much each row counts.
        baseline: Another model's predictions or scores on the same rows, to compare with.
        baseline_threshold: The baseline's threshold, if it is not the model's.
        text: The texts, for `model` and `slices`.
        model: A sequence classifier on the Hub or in a folder, a fairjax model or its folder, or a function
            from a list of texts to labels or scores. It takes the place of `prediction` and `score`.
        swap: Identity terms, as in `fairjax.compare`. The model is asked again with them swapped.
        slices: Search the words, lengths, topics and other columns for the rows that are served worst.
        examples: How many texts to quote for the flips and for each slice. By default there are none.
        encoder: Embeds the texts for the slices' clusters. `"none"` leaves the clusters out.
        max_length: The most tokens that a sequence classifier reads. By default it reads all that it can.
        limit: The worst value allowed for each of some metrics, as in `{"gap": 0.05, "auc": 0.9}`.
        out: A folder for report.html and audit.json.
        positive: The advantaged class.
        split_by: Rows with the same value, such as an author's, do not count as independent.
        missing: For rows with an empty cell: `error`, `drop`, or `keep` those that lack only the group.
        allow_pickle: Open a folder of Bios pickles.
        encoding: That of a text file, such as `cp1250`. Without it, it is detected.
        delimiter: The character between the cells of a text file. Without it, it is detected.
        progress: Show progress on stderr.
    """
    label, prediction = (only(one) if data is not None else one for one in (label, prediction))
    spec = ColumnSpec.among(locals() | {"sample_weight": weight})
    choices = Choices(
        positive, score_of, threshold, baseline_threshold, at, model is not None, swap is not None, slices
    )
    check_arguments(spec, choices)
    limits = parse_limits(limit)
    given = {"positive": positive, "identity": identity, "swap": swap, "label": label}
    check_measured(limits, given | {"score": model if score is None else score})
    if examples < 0:
        raise InputError(f"--examples is a number of texts, not {examples}.")
    if out is not None:
        _check_folder(Path(out).resolve(), data)
    table, of_swaps = None, _swap_findings(swap, examples)
    if data is not None:
        table = read_table(data, spec.wanted, allow_pickle, encoding, delimiter, only_wanted=not slices)
    tasks = _tasks(table, spec, choices)
    search = _Search(table, spec, tasks, encoder, examples) if slices else None
    each: dict[str | None, tuple[dict[str, Any], Audited]] = {}
    with (
        showing(progress),
        nullcontext() if model is None else asking(model, _open_saved, max_length) as asker,
    ):
        if asker and None not in tasks:
            asker.expect(list(map(str, tasks)))
        for name, task in tasks.items():
            with about("label", name):
                audited = read(table, *task, asker)
                found = measure(audited) | of_swaps(audited)
                found = _with_nulls(found | ({"slices": search.of(audited)} if search else {}))
            each[name] = found | {"limits": judge(limits, found), "warnings": cautions(audited)}, audited
    found = each[None][0] if None in each else _joined({str(name): one for name, (one, _) in each.items()})
    if out is not None:
        _write(Path(out), found, each)
    return found


def _swap_findings(swap: Any, n_examples: int) -> Callable[[Audited], dict[str, Any]]:
    if swap is None:
        return lambda _: {}
    from fairjax.data.pairs import read_pairs
    from fairjax.evaluation.swaps import swap_findings

    return partial(swap_findings, pairs=read_pairs(swap), n_examples=n_examples)


def _open_saved(folder: Path) -> Any:
    from fairjax.api.opening import load_model  # late, so that an audit of a file does not import JAX

    return load_model(folder)


def _tasks(table: pd.DataFrame | None, spec: ColumnSpec, choices: Choices) -> Tasks:
    """Return the arguments for each label, or under None those of a task with one class for each row."""
    if spec.label is None or (labels := label_columns(table, spec.label)) is None:
        return {None: (spec, choices)}
    names = list(labels)
    columns = {
        role: by_label(table, given, names, role)
        for role in ("prediction", "score", "baseline")
        if (given := getattr(spec, role)) is not None
    }
    if "prediction" in columns:
        columns["prediction"] = {name: flags(one) for name, one in columns["prediction"].items()}
    own = thresholds_by_label(choices.threshold, names, spec.score)
    old = thresholds_by_label(choices.baseline_threshold, names, spec.baseline)
    return {
        name: (
            replace(spec, label=labels[name], **{role: one[name] for role, one in columns.items()}),
            replace(choices, threshold=own[name], baseline_threshold=old[name]),
        )
        for name in names
    }


class _Search:
    """The search for slices. All labels share its other columns, its vectors and its error rate."""

    def __init__(
        self, table: pd.DataFrame | None, spec: ColumnSpec, tasks: Tasks, encoder: Any, n_examples: int
    ):
        roles = [read_columns(table, task) for task, _ in tasks.values()]
        taken = [column for one in roles for column in one.of(*ANSWERS)]
        named = [one for one in (spec.label, spec.prediction) if isinstance(one, str)]
        keys = {column_key(name) for name in (*named, *(column.name for column in taken))}
        others = [] if table is None else [column for _, column in as_table(table).items()]
        columns = {str(one.name): one for one in (*roles[0].of("groups", "identities"), *others)}
        # What `predict` wrote would only find the rows that the model is unsure of.
        self._columns = [
            column.reset_index(drop=True)
            for name, column in columns.items()
            if column_key(name) not in keys and not OUTPUT.match(name)
        ]
        if not self._columns and spec.text is None:
            raise InputError(
                "--slices searches the texts and the other columns. Give the --text, or more columns."
            )
        self._encoder, self._alpha, self._n_examples = encoder, ALPHA / len(tasks), n_examples

    def of(self, audited: Audited) -> list[dict[str, Any]]:
        from fairjax.evaluation.slices import find_slices

        if len(audited.sample.y) < 4 * FEW_ROWS:
            audited.notes.append(f"The search for slices needs at least {4 * FEW_ROWS} rows.")
            return []
        columns = [column.iloc[audited.source_rows] for column in self._columns]
        return find_slices(audited, self._vectors(audited), columns, self._alpha, self._n_examples)

    def _vectors(self, audited: Audited) -> np.ndarray | None:
        if audited.texts is None or str(self._encoder).lower() == "none":
            return None
        from fairjax.text.embedding import Embedder

        try:
            return Embedder.of(self._encoder, None, None, None, audited.texts).cached(audited.texts)[0]
        except InputError as error:
            if self._encoder is not None:
                raise
            audited.notes.append(f"The search for slices left out clusters of similar texts. {error}")
            return None


def _joined(each: dict[str, dict[str, Any]]) -> dict[str, Any]:
    """Return the audit of several labels."""
    return {
        "labels": each,
        "limits": [{"label": name} | check for name, one in each.items() for check in one["limits"]],
        "warnings": shared_first({name: one["warnings"] for name, one in each.items()}),
    }


def _check_folder(folder: Path, data: Any) -> None:
    if folder.is_file():
        raise InputError(f"--out names a folder, but {folder} is a file.")
    if isinstance(data, str | os.PathLike) and Path(data).expanduser().resolve() == folder / "audit.json":
        raise InputError(f"--out would overwrite the input {data}. Choose another folder.")
    if (folder / "report.html").exists() and not (folder / "audit.json").exists():
        raise InputError(f"{folder} has a report.html that is not an audit's. Choose another folder.")


def _write(folder: Path, found: dict[str, Any], each: dict[str | None, tuple[Any, Audited]]) -> None:
    from fairjax.reporting.audit_page import Curves, audit_page  # matplotlib is slow to import

    def curves(of_label: dict[str, Any], audited: Audited) -> list[Curves]:
        sample, scores = audited.sample, audited.model.scores
        if scores is None or scores.shape[-1] != 2 or not audited.has_labels:
            return []
        code = audited.classes.index(of_label["score_of"])
        weight = np.ones(len(sample.y)) if sample.weight is None else sample.weight
        rows = scores[0, :, code], sample.y == code, weight
        return [Curves(kind, members, *rows) for kind, members in _lines(audited).items()]

    models = dict.fromkeys(audited.model.name for _, audited in each.values())
    page = audit_page(listing(models, 3), found, {name: curves(*one) for name, one in each.items()})
    write_json(folder / "audit.json", found)
    write_file(folder / "report.html", page)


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

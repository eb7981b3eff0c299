"""The rows and models of an audit: from its arguments to codes, decisions and scores."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
import pandas as pd

from fairjax.intake import scores as checks
from fairjax.intake import scores as reader
from fairjax.intake.cells import complete_rows, is_blank
from fairjax.intake.containers import check_aligned, column_of, group_columns, is_table
from fairjax.intake.labels import (
    MOST_CLASSES,
    MOST_GROUPS,
    MOST_NUMBERS,
    Label,
    are_codes,
    class_by_name,
    encode,
    encode_groups,
    find_class,
    label_key,
    shared_codes,
    unit_codes,
)
from fairjax.intake.numbers import parse_numbers
from fairjax.intake.people import identity_columns, read_identities, read_weights
from fairjax.intake.scores import find_score_class, score_columns, score_names
from fairjax.intake.truth import checked_labels
from fairjax.metrics.operating import check_reach, parse_point, threshold_at
from fairjax.metrics.resampling import Sample
from fairjax.system.errors import InputError, listing, unknown


@dataclass(frozen=True)
class AuditedModel:
    name: str
    prediction: np.ndarray
    """[1, rows], as for one seed."""
    scores: np.ndarray | None = None
    """[1, rows, classes]."""
    threshold: float | None = None

    def in_order(self, order: np.ndarray) -> "AuditedModel":
        scores = None if self.scores is None else self.scores[:, order]
        return replace(self, prediction=self.prediction[:, order], scores=scores)


@dataclass(frozen=True)
class Task:
    """What scores are read against."""

    labels: pd.Series
    y: np.ndarray
    classes: list[Label]
    score_of: int | None
    weight: np.ndarray | None

    def scores(
        self,
        named: Mapping[str, pd.Series],
        notes: list[str],
        threshold: Any = None,
        prediction: np.ndarray | None = None,
    ) -> np.ndarray:
        if len(self.classes) < 2:
            raise InputError(f"Every row has the label {self.classes[0]!r}, but scores need two classes.")
        names = reader.by_class_name(named, self.labels)
        scores = reader.read_scores(named.values(), self.classes, self.score_of, names, threshold)
        if prediction is None:
            checks.check_confidence(scores, self.y, self.score_of, notes)
        else:
            scores = checks.own_class_scores(scores, self.y, prediction, self.score_of, notes)
        counted = slice(None) if self.weight is None else self.weight > 0
        checks.check_direction(scores[counted], self.y[counted], self.classes, self.score_of, notes)
        return scores

    def per_class(self, scores: np.ndarray) -> np.ndarray:
        return reader.per_class(scores, self.score_of)[None]

    def model(
        self,
        named: Mapping[str, pd.Series],
        threshold: Any,
        point: tuple[str, float] | None,
        notes: list[str],
    ) -> AuditedModel:
        """It decides by the threshold, or else at the operating point, or else by its highest score."""
        scores = self.scores(named, notes, threshold)
        if threshold is None and point:
            if len(self.classes) > 2:
                raise InputError("With more than two classes the highest score decides. Leave --at out.")
            code = reader.need_score_class(self.score_of, self.classes)
            own = self.per_class(scores)[0, :, code]
            check_reach(*point, own, self.y == code, self.weight, notes)
            threshold = threshold_at(*point, own, self.y == code, self.weight)
            prediction = np.where(own >= threshold, code, 1 - code)
        else:
            checks.check_threshold(scores, threshold, self.score_of, notes)
            prediction = reader.decide(scores, threshold, self.score_of)
        name = ", ".join(str(column.name) for column in named.values())
        return AuditedModel(name, prediction[None], self.per_class(scores), threshold)

    def holds_scores(self, column: pd.Series) -> bool:
        """Numbers that are not all labels."""
        distinct, labels = column.drop_duplicates(), set(map(label_key, self.classes))
        if all(label_key(value) in labels for value in distinct) or are_codes(distinct, self.labels):
            return False
        return len(self.classes) == 2 and bool(np.isfinite(parse_numbers(column)).mean() > 0.5)


MISSING = ("error", "drop", "keep")


@dataclass(frozen=True)
class Roles:
    """The arguments that name columns, or hold them."""

    label: Any
    prediction: Any
    score: Any
    baseline: Any
    group: Any
    identity: Any
    weight: Any
    split_by: Any

    @property
    def given(self) -> list[Any]:
        return [getattr(self, field.name) for field in fields(self)]

    @property
    def wanted(self) -> list[Any]:
        """What may be names in a file's header."""
        scores = [*score_names(self.score), *score_names(self.baseline)]
        return [*replace(self, score=None, baseline=None).given, *scores]


@dataclass(frozen=True)
class Choices:
    positive: Any
    score_of: Any
    threshold: Any
    baseline_threshold: Any
    at: str | None
    missing: str


@dataclass(frozen=True)
class Audited:
    """Everything that is measured. The rows are in one fixed order, so that theirs changes no interval."""

    sample: Sample
    model: AuditedModel
    baseline: AuditedModel | None
    classes: list[Label]
    groups: list[tuple[Label, ...]]
    """Without a group column, the identities."""
    identities: list[str]
    checked: np.ndarray
    """The rows whose identities are known."""
    attributes: dict[str, np.ndarray]
    """With several group columns, each one's own codes."""
    notes: list[str]


def check_arguments(roles: Roles, choices: Choices) -> None:
    """The mistakes that show without the data."""
    if choices.missing not in MISSING:
        raise unknown("choice for --missing", choices.missing, MISSING)
    if roles.prediction is None and roles.score is None:
        raise InputError("Give the model's --prediction, or its --score and a --threshold.")
    if roles.group is None and roles.identity is None:
        raise InputError("Give a --group, or an --identity for each column of 0 and 1.")
    if choices.at is not None:
        parse_point(choices.at)
        if choices.threshold is not None:
            raise InputError("--at sets the threshold. Give it or --threshold, not both.")
    if roles.prediction is not None and (choices.threshold is not None or choices.at is not None):
        raise InputError(
            "--threshold and --at turn scores into decisions, but --prediction already holds them. "
            "If that column holds scores, pass it as --score."
        )
    if choices.baseline_threshold is not None and roles.baseline is None:
        raise InputError("--baseline-threshold needs a --baseline.")


def read(table: pd.DataFrame | None, roles: Roles, choices: Choices) -> Audited:
    notes: list[str] = []
    columns = _columns(table, roles)
    guesses, old = list(columns["prediction"].values()), list(columns["baseline"].values())
    if not columns["score"] and len(old) == 1 and choices.baseline_threshold is None:
        # A class that only the baseline predicts is a class too. Many different values are scores.
        guesses += [column for column in old if column.astype(str).nunique() <= MOST_NUMBERS]
    columns["label"][""] = checked_labels(
        columns["label"][""], choices.missing, notes, guesses, list(columns["score"])
    )
    columns = _complete(columns, choices.missing, notes)
    weight = read_weights(columns["weight"][""]) if columns["weight"] else None
    task, classes, model, baseline = _models(columns, weight, choices, notes)
    members, checked = _identities(list(columns["identity"].values()), len(task.y), notes)
    identities, attributes = list(columns["identity"]), list(columns["group"].values())
    in_their_place: list[tuple[Label, ...]] = [(name,) for name in identities]
    g, groups = _groups(attributes, notes) if attributes else (None, in_their_place)
    alone = {
        str(one.name): encode(one, MOST_GROUPS, [], by_name=True)[0]
        for one in attributes
        if len(attributes) > 1
    }

    keys = [*_keys(baseline), *alone.values(), checked, *([] if members is None else members.T), weight]
    order = np.lexsort([key for key in (*keys, *_keys(model), task.y, g) if key is not None])
    authors = columns["split_by"]
    units = unit_codes(authors[""], sort=True)[order] if authors else np.arange(len(order))
    g, weight, members = (None if one is None else one[order] for one in (g, weight, members))
    shape, positive = (
        (len(classes), len(groups)),
        find_class(class_by_name(choices.positive, task.labels), classes),
    )
    return Audited(
        Sample(task.y[order], g, shape, units, weight, members, positive, task.score_of),
        model.in_order(order),
        baseline.in_order(order) if baseline else None,
        classes,
        groups,
        identities,
        checked[order],
        {name: codes[order] for name, codes in alone.items()},
        list(dict.fromkeys(notes)),
    )


Columns = dict[str, dict[str, pd.Series]]
"""Each role's columns by name. A role that takes only one has it under no name."""


def _columns(table: pd.DataFrame | None, roles: Roles) -> Columns:
    found: Columns = {field.name: {} for field in fields(roles)}
    for role in ("label", "prediction", "weight", "split_by"):
        if role == "label" or getattr(roles, role) is not None:
            found[role] = {"": column_of(table, getattr(roles, role), role)}
    if roles.score is not None:
        found["score"] = score_columns(table, roles.score)
    if roles.baseline is not None:
        found["baseline"] = _baseline_columns(table, roles.baseline)
    if roles.group is not None:
        found["group"] = {str(i): column for i, column in enumerate(group_columns(table, roles.group))}
    for column in identity_columns(table, roles.identity):
        if found["identity"].setdefault(str(column.name), column) is not column:
            raise InputError(f"The identity {column.name!r} is named twice. Name each one once.")
    if not found["group"] and not found["identity"]:
        raise InputError("Give a --group, or an --identity for each column of 0 and 1.")
    check_aligned([table, *roles.given], [column for own in found.values() for column in own.values()])
    # Messages give a row's position, whatever the table's index.
    return {role: {k: v.reset_index(drop=True) for k, v in own.items()} for role, own in found.items()}


def _baseline_columns(table: pd.DataFrame | None, given: Any) -> dict[str, pd.Series]:
    """As `score=` is read, but for one value per row, which may be a class's name."""
    is_names = isinstance(given, list | tuple) and all(isinstance(item, str) for item in given)
    is_names = is_names and table is not None and len(set(given)) == len(given)
    if is_names or is_table(given) or np.ndim(given) != 1:
        return score_columns(table, given)
    column = column_of(None, given, "baseline")
    return {str(column.name): column}


def _complete(columns: Columns, missing: str, notes: list[str]) -> Columns:
    # The readers of numbers have their own words for a cell without one.
    skipped = (
        ("score", "weight") if missing == "error" else ("group", "identity") if missing == "keep" else ()
    )
    needed = [column for role, own in columns.items() if role not in skipped for column in own.values()]
    optional = [column for role in ("group", "identity") for column in columns.get(role, {}).values()]
    kept = complete_rows(needed, missing, notes, optional)
    return {role: {name: column[kept] for name, column in own.items()} for role, own in columns.items()}


def _models(
    columns: Columns, weight: np.ndarray | None, choices: Choices, notes: list[str]
) -> tuple[Task, list[Label], AuditedModel, AuditedModel | None]:
    """Also the classes, with those that are only predicted at the end."""
    labels, scored, old = columns["label"][""], columns["score"], columns["baseline"]
    y, classes = encode(labels, MOST_CLASSES, notes)
    task = Task(labels, y, classes, find_score_class(choices.score_of, classes, labels), weight)
    old_scored = len(old) > 1 or choices.baseline_threshold is not None
    for column in old.values():  # beside predictions, a few other numbers are stray predictions
        old_scored |= (bool(scored) or column.nunique() > MOST_NUMBERS) and task.holds_scores(column)
    if choices.score_of is not None and (len(classes) > 2 or not (scored or old_scored)):
        raise InputError(
            f"--score-of is for the scores of two classes, and {labels.name!r} holds "
            f"{listing(map(repr, classes))}. --positive names the advantaged class."
        )

    guesses = [*columns["prediction"].values(), *([] if old_scored else old.values())]
    _, predicted, classes = shared_codes(labels, guesses, MOST_CLASSES, notes)
    plain = [AuditedModel(str(one.name), codes[None]) for one, codes in zip(guesses, predicted, strict=True)]
    point = None if choices.at is None else parse_point(choices.at)
    if not columns["prediction"]:
        model = task.model(scored, choices.threshold, point, notes)
    else:
        model = plain.pop(0)
        if scored:
            model = replace(model, scores=task.per_class(task.scores(scored, notes, prediction=predicted[0])))
    if not old_scored:
        return task, classes, model, plain[0] if plain else None
    threshold = choices.threshold if choices.baseline_threshold is None else choices.baseline_threshold
    with _about_baseline(notes) as own_notes:
        return task, classes, model, task.model(old, threshold, point, own_notes)


@contextmanager
def _about_baseline(notes: list[str]) -> Iterator[list[str]]:
    own: list[str] = []
    try:
        yield own
    except InputError as error:
        advice = " It can have its own, with --baseline-threshold." if "threshold" in str(error) else ""
        raise InputError(f"In the baseline: {error}{advice}") from error
    notes += [f"In the baseline: {note}" for note in own]


def _groups(columns: Sequence[pd.Series], notes: list[str]) -> tuple[np.ndarray, list[tuple[Label, ...]]]:
    g, groups = encode_groups(columns, MOST_GROUPS, notes)
    if not groups:
        raise InputError("No row has a known group, so fairness cannot be measured.")
    notes += _known_notes("The group is", g >= 0)
    return g, groups


def _identities(
    columns: Sequence[pd.Series], n_rows: int, notes: list[str]
) -> tuple[np.ndarray | None, np.ndarray]:
    """Which identities each row has, and whether that is known."""
    if not columns:
        return None, np.ones(n_rows, bool)
    checked = ~np.any(list(map(is_blank, columns)), axis=0)
    if not checked.any():
        raise InputError("Every row has an empty identity cell. Write 0 where a row does not belong to one.")
    members = np.zeros((n_rows, len(columns)), bool)
    members[checked] = read_identities([column[checked] for column in columns])
    notes += _known_notes("The identities are", checked)
    return members, checked


def _known_notes(subject: str, known: np.ndarray) -> list[str]:
    note = (
        f"{subject} known for {known.sum():,} of {len(known):,} rows. They measure fairness, and speak for "
        "the others only if they are a random sample. All rows measure the task."
    )
    return [] if known.all() else [note]


def _keys(model: AuditedModel | None) -> list[np.ndarray]:
    if model is None:
        return []
    return [*([] if model.scores is None else model.scores[0].T), model.prediction[0]]

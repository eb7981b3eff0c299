"""The rows and models of an audit: from its arguments to codes, decisions and scores."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from fairjax.data.asking import Asker, usual_threshold
from fairjax.intake import scores as reader
from fairjax.intake.cells import complete_rows, is_blank, texts_of
from fairjax.intake.labels import (
    MOST_CLASSES,
    MOST_GROUPS,
    MOST_NUMBERS,
    Label,
    are_codes,
    checked_labels,
    class_by_name,
    encode,
    encode_groups,
    find_class,
    label_key,
    order_of,
    scale_of,
    shared_codes,
)
from fairjax.intake.numbers import parse_numbers
from fairjax.intake.people import read_identities, read_weights
from fairjax.intake.roles import ColumnSpec, Roles, read_columns
from fairjax.intake.scores import Task
from fairjax.metrics.evaluation import Predictions
from fairjax.metrics.operating import check_reach, parse_point, threshold_at
from fairjax.metrics.resampling import Sample
from fairjax.system.errors import InputError, listing

NO_PEOPLE = "Give a --group, or an --identity for each column of 0 and 1. --slices and --swap need neither."


@dataclass(frozen=True)
class AuditedModel:
    name: str
    prediction: np.ndarray
    """[1, rows], as for one seed."""
    scores: np.ndarray | None = None
    """[1, rows, classes]."""
    threshold: float | None = None

    @property
    def predictions(self) -> Predictions:
        return Predictions(self.prediction, lambda: self.scores)

    def in_order(self, order: np.ndarray) -> "AuditedModel":
        scores = None if self.scores is None else self.scores[:, order]
        return replace(self, prediction=self.prediction[:, order], scores=scores)


@dataclass(frozen=True)
class Choices:
    positive: Any
    score_of: Any
    threshold: Any
    baseline_threshold: Any
    at: str | None
    has_model: bool = False
    swaps: bool = False
    slices: bool = False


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
    has_labels: bool
    """Without labels, the predictions stand in for them, and only the selection rates mean anything."""
    source_rows: np.ndarray
    """Each row's position in the user's table."""
    texts: list[str] | None
    ask: Callable[[list[str], np.ndarray], AuditedModel] | None
    """Gives the model's answers to other texts, in place of those of the rows at these positions."""

    @property
    def has_people(self) -> bool:
        return bool(self.groups)


def check_arguments(spec: ColumnSpec, choices: Choices) -> None:
    """Refuse the mistakes that show without the data."""
    has_answers = spec.prediction is not None or spec.score is not None
    if not has_answers and not choices.has_model:
        raise InputError(
            "Give the model's --prediction, its --score and a --threshold, or the --model itself."
        )
    if choices.has_model and (has_answers or spec.text is None):
        raise InputError("--model answers for itself. Give it the --text, and no --prediction or --score.")
    if choices.swaps and not choices.has_model:
        raise InputError("--swap asks the model about changed texts, so it needs --model and --text.")
    if spec.group is None and spec.identity is None and not (choices.swaps or choices.slices):
        raise InputError(NO_PEOPLE)
    needing = {"--slices": choices.slices, "--at": choices.at, "--baseline": spec.baseline is not None}
    if spec.label is None and any(needing.values()):
        raise InputError(
            f"{next(filter(needing.get, needing))} needs the true classes. Name them with --label."
        )
    if choices.at is not None:
        parse_point(choices.at)
        if choices.threshold is not None:
            raise InputError("--at sets the threshold. Give it or --threshold, not both.")
    if spec.prediction is not None and (choices.threshold is not None or choices.at is not None):
        raise InputError(
            "--threshold and --at turn scores into decisions, but --prediction already holds them. "
            "If that column holds scores, pass it as --score."
        )
    if choices.baseline_threshold is not None and spec.baseline is None:
        raise InputError("--baseline-threshold needs a --baseline.")


def read(table: pd.DataFrame | None, spec: ColumnSpec, choices: Choices, asker: Asker | None) -> Audited:
    notes, has_labels = list[str](), spec.label is not None
    roles = _usable_rows(read_columns(table, spec), spec.missing or "error", choices, notes)
    weight = None if roles.weight is None else read_weights(roles.weight)
    as_scores = choices.threshold is not None or choices.at is not None
    if asker:
        asker.classes = encode(roles.label, MOST_CLASSES, [])[1] if has_labels else ()
        roles = asker.filled(roles, as_scores)
        if as_scores and not roles.scores:
            raise InputError(
                f"--threshold and --at turn scores into decisions, but {asker.name} gives labels."
            )
        choices = choices if as_scores else replace(choices, threshold=usual_threshold(roles.scores))
        notes += asker.notes
    if has_labels:
        task, classes, model, baseline = _models(roles, weight, choices, notes)
    else:
        task, model = _unlabelled(roles, weight, choices, notes)
        classes, baseline = list(task.classes), None
    members, checked = _identities(roles.identities, len(task.y), notes)
    identities = [str(column.name) for column in roles.identities]
    in_their_place: list[tuple[Label, ...]] = [(name,) for name in identities]
    g, groups = _groups(roles.groups, notes) if roles.groups else (None, in_their_place)
    attributes = roles.groups if len(roles.groups) > 1 else []
    alone = {str(one.name): encode(one, MOST_GROUPS, [], by_name=True)[0] for one in attributes}

    if roles.text is not None and isinstance(roles.text.name, tuple):
        raise InputError("An audit takes one column of texts. For sentence pairs, audit the model's scores.")
    texts = None if roles.text is None else texts_of(roles.text)
    of_texts = None if texts is None else pd.factorize(np.array(texts, object), sort=True)[0]
    by_identity: Any = [] if members is None else members.T
    keys = [of_texts, *_keys(baseline), *alone.values(), checked, *by_identity, weight]
    keys += [*_keys(model), task.y, g]
    order = np.lexsort([key for key in keys if key is not None])
    units = np.arange(len(order)) if roles.split_by is None else roles.units(sort=True)[order]
    g, weight, members = (None if one is None else one[order] for one in (g, weight, members))
    shape = len(classes), len(groups)
    positive = find_class(class_by_name(choices.positive, task.labels), classes)

    scale = scale_of(classes, order_of(roles.label)) if has_labels and len(classes) > 2 else None

    def ask(texts: list[str], rows: np.ndarray) -> AuditedModel:
        assert asker
        taken = roles.take(order[rows])
        answered = asker.filled(replace(taken, text=pd.Series(texts, taken.label.index, object)), as_scores)
        return _asked_again(replace(task, classes=classes), model, answered, choices.at is not None)

    return Audited(
        Sample(task.y[order], g, shape, units, weight, members, positive, task.score_of, scale),
        replace(model, name=asker.name if asker else model.name).in_order(order),
        baseline.in_order(order) if baseline else None,
        classes,
        groups,
        identities,
        checked[order],
        {name: codes[order] for name, codes in alone.items()},
        list(dict.fromkeys(notes)),
        has_labels,
        roles.label.index.to_numpy()[order],
        None if texts is None else [texts[row] for row in order],
        ask if asker else None,
    )


def _usable_rows(roles: Roles, missing: str, choices: Choices, notes: list[str]) -> Roles:
    if not (people := roles.of("groups", "identities")) and not (choices.swaps or choices.slices):
        raise InputError(NO_PEOPLE)
    guesses, old = roles.of("prediction"), roles.of("baseline")
    if not roles.scores and len(old) == 1 and choices.baseline_threshold is None:
        # A class that only the baseline predicts is a class too. Many different values are scores.
        guesses += [column for column in old if column.astype(str).nunique() <= MOST_NUMBERS]
    roles = replace(roles, label=checked_labels(roles.label, missing, notes, guesses, list(roles.scores)))
    # The readers of numbers have their own message for an empty cell.
    skipped = {"error": ("scores", "weight"), "keep": ("groups", "identities")}.get(missing, ())
    read = ("label", "prediction", "scores", "baseline", "groups", "identities", "weight", "split_by", "text")
    needed = roles.of(*(role for role in read if role not in skipped))
    return roles.take(np.flatnonzero(complete_rows(needed, missing, notes, people)))


def _models(
    roles: Roles, weight: np.ndarray | None, choices: Choices, notes: list[str]
) -> tuple[Task, list[Label], AuditedModel, AuditedModel | None]:
    """Return the task, the classes (those only predicted come last), the model and the baseline."""
    labels, scored, old = roles.label, roles.scores, roles.baseline
    y, classes = encode(labels, MOST_CLASSES, notes)
    task = Task(labels, y, classes, reader.find_score_class(choices.score_of, classes, labels), weight)
    old_scored = len(old) > 1 or choices.baseline_threshold is not None
    for column in old.values():  # beside predictions, a few other numbers are stray predictions
        old_scored |= (bool(scored) or column.nunique() > MOST_NUMBERS) and _holds_scores(task, column)
    if choices.score_of is not None and (len(classes) > 2 or not (scored or old_scored)):
        raise InputError(
            f"--score-of is for the scores of two classes, and {labels.name!r} holds "
            f"{listing(map(repr, classes))}. --positive names the advantaged class."
        )

    guesses = [*roles.of("prediction"), *([] if old_scored else old.values())]
    _, predicted, classes = shared_codes(labels, guesses, MOST_CLASSES, notes)
    plain = [AuditedModel(str(one.name), codes[None]) for one, codes in zip(guesses, predicted, strict=True)]
    if roles.prediction is None:
        model = _of_scores(task, scored, choices.threshold, choices.at, notes)
    else:
        model = plain.pop(0)
        if scored:
            scores = task.scores(scored, notes, prediction=predicted[0])
            model = replace(model, scores=reader.per_class(scores, task.score_of)[None])
    if not old_scored:
        return task, classes, model, plain[0] if plain else None
    threshold = choices.threshold if choices.baseline_threshold is None else choices.baseline_threshold
    with _about_baseline(notes) as own_notes:
        return task, classes, model, _of_scores(task, old, threshold, choices.at, own_notes)


def _of_scores(
    task: Task, named: Mapping[str, pd.Series], threshold: Any, at: str | None, notes: list[str]
) -> AuditedModel:
    """Return the model that decides by the threshold, else at the operating point, else by its top score."""
    by_class = reader.per_class(scores := task.scores(named, notes, threshold), task.score_of)
    if threshold is None and at:
        if len(task.classes) > 2:
            raise InputError("With more than two classes the highest score decides. Leave --at out.")
        code = reader.need_score_class(task.score_of, task.classes)
        point = *parse_point(at), by_class[:, code], task.y == code, task.weight
        check_reach(*point, notes)
        threshold = threshold_at(*point)
        prediction = np.where(by_class[:, code] >= threshold, code, 1 - code)
    else:
        reader.check_threshold(scores, threshold, task.score_of, notes)
        prediction = reader.decide(scores, threshold, task.score_of)
    return AuditedModel(_name(named), prediction[None], by_class[None], threshold)


def _name(scores: Mapping[str, pd.Series]) -> str:
    return ", ".join(str(column.name) for column in scores.values())


def _asked_again(task: Task, model: AuditedModel, roles: Roles, at_point: bool) -> AuditedModel:
    """Return the model's decisions from other answers. One that is none of the classes gets -1."""
    if roles.prediction is not None:
        codes = {label_key(name): code for code, name in enumerate(task.classes)}
        return AuditedModel(
            model.name, np.array([[codes.get(label_key(one), -1) for one in roles.prediction]])
        )
    scores = reader.read_scores(roles.of("scores"), task.classes, task.score_of, roles.scores)
    by_class = reader.per_class(scores, task.score_of)
    decided = reader.decide(
        by_class[:, task.score_of] if at_point else scores, model.threshold, task.score_of
    )
    return replace(model, prediction=decided[None], scores=by_class[None])


def _holds_scores(task: Task, column: pd.Series) -> bool:
    """Return whether a column holds numbers that are not all labels."""
    distinct, labels = column.drop_duplicates(), set(map(label_key, task.classes))
    if all(label_key(value) in labels for value in distinct) or are_codes(distinct, task.labels):
        return False
    return len(task.classes) == 2 and bool(np.isfinite(parse_numbers(column)).mean() > 0.5)


def _unlabelled(
    roles: Roles, weight: np.ndarray | None, choices: Choices, notes: list[str]
) -> tuple[Task, AuditedModel]:
    """Return a task whose labels are the model's predictions, and the model."""
    if roles.prediction is not None:
        y, classes = encode(roles.prediction, MOST_CLASSES, notes)
        model = AuditedModel(str(roles.prediction.name), y[None])
        return Task(roles.prediction, y, classes, None, weight), model
    named = choices.score_of
    of_one_score: list[Label] = [0, 1] if named is None else [f"not {named}", named]
    classes = list(roles.scores) if len(roles.scores) > 1 else of_one_score
    code = reader.find_score_class(named, classes)
    scores = reader.read_scores(roles.of("scores"), classes, code, roles.scores, choices.threshold)
    reader.check_threshold(scores, choices.threshold, code, notes)
    y = reader.decide(scores, choices.threshold, code)
    task = Task(pd.Series(classes).iloc[y], y, classes, code, weight)
    return task, AuditedModel(
        _name(roles.scores), y[None], reader.per_class(scores, code)[None], choices.threshold
    )


@contextmanager
def _about_baseline(notes: list[str]) -> Iterator[list[str]]:
    collected: list[str] = []
    try:
        yield collected
    except InputError as error:
        advice = " It can have its own, with --baseline-threshold." if "threshold" in str(error) else ""
        raise InputError(f"In the baseline: {error}{advice}") from error
    notes += [f"In the baseline: {note}" for note in collected]


def _groups(columns: Sequence[pd.Series], notes: list[str]) -> tuple[np.ndarray, list[tuple[Label, ...]]]:
    g, groups = encode_groups(columns, MOST_GROUPS, notes)
    if not groups:
        raise InputError("No row has a known group, so fairness cannot be measured.")
    notes += _known_notes("The group is", g >= 0)
    return g, groups


def _identities(
    columns: Sequence[pd.Series], n_rows: int, notes: list[str]
) -> tuple[np.ndarray | None, np.ndarray]:
    """Return which identities each row has, and whether that is known."""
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

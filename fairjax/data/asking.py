"""Asking a user's model about texts: a function, a published classifier or a fairjax model."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from numbers import Real
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from fairjax.intake.cells import texts_of
from fairjax.intake.labels import Label, class_in, spelling_key
from fairjax.intake.names import are_named, column_key
from fairjax.intake.roles import Roles
from fairjax.intake.scores import class_order, find_score_class
from fairjax.system import progress
from fairjax.system.errors import InputError, listing

BATCH = 64
NUMBERED, ONE_SCORE, DECISION = "column ", "score", "prediction"
# A repair finds its scores in a table by this name, which no column of labels or of other scores has.
REPAIRED = "fairjax_score"
ASKED_AGAIN = 4
FORMS = "a label for each text, a score for each text, or a row of scores with a column for each class"

Answers: TypeAlias = pd.Series | pd.DataFrame
"""A label for each text, or else scores: one column, or one for each class under its name."""


@dataclass
class Asker:
    """A model that can be asked about any texts. It is asked about each text once."""

    name: str
    answer: Callable[[list[str], pd.DataFrame | None], pd.DataFrame]
    """From texts and their groups to a column for each of the model's outputs."""
    source: dict[str, Any] | None = None
    """Its `name` and `checksum`, if another process can find it too."""
    has_classes: bool = True
    """Whether its columns exclude each other, and are not each the score of a label."""
    reads_groups: bool = False
    classes: Sequence[Label] = ()
    """Those of the data, which its answers must match. Empty for data without labels."""
    labels: Sequence[str] = ()
    """The data's labels, if it has several."""
    notes: list[str] = field(default_factory=list)
    _known: dict[Any, Any] = field(default_factory=dict)
    outputs: list[str] = field(default_factory=list)
    """The names of its outputs, once it has answered."""
    _has_order: bool = True
    """Whether the order of its outputs is the model's own."""
    _batch: int | None = None
    """A function's batch size. Other models batch the texts themselves."""
    _broke_off: bool = False
    """Whether its last batch failed."""

    def expect(self, labels: Sequence[str]) -> None:
        """Take its outputs for the scores of these labels. Only the data can tell that of a function."""
        if self.has_classes and not self._batch:
            raise self._not_multi_label(labels)
        self.labels, self.has_classes = labels, False

    def _not_multi_label(self, labels: Sequence[str]) -> InputError:
        return InputError(
            f"{self.name} gives one class for each text, but the labels {listing(labels)} each need a score. "
            "Take one label at a time, or a model that scores them all."
        )

    def _ask(self, texts: Sequence[str], groups: pd.DataFrame | None) -> pd.DataFrame:
        """Return the model's outputs as it names them."""
        groups = groups.reset_index(drop=True) if groups is not None and self.reads_groups else None
        keys = list(texts) if groups is None else list(zip(texts, groups.itertuples(False), strict=True))
        new = list({key: row for row, key in enumerate(keys) if key not in self._known}.values())
        size, is_shown = self._batch or max(len(new), 1), bool(self._batch and new)
        with progress.bar(f"Asking {self.name} about {len(new):,} texts", len(new), is_shown) as advance:
            for rows in (new[start : start + size] for start in range(0, len(new), size)):
                of_rows = None if groups is None else groups.iloc[rows].reset_index(drop=True)
                try:
                    self._check(found := self.answer([texts[row] for row in rows], of_rows))
                except Exception:
                    self._broke_off = True
                    raise
                self._known |= zip((keys[row] for row in rows), found.itertuples(False, None), strict=True)
                advance(len(rows))
        return pd.DataFrame([self._known[key] for key in keys], columns=self.outputs)

    def _check(self, found: pd.DataFrame) -> None:
        """Refuse a bad batch at once, so that no more of a hosted model's calls are spent."""
        if not self._known:
            self.outputs, self._has_order = list(found), found.attrs.get("has_order", True)
            self.notes += found.attrs.get("notes", [])  # those of swapped copies would only repeat them
        if list(found) != self.outputs:
            answers = f"{listing(self.outputs)}, and then with {listing(found)}"
            raise InputError(f"{self.name} answered with {answers}.")
        if found.isna().any(axis=None):
            raise InputError(f"{self.name} answered a text with None or NaN. It must return {FORMS}.")
        if self.labels and found.shape[1] == 1:
            raise self._not_multi_label(self.labels)
        if DECISION in found and self.classes:
            self._as_classes(found[DECISION].drop_duplicates().tolist())

    def _answers(
        self, texts: Sequence[str], groups: pd.DataFrame | None, label: str, as_scores: bool
    ) -> Answers:
        """Return the model's answers about one label, in the data's classes.

        Whole numbers are labels, unless the caller wants them `as_scores`.
        """
        found = self._ask(texts, groups)
        if list(found) == [ONE_SCORE]:
            every = pd.Series([row[0] for row in self._known.values()])
            is_label = self._lacking(every.unique()) == [] if self.classes else False
            if not as_scores and (is_label or (every % 1 == 0).all()):
                found = found.set_axis([DECISION], axis=1)
        if DECISION in found:
            given = found[DECISION].drop_duplicates().tolist()
            return found[DECISION].map(dict(zip(given, self._as_classes(given), strict=True)))
        if found.shape[1] == 1:
            return found.set_axis([ONE_SCORE], axis=1)
        is_flag = find_score_class(None, self.classes) is not None and class_in(label, [0, 1]) is None
        if not self.has_classes or (is_flag and column_key(label) in map(column_key, found)):
            return self._of_label(found, label).to_frame(ONE_SCORE)
        return self._by_class(found)

    def filled(self, roles: Roles, as_scores: bool = False) -> Roles:
        """Return the columns with the model's answers about their texts."""
        assert roles.text is not None
        found = self._answers(texts_of(roles.text), roles.group_table, str(roles.label.name), as_scores)
        if isinstance(found := found.set_axis(roles.text.index), pd.Series):
            return replace(roles, prediction=found.rename(self.name), scores={})
        return replace(roles, prediction=None, scores=dict(found.items()))

    def repair_scores(
        self, texts: Sequence[str], groups: pd.DataFrame | None, label: str, flagged: Any
    ) -> pd.DataFrame:
        """Return a repair's columns: one for each class, or that of the `flagged` class."""
        if isinstance(scores := self._answers(texts, groups, label, as_scores=True), pd.Series):
            raise InputError(
                f"A repair needs a score for each of the data's classes, but {self.name} gives labels."
            )
        if scores.shape[1] == 2 and np.allclose(scores.sum(axis=1), 1, atol=1e-3):
            position = class_order(list(scores), self.classes)[list(self.classes).index(flagged)]
            scores = scores.iloc[:, [position]]
        return (
            scores.set_axis([REPAIRED], axis=1) if scores.shape[1] == 1 else scores.add_prefix(f"{REPAIRED}_")
        )

    def forgetful(self) -> "Asker":
        """Return a copy that has no answers, so that a service keeps no text."""
        return replace(self, _known={}, notes=[])

    def carry_on(self, earlier: "Asker") -> None:
        """Take over the answers that the same function gave, unless it now gives others.

        A call that failed is simply tried again. After any other failure the model may have been trained
        again, so it is asked about a few of the texts once more.
        """
        if not earlier._broke_off:
            texts = list(earlier._known)[:: -(-len(earlier._known) // ASKED_AGAIN)]
            now, then = self.answer(texts, None).to_numpy(), np.array([earlier._known[one] for one in texts])
            are_numbers = now.dtype.kind == then.dtype.kind == "f" and now.shape == then.shape
            if not (np.allclose(now, then, atol=1e-6) if are_numbers else np.array_equal(now, then)):
                return
        self._known, self.outputs, self._has_order = earlier._known, earlier.outputs, earlier._has_order
        note = f"Carrying on from the {len(self._known):,} answers that {self.name} gave in the last call."
        progress.say(note)
        self.notes.append(note)

    def _lacking(self, given: Sequence[Any]) -> list[Any]:
        known = set(map(spelling_key, self.classes))
        return [one for one in given if spelling_key(one) not in known]

    def _as_classes(self, given: list[Any]) -> list[Any]:
        """Return the data's class for each label of the model's. `LABEL_1` may stand for the class 1."""
        plain = [column_key(one).removeprefix("label_") if self._lacking([one]) else one for one in given]
        if self.classes and self._lacking(plain):
            strange = listing(map(repr, self._lacking(given)), 5)
            raise InputError(
                f"{self.name} answers with the unknown label {strange}. "
                f"The data's classes are {listing(map(repr, self.classes))}. Name both alike, or give scores "
                "a --threshold."
            )
        return plain if self.classes else given

    def _of_label(self, found: pd.DataFrame, label: str) -> pd.Series:
        found = found.rename(columns=lambda name: str(name).removeprefix(NUMBERED))
        if list(found) == list(map(str, range(len(self.labels)))):
            if np.allclose(found.sum(axis=1), 1, atol=1e-3) and not found.isin([0, 1]).all(axis=None):
                raise self._not_multi_label(self.labels)
            if set(found) != set(self.labels):
                self.notes.append(f"The outputs of {self.name} were taken in order: {listing(self.labels)}.")
                found = found.set_axis(self.labels, axis=1)
        named = [name for name in found if class_in(str(name), [label]) == 0]
        exact = [name for name in named if column_key(name) == column_key(label)]
        if len(exact or named) != 1:
            raise InputError(
                f"{self.name} scores the labels {listing(found)}, and none of them is {label!r}. Name the "
                "column of labels like one of them."
            )
        return found[(exact or named)[0]]

    def _by_class(self, found: pd.DataFrame) -> Answers:
        """Name the columns for the classes: by their names, or else in the order of the classes."""
        names, classes = [str(name) for name in found], list(self.classes)
        is_numbered = names[0].startswith(NUMBERED)
        if not classes:
            return found.set_axis([name.removeprefix(NUMBERED) for name in names], axis=1)
        codes = [None if is_numbered else class_in(name, classes) for name in names]
        is_named = set(range(len(classes))) <= set(codes)
        are_positions = set(map(spelling_key, classes)) <= set(map(str, range(len(names))))
        if is_named:
            ours = [name if code is None else classes[code] for name, code in zip(names, codes, strict=True)]
        elif len(names) == len(classes) > 2 and not self._has_order:  # two in the wrong order get noticed
            raise InputError(
                f"{self.name} scores {listing(names)} in no fixed order, and the data's classes are "
                f"{listing(map(repr, classes))}. Name both alike, or return a table with a column for each "
                "class in that order."
            )
        elif are_positions and (is_numbered or len(names) == len(classes)):
            ours = list(range(len(names)))
        elif is_numbered and len(names) == len(classes):
            ours = sorted(classes)
        else:
            what = f"{len(names)} unnamed scores" if is_numbered else f"the unknown labels {listing(names)}"
            raise InputError(
                f"{self.name} answers with {what}, and the data's classes are {listing(map(repr, classes))}. "
                "Name both alike, or number the data's classes from 0 in the model's order."
            )
        if not is_named and not (is_numbered and are_positions):
            pairs = listing(f"{name} for {one!r}" for name, one in zip(names, ours, strict=True))
            self.notes.append(f"The outputs of {self.name} were taken in order: {pairs}.")
        if len(ours) > len(classes):  # no row has some of its classes, so those scores cannot be judged
            return pd.Series(np.array(ours, object)[found.to_numpy().argmax(axis=1)])
        return found.set_axis(list(map(str, ours)), axis=1)


def usual_threshold(scores: Mapping[str, pd.Series]) -> float | None:
    """Return a half for one column of probabilities, which is where a model decides by default."""
    return 0.5 if len(scores) == 1 and next(iter(scores.values())).between(0, 1).all() else None


_unfinished: list[tuple[Any, Asker]] = []
"""The function of the last call that failed, with its answers."""


@contextmanager
def asking(model: Any, open_saved: Callable[[Path], Any], max_length: int | None = None) -> Iterator[Asker]:
    """Yield the asker of a model. If the block fails, the next one with the same function carries on.

    Answers are never kept past a success, since a function's model may be trained again.
    """
    asker = asker_of(model, open_saved, max_length)
    for function, earlier in _unfinished:
        if function == model and earlier._known:
            # An estimator answers quickly, and is the likeliest to have been fitted again.
            earlier._broke_off &= not hasattr(getattr(model, "__self__", model), "fit")
            asker.carry_on(earlier)
    _unfinished[:] = [(model, asker)] if asker._batch else []
    yield asker
    _unfinished.clear()


def asker_of(
    model: Any, open_saved: Callable[[Path], Any], max_length: int | None = None, cached: bool = True
) -> Asker:
    """Return the asker of a function, an estimator, a fairjax model, a Hub model, or a model's folder."""
    if isinstance(model, str | os.PathLike):
        folder = Path(model).expanduser()
        if not any((folder / name).is_file() for name in ("model.json", "manifest.json")):
            return _of_classifier(model, max_length, cached)
        saved = open_saved(folder)
        return replace(_of_ours(saved), source={"name": str(folder.resolve()), "checksum": saved._checksum})
    if hasattr(model, "_checksum"):
        return _of_ours(model)
    function = model if callable(model) else getattr(model, "predict_proba", getattr(model, "predict", None))
    if not callable(function):
        raise InputError(
            "model is a name on the Hub, a folder, a fairjax model or a function of a list of texts, not "
            f"{type(model).__name__}."
        )
    if hasattr(owner := getattr(function, "__self__", None), "_checksum"):
        return _of_ours(owner)
    name = getattr(function, "__name__", "").strip("<>") or type(function).__name__
    name, classes = "the model" if name == "lambda" else name, getattr(owner, "classes_", None)
    return Asker(name, lambda texts, _: _as_table(function(texts), len(texts), name, classes), _batch=BATCH)


def _of_classifier(name: Any, max_length: int | None, cached: bool) -> Asker:
    from fairjax.text.classifier import Classifier  # late, so that an audit of a function does not import JAX

    classifier = Classifier.find(name, max_length)
    encoder = classifier.embedder.encoder

    def answer(texts: list[str], _: Any) -> pd.DataFrame:
        scores, reading = classifier.scores(texts, cached)
        table = pd.DataFrame(scores, columns=classifier.outputs)
        table.attrs["notes"] = reading.notes()
        return table

    source: dict[str, Any] = {"name": encoder.origin or str(encoder.folder.resolve())}
    source |= {"checksum": encoder.fingerprint, "max_length": classifier.embedder.max_length}
    title = str(name) if encoder.origin else encoder.folder.resolve().name
    return Asker(title, answer, source, classifier.has_classes)


def _of_ours(model: Any) -> Asker:
    if not model._reads_texts:
        raise InputError(
            f"The model {model.method} does not read single texts alone. Run fairjax predict with it, "
            "and audit that file's predictions."
        )
    has_classes = hasattr(model, "classes")
    names = list(map(str, model.classes if has_classes else model.models))

    def answer(texts: list[str], groups: pd.DataFrame | None) -> pd.DataFrame:
        return pd.DataFrame(model.predict_proba(texts, group=groups), columns=names)

    return Asker(model.method, answer, None, has_classes, model.needs_group)


def _as_table(answer: Any, count: int, name: str, classes: Any) -> pd.DataFrame:
    """Read what a function returned for `count` texts."""

    def refusal(finding: str) -> InputError:
        return InputError(f"{name} returned {finding}. It must return {FORMS}.")

    answer = list(answer) if isinstance(answer, Iterator) else answer
    if isinstance(answer, Mapping) and all(map(np.ndim, answer.values())):
        answer = pd.DataFrame(answer)
    if isinstance(answer, str | Mapping) or not hasattr(answer, "__len__") or getattr(answer, "ndim", 1) == 0:
        raise refusal(f"one {type(answer).__name__} for {count} texts")
    if len(answer) != count:
        raise refusal(f"{len(answer):,} answers for {count} texts")
    table = answer
    if not isinstance(answer, pd.DataFrame):
        rows = [_as_row(one) for one in (answer.tolist() if hasattr(answer, "tolist") else answer)]
        if len({len(row) for row in rows}) > 1:
            raise refusal("answers of different lengths")
        table = pd.DataFrame(rows)
    if table.shape[1] == 1:
        is_number = all(isinstance(one, Real) for one in table.iloc[:, 0].tolist())
        return table.set_axis([ONE_SCORE if is_number else DECISION], axis=1)
    if not all(kind.kind in "biuf" for kind in table.dtypes):
        raise refusal("rows that are not all numbers")
    if are_named(list(map(str, table))):
        table = table.rename(columns=str)
        if not isinstance(answer, pd.DataFrame):  # a pipeline orders each text's by score
            table = table.sort_index(axis=1)
            table.attrs["has_order"] = False
        return table
    is_known = classes is not None and np.shape(classes) == table.shape[1:]
    return table.set_axis(list(map(str, classes)) if is_known else [f"{NUMBERED}{n}" for n in table], axis=1)


def _as_row(one: Any) -> Any:
    """Return one text's answer as a list or a mapping. transformers' pipelines give `label` and `score`."""
    if isinstance(one, Mapping):
        return [one["label"]] if "label" in one else dict(one)
    if not isinstance(one, list | tuple | np.ndarray):
        return [one]
    if len(one) and all(isinstance(item, Mapping) and {"label", "score"} <= item.keys() for item in one):
        return {item["label"]: item["score"] for item in one} if len(one) > 1 else [one[0]["label"]]
    return list(one)

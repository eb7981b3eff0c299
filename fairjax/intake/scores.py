"""The scores of a user's model, on any scale, and the decisions that follow from them.

Scores are an array of [rows] for two classes, where a high one stands for the class `score_of`, or of
[rows, classes]. A caller takes these steps:

    named = score_columns(table, score)           # then align the columns, and drop rows
    code = find_score_class(score_of, classes)
    scores = read_scores(named.values(), classes, code, named.keys())
    check_direction(scores, y, classes, code, notes)
    check_threshold(scores, threshold, code, notes)
    prediction = decide(scores, threshold, code)
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from fairjax.intake.containers import as_table, column_of, group_columns, is_table
from fairjax.intake.labels import Label, find_class, spelling_key
from fairjax.intake.names import UNNAMED_GROUP, column_key, find_column, has_columns
from fairjax.intake.numbers import finite_numbers
from fairjax.system.errors import InputError, listing

# Scores clearly run the wrong way with an AUC below the first, and that many standard errors below a half.
WRONG_AUC, WRONG_ERRORS = 0.45, 3.0
SEPARATORS = "_ .:-"


def score_columns(table: pd.DataFrame | None, score: Any) -> dict[str, pd.Series]:
    """The columns for `score=`, each under the name that says its class: CLASS, or else its own.

    `score` is a column's name or values, a list of names, each of which may be `CLASS=COLUMN`, a mapping
    from classes to names or values, or a table.
    """
    if isinstance(score, Mapping):
        pairs = [(str(name), column_of(table, one, f"score of {name}")) for name, one in score.items()]
    elif is_table(score):
        pairs = [(str(name), column_of(None, one, "score")) for name, one in as_table(score).items()]
    elif table is not None and _are_names(names := [score] if isinstance(score, str) else score):
        pairs = [_named_column(table, name) for name in names]
    elif isinstance(score, str):
        raise InputError(f"score={score!r} names a column, but there is no table.")
    else:
        columns = group_columns(None, score)
        unnamed = [bool(UNNAMED_GROUP.fullmatch(str(column.name))) for column in columns]
        if len(columns) > 1 and any(unnamed):
            raise InputError(
                "A matrix of scores does not say which column is which class. Name them, as in "
                "pandas.DataFrame(scores, columns=model.classes_)."
            )
        pairs = [("score", columns[0].rename("score"))] if unnamed[0] else [(str(c.name), c) for c in columns]
    if not pairs or len(dict(pairs)) < len(pairs):
        raise InputError(f"Name each column of scores once, not {[name for name, _ in pairs]}.")
    return dict(pairs)


def score_names(score: Any) -> list[str]:
    """The names that `score=` may stand for, which help a reader to find a file's header."""
    given = (
        list(score.values()) if isinstance(score, Mapping) else [score] if isinstance(score, str) else score
    )
    return [name.rpartition("=")[2] for name in given] if _are_names(given) else []


def _are_names(given: Any) -> bool:
    return isinstance(given, list | tuple | pd.Index) and all(isinstance(name, str) for name in given)


def _named_column(table: pd.DataFrame, name: str) -> tuple[str, pd.Series]:
    if "=" not in name or has_columns(table, [name]):
        column = find_column(table, name)
        return str(column.name), column
    # A class such as `<=50K` has the sign too.
    cuts = [(name[:at], name[at + 1 :]) for at, sign in enumerate(name) if sign == "="]
    label, own = next((cut for cut in cuts if has_columns(table, cut[1:])), cuts[-1])
    return label, find_column(table, own)


def find_score_class(score_of: Any, classes: Sequence[Label]) -> int | None:
    """The code of the class that a high score stands for. Unless named, it is 1 or true, or else unknown."""
    if score_of is not None:
        return find_class(score_of, classes, "class for --score-of")
    keys = list(map(spelling_key, classes))
    return keys.index("1") if sorted(keys) == ["0", "1"] else None


def need_score_class(score_of: int | None, classes: Sequence[Label]) -> int:
    if score_of is None:
        raise InputError(f"Say which class a high score stands for, with --score-of: {listing(classes)}.")
    return score_of


def read_scores(
    columns: Iterable[pd.Series],
    classes: Sequence[Label],
    score_of: int | None,
    names: Iterable[str] | None = None,
) -> np.ndarray:
    """Finite float64 scores: [rows] from one column, and otherwise [rows, classes] in the classes' order.

    `names` are the keys of `score_columns`, and by default the columns' own.
    """
    columns = list(columns)
    names = [str(column.name) for column in columns] if names is None else list(names)
    if len(columns) > 1 or len(classes) > 2:
        return np.column_stack([finite_numbers(columns[i], "score") for i in class_order(names, classes)])
    code, (column,), (name,) = need_score_class(score_of, classes), columns, names
    if name != column.name and (stated := _class_in(name, classes)) not in (None, code):
        raise InputError(
            f"Column {column.name!r} is given as the score of {name!r}, but a high score stands for "
            f"{classes[code]!r}. Pass --score-of {classes[stated or 0]}."
        )
    return finite_numbers(column, "score")


def class_order(names: Sequence[str], classes: Sequence[Label]) -> list[int]:
    """For each class, the position of its column: `cat`, `probability_cat` or `cat_score`, say."""
    found = [_class_in(name, classes) for name in names]
    advice = "Give each class one column, as in --score CLASS=COLUMN."
    if lacking := [repr(label) for code, label in enumerate(classes) if code not in found]:
        raise InputError(
            f"With {len(classes)} classes, each needs its own scores, but among {listing(map(repr, names))} "
            f"no name says {listing(lacking)}. {advice}"
        )
    if spare := [repr(names[i]) for i, code in enumerate(found) if code is None or found.count(code) > 1]:
        raise InputError(f"The scores {listing(spare)} do not each name one of {listing(classes)}. {advice}")
    return [found.index(code) for code in range(len(classes))]


def _class_in(name: str, classes: Sequence[Label]) -> int | None:
    """The longest class that is the name, its end or its beginning, so that `p_not_spam` is not `spam`."""

    def plain(text: object) -> str:
        return spelling_key(text).replace(" ", "_")

    key = column_key(name)
    cuts = [at for at, sign in enumerate(key) if sign in SEPARATORS]
    pieces = {plain(key), *(plain(key[at + 1 :]) for at in cuts), *(plain(key[:at]) for at in cuts)}
    lengths = {code: len(plain(label)) for code, label in enumerate(classes) if plain(label) in pieces}
    longest = [code for code, length in lengths.items() if length == max(lengths.values())]
    return longest[0] if len(longest) == 1 else None


def per_class(scores: np.ndarray, score_of: int | None) -> np.ndarray:
    """[rows, classes]. With one column, the other class gets its negative, which ranks the other way."""
    if scores.ndim == 2:
        return scores
    return np.column_stack([-scores, scores] if score_of == 1 else [scores, -scores])


def check_direction(
    scores: np.ndarray, y: np.ndarray, classes: Sequence[Label], score_of: int | None, notes: list[str]
) -> None:
    """Refuse scores that are clearly lower for their own class. If that may be chance, add a note."""
    columns = {score_of or 0: scores} if scores.ndim == 1 else dict(enumerate(scores.T))
    for code, column in columns.items():
        own = y == code
        if not (pairs := int(own.sum()) * int((~own).sum())):
            continue
        auc = (pd.Series(column).rank().to_numpy()[own].mean() - (own.sum() + 1) / 2) / (~own).sum()
        finding = f"Rows of the class {classes[code]!r} get lower scores for it than others (AUC {auc:.2f})"
        advice = (
            f"If a high score stands for {classes[1 - code]!r}, pass --score-of {classes[1 - code]}."
            if scores.ndim == 1
            else "Check which column is which class, and that a higher score means likelier."
        )
        if auc < min(WRONG_AUC, 0.5 - WRONG_ERRORS * math.sqrt((len(y) + 1) / (12 * pairs))):
            raise InputError(f"The scores run the wrong way. {finding}. {advice}")
        if auc < WRONG_AUC:
            notes.append(f"The scores may run the wrong way. {finding}. {advice}")


def check_threshold(scores: np.ndarray, threshold: Any, score_of: int | None, notes: list[str]) -> None:
    """One column needs a threshold within its range. With a column per class the highest score decides."""
    if threshold is None and scores.ndim == 2:
        return
    if scores.ndim == 2 and scores.shape[1] > 2:
        raise InputError("With more than two classes the highest score decides. Leave --threshold out.")
    if score_of is None:
        raise InputError("Say which class a score at or above the threshold stands for, with --score-of.")
    column = scores if scores.ndim == 1 else scores[:, score_of]
    extent = f"from {column.min():g} to {column.max():g}"
    if threshold is None:
        raise InputError(f"Give the --threshold at which a row is flagged. The scores run {extent}.")
    if not isinstance(threshold, Real) or not math.isfinite(threshold):
        raise InputError(f"The threshold must be a finite number, not {threshold!r}.")
    flagged = is_flagged(column, float(threshold))
    if not flagged.any() or float(threshold) < column.min():
        raise InputError(
            f"The threshold {threshold:g} is outside the range of the scores, which run {extent}, so "
            f"{'every' if flagged.any() else 'no'} row would be flagged. Give it on the scores' own scale."
        )
    if flagged.all():
        notes.append(f"The threshold {threshold:g} is the lowest score, so every row is flagged.")


def is_flagged(scores: np.ndarray, threshold: float) -> np.ndarray:
    """At or above the threshold. A float32 0.7 is a little less than 0.7, and counts as equal."""
    with np.errstate(over="ignore"):
        single = np.float32(threshold)
    return scores >= (min(threshold, float(single)) if float(str(single)) == threshold else threshold)


def decide(scores: np.ndarray, threshold: float | None, score_of: int | None) -> np.ndarray:
    """Each row's class code: `score_of` where it is flagged, or without a threshold the highest score's."""
    if threshold is None:
        return scores.argmax(axis=1)
    assert score_of is not None
    flagged = is_flagged(scores if scores.ndim == 1 else scores[:, score_of], float(threshold))
    return np.where(flagged, score_of, 1 - score_of)

"""Checking that the user's labels are classes, and encoding classes, groups and predictions as codes."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from decimal import Decimal, InvalidOperation
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd

from fairjax.intake.cells import holds_lists, is_blank
from fairjax.intake.class_labels import class_names
from fairjax.intake.names import column_key
from fairjax.system.errors import InputError, listing, unknown

Label = str | int | float | bool

MOST_CLASSES = 500
MOST_GROUPS = 64
MOST_NUMBERS = 30
"""A column with more distinct numbers than this holds a measurement, not categories."""
BANDS = "if it is an age or a score, cut it into a few bands"
TRUTH = {"true": "1", "false": "0"}
WHOLE_WITH_ZERO = re.compile(r"(?:(-?[1-9]\d*)|-?0)[.,]0")
SEPARATORS = "_ .:-"
LOOKS_MISSING = {"na", "n/a", "#n/a", "nan", "none", "null", "\\n"}


def loose_key(value: object) -> tuple[int, Any]:
    """Return a sort key that puts numbers first, by value."""
    text = column_key(_plain(value))
    try:
        number = Decimal(TRUTH.get(text) or re.sub(r"^([+-]?\d+),(\d\d?)$", r"\1.\2", text))
    except InvalidOperation:
        return 1, text
    return (0, number) if number.is_finite() and "_" not in text else (1, text)


def spelling_key(value: object) -> str:
    """Return a key that is equal for `F` and `f `, or `1`, `1.0` and `true`, but not `0420` and `420`."""
    text = column_key(_plain(value))
    whole = WHOLE_WITH_ZERO.fullmatch(text)
    return (whole[1] or "0") if whole else TRUTH.get(text, text)


def label_key(value: object) -> tuple[int, Any, str]:
    """Return a sort key that is equal for two spellings of one label."""
    return *loose_key(value), spelling_key(value)


def is_number(label: object) -> bool:
    return not loose_key(label)[0]


def order_of(column: pd.Series) -> tuple[Label, ...]:
    """Return the categories of an ordered categorical, or nothing for any other column."""
    return tuple(map(_plain, column.cat.categories)) if getattr(column.dtype, "ordered", False) else ()


def scale_of(classes: Sequence[Label], order: Sequence[Label] = ()) -> np.ndarray | None:
    """Return each class's number, or else its place in the `order`. Other classes have no scale."""
    if all(map(is_number, classes)):
        return np.array([float(loose_key(one)[1]) for one in classes])
    places = {label_key(one): place for place, one in enumerate(order)}
    keys = list(map(label_key, classes))
    return np.array([places[key] for key in keys], float) if places.keys() >= set(keys) else None


def is_fraction(label: object) -> bool:
    is_text, number = loose_key(label)
    return not is_text and number != number.to_integral_value()


def _plain(value: Any) -> Label:
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, bytes):
        value = value.decode("utf-8", "replace")
    if isinstance(value, float) and math.isfinite(value):
        return int(value) if value.is_integer() else value
    return value if isinstance(value, bool | int) else str(value).strip()


def encode(
    values: pd.Series, most: float, notes: list[str], by_name: bool = False
) -> tuple[np.ndarray, list[Label]]:
    """Return each row's code, with -1 for a blank, and each code's label in its commonest spelling.

    The labels are sorted, except that an ordered categorical keeps its order unless `by_name` is set.
    """
    if holds_lists(values):
        raise InputError(f"Column {values.name!r} holds lists, but each row needs one value.")
    raw, distinct = pd.factorize(values)
    spellings = distinct.astype(object).tolist()
    counts = np.bincount(raw[raw >= 0], minlength=len(spellings))
    merged: dict[tuple[int, Any, str], list[int]] = {}
    for position in np.flatnonzero(~is_blank(pd.Series(distinct))).tolist():
        merged.setdefault(label_key(spellings[position]), []).append(position)
        if len(merged) > most:
            raise InputError(
                f"Column {values.name!r} has {len(spellings):,} different values, and the limit is {most:,}. "
                f"If it is an id, choose another column; {BANDS}."
            )
    codes, labels = np.full(len(spellings) + 1, -1, np.int32), []
    keys = sorted(merged)
    if getattr(values.dtype, "ordered", False) and not by_name:
        keys.sort(key=lambda key: distinct.codes[merged[key]].min())
    for code, key in enumerate(keys):
        same = sorted(merged[key], key=lambda position: (-counts[position], str(spellings[position])))
        codes[same] = code
        labels.append(_plain(spellings[same[0]]))
        if len(same) > 1:
            variants = listing(repr(spellings[position]) for position in same)
            notes.append(f"In column {values.name!r}, {variants} were merged into {labels[-1]!r}.")
        if key[1] in LOOKS_MISSING:
            notes.append(
                f"In column {values.name!r}, {labels[-1]!r} counts as a value of its own "
                f"({counts[same].sum():,} rows). If it means unknown, empty those cells."
            )
    notes += _measurement_notes(values.name, labels) + lookalike_notes(values.name, labels)
    return codes[raw], labels


def _measurement_notes(name: object, labels: Sequence[Label]) -> list[str]:
    """Refuse many fractions as a measurement. Texts outside (-1, 1) may be codes, and only get a note."""
    fractions = [label for label in labels if is_fraction(label)]
    if len(fractions) <= MOST_NUMBERS:
        return []
    finding = f"Column {name!r} has {len(labels):,} different numbers"
    if any(isinstance(one, float) for one in fractions) or all(abs(loose_key(f)[1]) < 1 for f in fractions):
        raise InputError(f"{finding}: {BANDS}.")
    return [f"{finding}, which are taken for codes, each a class of its own; {BANDS}."]


def lookalike_notes(name: object, labels: Sequence[Label]) -> list[str]:
    """Return a note on distinct labels that are equal as numbers, or differ only by a full stop."""
    alike: dict[Any, list[Label]] = {}
    for label in labels:
        is_text, key = loose_key(label)
        alike.setdefault(key.removesuffix(".") if is_text else key, []).append(label)
    pairs = [" and ".join(map(repr, same[::-1])) for same in alike.values() if len(same) > 1]
    return [f"In column {name!r}, {listing(pairs, 4)} count as different values."] if pairs else []


def encode_groups(
    columns: Sequence[pd.Series], most: float, notes: list[str], numbered: bool = False
) -> tuple[np.ndarray, list[tuple[Label, ...]]]:
    """Return each row's group code, with -1 if any column is blank, and each group's tuple of labels.

    With `numbered`, whole numbers that count up from 0 or 1 are group names however many there are.
    """
    each = [encode(column, most, notes, by_name=not class_names(column)) for column in columns]
    for column, (_, labels) in zip(columns, each, strict=True):
        numbers = [loose_key(label)[1] for label in labels if is_number(label)]
        counted = numbered and numbers[:1] in ([0], [1]) and not any(map(is_fraction, labels))
        if len(numbers) > MOST_NUMBERS and not counted:
            raise InputError(
                f"Column {column.name!r} has {len(labels):,} different values, and the limit for a group of "
                f"numbers is {MOST_NUMBERS}. If they are codes, replace them with names; {BANDS}."
            )
    if len(each) == 1:
        return each[0][0], [(label,) for label in each[0][1]]
    stacked = np.stack([codes for codes, _ in each], axis=1)
    known = (stacked >= 0).all(axis=1)
    combinations, inverse = np.unique(stacked[known], axis=0, return_inverse=True)
    if len(combinations) > most:
        raise InputError(
            f"The group columns form {len(combinations):,} groups, and the limit is {most:,}. "
            "Use fewer columns, or merge their rare values."
        )
    codes = np.full(len(stacked), -1, np.int32)
    codes[known] = inverse
    return codes, [tuple(each[i][1][code] for i, code in enumerate(row)) for row in combinations]


def unit_codes(column: pd.Series, sort: bool = False) -> np.ndarray:
    """Return a code for each row's unit, such as its author. Ids are case-sensitive."""
    return pd.factorize(column.astype(str).str.strip(), sort=sort)[0]


def find_class(name: Any, classes: Sequence[Label], role: str = "positive class") -> int | None:
    """Return the code of the class `name`, in any spelling. The number 1 also matches the label `1.00`."""
    if name is None:
        return None
    for key in (label_key, _unsigned if isinstance(name, str) else loose_key):
        if len(matches := [code for code, label in enumerate(classes) if key(label) == key(name)]) == 1:
            return matches[0]
    raise unknown(role, name, classes)


def class_in(name: str, classes: Sequence[Label]) -> int | None:
    """Return the code of the longest class that starts or ends `name`, so `p_not_spam` is not `spam`."""

    def plain(text: object) -> str:
        return spelling_key(text).replace(" ", "_")

    key = column_key(name)
    cuts = [at for at, sign in enumerate(key) if sign in SEPARATORS]
    pieces = {plain(key), *(plain(key[at + 1 :]) for at in cuts), *(plain(key[:at]) for at in cuts)}
    lengths = {code: len(plain(label)) for code, label in enumerate(classes) if plain(label) in pieces}
    longest = [code for code, length in lengths.items() if length == max(lengths.values())]
    return longest[0] if len(longest) == 1 else None


def are_codes(labels: Iterable[object], column: pd.Series) -> bool:
    """Return whether `labels` are the codes of a ClassLabel column, and not its names."""
    if not (names := class_names(column)):
        return False
    keys = set(map(spelling_key, labels))
    return keys <= set(map(str, range(-1, len(names)))) and not keys <= set(map(spelling_key, names))


def class_by_name(name: Any, labels: pd.Series) -> Any:
    """Return the class that an option such as `--positive 1` names. A ClassLabel may be named by code."""
    key = spelling_key(name)
    return class_names(labels)[int(key)] if key != "-1" and are_codes([key], labels) else name


def _unsigned(label: object) -> str:
    return spelling_key(label).removeprefix("+")


def group_name(group: Sequence[Label]) -> str:
    """Return a group's display name. A part that contains `&` is quoted, so that names stay distinct."""
    parts = [str(part) for part in group]
    return " & ".join(repr(part) if len(parts) > 1 and "&" in part else part for part in parts)


# With fewer rows than this, predictions may miss every label by chance.
TELLING_ROWS = 10
TELLING_SHARE = 0.25


def shared_codes(
    labels: pd.Series, predictions: Sequence[pd.Series], most: float, notes: list[str]
) -> tuple[np.ndarray, list[np.ndarray], list[Label]]:
    """Encode labels and predictions alike, and return both sets of codes and the classes.

    No cell may be empty. Classes that occur only among the predictions come last.
    """
    y, classes = encode(labels, most, notes)
    predictions = [_as_names(column, labels) for column in predictions]
    known = {label_key(name): code for code, name in enumerate(classes)}
    codes, names, coded = dict(known), list(classes), []
    for column in predictions:
        predicted_codes, predicted = encode(column, most, notes)
        keys = list(map(label_key, predicted))
        is_stray = np.array([key not in known for key in keys])
        stray = list(compress(predicted, is_stray))
        if finding := _why_not_classes(classes, predicted, stray, is_stray[predicted_codes]):
            raise InputError(
                f"{finding}: {column.name!r} holds {listing(predicted, 5)}, and {labels.name!r} holds "
                f"{listing(classes, 5)}. Give the predictions as classes, named alike. "
                "A score needs a threshold first."
            )
        if stray:
            notes.append(f"No row has the label {listing(stray)}. Those predictions count as wrong.")
        for key, name in zip(keys, predicted, strict=True):
            if codes.setdefault(key, len(names)) == len(names):
                names.append(name)
        coded.append(np.array([codes[key] for key in keys])[predicted_codes])
    return y, coded, names


def _as_names(column: pd.Series, labels: pd.Series) -> pd.Series:
    """Map codes to class names, since a model that was trained on a ClassLabel predicts its codes."""
    if not class_names(labels) or holds_lists(column):
        return column
    keys = column.astype(object).map(spelling_key)
    by_code = {"-1": "-1"} | {str(code): name for code, name in enumerate(class_names(labels))}
    if are_codes(distinct := keys.unique(), labels):
        return keys.map(by_code)
    may_be_codes = column.infer_objects().dtype.kind in "iuf" and by_code.keys() >= set(distinct)
    if may_be_codes and any(spelling_key(by_code[key]) != key for key in distinct):
        raise InputError(
            f"The classes of {labels.name!r} are named {listing(class_names(labels))}, so the numbers in "
            f"{column.name!r} may be those names or their codes from 0. Give the names, as texts."
        )
    return column


def _why_not_classes(
    classes: list[Label], predicted: list[Label], stray: list[Label], stray_rows: np.ndarray
) -> str | None:
    """Return why the predictions look like scores or other names, or None if at most a few are stray."""
    many = stray_rows.sum() >= TELLING_ROWS
    other_kind = not set(map(is_number, classes)) & set(map(is_number, predicted))
    if stray_rows.all() and (other_kind or (len(classes) > 1 and (len(predicted) > 1 or many))):
        return "No prediction is one of the labels"
    if any(map(is_fraction, stray)) and not any(map(is_fraction, classes)):
        return "The predictions look like scores"
    if many and len(classes) > 2 and set(map(spelling_key, predicted)) == {"0", "1"}:
        return "The predictions are 0 or 1, but the labels are on another scale"
    if many and stray_rows.mean() > TELLING_SHARE and 1 < len(classes) <= len(stray):
        return f"{stray_rows.mean():.0%} of the predictions are no label"
    return None


NO_LABEL = "-1"
JOINED = re.compile(r"[,;|]")
# As in a printed tuple or set, or in PostgreSQL's {spam,abuse}.
AROUND = "()[]{}'\" "


def checked_labels(
    labels: pd.Series,
    missing: str | None,
    notes: list[str],
    predictions: Sequence[pd.Series] = (),
    score_names: Sequence[str] = (),
    parts: np.ndarray | None = None,
) -> pd.Series:
    """Return the labels, with each -1 that means "no label" blanked if `missing` allows, or else refused.

    -1 can also be a real class, as in sentiment or -1/+1 labels. The evidence is a model's `predictions`,
    the names of its scores, and the `parts` of a given split (0 for training).
    """
    values = _distinct(labels)
    # A categorical also lists the classes that its model can predict, and did not.
    predictions = [pd.Series(one.cat.categories) if one.dtype == "category" else one for one in predictions]
    predicted = {spelling_key(value) for column in predictions for value in _distinct(column)}
    if len(score_names) > 2:
        scored = (class_in(name, values) for name in score_names)
        predicted |= {spelling_key(values[code]) for code in scored if code is not None}
    _refuse_shares(labels.name, values, predicted)
    _refuse_joined_tags(labels.name, values)
    marks = [value for value in values if spelling_key(value) == NO_LABEL]
    others = {spelling_key(value) for value in values} - {NO_LABEL}
    if not marks or len(others) < 2 or NO_LABEL in predicted or any(key.startswith("-") for key in others):
        return labels
    marked = labels.isin(marks).to_numpy()
    by_part = [] if parts is None else [marked[parts == part] for part in np.unique(parts)]
    fills_a_part = any(rows.all() and len(rows) >= TELLING_ROWS for rows in by_part)
    if others != {"0", "1"}:
        reason = f"beside the classes {listing(sorted(others), 5)}"
    elif len(score_names) in (1, 2) or (len(predicted) > 1 and marked.sum() >= TELLING_ROWS):
        reason = "which the model never predicts"
    elif parts is not None and (not marked[parts == 0].any() or fills_a_part):
        reason = "which fills the dev or test rows, or occurs only there"
    else:
        notes.append(
            f"In column {labels.name!r}, -1 counts as a class. If it means no label, empty those cells."
        )
        return labels
    finding = f"Column {labels.name!r} has -1 in {marked.sum():,} rows, {reason}"
    if missing not in ("drop", "keep"):
        remedy = "pass --missing drop" if missing else "remove those rows"
        raise InputError(
            f"{finding}. If it means no label, {remedy}. If it is a class, give it another name."
        )
    notes.append(f"{finding}. Those cells count as empty.")
    return (labels.astype("Int64") if labels.dtype.kind == "i" else labels).mask(marked)


def _distinct(column: pd.Series) -> list[Label]:
    """Return the distinct values that are not blank, or [] for a column that `encode` will refuse."""
    if holds_lists(column) or len(values := column.drop_duplicates()) > 10 * MOST_CLASSES:
        return []
    return values[~is_blank(values)].tolist()


def _refuse_shares(name: object, values: Sequence[Label], predicted: set[str]) -> None:
    """Raise an InputError if the labels are fractions in [0, 1] that no model predicts."""
    values = [value for value in values if spelling_key(value) != NO_LABEL]
    if not all(map(is_number, values)) or len(numbers := {loose_key(value)[1] for value in values}) < 3:
        return
    fractions = {spelling_key(value) for value in values if is_fraction(value)}
    if len(fractions) > MOST_NUMBERS:  # a measurement, which `encode` reports
        return
    if min(numbers) >= 0 and max(numbers) <= 1 and fractions.isdisjoint(predicted):
        raise InputError(
            f"Column {name!r} holds {len(numbers):,} different numbers between 0 and 1, such as "
            f"{min(fractions)}, and each would be a class. If they are shares of raters or scores, cut them "
            "first: 1 from 0.5 up, and 0 below. If they are classes, give them names."
        )


def _refuse_joined_tags(name: object, values: Sequence[Any]) -> None:
    """Refuse distinct values such as `spam`, `abuse` and `spam,abuse`, which are not three classes."""
    texts = [value for value in values if isinstance(value, str) and not is_number(value)]
    split = [frozenset(column_key(tag).strip(AROUND) for tag in JOINED.split(text)) - {""} for text in texts]
    counts = Counter(tag for tags in split for tag in tags)
    recurs = [len(tags) > 1 and all(counts[tag] > 1 for tag in tags) for tags in split]
    joined = list(compress(texts, recurs))
    if joined and len(counts) < len(texts) and len(set(map(len, split))) > 1:
        joiner = {",": "commas", ";": "semicolons", "|": "bars"}[JOINED.findall(joined[0])[0]]
        raise InputError(
            f"Column {name!r} holds several tags in one cell, joined by {joiner}, as in {joined[0][:60]!r}. "
            f"Its {len(counts)} tags would be taken for {len(texts):,} classes. For a multi-label task, give "
            "each tag a column of 0 and 1 and repeat --label, or write each cell as a list such as "
            '["a", "b"]. If each combination is one class, join its words with another sign.'
        )

"""The terms that `--swap` names, and the texts that they change."""

import json
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import scipy  # its statistics, which are slow to import, load on first use

from fairjax.data.dataset import Dataset
from fairjax.data.inputs import TextInputs
from fairjax.data.readers.formats import read_file
from fairjax.intake.containers import as_table, is_table
from fairjax.intake.names import column_key
from fairjax.system.errors import InputError, listing
from fairjax.system.progress import say
from fairjax.text import gendered
from fairjax.text.terms import Pairs, swap

BUILT_IN = "gender"
# Gendered terms matter if this share of the texts has one, and Cramér's V with the group is at least this.
COMMON, TIED = 0.25, 0.4
FORMS = f"--swap takes a file of two columns, pairs such as he:she,muslim:christian, or the word {BUILT_IN}."
HEADING = re.compile(
    r"(.*[ _])?(word|term|name|phrase|from|to|with|source|target|original|swap|swapped|replacement|replace|"
    r"counterfactual|counterpart|partner|opposite|left|right|first|second|old|new|masculine|feminine|column|"
    r"col|group|pair|v|[abxy]|\d)s?[ _]?[\dab]?"
)


def read_pairs(given: Any) -> Pairs:
    """Read pairs from a file or table of two columns, `he:she,muslim:christian`, a list or a mapping.

    The word `gender` stands for the built-in English list, alone or among pairs, which then come first.
    """
    if isinstance(given, Pairs):
        return given
    items = _items(given)
    built_in = [isinstance(item, str) and column_key(item) == BUILT_IN for item in items]
    pairs = [_pair(item, number + 1) for number, item in enumerate(items) if not built_in[number]]
    if not any(built_in):
        if not pairs:
            raise InputError(f"There are no pairs to swap. {FORMS}")
        return Pairs.of(pairs)
    taken = {column_key(term) for pair in pairs for term in pair} - {"him", "her", "his", "hers"}
    return Pairs.of([*pairs, *(pair for pair in gendered.PAIRS if taken.isdisjoint(pair))], gendered.ONE_WAY)


def _items(given: Any) -> list[Any]:
    if isinstance(given, str | os.PathLike):
        if os.path.lexists(path := Path(given).expanduser()) and path.is_file():  # a long list is no name
            return _in_file(path)
        has_pairs = column_key(given) == BUILT_IN or re.search(r":(?![\\/])", str(given))
        if not isinstance(given, str) or not has_pairs:
            raise InputError(f"There is no file {given}. {FORMS}")
        return [item for item in re.split(r"[,;\n]", given) if item.strip()]
    if isinstance(given, Mapping) and all(isinstance(value, str) for value in given.values()):
        return list(given.items())
    if is_table(given):
        return _rows(as_table(given), "The table of pairs")
    if not isinstance(given, Iterable):
        raise InputError(FORMS)
    return list(given)


def _in_file(path: Path) -> list[Any]:
    with suppress(json.JSONDecodeError, UnicodeDecodeError):
        if isinstance(content := json.loads(path.read_bytes()), list):  # of pairs, which is no table
            return _items(content)
    return _rows(read_file(path, ("from", "to")), str(path))


def _rows(table: pd.DataFrame, name: str) -> list[Any]:
    if table.shape[1] == 3 and not str(table.columns[0]).strip():  # row numbers
        table = table.iloc[:, 1:]
    header, rows = list(map(str, table.columns)), table.to_numpy(object).tolist()
    is_heading = all(HEADING.fullmatch(column_key(cell)) for cell in header)
    if not table.attrs.get("header_was_guessed"):
        if len(rows) == 1 and not is_heading:  # a JSON object
            return list(zip(header, rows[0], strict=True))
    elif len(header) <= 2 and list(map(column_key, header)) != ["from", "to"]:
        role, advice = ("a header", "") if is_heading else ("a pair", " A header would say from and to.")
        say(f"The first row of {name} is taken for {role}: {listing(header)}.{advice}")
        rows = rows if is_heading else [header, *rows]
    if len(header) > 2:
        raise InputError(f"{name} has {len(header)} columns: {listing(header)}. Keep the two with the terms.")
    return rows if len(header) == 2 else [row[0] for row in rows]


def _pair(item: Any, number: int) -> tuple[str, ...]:
    if isinstance(item, str):
        terms = item.split(":" if ":" in item else None)
    else:
        terms = list(item) if isinstance(item, Iterable) else [item]
    if len(terms) != 2 or not all(isinstance(term, str) and term.strip() for term in terms):
        raise InputError(f"Pair {number:,} must be two terms, but is {item!r}. {FORMS}")
    return tuple(terms)


def gendered_terms_matter(dataset: Dataset) -> bool:
    """Return whether gendered terms are common in training, and associated with a group or identity."""
    if not isinstance(dataset.inputs, TextInputs):
        return False
    train = dataset.splits[0].train
    leanings = np.array([gendered.leaning(dataset.inputs.texts[row]) for row in train], float)
    has_term = ~np.isnan(leanings)
    if has_term.mean() < COMMON:
        return False
    tests = scipy.stats.contingency
    # Intersections need no care: V is high for them whenever it is high for one of their columns.
    for attribute in [dataset.g, *([] if dataset.membership is None else dataset.membership.T)]:
        codes = attribute[train].astype(int)
        known = has_term & (codes >= 0)
        table = pd.crosstab(leanings[known], codes[known])
        is_tied = min(table.shape) > 1 and tests.association(table) >= TIED
        if is_tied and tests.chi2_contingency(table).pvalue < 0.001:
            return True
    return False


def swapped_texts(dataset: Dataset, pairs: Pairs) -> dict[int, str]:
    """Return the swapped text of each row that changes, and raise an InputError if none does."""
    if not isinstance(dataset.inputs, TextInputs):
        raise InputError("Swapping terms needs the texts themselves as the model's input. Pass --text.")
    return changed_texts(dataset.inputs.texts, pairs)


def changed_texts(texts: Sequence[str], pairs: Pairs) -> dict[int, str]:
    changed = {row: new for row, text in enumerate(texts) if (new := swap(text, pairs)) != text}
    if not changed:
        raise InputError(f"No text holds any of the terms to swap: {listing(pairs.swaps)}. Check --swap.")
    return changed

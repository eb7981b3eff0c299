"""Sets of rows that a person can describe: by words, length, topic or another column. No label is read."""

import re
import warnings
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.cluster.vq import kmeans2

from fairjax.intake.cells import holds_lists, is_blank
from fairjax.text.terms import LETTER, UNSPACED

WORD = re.compile(rf"{UNSPACED}|(?:(?!{UNSPACED}){LETTER})+(?:['’]{LETTER}+)?")
BANDS, FEW_NUMBERS = 5, 12
ROWS_PER_CLUSTER, MOST_CLUSTERS, TELLING_WORDS = 300, 50, 4


class Slices(NamedTuple):
    kinds: list[str]
    descriptions: list[str]
    members: sparse.csc_array
    """[rows, slices], of 0 and 1."""


def candidates(
    n_rows: int,
    texts: Sequence[str] | None,
    vectors: np.ndarray | None,
    columns: Sequence[pd.Series],
    least: int,
) -> Slices:
    """Return the slices of at least `least` rows. Among equals, the plainest comes first."""
    found = [("column", *one) for column in columns for one in _of_column(column)]
    if texts is not None:
        words = [WORD.findall(text.casefold().replace("’", "'")) for text in texts]
        lengths = np.array(list(map(len, words)), float)
        found += [("length", f"texts of {band} words", rows) for band, rows in _bands(lengths)]
        holders = _holders(words, least)
        found += [("words", f"texts with “{phrase}”", rows) for phrase, rows in holders.items()]
        if vectors is not None:
            found += [("cluster", *one) for one in _clusters(vectors, holders)]
    found = [one for one in found if least <= len(one[2]) <= n_rows - least]
    rows = np.concatenate([np.empty(0, int), *(rows for *_, rows in found)])
    starts = np.cumsum([0, *(len(rows) for *_, rows in found)])
    members = sparse.csc_array((np.ones(len(rows)), rows, starts), (n_rows, len(found)))
    return Slices([one[0] for one in found], [one[1] for one in found], members)


def _holders(words: Sequence[list[str]], least: int) -> dict[str, np.ndarray]:
    """Return the rows that hold each common word, and then each common pair of words."""
    holders: dict[str, list[int]] = {}
    for row, text in enumerate(words):
        for word in set(text):
            holders.setdefault(word, []).append(row)
    common = {word: rows for word, rows in sorted(holders.items()) if len(rows) >= least}
    holders = {}
    for row, text in enumerate(words):
        for first, second in set(pairwise(text)):
            if first in common and second in common:
                between = "" if re.match(UNSPACED, first) else " "
                holders.setdefault(first + between + second, []).append(row)
    phrases = common | {pair: rows for pair, rows in sorted(holders.items()) if len(rows) >= least}
    return {phrase: np.array(rows) for phrase, rows in phrases.items()}


def _bands(numbers: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
    """Yield each fifth of the rows by a number, and the lowest and the highest tenth and two fifths."""
    known = numbers[np.isfinite(numbers)]
    fifths, shares = np.arange(1, BANDS) / BANDS, np.array([0.1, 0.2, 0.4])

    def cuts(at: np.ndarray) -> np.ndarray:
        return np.unique(np.quantile(known, at, method="nearest"))

    yield from ((f"at most {cut:,g}", np.flatnonzero(numbers <= cut)) for cut in cuts(shares))
    yield from ((f"at least {cut:,g}", np.flatnonzero(numbers >= cut)) for cut in cuts(1 - shares))
    for low, high in pairwise(cuts(fifths)):
        yield f"{low:,g} to {high:,g}", np.flatnonzero((numbers >= low) & (numbers <= high))


def _of_column(column: pd.Series) -> Iterator[tuple[str, np.ndarray]]:
    if holds_lists(column):
        return
    blank = is_blank(column)
    yield f"{column.name} is empty", np.flatnonzero(blank)
    if column.dtype.kind == "M":
        column = column.dt.strftime("%Y-%m")
    if column.nunique() > FEW_NUMBERS:
        numbers = pd.to_numeric(column, errors="coerce").to_numpy(float, na_value=np.nan)
        if np.isfinite(numbers).sum() > (~blank).sum() / 2:
            yield from ((f"{column.name} is {band}", rows) for band, rows in _bands(numbers))
            return
    codes, values = pd.factorize(column.astype(str).str.strip().mask(blank), sort=True)
    order = np.argsort(codes, kind="stable")
    each = np.split(order, np.searchsorted(codes[order], np.arange(len(values))))[1:]
    yield from ((f"{column.name} is {value[:60]}", rows) for value, rows in zip(values, each, strict=True))


def _clusters(vectors: np.ndarray, holders: dict[str, np.ndarray]) -> Iterator[tuple[str, np.ndarray]]:
    """Yield each cluster of k-means, under the words that are most above their usual rate in it."""
    points = vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-12)
    distinct = np.unique(points, axis=0)
    count = min(int(np.clip(len(points) // ROWS_PER_CLUSTER, 2, MOST_CLUSTERS)), len(distinct))
    with warnings.catch_warnings(action="ignore"):  # about a cluster that went empty
        codes = kmeans2(points, np.random.default_rng(0).permutation(distinct)[:count], 20, minit="matrix")[1]
    words = [word for word in holders if " " not in word]
    inside = np.reshape([np.bincount(codes[holders[word]], minlength=count) for word in words], (-1, count))
    expected = inside.sum(axis=1, keepdims=True) * np.bincount(codes, minlength=count) / len(codes)
    surplus = (inside - expected) / np.sqrt(expected + 1)
    for code in range(count):
        leading = np.argsort(-surplus[:, code], kind="stable")[:TELLING_WORDS]
        telling = ", ".join(f"“{words[n]}”" for n in leading) or "rare words"
        yield f"a cluster of similar texts, often with {telling}", np.flatnonzero(codes == code)

"""Finding the rows that a model serves worst: a search on one half of the rows, and a test on the other.

Errors are compared within classes, so that a slice is not found merely for holding a hard class.
"""

import re
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.cluster.vq import kmeans2
from scipy.sparse.csgraph import connected_components
from scipy.stats import hypergeom

from fairjax.data.splits import divide
from fairjax.evaluation.audited import Audited
from fairjax.intake.cells import holds_lists, is_blank
from fairjax.metrics.resampling import Sample
from fairjax.metrics.tally import FEW_ROWS, ratio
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
    n_rows: int, texts: Sequence[str] | None, vectors: np.ndarray | None, columns: Sequence[pd.Series]
) -> Slices:
    """Return sets of rows that a person can describe, plainest first. No label is read."""
    found = [("column", *one) for column in columns for one in _of_column(column)]
    if texts is not None:
        words = [WORD.findall(text.casefold().replace("’", "'")) for text in texts]
        lengths = np.array(list(map(len, words)), float)
        found += [("length", f"texts of {band} words", rows) for band, rows in _bands(lengths)]
        holders = _holders(words)
        found += [("words", f"texts with “{phrase}”", rows) for phrase, rows in holders.items()]
        if vectors is not None:
            found += [("cluster", *one) for one in _clusters(vectors, holders)]
    found = [one for one in found if FEW_ROWS <= len(one[2]) <= n_rows - FEW_ROWS]
    rows = np.concatenate([np.empty(0, int), *(rows for *_, rows in found)])
    starts = np.cumsum([0, *(len(rows) for *_, rows in found)])
    members = sparse.csc_array((np.ones(len(rows)), rows, starts), (n_rows, len(found)))
    return Slices([one[0] for one in found], [one[1] for one in found], members)


def _holders(words: Sequence[list[str]]) -> dict[str, np.ndarray]:
    """Return the rows that hold each common word, and then each common pair of words."""
    holders: dict[str, list[int]] = {}
    for row, text in enumerate(words):
        for word in set(text):
            holders.setdefault(word, []).append(row)
    common = {word: rows for word, rows in sorted(holders.items()) if len(rows) >= FEW_ROWS}
    holders = {}
    for row, text in enumerate(words):
        for first, second in set(pairwise(text)):
            if first in common and second in common:
                between = "" if re.match(UNSPACED, first) else " "
                holders.setdefault(first + between + second, []).append(row)
    phrases = common | {pair: rows for pair, rows in sorted(holders.items()) if len(rows) >= FEW_ROWS}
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


MOST_TESTED = 10
# In the search, a slice must be this many standard errors worse than the rest.
LEAST_EVIDENCE = 2
# A slice repeats a better one if this share of either's rows is in the other.
OVERLAP = 0.6


@dataclass(frozen=True)
class Half:
    y: np.ndarray
    wrong: np.ndarray
    weight: np.ndarray
    units: np.ndarray

    @cached_property
    def by_class(self) -> sparse.csr_array:
        """[classes, rows], of 0 and 1."""
        return sparse.csr_array((np.ones(len(self.y)), (self.y, np.arange(len(self.y)))))

    def class_means(self, values: np.ndarray) -> np.ndarray:
        return np.nan_to_num(ratio(self.by_class @ (self.weight * values), self.by_class @ self.weight))

    def evidence(self, members: sparse.csc_array) -> np.ndarray:
        """Return each slice's weighted excess of errors, in standard errors (Mantel and Haenszel 1959)."""
        rates, sizes = self.class_means(self.wrong), self.by_class @ self.weight
        inside, squares = ((self.by_class * self.weight**power @ members).toarray() for power in (1, 2))
        share = np.nan_to_num(ratio(inside, sizes[:, None]))
        all_squares = (self.by_class @ self.weight**2)[:, None]
        variance = rates * (1 - rates) @ (squares * (1 - share) ** 2 + (all_squares - squares) * share**2)
        return np.nan_to_num(ratio(self.weight * (self.wrong - rates[self.y]) @ members, np.sqrt(variance)))

    def p_value(self, inside: np.ndarray) -> float:
        """Return the one-sided p-value of a slice's errors, by the exact test within classes (Birch 1964).

        Weights and units change the excess's variance, so the test is then read at the same number of
        standard errors. The larger of the null and the cluster-robust variance counts.
        """
        rows, errors, drawn = (self.by_class @ one for one in (np.ones(len(inside)), self.wrong, inside))
        cells = [(int(n), int(k), int(m)) for n, k, m in zip(rows, errors, drawn, strict=True) if 0 < m < n]
        by_cell = (hypergeom.pmf(np.arange(min(k, m) + 1), n, k, m) for n, k, m in cells)
        counts = np.arange(len(null := reduce(np.convolve, by_cell, np.ones(1))))
        observed = sum(self.wrong[inside & (self.y == y)].sum() for y in np.flatnonzero(drawn < rows))
        if np.ptp(self.weight) or len(np.unique(self.units)) < len(self.units):
            centred, surplus = (one - self.class_means(one)[self.y] for one in (inside, self.wrong))
            terms = self.weight * centred * surplus
            robust = np.nan_to_num(ratio(terms.sum(), np.sqrt(np.sum(np.bincount(self.units, terms) ** 2))))
            z, mean = min(robust, self.evidence(sparse.csc_array(1.0 * inside[:, None]))[0]), null @ counts
            observed = np.floor(mean + z * np.sqrt(null @ (counts - mean) ** 2) + 1e-6)
        return float(min(null[counts >= observed].sum(), 1))


def holm(p_values: np.ndarray) -> np.ndarray:
    """Return the p-values after Holm's (1979) correction."""
    order = np.argsort(p_values, kind="stable")
    corrected = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return corrected.clip(max=1)[np.argsort(order)]


def find_slices(
    audited: Audited, vectors: np.ndarray | None, columns: Sequence[pd.Series], alpha: float, n_examples: int
) -> list[dict[str, Any]]:
    """Return the slices that were tested: the significant ones and then the others, each by accuracy."""
    sample, texts = audited.sample, audited.texts
    weight = np.ones(len(sample.y)) if sample.weight is None else sample.weight / sample.weight.max()
    units = _units(sample.units, texts)
    wrong, searched = 1.0 * (audited.model.prediction[0] != sample.y), divide(sample.y, units, (1, 1)) == 0
    first, second = (np.flatnonzero(side & (weight > 0)) for side in (searched, ~searched))
    if min(len(first), len(second)) < 2 * FEW_ROWS:
        return []
    search, test = (Half(sample.y[rows], wrong[rows], weight[rows], units[rows]) for rows in (first, second))
    slices = candidates(len(wrong), texts, vectors, columns)
    chosen = _best_distinct(search, slices.members[first])
    members = {n: slices.members[:, [n]].toarray()[second, 0] > 0 for n in chosen}
    members = {n: inside for n, inside in members.items() if inside.any() and not inside.all()}
    corrected = holm(np.array([test.p_value(inside) for inside in members.values()]))

    def accuracy(rows: np.ndarray, name: str) -> dict[str, float]:
        among = Sample(sample.y[rows], None, (sample.shape[0], 1), units[rows], weight[rows])
        return among.rare_share(wrong[None, rows] == 0).interval().columns(name)

    found = []
    for (n, inside), p_value in zip(members.items(), corrected, strict=True):
        rows, rest = second[inside], second[~inside]
        # What the rest would score on the slice's classes.
        in_rest = np.isin(np.arange(len(wrong)), rest)
        others = Half(sample.y, wrong, weight * in_rest, units).class_means(wrong)
        row = {"description": slices.descriptions[n], "kind": slices.kinds[n], "rows": len(rows)}
        row |= accuracy(rows, "accuracy") | accuracy(rest, "rest_accuracy")
        row["expected_accuracy"] = 1 - np.average(others[sample.y[rows]], weights=weight[rows])
        row |= {"p_value": p_value, "significant": bool(p_value <= alpha)}
        if n_examples and texts is not None:
            missed = np.random.default_rng(0).permutation(rows[wrong[rows] > 0])[:n_examples]
            row["examples"] = [{"row": audited.source_rows[one] + 1, "text": texts[one]} for one in missed]
        found.append(row)
    return sorted(found, key=lambda row: (not row["significant"], row["accuracy"]))


def _units(units: np.ndarray, texts: Sequence[str] | None) -> np.ndarray:
    """Return a code for each set of rows that an author or a repeated text connects."""
    if texts is None:
        return np.unique(units, return_inverse=True)[1]
    same = pd.factorize(np.array(texts, object))[0]
    size = units.max() + 1 + len(same)
    links = sparse.coo_array((np.ones(len(same)), (units, units.max() + 1 + same)), (size, size))
    return connected_components(links, directed=False)[1][units]


def _best_distinct(search: Half, members: sparse.csc_array) -> list[int]:
    sizes, evidence, chosen = members.sum(axis=0), search.evidence(members), list[int]()
    evidence[sizes < FEW_ROWS] = 0
    while len(chosen) < MOST_TESTED and evidence.max(initial=0) >= LEAST_EVIDENCE:
        chosen.append(best := int(evidence.argmax()))
        shared = members[:, [best]].toarray()[:, 0] @ members
        evidence[shared >= OVERLAP * np.minimum(sizes, sizes[best])] = 0
    return chosen

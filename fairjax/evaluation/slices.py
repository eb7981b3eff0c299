"""Finding the rows that a model serves worst: a search on one half of the rows, and a test on the other.

Errors are compared within classes, so that a slice is not found merely for holding a hard class.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.stats import hypergeom

from fairjax.data.splits import divide
from fairjax.evaluation.audited import Audited
from fairjax.evaluation.slice_candidates import candidates
from fairjax.metrics.resampling import Sample
from fairjax.metrics.tally import FEW_ROWS, ratio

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
    slices = candidates(len(wrong), texts, vectors, columns, FEW_ROWS)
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

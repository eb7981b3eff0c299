"""The figures of any model on one set of rows, and how they would move with another sample of rows."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.special import stdtrit

from fairjax.metrics import rates
from fairjax.metrics.curves import (
    AREAS,
    area_estimates,
    area_values,
    calibration_estimate,
    calibration_values,
    roc_area,
)
from fairjax.metrics.rates import (
    Kind,
    Rates,
    gap_estimate,
    gaps_of,
    largest,
    noisy_rates,
    of_classes,
    worst_estimate,
)
from fairjax.metrics.registry import METRICS
from fairjax.metrics.tally import Tally, count_cells, defined_mean, ratio, rms, signed_loss_gap
from fairjax.metrics.uncertainty import (
    ALPHA,
    BLOCKS,
    REPLICATES,
    Estimate,
    Scored,
    block_means,
    deal,
    share_estimate,
    share_margins,
    undefined,
)

GAP_RATES: dict[str, tuple[Kind, ...]] = {
    "eo_gap": (rates.recall,),
    "fpr_gap": (rates.false_positives,),
    "equalised_odds": (rates.recall, rates.false_positives),
    "demographic_parity": (rates.selection,),
}
IDENTITY_AUCS = {"subgroup_auc": "subgroup AUC", "bpsn_auc": "BPSN AUC", "bnsp_auc": "BNSP AUC"}
EVERY_ROW = slice(None)


class Limits(NamedTuple):
    """Three arrays of [classes, columns]."""

    low: np.ndarray
    value: np.ndarray
    high: np.ndarray


class Recalls(NamedTuple):
    groups: Limits
    identities: Limits | None


class IdentityAucs(NamedTuple):
    """Borkan et al. 2019."""

    subgroup: Estimate
    bpsn: Estimate
    """The identity's negatives against the positives outside it."""
    bnsp: Estimate
    """Its positives against the negatives outside it."""


@dataclass(frozen=True, eq=False)
class Sample:
    """The scored rows, as codes. Methods take [seeds, rows] arrays, and scores as [seeds, rows, classes].

    `g`, `weight` and `identities` are as for `Tally.of`. Estimates from one sample are paired.
    """

    y: np.ndarray
    g: np.ndarray | None
    shape: tuple[int, int]
    units: np.ndarray
    """Equal for rows that are not independent."""
    weight: np.ndarray | None = None
    identities: np.ndarray | None = None
    positive: int | None = None
    """The advantaged class."""
    score_of: int | None = None
    """Of two classes, the one whose scores are judged. By default the last."""

    def tally(self, prediction: np.ndarray) -> Tally:
        return Tally.of(self.y, prediction, self.g, self.shape, self._weight, self.identities)

    def values(self, name: str, prediction: np.ndarray, scores: np.ndarray | None = None) -> np.ndarray:
        """[seeds]: one of `METRICS`, without resampling."""
        if not METRICS[name].needs_scores:
            figure = getattr(self.tally(prediction), "tpr_gap" if name == "eo_gap" else name)
            return figure(self.positive) if callable(figure) else figure
        if scores is None:
            return np.full(len(prediction), np.nan)
        if name in AREAS:
            return area_values(AREAS[name], self._scored, self._judged(scores), np.ones_like)
        return calibration_values(self._scored, self._judged(scores), np.ones(len(self.y), bool))

    def estimate(self, name: str, prediction: np.ndarray, scores: np.ndarray | None = None) -> Estimate:
        """One of `METRICS`, with its noise."""
        if METRICS[name].needs_scores:
            return self.estimates([name], prediction, scores)[name]
        if name == "accuracy":
            return self.accuracy(prediction == self.y)
        if name == "gap" or (name == "eo_gap" and self.positive is None):
            return self.gap(prediction == self.y)
        if np.isnan(by_seed := self.values(name, prediction)).any():
            return undefined(len(prediction))
        if name in GAP_RATES:
            classes = EVERY_ROW if self.positive is None else slice(self.positive, self.positive + 1)
            combine = rms if name == "fpr_gap" and self.positive is None else largest
            return self._gap(of_classes(classes, *GAP_RATES[name]), prediction, combine)
        if name.startswith("worst_"):
            kind = rates.accuracy if name == "worst_group_accuracy" else rates.recall
            columns = self.identity_members if name == "worst_identity_recall" else self.group_members
            return worst_estimate(self._rates(kind, prediction, columns), self._n_units)
        [own] = self._rates(rates.overlap if name == "macro_f1" else rates.recall, prediction, [EVERY_ROW])
        slopes = 2 / (1 + own.values) ** 2 if name == "macro_f1" else 0 * own.values + 1
        noise = defined_mean((slopes[..., None] * own.noise).swapaxes(1, 2)).mean(axis=0)
        return share_estimate(by_seed, noise, self._n_units)

    def estimates(
        self, names: Sequence[str], prediction: np.ndarray, scores: np.ndarray | None
    ) -> dict[str, Estimate]:
        """Faster than one by one."""
        of_scores = [name for name in names if METRICS[name].needs_scores]
        found = self._of_scores(of_scores, prediction, scores, np.ones(len(self.y), bool))
        return {name: found.get(name) or self.estimate(name, prediction) for name in names}

    def by_group(
        self, names: Sequence[str], prediction: np.ndarray, scores: np.ndarray | None
    ) -> list[dict[str, Estimate]]:
        """Figures of the scores within each group."""
        return [self._of_scores(names, prediction, scores, rows) for rows in self.group_members]

    def identity_aucs(self, scores: np.ndarray, known: np.ndarray | bool = True) -> list[IdentityAucs]:
        """A row whose identities are not `known` is neither inside one nor outside it."""

        def three(inside: np.ndarray) -> IdentityAucs:
            choices = (
                lambda _: inside,
                lambda own: (own != inside) & known,
                lambda own: (own == inside) & known,
            )
            return IdentityAucs(
                *(area_estimates([roc_area], self._scored, judged, one)[0] for one in choices)
            )

        judged = self._judged(scores)
        return list(map(three, self.identity_members))

    def recalls(self, prediction: np.ndarray) -> Recalls:
        """Each cell's recall, with 95% limits that hold for one cell at a time."""
        named = (
            self.limits(rates.recall, prediction, self.identity_members) if self.identity_members else None
        )
        return Recalls(self.limits(rates.recall, prediction, self.group_members), named)

    def limits(self, kind: Kind, prediction: np.ndarray, columns: list[np.ndarray]) -> Limits:
        """The same for any kind of rate, within each of some sets of rows."""
        each = [
            (own.values, own.noise.mean(axis=0).std(axis=-1))
            for own in self._rates(kind, prediction, columns)
        ]
        by_seed, error = (np.stack(arrays, axis=-1) for arrays in zip(*each, strict=True))
        value, n = by_seed.mean(axis=0), len(by_seed)
        of_seeds = stdtrit(n - 1, 1 - ALPHA / 2) * by_seed.std(axis=0, ddof=1) / n**0.5 if n > 1 else 0
        of_rows = share_margins(value, error, stdtrit(self._n_units - 1 or np.nan, 1 - ALPHA / 2))
        below, above = np.hypot(of_rows, of_seeds)
        return Limits((value - below).clip(0, 1), value, (value + above).clip(0, 1))

    def accuracy(self, correct: np.ndarray) -> Estimate:
        [own] = self._rates(rates.accuracy, self._guesses(correct), [EVERY_ROW])
        return Estimate(own.values[:, 0], own.noise[:, 0].mean(axis=0), self._n_units, (0, 1))

    def gap(self, correct: np.ndarray) -> Estimate:
        return self._gap(rates.recall, self._guesses(correct), rms)

    def loss_gap(self, loss: np.ndarray) -> Estimate:
        if self.g is None:
            return undefined(len(loss))
        # A class that the model lacks has no loss. Its rows go to one more cell, which is dropped.
        cells = np.where(np.isfinite(loss).all(axis=0) & (self.g >= 0), self.g, self.shape[1])
        shape, weight = (self.shape[1] + 1, BLOCKS), self._scored.weight
        sizes = count_cells(cells, self._blocks, shape, weight)
        sums = [count_cells(cells, self._blocks, shape, weight * one) for one in np.nan_to_num(loss)]
        means, noise = block_means(np.stack(sums), sizes)
        # One row, or one author's, shows no noise, which is not to say that there is none.
        shown = np.where(np.count_nonzero(sizes, axis=1) > 1, noise.mean(axis=0).T, np.nan)
        moves = signed_loss_gap(shown[:, :-1])
        return Estimate(signed_loss_gap(means[:, :-1]), moves, self._n_units, (-np.inf, np.inf))

    def log_loss(self, loss: np.ndarray) -> Estimate:
        """The mean cross-entropy, without the rows of a class that the model lacks."""
        weight = self._scored.weight * np.isfinite(loss).all(axis=0)
        sums = np.stack([np.bincount(self._blocks, weight * one, BLOCKS) for one in np.nan_to_num(loss)])
        means, noise = block_means(sums, np.bincount(self._blocks, weight, BLOCKS))
        return Estimate(means, noise.mean(axis=0), self._n_units, (0, np.inf))

    def chance_gap(self, correct: np.ndarray) -> float:
        """The mean GAP, on cells of these sizes, of a model with this recall in every group of a class."""
        n_classes, n_groups = self.shape[0], len(self.group_members)
        members, columns = np.nonzero(
            np.stack(self.group_members, axis=1) & (self._scored.weight > 0)[:, None]
        )
        if not len(members):
            return np.nan
        y, weight, right = self.y[members], self._scored.weight[members], correct[:, members]
        cells = columns * n_classes + y
        sizes, squares = (np.bincount(cells, one, n_classes * n_groups) for one in (weight, weight**2))
        recall = ratio(*(np.bincount(y, one, n_classes) for one in (weight * right.mean(axis=0), weight)))
        worth = ratio(sizes**2, squares) / self._design_effect(right[0], cells, members)
        rows = np.where(sizes > 0, np.rint(worth).clip(1), 0).astype(int).reshape(n_groups, n_classes, 1)
        generator, chances = np.random.default_rng(0), np.nan_to_num(recall).clip(0, 1)[:, None]
        drawn = (ratio(generator.binomial(own, chances, (n_classes, 2 * REPLICATES)), own) for own in rows)
        return float(gaps_of(drawn, np.count_nonzero(rows[..., 0], axis=0) > 1).mean())

    @cached_property
    def _weight(self) -> np.ndarray | None:
        """With a mean of 1. Equal weights are no weights."""
        if self.weight is None or 0 < self.weight.min() == self.weight.max():
            return None
        return np.asarray(self.weight, float) / (self.weight.mean(dtype=float) or 1)

    @cached_property
    def _unit_codes(self) -> np.ndarray:
        return np.unique(self.units, return_inverse=True)[1]

    @cached_property
    def _n_units(self) -> int:
        """Those that have any weight."""
        return max(int(np.count_nonzero(np.bincount(self._unit_codes, self._weight))), 1)

    @cached_property
    def _blocks(self) -> np.ndarray:
        return deal(self._unit_codes)

    @cached_property
    def _scored(self) -> Scored:
        weight = np.ones(len(self.y)) if self._weight is None else self._weight
        independence = min(self._n_units / max(int(np.count_nonzero(weight)), 1), 1)
        return Scored(self.y, weight, self._blocks, self._n_units, independence)

    @cached_property
    def identity_members(self) -> list[np.ndarray]:
        """Each identity's rows."""
        return [] if self.identities is None else list(np.asarray(self.identities, bool).T)

    @cached_property
    def group_members(self) -> list[np.ndarray]:
        """Each group's rows, or without groups each identity's."""
        if self.g is None and self.identity_members:
            return self.identity_members
        g = np.full(len(self.y), -1) if self.g is None else self.g
        return [g == group for group in range(max(self.shape[1], 1))]

    def _guesses(self, correct: np.ndarray) -> np.ndarray:
        """Predictions that are right on the same rows. A tally drops the extra class, which is a miss."""
        return np.where(correct, self.y, self.shape[0])

    def _judged(self, scores: np.ndarray) -> dict[int, np.ndarray]:
        """The classes whose scores count, each with its [seeds, rows]."""
        n = scores.shape[-1]
        codes = range(n) if n != 2 else [1 if self.score_of is None else self.score_of]
        return {code: scores[..., code] for code in codes}

    def _of_scores(
        self, names: Sequence[str], prediction: np.ndarray, scores: np.ndarray | None, rows: np.ndarray
    ) -> dict[str, Estimate]:
        if scores is None:
            return dict.fromkeys(names, undefined(len(prediction)))
        data, judged, found = self._scored, self._judged(scores), {}
        if areas := {name: AREAS[name] for name in names if name in AREAS}:
            each = area_estimates(list(areas.values()), data, judged, lambda _: rows)
            found = dict(zip(areas, each, strict=True))
        return {name: found.get(name) or calibration_estimate(data, judged, rows) for name in names}

    def _gap(self, kind: Kind, prediction: np.ndarray, combine: Callable[..., np.ndarray]) -> Estimate:
        values = np.ascontiguousarray(ratio(*kind(self.tally(prediction))).swapaxes(1, 2))
        noises = (own.noise for own in self._rates(kind, prediction, self.group_members))
        return gap_estimate(values, noises, combine, self._n_units)

    def _rates(self, kind: Kind, prediction: np.ndarray, columns: list[Any]) -> Iterator[Rates]:
        """Within each set of rows in turn."""
        # Seeded by the model's own score, so that two models seldom share the noise that it draws.
        generator = np.random.default_rng(int((prediction == self.y).sum()))
        for rows in columns:
            y, guess, blocks = self.y[rows], prediction[:, rows], self._blocks[rows]
            weight = None if self._weight is None else self._weight[rows]
            by_block = Tally.of(y, guess, blocks, (self.shape[0], BLOCKS), weight)
            squared = None if weight is None else Tally.of(y, guess, 0 * y, (self.shape[0], 1), weight**2)
            yield noisy_rates(kind, by_block, squared, self._scored.independence, generator)

    def _design_effect(self, correct: np.ndarray, cells: np.ndarray, members: np.ndarray) -> float:
        """By how much the dependence within units multiplies a cell's variance."""
        weight, units = self._scored.weight[members], self._unit_codes[members]
        means = ratio(np.bincount(cells, weight * correct), np.bincount(cells, weight))
        residuals = weight * (correct - means[cells])
        unit_cells = np.unique(cells * (units.max() + 1) + units, return_inverse=True)[1]
        together = (np.bincount(unit_cells, residuals) ** 2).sum()
        return float(np.fmax(ratio(together, (residuals**2).sum()), 1))

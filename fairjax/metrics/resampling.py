"""The metrics of any model on one set of rows, and how they would move with another sample of rows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import stdtrit

from fairjax.metrics.curves import area_estimates, roc_area
from fairjax.metrics.rates import ACCURACY, Kind, Rate, Rates, gap_estimate, gaps_of, largest, noisy_rates
from fairjax.metrics.registry import EVERY, METRICS, CurveArea, ScoreMetric
from fairjax.metrics.tally import Tally, count_cells, ratio, signed_loss_gap
from fairjax.metrics.uncertainty import (
    ALPHA,
    BLOCKS,
    REPLICATES,
    Estimate,
    Interval,
    block_means,
    share_estimate,
    share_margins,
    undefined,
)

IDENTITY_AUCS = {"subgroup_auc": "subgroup AUC", "bpsn_auc": "BPSN AUC", "bnsp_auc": "BNSP AUC"}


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
    scale: np.ndarray | None = None
    """Each class's value, if the classes may be ordered."""

    def tally(self, prediction: np.ndarray) -> Tally:
        return Tally.of(self.y, prediction, self.g, self.shape, self._weight, self.identities)

    def among(self, rows: np.ndarray) -> "Sample":
        """Return some of the rows, without their groups and identities."""
        weight = None if self.weight is None else self.weight[rows]
        return replace(self, y=self.y[rows], g=None, units=self.units[rows], weight=weight, identities=None)

    def grouped_by(self, codes: np.ndarray) -> "Sample":
        """Return the rows in other groups, such as those of one of several group columns."""
        return replace(self, g=codes, shape=(self.shape[0], codes.max() + 1), identities=None)

    @property
    def metrics(self) -> list[str]:
        """The built-in metrics that these rows allow."""
        lacking = {"positive": self.positive is None, "identity": self.identities is None}
        lacking["order"] = self.scale is None
        return [name for name, metric in METRICS.items() if not lacking.get(metric.needs or "")]

    def values(self, name: str, prediction: np.ndarray, scores: np.ndarray | None = None) -> np.ndarray:
        """Return one of `METRICS` for each seed, without resampling."""
        if not isinstance(metric := METRICS[name], ScoreMetric):
            return metric.of_rows(self, prediction)
        if scores is None:
            return np.full(len(prediction), np.nan)
        return metric.of_scores(self, self._judged(scores))

    def estimate(self, name: str, prediction: np.ndarray, scores: np.ndarray | None = None) -> Estimate:
        """Return one of `METRICS`, with its noise."""
        return self.estimates([name], prediction, scores)[name]

    def estimates(
        self, names: Sequence[str], prediction: np.ndarray, scores: np.ndarray | None
    ) -> dict[str, Estimate]:
        """Return several, which is faster than one by one."""
        of_scores = [name for name in names if METRICS[name].needs_scores]
        found = self._of_scores(of_scores, prediction, scores, np.ones(len(self.y), bool))
        return {name: found.get(name) or METRICS[name].estimate(self, prediction) for name in names}

    def by_group(
        self, names: Sequence[str], prediction: np.ndarray, scores: np.ndarray | None
    ) -> list[dict[str, Estimate]]:
        """Return metrics of the scores within each group."""
        return [self._of_scores(names, prediction, scores, rows) for rows in self.group_members]

    def identity_aucs(self, scores: np.ndarray, known: np.ndarray | bool = True) -> list[dict[str, Estimate]]:
        """Return each identity's three AUCs (Borkan et al. 2019).

        BPSN sets its negatives against the positives outside it, and BNSP its positives against the negatives
        outside it. A row whose identities are not `known` is neither inside one nor outside it.
        """

        def three(inside: np.ndarray) -> dict[str, Estimate]:
            choices = (
                lambda _: inside,
                lambda positive: (positive != inside) & known,
                lambda positive: (positive == inside) & known,
            )
            each = (area_estimates([roc_area], self, judged, one)[0] for one in choices)
            return dict(zip(IDENTITY_AUCS, each, strict=True))

        judged = self._judged(scores)
        return list(map(three, self.identity_members))

    def limits(self, rate: Rate, prediction: np.ndarray, columns: list[np.ndarray]) -> Interval:
        """Return a rate, [classes, columns], in sets of rows. Its 95% limits hold for each cell alone."""
        each = [
            (rates.values, rates.noise.mean(axis=0).std(axis=-1))
            for rates in self.rates(rate.counts, prediction, columns)
        ]
        by_seed, error = (np.stack(arrays, axis=-1) for arrays in zip(*each, strict=True))
        value, n = by_seed.mean(axis=0), len(by_seed)
        of_seeds = stdtrit(n - 1, 1 - ALPHA / 2) * by_seed.std(axis=0, ddof=1) / n**0.5 if n > 1 else 0
        of_rows = share_margins(value, error, stdtrit(self.n_units - 1 or np.nan, 1 - ALPHA / 2))
        below, above = np.hypot(of_rows, of_seeds)
        return Interval(value, (value - below).clip(0, 1), (value + above).clip(0, 1))

    def share(self, marked: np.ndarray) -> Estimate:
        """Return the share of the rows that are marked, such as the correct ones."""
        # A tally drops the extra class, which makes those rows misses.
        [rates] = self.rates(ACCURACY.counts, np.where(marked, self.y, self.shape[0]), [EVERY])
        return Estimate(rates.values[:, 0], rates.noise[:, 0].mean(axis=0), self.n_units, (0, 1))

    def rare_share(self, marked: np.ndarray) -> Estimate:
        """Return `share` with Wilson's margins, which hold near 0 and on few rows."""
        found = self.share(marked)
        return share_estimate(found.by_seed, found.replicates, self.n_units)

    def loss_gap(self, loss: np.ndarray) -> Estimate:
        if self.g is None:
            return undefined(len(loss))
        # A class that the model lacks has no loss. Its rows go to one more cell, which is dropped.
        cells = np.where(np.isfinite(loss).all(axis=0) & (self.g >= 0), self.g, self.shape[1])
        shape, weight = (self.shape[1] + 1, BLOCKS), self.row_weights
        sizes = count_cells(cells, self.blocks, shape, weight)
        sums = [count_cells(cells, self.blocks, shape, weight * one) for one in np.nan_to_num(loss)]
        means, noise = block_means(np.stack(sums), sizes)
        # One row, or one author's, shows no noise, which is not to say that there is none.
        shown = np.where(np.count_nonzero(sizes, axis=1) > 1, noise.mean(axis=0).T, np.nan)
        moves = signed_loss_gap(shown[:, :-1])
        return Estimate(signed_loss_gap(means[:, :-1]), moves, self.n_units, (-np.inf, np.inf))

    def errors(self, prediction: np.ndarray) -> np.ndarray:
        """Return the predicted class's value less the true one's. A prediction that is no class has none."""
        assert self.scale is not None
        return np.append(self.scale, np.nan)[prediction] - self.scale[self.y]

    def means(self, values: np.ndarray, rows: Any = EVERY) -> np.ndarray:
        """Return the weighted mean of [..., rows] values among some rows."""
        weight = self.row_weights[rows]
        return ratio((values[..., rows] * weight).sum(axis=-1), weight.sum())

    def mean_gap(self, values: np.ndarray) -> Estimate:
        """Estimate the largest of the groups' means of a value per row, less the smallest."""
        weights = [self.row_weights * rows for rows in self.group_members]
        sizes = np.stack([np.bincount(self.blocks, weight, BLOCKS) for weight in weights])
        sums = [[np.bincount(self.blocks, weight * one, BLOCKS) for weight in weights] for one in values]
        means, noise = block_means(np.array(sums), sizes)
        found = gap_estimate(means[..., None], noise.swapaxes(0, 1)[:, :, None], largest, self.n_units)
        return replace(found, limits=(0, np.inf))

    def mean(self, values: np.ndarray, least: float = -np.inf) -> Estimate:
        """Estimate the mean of a value per row, without the rows where it is not finite."""
        weight = self.row_weights * np.isfinite(values).all(axis=0)
        sums = np.stack([np.bincount(self.blocks, weight * one, BLOCKS) for one in np.nan_to_num(values)])
        means, noise = block_means(sums, np.bincount(self.blocks, weight, BLOCKS))
        return Estimate(means, noise.mean(axis=0), self.n_units, (least, np.inf))

    def log_loss(self, loss: np.ndarray) -> Estimate:
        """Estimate the mean cross-entropy, without the rows of a class that the model lacks."""
        return self.mean(loss, least=0)

    def chance_gap(self, correct: np.ndarray) -> float:
        """Return the mean GAP of a model with the same recall in every group, on cells of these sizes."""
        n_classes, n_groups = self.shape[0], len(self.group_members)
        members, columns = np.nonzero(np.stack(self.group_members, axis=1) & (self.row_weights > 0)[:, None])
        if not len(members):
            return np.nan
        y, weight, right = self.y[members], self.row_weights[members], correct[:, members]
        cells = columns * n_classes + y
        sizes, squares = (np.bincount(cells, one, n_classes * n_groups) for one in (weight, weight**2))
        recall = ratio(*(np.bincount(y, one, n_classes) for one in (weight * right.mean(axis=0), weight)))
        effective = ratio(sizes**2, squares) / self._design_effect(right[0], cells, members)
        rows = np.where(sizes > 0, np.rint(effective).clip(1), 0).astype(int).reshape(n_groups, n_classes, 1)
        generator, recalls = np.random.default_rng(0), np.nan_to_num(recall).clip(0, 1)[:, None]
        drawn = (ratio(generator.binomial(size, recalls, (n_classes, 2 * REPLICATES)), size) for size in rows)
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
    def n_units(self) -> int:
        """The number of independent units that have any weight."""
        return max(int(np.count_nonzero(np.bincount(self._unit_codes, self._weight))), 1)

    @cached_property
    def blocks(self) -> np.ndarray:
        """Each row's block. A unit's rows share one."""
        codes = self._unit_codes
        return np.random.default_rng(0).permutation(max(codes.max() + 1, BLOCKS))[codes] % BLOCKS

    @cached_property
    def row_weights(self) -> np.ndarray:
        return np.ones(len(self.y)) if self._weight is None else self._weight

    @cached_property
    def _independence(self) -> float:
        """Units per row."""
        return min(self.n_units / max(int(np.count_nonzero(self.row_weights)), 1), 1)

    def effective_size(self, rows: np.ndarray) -> float:
        """Return the effective sample size of these rows, given their weights and units."""
        weight = self.row_weights[rows]
        kish = float(ratio(weight.sum() ** 2, np.square(weight).sum()))  # not BLAS, whose threads then spin
        blocks = float(np.count_nonzero(np.bincount(self.blocks[rows])))
        return max(kish * self._independence, min(kish, blocks))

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

    def _judged(self, scores: np.ndarray) -> dict[int, np.ndarray]:
        """Return the classes whose scores count, each with its [seeds, rows]."""
        n = scores.shape[-1]
        codes = range(n) if n != 2 else [1 if self.score_of is None else self.score_of]
        return {code: scores[..., code] for code in codes}

    def _of_scores(
        self, names: Sequence[str], prediction: np.ndarray, scores: np.ndarray | None, rows: np.ndarray
    ) -> dict[str, Estimate]:
        if scores is None:
            return dict.fromkeys(names, undefined(len(prediction)))
        judged, metrics = self._judged(scores), {name: METRICS[name] for name in names}
        found = {}
        if areas := {name: one.area for name, one in metrics.items() if isinstance(one, CurveArea)}:
            each = area_estimates(list(areas.values()), self, judged, lambda _: rows)
            found = dict(zip(areas, each, strict=True))
        return {
            name: found.get(name) or one.estimate_within(self, judged, rows)
            for name, one in metrics.items()
            if isinstance(one, ScoreMetric)
        }

    def rates(self, kind: Kind, prediction: np.ndarray, columns: list[Any]) -> Iterator[Rates]:
        """Yield rates with their noise, within each set of rows in turn."""
        # Seeded by the model's own score, so that two models seldom share the noise that it draws.
        generator = np.random.default_rng(int((prediction == self.y).sum()))
        for rows in columns:
            y, guess, blocks = self.y[rows], prediction[:, rows], self.blocks[rows]
            weight = None if self._weight is None else self._weight[rows]
            by_block = Tally.of(y, guess, blocks, (self.shape[0], BLOCKS), weight)
            squared = None if weight is None else Tally.of(y, guess, 0 * y, (self.shape[0], 1), weight**2)
            yield noisy_rates(kind, by_block, squared, self._independence, generator)

    def _design_effect(self, correct: np.ndarray, cells: np.ndarray, members: np.ndarray) -> float:
        """Return the factor by which the dependence within units multiplies a cell's variance."""
        weight, units = self.row_weights[members], self._unit_codes[members]
        means = ratio(np.bincount(cells, weight * correct), np.bincount(cells, weight))
        residuals = weight * (correct - means[cells])
        unit_cells = np.unique(cells * (units.max() + 1) + units, return_inverse=True)[1]
        together = (np.bincount(unit_cells, residuals) ** 2).sum()
        return float(np.fmax(ratio(together, (residuals**2).sum()), 1))

"""The rows from which the plug-in rule learns each cell's rates.

Dev cells are often too small for that, and a model is too sure of its own training rows. A row pulls its
logits towards its label in proportion to its residual, so to first order its logits without it would be

    logits − leverage · (label − probabilities).

Each head gets the leverage at which the training rows have the loss of the dev rows. The dev rows are
weighted to the training rows' cell shares for that, since other shares raise the loss by themselves.
"""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.special import log_softmax, logsumexp

from fairjax import Rows, Setup, Trained
from fairjax.metrics import Tally
from fairjax.posthoc.group_guess import GroupGuess, Guesser

# A cell's labels count for as much as the model's probabilities when it has this many rows.
TRUSTED_ROWS = 200
# Few values, so that most rounds of cross-fitting find the same one and share their solutions. A model that
# needs the last has memorised its training rows, and only the dev rows can speak for new ones.
LEVERAGES = (0, 0.125, 0.25, 0.5, 1, 2, 4, 8)
ROWS_AT_ONCE = 8192


class Predicted(NamedTuple):
    cells: np.ndarray
    """log p(y, g | x), [rows, classes, groups]."""
    labelled: np.ndarray
    """The rows' own cells, as booleans of that shape."""
    weight: np.ndarray


@dataclass(frozen=True)
class Evidence:
    """Rows come last in these arrays, where NumPy is quickest."""

    joint: np.ndarray
    """p(y, g | x), [classes, groups, rows]."""
    members: np.ndarray
    """Each row's weight in each cell: by that probability in a small cell, and by label in a large one."""
    share: np.ndarray
    """Each row's part of the total weight."""
    filled: np.ndarray
    """[classes, groups]: the cells that have labelled rows."""

    @staticmethod
    def of(parts: Sequence[Predicted], filled: Any) -> "Evidence":
        cells, labelled, weight = map(np.concatenate, zip(*parts, strict=True))
        joint = np.exp(cells)
        expected, known = (weight[:, None, None] * one for one in (joint, labelled))
        trust = labelled.sum(axis=0) / (labelled.sum(axis=0) + TRUSTED_ROWS)
        total = known.sum(axis=0).clip(1e-12)
        members = (1 - trust) * expected + trust * known * expected.sum(axis=0) / total
        joint, members = (
            np.ascontiguousarray(one.transpose(1, 2, 0), "f4") for one in (joint, members * filled)
        )
        return Evidence(joint, members, (weight / weight.sum()).astype(np.float32), filled)

    @cached_property
    def _in_group(self) -> np.ndarray:
        return self.members.sum(axis=0)

    def tally(self, decisions: np.ndarray) -> Tally:
        """Count one-hot decisions, [classes, rows]."""
        hits = (self.members @ decisions[..., None])[..., 0]
        rows, predicted = self.members.sum(axis=-1), decisions @ self._in_group.T
        return Tally(rows.astype(float), hits.astype(float), predicted.astype(float))


@dataclass(frozen=True)
class Seen:
    """What one set of dev rows makes of the training rows."""

    key: Hashable
    """Equal where `to_solve` gives the same."""
    to_solve: Callable[[], Evidence]
    dev_cells: np.ndarray
    dev_shares: np.ndarray
    """[classes, groups]: each cell's part of the dev rows that are in a cell."""
    dev: Evidence | None
    """The dev rows, unless `to_solve` has them."""
    guess: tuple[GroupGuess, Any] | None

    def with_dev(self, tallies: Sequence[Tally], predictions: np.ndarray) -> Tally:
        """Return the candidates' counts, given those on the solved rows and their dev predictions."""
        counts = np.array([(one.rows, one.hits, one.predicted) for one in tallies])
        if self.dev:
            each = map(self.dev.tally, np.eye(counts.shape[2], dtype=np.float32)[predictions].swapaxes(1, 2))
            counts += [(one.rows, one.hits, one.predicted) for one in each]
        return Tally(counts[0, 0], counts[:, 1], counts[:, 2])


class TrainingRows:
    def __init__(self, model: Trained):
        pieces = np.array_split(model.rows.index, -(-len(model.rows) // ROWS_AT_ONCE))
        self.model, self._labelled = model, _members(model.rows, model.setup)
        self.cells = np.concatenate([model.outputs(piece).cells for piece in pieces])
        """log p(y, g | x), [rows, classes, groups]."""
        self.solved: dict[Hashable, Any] = {}

    @cached_property
    def _guesser(self) -> Guesser:
        return Guesser(self.model)

    @cached_property
    def _losses(self) -> list[np.ndarray]:
        """Each head's mean loss on these rows, at each leverage."""
        heads = _heads(self.cells, self.model.rows, self.model.setup)
        return [np.array([_loss(_without(*head[:2], one), *head[1:]) for one in LEVERAGES]) for head in heads]

    def beside(self, dev: Rows) -> Seen:
        train, setup = self.model.rows, self.model.setup
        # Column by column in memory, since NumPy is slow to sum along a short axis.
        dev_cells = np.asfortranarray(self.model.outputs(dev.index, hidden=False).cells)
        dev_labelled = np.asfortranarray(_members(dev, setup))
        few_groups = np.count_nonzero(train.g >= 0) < np.count_nonzero(dev.g >= 0) and (train.g < 0).any()
        dev_shares = _shares(dev_labelled, dev.weight)
        factors = (
            1 if few_groups else _factors(dev_labelled, _shares(self._labelled, train.weight), dev_shares)
        )
        on_dev = (
            _loss(*head) for head in _heads(dev_cells, replace(dev, weight=dev.weight * factors), setup)
        )
        leverages = [
            LEVERAGES[np.abs(one - loss).argmin()] for one, loss in zip(self._losses, on_dev, strict=True)
        ]
        guess, filled = None, self._labelled.any(axis=0)
        if few_groups:
            guess, filled = self._guesser.fit(dev), filled | dev_labelled.any(axis=0)
            dev_cells = self._guesser.cells(guess, dev_cells, dev.index)
        of_dev = Predicted(dev_cells, dev_labelled, dev.weight)

        def as_if_new() -> Predicted:
            (of_class, label, _), (of_group, group, _) = _heads(self.cells, train, setup)
            cells = self.cells - of_class[..., None]
            cells[np.arange(len(train)), train.y] = _without(of_group, group, leverages[1])
            cells += _without(of_class, label, leverages[0])[..., None]
            cells = self._guesser.cells(guess, cells, train.index) if guess else cells
            return Predicted(cells, self._labelled, train.weight)

        memorised = leverages[0] == LEVERAGES[-1]
        solves_dev = memorised or guess

        def to_solve() -> Evidence:
            parts = [] if memorised else [as_if_new()]
            return Evidence.of([*parts, of_dev] if solves_dev else parts, filled)

        key = dev.index.tobytes() if solves_dev else tuple(leverages)
        apart = None if solves_dev else Evidence.of([of_dev], filled)
        return Seen(key, to_solve, dev_cells, dev_shares, apart, guess)


def _shares(labelled: np.ndarray, weight: np.ndarray) -> np.ndarray:
    totals = np.tensordot(weight, labelled, 1)
    return totals / max(totals.sum(), 1e-12)


def _factors(labelled: np.ndarray, wanted: np.ndarray, found: np.ndarray) -> np.ndarray:
    """Return the importance weights that take the rows' cell shares from `found` to `wanted`."""
    of_cell, count = wanted / found.clip(1e-12), labelled.sum(axis=(1, 2))
    return np.where(count > 0, np.tensordot(labelled, of_cell, 2) / count.clip(1), 1)


def _heads(cells: np.ndarray, rows: Rows, setup: Setup) -> list[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Return the log-probabilities, targets and weights of the class head and of the group head."""
    of_class, own = logsumexp(cells, axis=-1), (np.arange(len(rows)), rows.y.clip(max=cells.shape[1] - 1))
    inside = _members(rows, setup)[own]
    if not setup.has_groups:
        inside[:, -1] = ~inside.any(axis=1)
    label = rows.y[:, None] == np.arange(cells.shape[1])
    group = inside / inside.sum(axis=1, keepdims=True).clip(1)
    return [(of_class, 1.0 * label, rows.weight), (cells[own] - of_class[own][:, None], group, rows.weight)]


def _without(log_p: np.ndarray, target: np.ndarray, leverage: float) -> np.ndarray:
    """Return each row's log-probabilities as if it had not been trained on. One with no target was not."""
    return log_softmax(
        log_p - leverage * (target - np.exp(log_p) * target.sum(axis=1, keepdims=True)), axis=1
    )


def _loss(log_p: np.ndarray, target: np.ndarray, weight: np.ndarray) -> float:
    return float(-weight @ (target * log_p).sum(axis=1) / max(weight @ target.sum(axis=1), 1e-12))


def _members(rows: Rows, setup: Setup) -> np.ndarray:
    """Return booleans, [rows, classes, groups]. Rows in no identity have a column, but no aim."""
    inside = rows.g[:, None] == np.arange(setup.n_groups)
    if setup.membership is not None and not setup.has_groups:
        inside = np.pad(setup.membership[rows.index], ((0, 0), (0, 1)))
    of_class = (rows.y[:, None] == np.arange(setup.n_classes)) & (rows.weight[:, None] > 0)
    return of_class[:, :, None] & inside[:, None]

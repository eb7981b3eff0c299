"""Dividing rows into train, dev and test. The draws are seeded, and the same for every method."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd

from fairjax.system.errors import InputError, listing

TRAIN, DEV, TEST = range(3)
SHARES = (0.65, 0.10, 0.25)
NAMES = {
    **dict.fromkeys(("train", "training"), TRAIN),
    **dict.fromkeys(("dev", "development", "val", "valid", "validation"), DEV),
    **dict.fromkeys(("test", "testing"), TEST),
}
MOST_FURTHER_TESTS = 20
FURTHER_TEST = re.compile(r"test_\w+|\w+_test")


@dataclass(frozen=True)
class Split:
    """The row positions of each part, in ascending order."""

    train: np.ndarray
    dev: np.ndarray
    test: np.ndarray

    @staticmethod
    def of(parts: np.ndarray) -> "Split":
        return Split(*(np.flatnonzero(parts == part) for part in (TRAIN, DEV, TEST)))


def split_name(value: object) -> str:
    return re.sub(r"[\W_]+", "_", str(value).casefold()).strip("_")


def part_of(value: object) -> int | None:
    """Return TRAIN, DEV or TEST for a split's name. One such as `test_ood` is TEST too."""
    name = split_name(value)
    return NAMES.get(name, TEST if FURTHER_TEST.fullmatch(name) else None)


def split_codes(column: pd.Series) -> np.ndarray:
    """Return TRAIN, DEV or TEST for each cell, or -1 for any other value."""
    codes, values = pd.factorize(column)
    return np.array([*(-1 if (part := part_of(one)) is None else part for one in values), -1], np.int8)[codes]


def parse_split(column: pd.Series, notes: list[str]) -> tuple[np.ndarray, tuple[str, ...]]:
    """Return each row's part, and the names of the further test splits, whose codes follow TEST."""
    if ((parts := split_codes(column)) < 0).any():
        strange = listing(map(repr, column[parts < 0].unique()), 5)
        raise InputError(
            f"Column {column.name!r} must say train, dev, test or a name such as test_ood, but also holds "
            f"{strange}."
        )
    codes, values = pd.factorize(column)
    names = list(map(split_name, values))
    further = sorted(set(names) - NAMES.keys())
    further.sort(key=lambda name: {"id", "iid"}.isdisjoint(name.split("_")))
    if further and TEST not in map(NAMES.get, names):
        notes.append(f"No split is called test, so the test rows are those of {further.pop(0)}.")
    if len(further) > MOST_FURTHER_TESTS:
        raise InputError(
            f"There are {len(further)} further test splits, and the limit is {MOST_FURTHER_TESTS}."
        )
    offsets = np.array([further.index(name) + 1 if name in further else 0 for name in names], np.int8)
    return parts + offsets[codes], tuple(further)


def divide(cells: np.ndarray, units: np.ndarray, shares: tuple[float, ...]) -> np.ndarray:
    """Assign each row a part, in these shares within each cell. The rows of one unit stay together.

    A unit counts in the cell of its first row. Units are taken in random order, and each goes to
    the part that is furthest below its share.
    """
    _, first, unit_of_row, sizes = np.unique_all(units)
    order = np.random.default_rng(0).permutation(len(first))
    order = order[np.argsort(cells[first[order]], kind="stable")]
    target = [share / sum(shares) for share in shares]
    # What one cell is short of carries over to the next, so that tiny cells still fill every part.
    owed, parts = [0.0] * len(shares), np.empty(len(first), np.int8)
    for unit, size in zip(order.tolist(), sizes[order].tolist(), strict=True):
        owed = [debt + share * size for debt, share in zip(owed, target, strict=True)]
        parts[unit] = part = owed.index(max(owed))
        owed[part] -= size
    return parts[unit_of_row]


def strata(
    y: np.ndarray, g: np.ndarray, membership: np.ndarray | None = None, weight: np.ndarray | None = None
) -> np.ndarray:
    """Return each row's stratum, numbered by first appearance so that names do not matter.

    A row with several identities counts for the rarest, which an uneven split would hurt most.
    """
    cells = y.astype(np.int64) * (g.max() + 2) + g + 1
    if membership is not None:
        by_rarity = membership[:, np.argsort(membership.sum(axis=0), kind="stable")]
        cells = cells * (by_rarity.shape[1] + 1) + (by_rarity.argmax(axis=1) + 1) * by_rarity.any(axis=1)
    return pd.factorize(cells if weight is None else np.where(weight > 0, cells, -1))[0]


def assign_split(
    cells: np.ndarray, units: np.ndarray, known: np.ndarray, given: np.ndarray | None, folds: int | None
) -> np.ndarray:
    """Return TRAIN, DEV or TEST as [folds, rows]. Each part gets its share of rows with a `known` group."""
    free = ~np.isin(units, units[known])

    def draw(rows: np.ndarray, shares: tuple[float, ...]) -> np.ndarray:
        parts = np.full(len(cells), -1, np.int8)
        for some in (rows & ~free, rows & free):
            parts[some] = divide(cells[some], units[some], shares)
        return parts

    def with_dev(parts: np.ndarray) -> np.ndarray:
        return parts if DEV in parts else np.where(draw(parts == TRAIN, SHARES[:2]) == DEV, DEV, parts)

    everyone = np.ones(len(cells), bool)
    if folds:
        fold_of_row = draw(everyone, (1.0,) * folds)
        layouts = [np.where(fold_of_row == fold, TEST, TRAIN) for fold in range(folds)]
    else:
        layouts = [np.maximum(draw(everyone, SHARES), TRAIN) if given is None else given]
    parts = np.stack([with_dev(layout) for layout in layouts]).astype(np.int8)
    advice = "Bring more rows" if given is None else "Mark some in the split column, or leave --split out"
    for name, part in (("training", TRAIN), ("test", TEST), ("dev", DEV)):
        if not (parts == part).any(axis=1).all():
            raise InputError(f"There are no {name} rows. {advice}.")
        if part != TRAIN and known.any() and not (parts[:, known] == part).any(axis=1).all():
            raise InputError(f"There are no {name} rows whose group is known. {advice}.")
    return parts

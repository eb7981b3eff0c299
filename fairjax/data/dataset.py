"""A data set ready for training: codes, names, splits and inputs."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fairjax.data.inputs import Inputs
from fairjax.data.splits import TRAIN, Split
from fairjax.intake.labels import Label, group_name
from fairjax.metrics.tally import Tally, count_cells
from fairjax.system.files import digest


@dataclass(frozen=True, eq=False, repr=False)
class Dataset:
    """What `fairjax.load` returns.

    The classes and groups that occur in training come first, in sorted order. Models know only
    those, so nothing in the dev or test rows can change a model's shape.
    """

    title: str
    y: np.ndarray
    g: np.ndarray
    """-1 where the group is unknown."""
    parts: np.ndarray
    """[folds, rows] of TRAIN, DEV or TEST."""
    units: np.ndarray
    """Equal for rows that are not independent, such as those of one author."""
    source_rows: np.ndarray
    """Each row's position in the user's table, before any was dropped."""
    classes: tuple[Label, ...]
    groups: tuple[tuple[Label, ...], ...]
    label_column: str
    group_columns: tuple[str, ...]
    positive: int | None
    notes: tuple[str, ...]
    inputs: Inputs

    def __repr__(self) -> str:
        return (
            f"<Dataset {self.title}: {len(self.y):,} rows, {self.shape[0]} classes, {self.shape[1]} groups>"
        )

    @cached_property
    def splits(self) -> tuple[Split, ...]:
        """One per fold."""
        return tuple(Split.of(parts) for parts in self.parts)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.classes), len(self.groups)

    @cached_property
    def trained_shape(self) -> tuple[int, int]:
        """How many of the classes and groups occur in training."""
        trained = (self.parts == TRAIN).any(axis=0)
        return int(self.y[trained].max()) + 1, int(self.g[trained].max()) + 1

    @property
    def class_names(self) -> tuple[str, ...]:
        return tuple(map(str, self.classes))

    @property
    def group_names(self) -> tuple[str, ...]:
        return tuple(map(group_name, self.groups))

    def counts(self, rows: np.ndarray) -> np.ndarray:
        """[classes, groups] for those of the rows whose group is known."""
        rows = rows[self.g[rows] >= 0]
        return count_cells(self.y[rows], self.g[rows], self.shape)

    def tally(self, rows: np.ndarray, prediction: np.ndarray) -> Tally:
        return Tally.of(self.y[rows], prediction, self.g[rows], self.shape)

    def fingerprint(self) -> str:
        names = [self.classes, self.groups, self.label_column, self.group_columns, self.positive]
        return digest(self.y, self.g, self.parts, self.units, names, self.inputs.fingerprint())

"""A data set ready for training, and each of its folds."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any
from weakref import WeakKeyDictionary

import jax
import numpy as np

from fairjax.data.featurizers import Featurizer, ScoreFeaturizer
from fairjax.data.inputs import Inputs, NoInputs
from fairjax.data.splits import DEV, TEST, TRAIN, Split
from fairjax.intake.labels import Label, group_name, scale_of
from fairjax.metrics.resampling import Sample
from fairjax.metrics.tally import Tally, count_cells
from fairjax.model.batch import PyTree, Rows
from fairjax.model.finetune import padded_lengths
from fairjax.model.predictor import AllRows
from fairjax.parts.method import Setup
from fairjax.system import hardware
from fairjax.system.errors import InputError, listing
from fairjax.system.files import digest

EVERYONE = ("all",)
"""The one group of data that has identities alone."""


@dataclass(frozen=True, eq=False)
class Swapped:
    """The inputs of all rows, with the identity terms in their texts swapped."""

    key: str
    x: np.ndarray
    changed: np.ndarray
    """Marks the rows that have such a term. Training rows count only if a method may read their copies."""


@dataclass(frozen=True, eq=False, repr=False)
class Dataset:
    """What `fairjax.load` returns.

    The classes and groups that occur in training come first, in sorted order. Models know only
    those, so nothing in the dev or test rows can change a model's shape. Only if no training row has a group
    do the dev rows name the groups.
    """

    title: str
    y: np.ndarray
    g: np.ndarray
    """-1 where the group is unknown."""
    parts: np.ndarray
    """[folds, rows] of TRAIN, DEV or TEST, or a later code for each of `further_tests`."""
    units: np.ndarray
    """Equal for rows that are not independent, such as those of one author."""
    source_rows: np.ndarray
    """Each row's position in the user's table, before any was dropped."""
    classes: tuple[Label, ...]
    groups: tuple[tuple[Label, ...], ...]
    label_column: str
    group_columns: tuple[str, ...]
    positive: int | None = None
    notes: tuple[str, ...] = ()
    inputs: Inputs = field(default_factory=NoInputs)
    weight: np.ndarray | None = None
    """How much each row counts, with a mean of 1. None if all count the same."""
    membership: np.ndarray | None = None
    """[rows, identities] of booleans."""
    identities: tuple[str, ...] = ()
    score_of: int | None = None
    """The class that a high score stands for. It changes no run, and is not part of the fingerprint."""
    further_tests: tuple[str, ...] = ()
    order: tuple[Label, ...] = ()
    """The classes from the lowest to the highest, if the column is an ordered categorical."""
    weight_column: str = ""
    unit_column: str = ""
    """The names that `sample_weight` and `split_by` gave, if any."""
    arguments: dict[str, Any] | None = None
    """Those of `load`, if they only name files and columns."""
    hides_test: bool = False
    """Set by `compare(test=False)`. No model then runs on the test rows."""
    swapped: Swapped | None = None
    """Set by `compare`, where it has pairs of terms to swap."""
    masked: "Dataset | None" = None
    """The same rows with those terms masked, if a method has the part `mask`."""

    def __repr__(self) -> str:
        sizes = [f"{len(self.y):,} rows", f"{self.shape[0]} classes"]
        sizes += [f"{self.shape[1]} groups"] if self.has_groups else []
        sizes += [f"{len(self.identities)} identities"] if self.identities else []
        return f"<Dataset {self.title}: {', '.join(sizes)}>"

    def as_read(self, masks: bool) -> "Dataset":
        """Return the rows as a method reads them, which `masks` the identity terms or does not."""
        if masks and self.masked is None:
            raise InputError("mask needs pairs of terms. Train with compare, and give it --swap.")
        return self.masked if masks and self.masked else self

    @property
    def has_groups(self) -> bool:
        """False where the data has identities alone. All rows are then in one group."""
        return bool(self.group_columns) or not self.identities

    @property
    def has_training_groups(self) -> bool:
        return bool((self.g[(self.parts == TRAIN).any(axis=0)] >= 0).any())

    @property
    def final_part(self) -> str:
        """The rows that the tables speak of."""
        return "dev" if self.hides_test else "test"

    @property
    def scored_parts(self) -> tuple[str, ...]:
        return ("dev",) if self.hides_test else ("dev", "test", *self.further_tests)

    def rows_of(self, part: str, fold: int | None = None) -> np.ndarray:
        """Return a fold's train, dev or test rows, or a further test split's.

        By default, each fold's in turn.
        """
        if part in self.further_tests:
            return np.flatnonzero(self.parts[0] == TEST + 1 + self.further_tests.index(part))
        splits = self.splits if fold is None else [self.splits[fold]]
        return np.concatenate([getattr(split, part) for split in splits])

    @cached_property
    def scale(self) -> np.ndarray | None:
        """Each class's value, if the classes may be ordered."""
        return scale_of(self.classes, self.order) if len(self.classes) > 2 else None

    @property
    def reads_group(self) -> bool:
        """Whether a group or an identity is among the inputs, so that every model needs it."""
        return not {*self.group_columns, *self.identities}.isdisjoint(self.inputs.featurizer.column_names)

    @property
    def has_scores(self) -> bool:
        """Whether the inputs are the scores of a user's model."""
        return isinstance(self.inputs.featurizer, ScoreFeaturizer)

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
        with_classes, with_groups = naming_rows(self.parts, self.g)
        return int(self.y[with_classes].max()) + 1, int(self.g[with_groups].max()) + 1

    @property
    def class_names(self) -> tuple[str, ...]:
        return tuple(map(str, self.classes))

    @property
    def group_names(self) -> tuple[str, ...]:
        return tuple(map(group_name, self.groups))

    @property
    def column_names(self) -> tuple[str, ...]:
        """The names along the last axis of a tally: the groups, or the identities where there are none."""
        return self.group_names if self.has_groups else self.identities

    def counts(self, rows: np.ndarray) -> np.ndarray:
        """Count the rows in each cell, [classes, `column_names`], whatever they weigh."""
        if not self.has_groups:
            return self.identity_counts(rows)
        rows = rows[self.g[rows] >= 0]
        return count_cells(self.y[rows], self.g[rows], self.shape)

    def identity_counts(self, rows: np.ndarray) -> np.ndarray:
        """Count the rows in each cell, [classes, identities]."""
        assert self.membership is not None
        members, identity = np.nonzero(self.membership[rows])
        return count_cells(self.y[rows][members], identity, (len(self.classes), len(self.identities)))

    def tally(self, rows: np.ndarray, prediction: np.ndarray) -> Tally:
        g, weight, membership = self._people(rows)
        return Tally.of(self.y[rows], prediction, g, self.shape, weight, membership)

    def sample(self, rows: np.ndarray) -> Sample:
        g, weight, membership = self._people(rows)
        y, units = self.y[rows], self.units[rows]
        return Sample(y, g, self.shape, units, weight, membership, self.positive, self.score_of, self.scale)

    def _people(self, rows: np.ndarray) -> list[np.ndarray | None]:
        arrays = (self.g if self.has_groups else None, self.weight, self.membership)
        return [None if array is None else array[rows] for array in arrays]

    def fingerprint(self) -> str:
        names = [self.classes, self.groups, self.label_column, self.group_columns, self.positive]
        later = [] if self.weight is None else ["weight", self.weight]
        later += [] if self.membership is None else [self.identities, self.membership]
        later += self.further_tests
        return digest(self.y, self.g, self.parts, self.units, names, self.inputs.fingerprint(), *later)


def naming_rows(parts: np.ndarray, g: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return masks of the rows whose classes a model knows, and of those whose groups it knows."""
    trained = (parts == TRAIN).any(axis=0)
    return trained, trained if (g[trained] >= 0).any() else (parts == DEV).any(axis=0)


@dataclass(frozen=True, eq=False, repr=False)
class MultiLabel:
    """What `fairjax.load` returns for several labels: a binary task for each, on the same rows and inputs."""

    title: str
    tasks: dict[str, Dataset]

    def __repr__(self) -> str:
        return f"<MultiLabel {self.title}: {listing(self.tasks)}>"


_uploaded: WeakKeyDictionary["Fold", jax.Array] = WeakKeyDictionary()


@dataclass(frozen=True, eq=False)
class Fold:
    """One split of a data set, with its inputs encoded."""

    dataset: Dataset
    number: int
    shared: dict[str, Any] = field(default_factory=dict, repr=False)
    """See `Setup.shared`."""

    @property
    def split(self) -> Split:
        return self.dataset.splits[self.number]

    def rows_of(self, part: str) -> np.ndarray:
        return self.dataset.rows_of(part, self.number)

    @cached_property
    def x(self) -> Any:
        """The model's input for all rows."""
        return self.dataset.inputs.encode(self.split.train).x

    @property
    def featurizer(self) -> Featurizer:
        return self.dataset.inputs.fit(self.split.train)

    @property
    def near_x(self) -> AllRows:
        """`x`, on an accelerator if it is features that fit there. Only the latest fold's stay."""
        if self not in _uploaded:
            _uploaded.clear()
            is_features = not (self.dataset.inputs.finetune or self.dataset.has_scores)
            if not (is_features and hardware.is_accelerator() and hardware.has_room(self.x.nbytes)):
                return self.x
            _uploaded[self] = jax.device_put(self.x)
        return _uploaded[self]

    @cached_property
    def padded_lengths(self) -> np.ndarray:
        """Under fine-tuning: how many tokens a batch needs if each text is its longest."""
        return padded_lengths(self.x)

    @cached_property
    def frozen(self) -> PyTree:
        """The transformer's weights, if the inputs are tokens."""
        encoder = self.dataset.inputs.encoder
        return encoder.weights if encoder and self.dataset.inputs.finetune else None

    @cached_property
    def _weight(self) -> np.ndarray:
        """With a mean of 1 over the training rows, so that the test rows' weights reach no model."""
        weight = np.ones(len(self.dataset.y)) if self.dataset.weight is None else self.dataset.weight
        return (weight / weight[self.split.train].mean()).astype(np.float32)

    def rows(self, index: np.ndarray, weight: np.ndarray | None = None) -> Rows:
        """Return the rows at these positions, by default with the data's weights."""
        if weight is None:
            weight = self._weight[index]
        return Rows(index, weight, self.dataset.y[index], self.dataset.g[index])

    def setup(self, hidden: int, notes: list[str]) -> Setup:
        """Return what methods may know before training. Their warnings are added to `notes`."""
        dataset, (n_classes, n_groups) = self.dataset, self.dataset.trained_shape
        return Setup(
            n_rows=len(dataset.y),
            classes=dataset.class_names[:n_classes],
            groups=dataset.group_names[:n_groups],
            positive=dataset.positive,
            hidden=hidden,
            features=lambda: _read_only(dataset.inputs.fixed_features(self.split.train)),
            warn=lambda note: None if note in notes else notes.append(note),
            identities=dataset.identities,
            membership=None if dataset.membership is None else _read_only(dataset.membership),
            has_groups=dataset.has_groups,
            _shared=self.shared,
        )


def _read_only(array: np.ndarray) -> np.ndarray:
    """Return a read-only view. All runs share the array, so one hook's change would reach the others."""
    view = array.view()
    view.flags.writeable = False
    return view

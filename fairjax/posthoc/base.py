"""What a post-hoc step is given, and what it returns."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np

from fairjax.core.method import Rows
from fairjax.core.parts import Part
from fairjax.core.predictor import Predictor
from fairjax.data.dataset import Dataset
from fairjax.metrics.tally import Tally


@dataclass(frozen=True)
class Trained:
    """One seed's model, with the rows and weights that it was trained on."""

    predictor: Predictor
    seed: int
    rows: Rows
    dev: np.ndarray
    """The dev rows' positions in the data set."""
    x: np.ndarray
    dataset: Dataset


@dataclass(frozen=True)
class Tuned:
    predictor: Predictor
    details: dict[str, float] = field(default_factory=dict)
    """What was chosen, for runs.csv."""
    extras: dict[str, np.ndarray] = field(default_factory=dict)
    """Arrays to keep with the run, for plots."""


Choose = Callable[[Tally], int]
"""The selection rule: from the counts of candidates, [candidates, classes, groups], to the best one."""

Tune = Callable[[np.ndarray, Choose], Tuned]
"""Picks a candidate, looking only at the dev rows that a boolean mask marks."""


class PostHoc(Part):
    """Maps trained predictors to candidates, from which the selection rule picks one per seed."""

    rank: ClassVar[int] = 100
    uses_dev: ClassVar[bool] = True
    """Whether the choice depends on dev rows. If so, its dev scores are cross-fitted."""

    def prepare(self, models: Sequence[Trained]) -> list[Tune]:
        """Do the costly work once, for all seeds together. Each `Tune` is then called several times."""
        raise NotImplementedError

    def to_json(self) -> dict[str, Any]:
        return {"name": self.name, "values": self.values()}

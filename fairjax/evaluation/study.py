"""The record of several comparisons: a study's data sets, or a multi-label task's labels."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from fairjax.evaluation.comparison import Comparison
from fairjax.evaluation.ranks import Ranking
from fairjax.system.errors import shared_first

DATA, LABEL = "data", "label"


@dataclass(frozen=True, eq=False)
class Comparisons:
    key: str
    """What a task is, and the name of its column."""
    tasks: dict[str, Comparison]
    command: str

    def stacked(self, table_of: Callable[[Comparison], pd.DataFrame]) -> pd.DataFrame:
        """Return the tasks' tables as one, with each row's task in the first column."""
        tables = {name: table_of(comparison) for name, comparison in self.tasks.items()}
        return pd.concat(tables, names=[self.key]).reset_index(self.key).reset_index(drop=True)

    @property
    def first(self) -> Comparison:
        """It speaks for all in what they share, such as the baseline and the seeds."""
        return next(iter(self.tasks.values()))

    @cached_property
    def summary(self) -> pd.DataFrame:
        return self.stacked(
            lambda one: one.published.assign(recommended=one.summary["method"] == one.recommended)
        )

    @cached_property
    def ranking(self) -> Ranking:
        return Ranking.of(self.tasks)

    @cached_property
    def warnings(self) -> list[str]:
        return shared_first({name: comparison.warnings for name, comparison in self.tasks.items()})

"""What the results of `compare` and of `evaluate` share: their tables, their plots, and LaTeX."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import pandas as pd

from fairjax.evaluation.scorecard import Scorecard

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Presented:
    @property
    def _scorecard(self) -> Scorecard:
        raise NotImplementedError

    def _name(self, method: str | None) -> str:
        """Return the row that `method` stands for, or raise an InputError."""
        raise NotImplementedError

    @property
    def summary(self) -> pd.DataFrame:
        """A row per method, as in summary.csv. In a comparison, that of its selected setting."""
        return self._scorecard.published

    @property
    def warnings(self) -> list[str]:
        """All that a reader of the results should know."""
        return self._scorecard.warnings

    def cells(self, method: str | None = None) -> pd.DataFrame:
        """Return each class's test recall in each group and identity, as in cells.csv."""
        return self._scorecard.cells(self._name(method))

    def groups(self, method: str | None = None) -> pd.DataFrame:
        """Return AUC, average precision and calibration error within each group, with intervals."""
        return self._scorecard.groups(self._name(method))

    def identities(self, method: str | None = None) -> pd.DataFrame:
        """Return each identity's subgroup, BPSN and BNSP AUC, with intervals."""
        return self._scorecard.identities(self._name(method))

    def __repr__(self) -> str:
        from fairjax.reporting.terminal import as_text

        return as_text(self._scorecard)

    def _repr_html_(self) -> str:
        from fairjax.reporting.page import for_notebook

        return for_notebook(self._scorecard)

    def plot(self, name: str = "tradeoff", style: Mapping[str, Any] | None = None) -> "Figure":
        """Return one of the report's plots as a new matplotlib figure, to restyle and save.

        Args:
            name: `tradeoff` or `recall`; for a comparison also `fronts`, `curves` or `soft-gate`.
            style: rcParams to draw it with, such as `{"font.family": "serif"}`.
        """
        from fairjax.reporting.plots import figure_of

        return figure_of(name, self._scorecard, dict(style or {}))

    def to_latex(
        self, columns: Sequence[str] | None = None, *, caption: str | None = None, label: str | None = None
    ) -> str:
        """Return the table as LaTeX, with the best value of each column in bold.

        Args:
            columns: Metrics such as `gap`, or any columns of `summary`. By default, those of summary.tex.
            caption: As LaTeX. The default says what the table holds.
            label: For `\\ref`.
        """
        from fairjax.reporting.latex import as_latex

        return as_latex(self._scorecard, columns, caption, label)

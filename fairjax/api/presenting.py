"""Scored models as their users get them: tables, plots and LaTeX."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import pandas as pd

from fairjax.evaluation.scorecard import Scorecard

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation:
    """What `fairjax.evaluate` returns. Metrics are fractions. Printing it shows the table.

    Without `method`, a member takes the baseline.
    """

    _card: Scorecard

    @property
    def summary(self) -> pd.DataFrame:
        """A row per method, as in summary.csv. In a comparison, that of its selected setting."""
        return self._card.published

    @property
    def warnings(self) -> list[str]:
        """All that a reader of the results should know."""
        return self._card.warnings

    def cells(self, method: str | None = None) -> pd.DataFrame:
        """Return each class's test recall in each group and identity, as in cells.csv."""
        return self._card.cells(self._card.named(method))

    def groups(self, method: str | None = None) -> pd.DataFrame:
        """Return AUC, average precision and calibration error within each group, with intervals."""
        return self._card.groups(self._card.named(method))

    def identities(self, method: str | None = None) -> pd.DataFrame:
        """Return each identity's subgroup, BPSN and BNSP AUC, with intervals."""
        return self._card.identities(self._card.named(method))

    def __repr__(self) -> str:
        from fairjax.reporting.terminal import as_text

        return as_text(self._card)

    def _repr_html_(self) -> str:
        from fairjax.reporting.page import for_notebook

        return for_notebook(self._card)

    def plot(self, name: str = "tradeoff", style: Mapping[str, Any] | None = None) -> "Figure":
        """Return one of the report's plots as a new matplotlib figure, to restyle and save.

        Args:
            name: `tradeoff` or `recall`; for a comparison also `fronts`, `curves` or `soft-gate`.
            style: rcParams to draw it with, such as `{"font.family": "serif"}`.
        """
        from fairjax.reporting.plots import figure_of

        return figure_of(name, self._card, dict(style or {}))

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

        return as_latex(self._card, columns, caption, label)

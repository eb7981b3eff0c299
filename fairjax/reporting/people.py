"""Tables with a row for each cell, group or identity, before and after the recommended method."""

from collections.abc import Callable, Mapping

import pandas as pd

from fairjax.reporting.headline import Shown
from fairjax.reporting.numbers import number, one_line
from fairjax.reporting.tables import TextTable, with_interval
from fairjax.results.breakdown import score_figures
from fairjax.results.comparison import Comparison

BORKAN = {"subgroup_auc": "subgroup AUC %", "bpsn_auc": "BPSN AUC %", "bnsp_auc": "BNSP AUC %"}


def cells_table(comparison: Comparison, kind: str | None = None) -> TextTable:
    """Who gains and who loses. `kind` is `group` or `identity`, for those cells alone."""
    if not comparison.shown:
        return TextTable([], [], [])
    tables = {name: comparison.breakdown.cells(name).to_dict("records") for name in comparison.shown}
    headings = ["cell", "test rows", *(f"{one_line(name)}: recall %" for name in tables)]
    rows = [
        [one_line(f"{last['class']} / {last['name']}"), f"{last['rows']:,}"]
        + [with_interval(one, "recall") for one in (*before, last)]
        + [number(last["change"], "+.1f")] * len(before)
        for *before, last in zip(*tables.values(), strict=True)
        if last["rows"] and kind in (None, last["kind"])
    ]
    return TextTable(headings + ["change"] * (len(tables) > 1), rows, [False] * len(rows))


def groups_table(comparison: Comparison) -> TextTable:
    figures = {key: Shown(key).heading for key in score_figures(comparison.dataset)}
    kind = "group" if comparison.dataset.has_groups else "identity"
    return _by_name(comparison, kind, comparison.breakdown.groups, figures)


def identities_table(comparison: Comparison) -> TextTable:
    return _by_name(comparison, "identity", comparison.breakdown.identities, BORKAN)


def _by_name(
    comparison: Comparison, kind: str, table_of: Callable[[str], pd.DataFrame], figures: Mapping[str, str]
) -> TextTable:
    tables = [table_of(name).assign(method=name).to_dict("records") for name in comparison.shown]
    rows = [
        [one_line(row["name"]), one_line(row["method"]), f"{row['rows']:,}"]
        + [with_interval(row, key) for key in figures]
        for alike in zip(*tables, strict=True)
        for row in alike
    ]
    return TextTable([kind, "method", "test rows", *figures.values()], rows, [False] * len(rows))

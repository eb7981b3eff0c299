"""The results in a terminal."""

import io

from rich import box
from rich.console import Console, Group
from rich.table import Column, Table
from rich.text import Text

from fairjax.reporting import people, tables, wording
from fairjax.reporting.numbers import one_line
from fairjax.results.comparison import Comparison


def render(comparison: Comparison) -> Group:
    shown = [
        tables.main_table(comparison),
        tables.attributes_table(comparison),
        tables.flips_table(comparison),
        *tables.own_metric_tables(comparison),
        *([people.cells_table(comparison, "identity")] if comparison.dataset.identities else []),
    ]
    lines = [*wording.footnotes(comparison), *(f"Warning: {warning}" for warning in comparison.warnings)]
    return Group(
        Text(one_line(wording.caption(comparison)), style="bold"),
        *(_table(texts) for texts in shown if texts.rows),
        *(Text(one_line(line)) for line in lines),
        Text("\n" + one_line(wording.headline(comparison)), style="bold"),
        *(Text(one_line(paragraph)) for paragraph in wording.recommendation(comparison)),
    )


def _table(texts: tables.TextTable) -> Table:
    # Plain strings would be read as markup, and labels are not ours.
    figures = (Column(Text(heading), justify="right", no_wrap=True) for heading in texts.headings[1:])
    table = Table(
        Column(texts.headings[0], overflow="fold"), *figures, box=box.SIMPLE_HEAD, collapse_padding=True
    )
    for row, bold in zip(texts.rows, texts.bold, strict=True):
        table.add_row(*map(Text, row), style="bold" if bold else None)
    return table


def as_text(comparison: Comparison) -> str:
    text = io.StringIO()
    Console(file=text, width=100, force_jupyter=False).print(render(comparison))
    return text.getvalue()

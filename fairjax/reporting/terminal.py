"""The results in a terminal."""

import io
from dataclasses import dataclass
from textwrap import fill

from rich import box
from rich.console import Console, ConsoleOptions, Group, RenderResult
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
        *(_Fitted(texts) for texts in shown if texts.rows),
        *(Text(one_line(line)) for line in lines),
        Text("\n" + one_line(wording.headline(comparison)), style="bold"),
        *(Text(one_line(paragraph)) for paragraph in wording.recommendation(comparison)),
    )


@dataclass(frozen=True)
class _Fitted:
    """A table whose headings take several lines before its names have to."""

    texts: tables.TextTable

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        headings, rows, bold = self.texts
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        if (
            sum(max(len(title), width) + 2 for title, width in zip(headings, widths, strict=True)) + 2
            > options.max_width
        ):
            headings = [
                fill(title, max(width, 8), break_long_words=False)
                for title, width in zip(headings, widths, strict=True)
            ]
        # Plain strings would be read as markup, and labels are not ours.
        figures = (Column(Text(heading), justify="right", no_wrap=True) for heading in headings[1:])
        table = Table(
            Column(headings[0], overflow="fold"), *figures, box=box.SIMPLE_HEAD, collapse_padding=True
        )
        for row, is_bold in zip(rows, bold, strict=True):
            table.add_row(*map(Text, row), style="bold" if is_bold else None)
        yield table


def as_text(comparison: Comparison) -> str:
    text = io.StringIO()
    Console(file=text, width=100, force_jupyter=False).print(render(comparison))
    return text.getvalue()

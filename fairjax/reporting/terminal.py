"""The results in a terminal: the table, and three lines. The report has the rest."""

import io
from dataclasses import dataclass
from pathlib import Path
from textwrap import fill

from rich import box
from rich.console import Console, ConsoleOptions, Group, RenderResult
from rich.segment import Segment
from rich.style import Style
from rich.table import Column, Table
from rich.text import Text

from fairjax.evaluation.comparison import Comparison
from fairjax.evaluation.scorecard import Scorecard
from fairjax.reporting import tables, wording
from fairjax.reporting.formatting import TextTable, one_line, plural

# The columns that a narrow terminal does without, in this order.
DISPENSABLE = ("DTO ↓", "ΔG", "GAP 95% CI", "95% CI", "log loss ↓")


def render(card: Scorecard, report: Path | None = None) -> Group:
    """Lay out the results. With the path of a `report`, as on the command line, the warnings come first."""
    warnings = card.warnings if report else []
    closing = [wording.JUDGED_BY_BALANCED_ACCURACY] if card.rule.switched and not report else []
    if report:
        closing.append(f"The reasons are in {report}, and the tables and models are beside it.")
    elif card.warnings:
        closing.append(f"Read the {plural(len(card.warnings), 'warning')} in `.warnings`.")
    findings = [f"{wording.title(card)}. {wording.finding(card)}"] if isinstance(card, Comparison) else []
    caption = " ".join([f"{tables.caption(card)}.", *tables.marks(card)])
    return laid_out(warnings, caption, [tables.main_table(card)], findings, " ".join(closing))


def laid_out(
    warnings: list[str], caption: str, texts: list[TextTable], findings: list[str], closing: str
) -> Group:
    return Group(
        *(_Line(f"Warning: {warning}") for warning in warnings),
        *([""] if warnings else []),
        _Line(caption),
        *map(_Fitted, texts),
        *(_Line(finding, bold=True) for finding in findings),
        *([_Line(closing)] if closing else []),
    )


@dataclass(frozen=True)
class _Line:
    """Text that the terminal wraps itself, so that a path or a sentence can be copied whole."""

    text: str
    bold: bool = False

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        yield Segment(one_line(self.text), Style(bold=True) if self.bold else None)
        yield Segment.line()


@dataclass(frozen=True)
class _Fitted:
    """A table that wraps its headings, and then leaves out some columns, before it wraps a name."""

    texts: TextTable

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        headings, rows = self.texts.headings, self.texts.rows
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        shown = list(range(len(headings)))

        def is_too_wide() -> bool:
            needed = (max(widths[n], *map(len, headings[n].split("\n"))) + 2 for n in shown)
            return sum(needed) + 2 > options.max_width

        if is_too_wide():
            pairs = zip(headings, widths, strict=True)
            headings = [fill(title, max(width, 6), break_long_words=False) for title, width in pairs]
        for name in DISPENSABLE:
            if is_too_wide() and name in self.texts.headings:
                shown.remove(self.texts.headings.index(name))
        # Plain strings would be read as markup, and labels are not ours.
        numbers = (Column(Text(headings[n]), justify="right", no_wrap=True) for n in shown[1:])
        table = Table(
            Column(headings[0], overflow="fold"), *numbers, box=box.SIMPLE_HEAD, collapse_padding=True
        )
        for place, row in enumerate(rows):
            table.add_row(*(Text(row[n]) for n in shown), style="bold" if place in self.texts.bold else None)
        yield table


def as_text(card: Scorecard) -> str:
    return printed(render(card))


def printed(shown: Group) -> str:
    text = io.StringIO()
    Console(file=text, width=120, force_jupyter=False).print(shown, crop=False)
    return text.getvalue()

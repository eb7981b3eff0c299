"""An audit in a terminal."""

from rich import box
from rich.console import Group, RenderableType
from rich.table import Column, Table
from rich.text import Text

from fairjax.reporting.audit_texts import Found, Texts, all_tables, heading, setting_lines
from fairjax.reporting.numbers import one_line


def render(found: Found) -> Group:
    shown: list[RenderableType] = [Text(heading(found), "bold"), *map(_text, setting_lines(found))]
    for texts in all_tables(found):
        shown += ["", _text(texts.title, "bold"), _table(texts), *([_text(texts.note)] if texts.note else [])]
    warnings = [_text(f"Warning: {warning}") for warning in found["warnings"]]
    return Group(*shown, "", *warnings)


def _text(words: str, style: str = "") -> Text:
    """Never markup, since it may quote the data."""
    return Text(one_line(words), style)


def _table(texts: Texts) -> Table:
    columns = (
        Column(title, overflow="fold", justify="left" if place < texts.names else "right")
        for place, title in enumerate(texts.headings)
    )
    table = Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, collapse_padding=True)
    for row in texts.rows:
        table.add_row(*map(_text, row))
    return table

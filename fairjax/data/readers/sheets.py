"""From rows of cells, as a CSV file or a worksheet has them, to a table with a header."""

from collections.abc import Sequence

import pandas as pd

from fairjax.intake.names import column_key
from fairjax.system.errors import InputError
from fairjax.system.progress import say

Sheet = list[list[str]]

HEADER_WITHIN = 100


def filled(row: list[str]) -> int:
    return sum(bool(cell.strip()) for cell in row)


def has_names(row: list[str], wanted: Sequence[str]) -> int:
    return len(set(map(column_key, row)) & set(map(column_key, wanted)))


def header_position(rows: Sheet, wanted: Sequence[str]) -> int:
    """The first row with the most of the wanted names, or else the first that is nearly full.

    A title or export details above the header fill only a cell or two. The first column may have
    no name, as when pandas saves its index.
    """
    top = rows[:HEADER_WITHIN]
    widths = [filled(row) + (len(row) > 2 and not row[0].strip() and bool(row[1].strip())) for row in top]
    widest = max(widths)
    scores = [
        (has_names(row, wanted), 3 * width > 2 * widest) for row, width in zip(top, widths, strict=True)
    ]
    return scores.index(max(scores))


def to_table(rows: Sheet, wanted: Sequence[str], name: str) -> pd.DataFrame:
    """Leave out what stands above the header, blank rows, and columns with neither name nor values."""
    if not any(map(filled, rows)):
        raise InputError(f"{name} is empty.")
    position = header_position(rows, wanted)
    header, body = rows[position], rows[position + 1 :]
    if above := sum(map(any, rows[:position])):
        say(f"The header of {name} is in row {position + 1}. Rows above it that were left out: {above}.")
    if len(header) == 1:  # a blank row and an empty cell look alike here, and the cell must not vanish
        while body and not filled(body[-1]):
            body.pop()
        body = [row for row in body if row]
    else:
        body = [row for row in body if "".join(row).strip()]
        if repeats := body.count(header):
            say(f"{name} repeats its header further down. Rows that were left out: {repeats:,}.")
            body = [row for row in body if row != header]
    for number, row in enumerate(body, 1):
        if len(row) != len(header):
            if filled(row[len(header) :]):
                raise InputError(
                    f"Row {number:,} of {name} has {len(row)} cells, but the header has {len(header)}. "
                    "Put quotes around a value that holds the separator."
                )
            row[:] = (row + [""] * len(header))[: len(header)]
    table = pd.DataFrame(body, columns=[cell.strip() for cell in header], dtype=str)
    used = [bool(title) or table.iloc[:, i].str.strip().ne("").any() for i, title in enumerate(table.columns)]
    table.attrs["header_was_guessed"] = True
    return table.loc[:, used]

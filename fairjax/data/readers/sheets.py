"""From rows of cells, as a CSV file or a worksheet has them, to a table with a header."""

from collections.abc import Callable, Iterator, Sequence
from itertools import compress, islice

import pandas as pd

from fairjax.data.readers.pieces import Options, Pieces, batches
from fairjax.intake.names import column_key, with_file_columns
from fairjax.system.errors import InputError
from fairjax.system.progress import say

Sheet = list[list[str]]
Rows = Callable[[], Iterator[list[str]]]

HEADER_WITHIN = 100
CELL_BYTES = 16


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


def read_rows(rows: Rows, options: Options, name: str, separator: str | None = None) -> Pieces:
    """Leave out what stands above the header, blank rows, and columns with neither name nor values."""
    if not any(map(filled, rows())):
        raise InputError(f"{name} is empty.")
    position = header_position(top := list(islice(rows(), HEADER_WITHIN)), options.wanted)
    header, names = top[position], [cell.strip() for cell in top[position]]
    if above := sum(map(any, top[:position])):
        say(f"The header of {name} is in row {position + 1}. Rows above it that were left out: {above}.")
    kept, body = options.kept(names), islice(rows(), position + 1, None)
    unused = {i for i, title in enumerate(names) if kept[i] and not title}
    while unused and (row := next(body, None)) is not None:
        unused = {i for i in unused if i >= len(row) or not row[i].strip()}
    kept = [keep and i not in unused for i, keep in enumerate(kept)]

    def pieces() -> Iterator[pd.DataFrame]:
        for batch in batches(_body(islice(rows(), position + 1, None), header, kept, name)):
            table = pd.DataFrame(batch, columns=list(compress(names, kept)), dtype=str)
            table.attrs = {"header_was_guessed": True, "separator": separator}  # ";" hints at decimal commas
            yield with_file_columns(table, names)

    return pieces


def _body(rows: Iterator[list[str]], header: list[str], kept: list[bool], name: str) -> Iterator[tuple]:
    number, repeats, width, blanks = 0, 0, len(header), Sheet()
    for row in rows:
        if not (text := "".join(row).strip()):
            if width == 1 and row:  # above the last value this is an empty cell, which must not vanish
                blanks.append(row[:1])
        elif width > 1 and row == header:
            repeats += 1
        else:
            if blanks:
                yield from ((list(compress(blank, kept)), CELL_BYTES) for blank in blanks)
            number, blanks = number + len(blanks) + 1, []
            if len(row) > width and filled(row[width:]):
                raise InputError(
                    f"Row {number:,} of {name} has {len(row)} cells, but the header has {width}. "
                    "Put quotes around a value that holds the separator, or name the --delimiter."
                )
            yield list(compress(row + [""] * (width - len(row)), kept)), len(text) + CELL_BYTES * width
    if repeats:
        say(f"{name} repeats its header further down. Rows that were left out: {repeats:,}.")

"""A large file as a series of tables, of which only one is in memory at a time."""

import csv
import io
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
from pyarrow import parquet

from fairjax.data.readers import formats
from fairjax.data.readers.columnar import to_frame
from fairjax.data.readers.decoding import ADVICE, decode
from fairjax.data.readers.delimited import heading, read_delimited
from fairjax.data.readers.records import IN_LINES, read_json
from fairjax.system.errors import InputError
from fairjax.system.files import reading

PIECE_BYTES = 32 * 2**20
PIECE_ROWS = 20_000
# Reading runs ahead of the pieces, and only a file that is one piece has a share of 1 at once.
ALMOST = 0.999

Pieces = Iterator[tuple[pd.DataFrame, float]]


def read_in_pieces(path: Path, wanted: Sequence[str], encoding: str | None) -> Pieces:
    """Each comes with the share of the file that has been read. A small file is one piece.

    So is one that has no parts: a workbook, an archive, an Arrow file, or JSON that is not in lines.
    """
    size, name = path.stat().st_size, str(path)
    with reading(path), path.open("rb") as raw:
        kind = formats.kind_of(raw.read(8))
        raw.seek(0)
        if kind == formats.PARQUET and size > PIECE_BYTES:
            yield from _of_parquet(raw)
            return
        stream = formats.PACKED[kind].open(raw) if kind in formats.PACKED else raw
        head = stream.read(PIECE_BYTES)
        if len(head) == PIECE_BYTES and formats.is_text(head):
            top, used = decode(head, name, encoding, whole=False)
            if (in_lines := IN_LINES.match(top)) or not formats.is_json(top, path):
                stream.seek(0)
                text = io.TextIOWrapper(stream, used, newline="")  # which closes the file when it is dropped
                lines = _lines(text, name)
                tables = _of_json(lines, name) if in_lines else _of_delimited(lines, top, wanted, name)
                yield from ((table, min(raw.tell() / size, ALMOST)) for table in tables)
                return
    yield formats.read_file(path, wanted, encoding), 1.0


def _of_parquet(file: Any) -> Pieces:
    source, done = parquet.ParquetFile(file, buffer_size=2**20, pre_buffer=False), 0
    for batch in source.iter_batches(PIECE_ROWS):
        done += len(batch)
        yield to_frame(pa.Table.from_batches([batch], source.schema_arrow)), done / source.metadata.num_rows


def _lines(file: io.TextIOWrapper, name: str) -> Iterator[str]:
    try:
        yield from chain([file.readline().removeprefix("\ufeff")], file)
    except UnicodeDecodeError:
        raise InputError(f"{name} begins as {file.encoding} text, but does not go on so. {ADVICE}") from None


def _joined(records: Iterator[str]) -> Iterator[str]:
    piece, size = [], 0
    for record in records:
        piece.append(record)
        if (size := size + len(record)) >= PIECE_BYTES or len(piece) == PIECE_ROWS:
            yield "".join(piece)
            piece, size = [], 0
    yield "".join(piece)


def _of_json(lines: Iterator[str], name: str) -> Iterator[pd.DataFrame]:
    return (read_json(text, name) for text in _joined(lines) if text.strip())


def _of_delimited(lines: Iterator[str], top: str, wanted: Sequence[str], name: str) -> Iterator[pd.DataFrame]:
    """Each piece is read as a file of its own, under the same header."""
    separator, above = heading(top, wanted)
    records = _records(lines, separator)
    start = list(islice(records, above + 1))
    for number, text in enumerate(_joined(records)):
        if text.strip():
            yield read_delimited("".join(start[-1:] if number else start) + text, wanted, name, separator)


def _records(lines: Iterator[str], separator: str) -> Iterator[str]:
    """The lines of each row, which are several where a quoted cell has a line break."""
    taken: list[str] = []

    def noted() -> Iterator[str]:
        for line in lines:
            taken.append(line)
            yield line

    reader = csv.reader(noted(), delimiter=separator, skipinitialspace=True)
    while True:
        with suppress(csv.Error):  # the piece's reader says what is wrong
            next(reader, None)
        if not taken:
            return
        yield "".join(taken)
        taken.clear()

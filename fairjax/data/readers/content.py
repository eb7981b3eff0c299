"""The input and output of every reader: a file that can be read repeatedly, and a table in pieces."""

import io
import re
import zipfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import IO, Any

import chardet
import pandas as pd
from xopen import xopen

from fairjax.intake.names import column_key
from fairjax.system.errors import InputError, listing
from fairjax.system.progress import say

UNICODE = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")
# What spreadsheets write as plain CSV.
CODE_PAGES = (*(f"cp{number}" for number in range(1250, 1257)), "cp932", "gb18030", "cp949", "mac-roman")
ADVICE = "Name its --encoding, or save it as CSV UTF-8."
ZIP, BLOCK = b"PK\3\4", 2**20
PIECE_BYTES, PIECE_ROWS, SAMPLE_BYTES = 32 * BLOCK, 20_000, 32 * BLOCK
# A file may unpack to this many bytes, or to this many times its own size.
MOST_UNPACKED, MOST_RATIO = 500 * 10**6, 100

# Each call reads the table from its start, and gives at least one piece.
Pieces = Callable[[], Iterator[pd.DataFrame]]


@dataclass
class File:
    """A file to read. `wanted` are the columns that the caller needs, which locate header and sheet."""

    path: Path
    wanted: Sequence[str] = ()
    encoding: str | None = None
    delimiter: str | None = None
    only_wanted: bool = False

    @cached_property
    def piped(self) -> bytes | None:
        return None if self.path.is_file() else self.path.read_bytes()

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        """Open the file as a stream of decompressed bytes."""
        raw: Any = self.path.open("rb", 0) if self.piped is None else io.BytesIO(self.piped)
        raw.name = None  # or xopen would go by the name's ending
        with io.BufferedReader(raw) as packed, xopen(self._unzipped(packed), "rb", threads=0) as stream:
            yield stream

    def _unzipped(self, stream: io.BufferedReader) -> IO[bytes]:
        if not stream.peek().startswith(ZIP):
            return stream
        archive = zipfile.ZipFile(stream)
        members = [member for member in archive.namelist() if not re.search(r"^__MACOSX/|/$", member)]
        if len(members) == 1:
            return archive.open(members[0])
        if not {"[Content_Types].xml", "mimetype"} & set(members):  # a workbook is a zip file too
            raise InputError(f"{self.path} holds {len(members)} files: {listing(members)}. Unpack one.")
        stream.seek(0)
        return stream

    def blocks(self) -> Iterator[bytes]:
        with self.open() as stream:
            while block := stream.read(BLOCK):
                self.check_size(stream.tell())
                yield block

    def whole(self) -> bytes:
        size = sum(map(len, self.blocks()))  # checks the size limit before any memory is taken
        with self.open() as stream:
            return stream.read(size)

    @cached_property
    def codec(self) -> str:
        """The given encoding, or else the one that chardet detects. A guessed code page is announced."""
        sample = b""
        for block in self.blocks():  # to the end, since that checks the size
            if len(sample) < SAMPLE_BYTES and not (sample and block.isascii()):  # ASCII tells chardet nothing
                sample += block
        detect = partial(chardet.detect, include_encodings=UNICODE + CODE_PAGES, max_bytes=len(sample) + 1)
        used = self.encoding or detect(sample.removeprefix(b"BM"))["encoding"] or "utf-8"  # BMI is no bitmap
        text = "" if self.encoding or "utf" in used.lower() else sample.decode(used, "replace")
        if odd := re.search(r"[^\0-\x7f]", text):
            shown = text[max(odd.start() - 8, 0) : odd.end() + 12]
            say(f"{self.path} is not UTF-8, and was read as {used}: {shown!r}. Wrong? {ADVICE}")
        return used

    def lines(self, longest: int = -1) -> Iterator[str]:
        """Yield the decoded lines. A line of over `longest` characters comes in several parts."""
        number, used = 0, self.codec
        try:
            with self.open() as stream, io.TextIOWrapper(stream, used, newline="") as text:
                for number, line in enumerate(iter(partial(text.readline, longest), ""), 1):
                    yield line if number > 1 else line.removeprefix("\ufeff")
        except LookupError:
            raise InputError(f"Unknown encoding {used!r}. Name one such as utf-8 or cp1252.") from None
        except UnicodeDecodeError as error:
            number += error.object.count(b"\n", 0, error.start) + 1
            raise InputError(f"Line {number:,} of {self.path} is not {used} text. {ADVICE}") from None

    def kept(self, names: Iterable[str]) -> list[bool]:
        """Return whether to read each column. `split` always is, since shards may have it unasked."""
        keys = {"split", *map(column_key, self.wanted)}
        return [not self.only_wanted or column_key(name) in keys for name in names]

    def check_size(self, unpacked: int) -> None:
        if unpacked > max(MOST_UNPACKED, MOST_RATIO * (len(self.piped or b"") or self.path.stat().st_size)):
            far = f"over {MOST_UNPACKED // 10**6} MB and over {MOST_RATIO} times its size, which is the limit"
            raise InputError(f"{self.path} unpacks to {far}. If you trust it, unpack it first.")

    def check_limit(self, count: int, limit: int, what: str) -> None:
        if count > limit:
            raise InputError(f"{self.path} has over {limit:,} {what}, which is the limit.")


def batches(rows: Iterable[tuple[Any, int]]) -> Iterator[list[Any]]:
    """Group rows, each of which comes with its rough size in bytes."""
    batch, total = list[Any](), 0
    for row, size in rows:
        if total >= PIECE_BYTES or len(batch) == PIECE_ROWS:
            yield batch
            batch, total = [], 0
        batch.append(row)
        total += size
    yield batch

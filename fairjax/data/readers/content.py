"""A file's bytes, unpacked, and its lines, decoded. Both can be read any number of times."""

import io
import re
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import IO, Any

import chardet
from xopen import xopen

from fairjax.system.errors import InputError, listing
from fairjax.system.progress import say

UNICODE = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")
# What spreadsheets write as plain CSV.
CODE_PAGES = (*(f"cp{number}" for number in range(1250, 1257)), "cp932", "gb18030", "cp949", "mac-roman")
ADVICE = "Name its --encoding, or save it as CSV UTF-8."
ZIP, BLOCK, SAMPLE_BYTES = b"PK\3\4", 2**20, 32 * 2**20
# A file may unpack to this many bytes, or to this many times its own size.
MOST_UNPACKED, MOST_RATIO = 500 * 10**6, 100


class Content:
    def __init__(self, path: Path):
        self.path, self._piped = path, None if path.is_file() else path.read_bytes()
        self.limit = max(MOST_UNPACKED, MOST_RATIO * (len(self._piped or b"") or path.stat().st_size))
        with self.open() as stream:
            self.start, self.is_packed = (
                stream.read(8),
                not isinstance(getattr(stream, "raw", None), io.FileIO),
            )

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        with ExitStack() as stack:
            raw: Any = self.path.open("rb", 0) if self._piped is None else io.BytesIO(self._piped)
            raw.name = None  # or xopen would go by the name's ending
            file: Any = stack.enter_context(io.BufferedReader(raw))
            if file.peek().startswith(ZIP):
                archive = zipfile.ZipFile(file)
                members = [member for member in archive.namelist() if not re.search(r"^__MACOSX/|/$", member)]
                if len(members) == 1:
                    file = stack.enter_context(archive.open(members[0]))
                elif not {"[Content_Types].xml", "mimetype"} & set(members):  # a workbook is a zip file too
                    raise InputError(
                        f"{self.path} holds {len(members)} files: {listing(members)}. Unpack one."
                    )
                file.seek(0)
            yield stack.enter_context(xopen(file, "rb", threads=0))

    def blocks(self) -> Iterator[bytes]:
        with self.open() as stream:
            while block := stream.read(BLOCK):
                self.check_size(stream.tell())
                yield block

    def whole(self) -> bytes:
        size = sum(map(len, self.blocks()))  # so that the limit is met before the memory is taken
        with self.open() as stream:
            return stream.read(size)

    def check_size(self, unpacked: int) -> None:
        if unpacked > self.limit:
            raise InputError(
                f"{self.path} unpacks to over {MOST_UNPACKED // 10**6} MB and over {MOST_RATIO} times its "
                "size, which is the limit. If you trust it, unpack it first."
            )


class Text:
    """Without an encoding, chardet names one. A code page is a guess, which is announced."""

    def __init__(self, content: Content, encoding: str | None):
        self.content, self.name, sample = content, str(content.path), b""
        self.has_quotes = self.has_backslashes = False
        for block in content.blocks():
            if len(sample) < SAMPLE_BYTES and not (sample and block.isascii()):  # ASCII tells chardet nothing
                sample += block
            self.has_quotes |= b'"' in block
            self.has_backslashes |= b"\\" in block
        sample = sample.removeprefix(b"BM")  # a column BMI is no bitmap
        detect = partial(chardet.detect, include_encodings=UNICODE + CODE_PAGES, max_bytes=len(sample) + 1)
        self.encoding = used = encoding or detect(sample)["encoding"] or "utf-8"
        text = "" if encoding or "utf" in used.lower() else sample.decode(used, "replace")
        if odd := re.search(r"[^\0-\x7f]", text):
            shown = text[max(odd.start() - 8, 0) : odd.end() + 12]
            say(f"{self.name} is not UTF-8, and was read as {used}: {shown!r}. Wrong? {ADVICE}")

    def head(self) -> str:
        head, lines = io.StringIO(), self.lines(BLOCK)
        while head.tell() < 2 * BLOCK and head.write(next(lines, "")):
            pass
        return head.getvalue()

    def lines(self, longest: int = -1) -> Iterator[str]:
        """A line of over `longest` characters comes in several parts."""
        number, used = 0, self.encoding
        try:
            with self.content.open() as stream, io.TextIOWrapper(stream, used, newline="") as text:
                while line := text.readline(longest):
                    yield line if number else line.removeprefix("\ufeff")
                    number += 1
        except LookupError:
            raise InputError(
                f"Unknown encoding {used!r}. Name one such as utf-8, cp1252 or shift-jis."
            ) from None
        except UnicodeDecodeError as error:
            number += error.object.count(b"\n", 0, error.start) + 1
            raise InputError(f"Line {number:,} of {self.name} is not {used} text. {ADVICE}") from None

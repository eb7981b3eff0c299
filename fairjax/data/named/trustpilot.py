"""Trustpilot (Hovy et al. 2015): the sentiment of a US review, with its author's gender as the group."""

import ast
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import pandas as pd

from fairjax.data.named.source import Source, of_texts
from fairjax.intake.cells import whole_characters
from fairjax.system.downloads import download
from fairjax.system.errors import InputError
from fairjax.system.files import cache_folder, reading
from fairjax.system.progress import bar

ARCHIVE = "united_states.auto-adjusted_gender.geocoded.jsonl.zip"
URL = (
    "https://bitbucket.org/lowlands/release/raw/fd60e8b4fbb12f0175e0f26153e289bbe2bfd71c/"
    f"WWW2015/data/{ARCHIVE}"
)
PATTERNS = ("*.auto-adjusted_gender*.zip", "*.jsonl.tmp")
COLUMNS = ["text", "sentiment", "rating", "gender", "birth_year", "user_id"]
ROLES = {"text": "text", "label": "sentiment", "group": "gender", "split_by": "user_id", "missing": "drop"}


def fetch() -> Source:
    path = cache_folder("data") / "trustpilot" / ARCHIVE
    download(URL, path)
    return read(path)


def _find(path: Path) -> Path | None:
    if path.is_file():
        return path if any(map(path.match, PATTERNS)) else None
    found = (file for pattern in PATTERNS for file in sorted(path.glob(f"united_states{pattern}")))
    return next(found, None)


def holds(path: Path) -> bool:
    return _find(path) is not None


def read(path: Path) -> Source:
    """Read a row per review. Under three stars is negative, over three positive, and three is left out."""
    path = _find(path) or path
    with reading(path, "Delete it, and download it again."):
        rows = [row for user in _users(path) for row in _reviews(user)]
    return of_texts(pd.DataFrame(rows, columns=COLUMNS, dtype=object), "Trustpilot", ROLES)


def _reviews(user: dict[str, Any]) -> Iterator[list[Any]]:
    for review in user.get("reviews") or ():
        if (rating := int(float(review.get("rating") or 3))) != 3:
            paragraphs = review.get("text") or []
            text = paragraphs if isinstance(paragraphs, str) else " ".join(filter(None, paragraphs))
            sentiment = "positive" if rating > 3 else "negative"
            yield [whole_characters(text), sentiment, rating, *map(user.get, COLUMNS[3:])]


def _users(path: Path) -> Iterator[dict[str, Any]]:
    """Yield each user's record. Despite the file's name, each line is a Python literal and not JSON."""
    with ExitStack() as stack:
        if path.suffix == ".zip":
            archive = stack.enter_context(zipfile.ZipFile(path))
            member = max(archive.infolist(), key=lambda member: member.file_size)
            lines, size = stack.enter_context(archive.open(member)), member.file_size
        else:
            lines, size = stack.enter_context(path.open("rb")), path.stat().st_size
        advance = stack.enter_context(bar(f"Reading {path.name}", size))
        stack.enter_context(warnings.catch_warnings(action="ignore"))  # about escapes that Python 2 allowed
        for number, line in enumerate(lines, 1):
            advance(len(line))
            if not line.strip():
                continue
            try:
                yield ast.literal_eval(line.decode("utf-8", "replace").strip())
            except (SyntaxError, ValueError):
                raise InputError(f"Line {number:,} of {path} is not a user's record.") from None

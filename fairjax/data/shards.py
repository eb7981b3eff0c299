"""Several files as one table: a folder of Parquet shards, a pattern, or a mapping of splits."""

import glob
import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import pandas as pd

from fairjax.data.named.source import Source
from fairjax.data.readers.pieces import Pieces
from fairjax.data.splits import NAMES, TEST, TRAIN
from fairjax.system.errors import InputError, listing

# As the Hub serves a data set, and as `datasets` saves one.
SHARDS = ("**/[!._]*.parquet", "**/data-*.arrow")


def shard_files(path: Path) -> list[Path]:
    """Those in a folder, or those that a pattern matches."""
    if path.is_dir():
        return [file for pattern in SHARDS for file in path.glob(pattern) if file.is_file()]
    return [file for file in map(Path, glob.glob(str(path), recursive=True)) if file.is_file()]  # noqa: PTH207


def find_shards(path: Path) -> list[Path]:
    """Train, dev and test in turn, each in the order of its files' numbers."""

    def order(file: Path) -> tuple[int, str]:
        return NAMES.get(split_of(file) or "", TRAIN), re.sub(r"\d+", lambda n: n[0].zfill(20), str(file))

    files = sorted(shard_files(path), key=order)
    subsets = {file.parent.parent if file.parent.name in NAMES else file.parent for file in files}
    if path.is_dir() and len(subsets) > 1:
        raise InputError(f"{path} holds tables in several folders: {listing(sorted(subsets))}. Name one.")
    return files


def split_of(file: Path) -> str | None:
    """From `test-00000-of-00002.parquet`, or from `test/0000.parquet`."""
    words = [*re.findall("[a-z]+", file.name.lower())[::-1], file.parent.name]
    return next((word for word in words if word in NAMES), None)


def in_pieces(files: Sequence[Path], read: Callable[[Path], Pieces]) -> Pieces:
    """The rows that `join` would give."""
    for number, file in enumerate(files):
        for table, share in read(file):
            named = all(map(split_of, files)) and "split" not in table
            yield table.assign(split=split_of(file)) if named else table, (number + share) / len(files)


def join(pieces: Iterable[tuple[str, str | None, pd.DataFrame]], title: str) -> Source:
    """Each piece has a name, its split if it has one, and its rows. Splits become the column `split`."""
    names, splits, tables = zip(*pieces, strict=True)
    for name, table in zip(names, tables, strict=True):
        if odd := set(table.columns) ^ set(tables[0].columns):
            raise InputError(
                f"{names[0]} and {name} differ: only one has the column {listing(sorted(map(repr, odd)))}."
            )
    if all(splits) and "split" not in tables[0]:
        tables = tuple(table.assign(split=split) for split, table in zip(splits, tables, strict=True))
    table = pd.concat(tables, ignore_index=True)
    table.attrs = tables[0].attrs
    divided = all(split in NAMES for split in splits) and {TRAIN, TEST} <= set(map(NAMES.get, splits))
    note = (
        f"The splits {listing(dict.fromkeys(splits))} are not just train, dev and test, so they were pooled."
    )
    pooled = not divided and all(splits) and len(set(splits)) > 1
    return Source(table, title, {"split": "split"} if divided else {}, notes=(note,) if pooled else ())

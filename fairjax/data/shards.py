"""Several files as one table: a folder of Parquet shards, a pattern, or a mapping of splits."""

import glob
import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import takewhile
from pathlib import Path
from urllib.parse import unquote

import pandas as pd

from fairjax.data.named.source import Source
from fairjax.data.readers.content import Pieces
from fairjax.data.splits import NAMES, TEST, TRAIN
from fairjax.intake.class_labels import stacked
from fairjax.intake.names import has_columns
from fairjax.system.errors import InputError, listing

# As the Hub serves a data set, and as `datasets` saves one.
SHARDS = ("**/[!._]*.parquet", "**/data-*.arrow")
# As Spark, Hive and `partition_cols` name a folder.
PARTITION, NO_VALUE = re.compile(r"([^=]+)=(.*)"), "__HIVE_DEFAULT_PARTITION__"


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
    folders = set(map(_above_partitions, files))
    subsets = {folder.parent if folder.name.lower() in NAMES else folder for folder in folders}
    if path.is_dir() and len(subsets) > 1:
        raise InputError(f"{path} holds tables in several folders: {listing(sorted(subsets))}. Name one.")
    return files


def _above_partitions(file: Path) -> Path:
    return next(folder for folder in file.parents if not PARTITION.fullmatch(folder.name))


def _partitions(folders: Iterable[Path]) -> dict[str, str]:
    matches = takewhile(bool, (PARTITION.fullmatch(folder.name) for folder in folders))
    return {unquote(match[1]): unquote(match[2]) for match in matches if match}


def split_of(file: Path) -> str | None:
    """From `split=test/0.parquet`, `test-00000-of-00002.parquet` or `test/0000.parquet`."""
    partitions = _partitions(file.parents)
    in_name = re.findall("[a-z]+", file.name.lower())[::-1]
    words = [*in_name, _above_partitions(file).name, *partitions.values()]  # `env=dev` must not overrule
    return partitions.get("split") or next((word for word in map(str.lower, words) if word in NAMES), None)


def with_partitions(table: pd.DataFrame, file: Path, root: Path) -> pd.DataFrame:
    """A folder `gender=F` below the `root` folder or pattern holds a column that its files lack."""
    found = _partitions(folder for folder in file.parents if not root.is_relative_to(folder))
    lacking = {
        name: None if value == NO_VALUE else value
        for name, value in found.items()
        if not has_columns(table, [name])
    }
    return table.assign(**{name: pd.Series(value, table.index, "str") for name, value in lacking.items()})


def in_pieces(files: Mapping[Path, Pieces], root: Path) -> Iterator[pd.DataFrame]:
    """The rows that `join` would give."""
    named, first = all(map(split_of, files)), None
    for file, pieces in files.items():
        for piece in pieces():
            table = with_partitions(piece, file, root)
            _check_columns(first := first or (str(file), table.columns), (str(file), table.columns))
            yield table.assign(split=split_of(file)) if named and "split" not in table else table


def _check_columns(first: tuple[str, pd.Index], other: tuple[str, pd.Index]) -> None:
    if odd := sorted(map(repr, set(first[1]) ^ set(other[1]))):
        raise InputError(f"{first[0]} and {other[0]} differ: only one has the column {listing(odd)}.")


def join(pieces: Iterable[tuple[str, str | None, pd.DataFrame]], title: str) -> Source:
    """Each piece has a name, its split if it has one, and its rows. Splits become the column `split`."""
    names, splits, tables = zip(*pieces, strict=True)
    for name, table in zip(names, tables, strict=True):
        _check_columns((names[0], tables[0].columns), (name, table.columns))
    if all(splits) and "split" not in tables[0]:
        tables = tuple(table.assign(split=split) for split, table in zip(splits, tables, strict=True))
    parts = {NAMES.get(str(split).lower()) for split in splits}
    if None not in parts and {TRAIN, TEST} <= parts:
        return Source(stacked(tables), title, {"split": "split"})
    found = dict.fromkeys(split or Path(name).name for name, split in zip(names, splits, strict=True))
    note = f"The splits {listing(found)} are not just train, dev and test, so they were pooled."
    return Source(stacked(tables), title, notes=(note,) if len(set(splits)) > 1 else ())

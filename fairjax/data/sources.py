"""Resolving DATA: a table in memory, files, a folder in a known layout, or a data set's name."""

import glob
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from difflib import get_close_matches
from functools import partial
from itertools import takewhile
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import pandas as pd

from fairjax.data.named import bios, civil_comments, moji, tfds, trustpilot
from fairjax.data.named.source import Source
from fairjax.data.readers.content import File, Pieces
from fairjax.data.readers.formats import open_file, read_file
from fairjax.data.splits import NAMES, TEST, TRAIN, part_of, split_name
from fairjax.intake.class_labels import stacked
from fairjax.intake.containers import as_table, is_table
from fairjax.intake.names import has_columns
from fairjax.system.errors import InputError, listing
from fairjax.system.progress import say

Reader = Callable[[Any], Iterable[pd.DataFrame]]
"""From a shard, which is a file or a key, to its pieces."""

MOST_NAMES = 1000
LAYOUTS = (bios, moji, trustpilot, civil_comments)
NAMED: dict[str, Callable[[], Source]] = {
    "bios": bios.fetch,
    "moji": moji.fetch,
    "moji-paper": partial(moji.fetch, paper=True),
    "trustpilot": trustpilot.fetch,
    "civil-comments": civil_comments.fetch,
}


def open_source(
    data: Any,
    wanted: Sequence[Any] = (),
    allow_pickle: bool = False,
    encoding: str | None = None,
    delimiter: str | None = None,
    only_wanted: bool = False,
) -> Source:
    """Read `data` as a Source. A file or a known layout on disk wins over a data set of the same name.

    `wanted` are the caller's arguments. Those that name columns help to find the header, and with
    `only_wanted` a file's other columns are not read.
    """
    parts = list(data.values()) if isinstance(data, Mapping) else []
    is_dataset_dict = parts and all(is_table(one) and not isinstance(one, Mapping | list) for one in parts)
    if is_dataset_dict:
        return _joined({name: name for name in data}, lambda name: [as_table(data[name])], "your data")
    if not isinstance(data, str | os.PathLike):
        return Source(as_table(data), "your data")
    path, name = Path(data).expanduser(), str(data)
    if " " in name and not path.suffix[1:].isalnum() and not os.path.lexists(path):
        raise InputError(f"There is no file {name[:200]!r}. If this is a text to classify, put it in a list.")
    if bios.pickle_pattern(path):
        return bios.read_pickles(path, allow_pickle)
    for module in LAYOUTS:
        if module.holds(path):
            return module.read(path)
    names, delimiter = _names_among(wanted), _character(delimiter)
    read = partial(read_file, wanted=names, encoding=encoding, delimiter=delimiter, only_wanted=only_wanted)
    if path.exists() and not path.is_dir():
        return Source(read(path), path.name)
    if name.lower() in NAMED:
        return NAMED[name.lower()]()
    if name.startswith("tfds:"):
        return tfds.fetch(name.removeprefix("tfds:"))
    if files := _find_shards(path):
        return _joined(_splits_of(files), lambda file: [_with_partitions(read(file), file, path)], path.name)
    if path.is_dir():
        inside = sorted(file.name for file in path.glob("[!.]*"))
        advice = f" Name a table in it: it holds {listing(inside)}." if inside else ""
        raise InputError(f"{path} is a folder, with neither Parquet files nor a known data set.{advice}")
    if "://" in name:
        raise InputError(f"{name} is an address. Download the file, and pass its path.")
    neighbours = [str(file) for file in path.parent.glob("*") if file.is_file()]
    if nearest := get_close_matches(name, [*NAMED, *neighbours], n=1, cutoff=0.75):
        raise InputError(f"There is no file {path}. Did you mean {nearest[0]}?")
    raise InputError(f"There is no file {path}. The named data sets are {listing([*NAMED, 'tfds:NAME'])}.")


def file_pieces(
    data: str, wanted: Sequence[Any], encoding: str | None, delimiter: str | None
) -> Pieces | None:
    """Return a reader of a file or shards in pieces, or None for what only `open_source` handles."""
    path = Path(data).expanduser()
    is_named = not path.exists() and (data.lower() in NAMED or data.startswith("tfds:"))
    if is_named or _is_layout(path):
        return None
    options = _names_among(wanted), encoding, _character(delimiter)
    if path.exists() and not path.is_dir():
        return open_file(File(path, *options))
    if not (readers := {file: open_file(File(file, *options)) for file in _find_shards(path)}):
        return None

    def read(file: Path) -> Iterator[pd.DataFrame]:
        return (_with_partitions(piece, file, path) for piece in readers[file]())

    return partial(_in_turn, _splits_of(readers), read)


def source_files(data: str) -> list[Path]:
    """Return the files that reading `data` may open."""
    path = Path(data).expanduser()
    patterns = ("*.pickle", "*.pkl", "**/???_???.npy", civil_comments.FILE, "united_states*")
    published = [file for pattern in patterns for file in path.glob(pattern)] if _is_layout(path) else []
    return [path, *published, *_shard_files(path)]


def _is_layout(path: Path) -> bool:
    return bool(bios.pickle_pattern(path)) or any(module.holds(path) for module in LAYOUTS)


def _character(delimiter: str | None) -> str | None:
    """Return the delimiter as one character. It may be a word, since a tab is hard to type in a shell."""
    character = {"\\t": "\t", "tab": "\t", "space": " "}.get(str(delimiter).lower(), delimiter)
    if character is not None and (len(character) != 1 or character in '"\\\r\n'):
        raise InputError(f"--delimiter takes one character such as ';', or the word tab, not {delimiter!r}.")
    return character


def _names_among(arguments: Sequence[Any]) -> list[str]:
    """Return the arguments that may name columns. A long list holds row values, and names none."""
    items: list[Any] = []
    for argument in arguments:
        is_short_list = isinstance(argument, list | tuple | pd.Index) and len(argument) <= MOST_NAMES
        items.extend(argument if is_short_list else [argument])
    return list(dict.fromkeys(str(item) for item in items if isinstance(item, str | Path)))


# The Hub serves Parquet shards, and `datasets` saves Arrow shards.
SHARDS = ("**/[!._]*.parquet", "**/data-*.arrow")
# Spark, Hive and `partition_cols` name their folders in this way.
PARTITION, NO_VALUE = re.compile(r"([^=]+)=(.*)"), "__HIVE_DEFAULT_PARTITION__"


def _shard_files(path: Path) -> list[Path]:
    """Return the shards in a folder, or the files that a pattern matches."""
    if path.is_dir():
        return [file for pattern in SHARDS for file in path.glob(pattern) if file.is_file()]
    return [file for file in map(Path, glob.glob(str(path), recursive=True)) if file.is_file()]  # noqa: PTH207


def _find_shards(path: Path) -> list[Path]:
    """Return the shards of train, dev and test in turn, each in the order of their numbers."""

    def order(file: Path) -> tuple[int, str]:
        return part_of(_split_of(file)) or TRAIN, re.sub(r"\d+", lambda n: n[0].zfill(20), str(file))

    files = sorted(_shard_files(path), key=order)
    folders = set(map(_above_partitions, files))
    subsets = {folder if part_of(folder.name) is None else folder.parent for folder in folders}
    if path.is_dir() and len(subsets) > 1:
        raise InputError(f"{path} holds tables in several folders: {listing(sorted(subsets))}. Name one.")
    if files:
        say(f"Reading as one table: {listing(files, 4)}.")
    return files


def _above_partitions(file: Path) -> Path:
    return next(folder for folder in file.parents if not PARTITION.fullmatch(folder.name))


def _partitions(folders: Iterable[Path]) -> dict[str, str]:
    matches = takewhile(bool, (PARTITION.fullmatch(folder.name) for folder in folders))
    return {unquote(match[1]): unquote(match[2]) for match in matches if match}


def _split_of(file: Path) -> str | None:
    """Return the split in `split=test/0.parquet`, `test-00000-of-00002.parquet` or `test/0000.parquet`."""
    partitions = _partitions(file.parents)
    in_name = re.findall("[a-z]+", file.name.lower())[::-1]
    words = [*in_name, _above_partitions(file).name, *partitions.values()]  # `env=dev` must not overrule
    return partitions.get("split") or next((word for word in map(str.lower, words) if word in NAMES), None)


def _splits_of(files: Iterable[Path]) -> dict[Path, str | None]:
    """Return each file's split. Beside a plain `test`, a name such as `test_ood` is a split of its own."""
    splits = {file: _split_of(file) for file in files}
    names, is_one_folder = {}, len(set(map(_above_partitions, splits))) == 1
    for file in splits:
        stem = split_name(re.sub(r"([-_]\d+(-of-\d+)?(-[0-9a-f]{8,})?)?\..*|^\d+\..*", "", file.name))
        folder = split_name(_above_partitions(file).name)
        if is_one_folder and folder not in NAMES:  # `test_data/` names no split if it holds them all
            folder = ""
        names[file] = stem if part_of(stem) == TEST or splits[file] not in (None, folder) else folder
    if "test" not in names.values():
        return splits
    return {file: names[file] if part_of(names[file]) == TEST else split for file, split in splits.items()}


def _with_partitions(table: pd.DataFrame, file: Path, root: Path) -> pd.DataFrame:
    """Add the columns that only partition folders below `root` hold, such as `gender=F`."""
    found = _partitions(folder for folder in file.parents if not root.is_relative_to(folder))
    for name, value in found.items():
        if not has_columns(table, [name]):
            column = pd.Series(None if value == NO_VALUE else value, table.index, "str")
            table = table.assign(**{name: column})
    return table


def _in_turn(splits: Mapping[Any, str | None], read: Reader) -> Iterator[pd.DataFrame]:
    """Yield each shard's pieces, which must have the same columns. `splits` become the column `split`."""
    first, all_have_one = None, all(splits.values())
    for shard, split in splits.items():
        for table in read(shard):
            first = first or (shard, set(table.columns))
            if odd := sorted(map(repr, first[1] ^ set(table.columns))):
                raise InputError(f"{first[0]} and {shard} differ: only one has the column {listing(odd)}.")
            yield table.assign(split=split) if all_have_one and "split" not in table else table


def _joined(splits: Mapping[Any, str | None], read: Reader, title: str) -> Source:
    """Concatenate the shards, and follow their splits if those are train, test and perhaps dev."""
    table, parts = stacked(list(_in_turn(splits, read))), set(map(part_of, splits.values()))
    if None not in parts and {TRAIN, TEST} <= parts:
        return Source(table, title, {"split": "split"})
    found = dict.fromkeys(split or Path(str(shard)).name for shard, split in splits.items())
    note = f"The splits {listing(found)} are not just train, dev and test, so they were pooled."
    return Source(table, title, notes=(note,) if len(set(splits.values())) > 1 else ())

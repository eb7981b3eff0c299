"""What DATA stands for: a table in memory, files, a folder in a known layout, or a data set's name."""

import os
from collections.abc import Callable, Mapping, Sequence
from difflib import get_close_matches
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from fairjax.data import shards
from fairjax.data.named import bios, civil_comments, moji, tfds, trustpilot
from fairjax.data.named.source import Source
from fairjax.data.readers.content import File, Pieces
from fairjax.data.readers.formats import open_file, read_file
from fairjax.intake.containers import as_table, is_table
from fairjax.system.errors import InputError, listing
from fairjax.system.progress import say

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
    """A file or a known layout on disk comes before a data set of the same name.

    `wanted` are the caller's arguments. Those that name columns help to find the header, and with
    `only_wanted` a file's other columns are not read.
    """
    if _is_dict_of_splits(data):
        return shards.join([(name, name, as_table(part)) for name, part in data.items()], "your data")
    if not isinstance(data, str | os.PathLike):
        return Source(as_table(data), "your data")
    path, name = Path(data).expanduser(), str(data)
    if " " in name and not path.suffix[1:].isalnum() and not os.path.lexists(path):
        raise InputError(f"There is no file {name[:200]!r}. If this is a text to classify, put it in a list.")
    if bios.holds_pickles(path):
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
    if files := shards.find_shards(path):
        say(f"Reading as one table: {listing(files, 4)}.")
        tables = {file: shards.with_partitions(read(file), file, path) for file in files}
        return shards.join([(str(file), shards.split_of(file), tables[file]) for file in files], path.name)
    if path.is_dir():
        inside = sorted(file.name for file in path.glob("[!.]*"))
        advice = f" Name a table in it: it holds {listing(inside)}." if inside else ""
        raise InputError(f"{path} is a folder, with neither Parquet files nor a known data set.{advice}")
    if "://" in name:
        raise InputError(f"{name} is an address. Download the file, and pass its path.")
    neighbours = [str(file) for file in path.parent.glob("*") if file.is_file()]
    nearest = get_close_matches(name, [*NAMED, *neighbours], n=1, cutoff=0.75)
    hint = (
        f"Did you mean {nearest[0]}?"
        if nearest
        else f"The named data sets are {listing([*NAMED, 'tfds:NAME'])}."
    )
    raise InputError(f"There is no file {path}. {hint}")


def file_pieces(
    data: str, wanted: Sequence[Any], encoding: str | None, delimiter: str | None
) -> Pieces | None:
    """For a file or shards. None for what only `open_source` can read, or can explain."""
    path = Path(data).expanduser()
    is_named = not path.exists() and (data.lower() in NAMED or data.startswith("tfds:"))
    if is_named or bios.holds_pickles(path) or any(module.holds(path) for module in LAYOUTS):
        return None
    options = _names_among(wanted), encoding, _character(delimiter)
    if path.exists() and not path.is_dir():
        return open_file(File(path, *options))
    if not (files := shards.find_shards(path)):
        return None
    say(f"Reading as one table: {listing(files, 4)}.")
    return partial(shards.in_pieces, {file: open_file(File(file, *options)) for file in files}, path)


def source_files(data: str) -> list[Path]:
    """The files that reading it may open."""
    path = Path(data).expanduser()
    in_layout = bios.holds_pickles(path) or any(module.holds(path) for module in LAYOUTS)
    patterns = ("*.pickle", "*.pkl", "**/???_???.npy", civil_comments.FILE, "united_states*")
    published = [file for pattern in patterns for file in path.glob(pattern)] if in_layout else []
    return [path, *published, *shards.shard_files(path)]


def _character(delimiter: str | None) -> str | None:
    """A tab is hard to type in a shell."""
    character = {"\\t": "\t", "tab": "\t", "space": " "}.get(str(delimiter).lower(), delimiter)
    if character is not None and (len(character) != 1 or character in '"\\\r\n'):
        raise InputError(f"--delimiter takes one character such as ';', or the word tab, not {delimiter!r}.")
    return character


def _is_dict_of_splits(data: Any) -> bool:
    """Such as a `DatasetDict`."""
    parts = list(data.values()) if isinstance(data, Mapping) else []
    return bool(parts) and all(is_table(part) and not isinstance(part, Mapping | list) for part in parts)


def _names_among(arguments: Sequence[Any]) -> list[str]:
    """A long list gives each row's value, and names no columns."""
    lists = [
        one if isinstance(one, list | tuple | pd.Index) and len(one) <= MOST_NAMES else [one]
        for one in arguments
    ]
    return list(dict.fromkeys(str(item) for items in lists for item in items if isinstance(item, str | Path)))

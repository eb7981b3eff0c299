"""What DATA stands for: a table in memory, files, a folder in a known layout, or a data set's name."""

import os
from collections.abc import Callable, Mapping, Sequence
from difflib import get_close_matches
from functools import partial
from pathlib import Path
from typing import Any

from fairjax.data import shards
from fairjax.data.named import bios, civil_comments, moji, tfds, trustpilot
from fairjax.data.named.source import Source
from fairjax.data.readers import pieces
from fairjax.data.readers.formats import read_file
from fairjax.data.readers.pieces import Pieces, read_in_pieces
from fairjax.intake.containers import as_table, is_table
from fairjax.intake.labels import MOST_GROUPS
from fairjax.system.errors import InputError, listing
from fairjax.system.progress import say

LAYOUTS = (bios, moji, trustpilot, civil_comments)
NAMED: dict[str, Callable[[], Source]] = {
    "bios": bios.fetch,
    "moji": moji.fetch,
    "moji-paper": partial(moji.fetch, paper=True),
    "trustpilot": trustpilot.fetch,
    "civil-comments": civil_comments.fetch,
}


def open_source(
    data: Any, wanted: Sequence[Any] = (), allow_pickle: bool = False, encoding: str | None = None
) -> Source:
    """A file or a known layout on disk comes before a data set of the same name.

    `wanted` are the caller's arguments. Those that name columns help to find the header.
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
    read = partial(read_file, wanted=_names_among(wanted), encoding=encoding)
    if path.exists() and not path.is_dir():
        return Source(read(path), path.name)
    if name.lower() in NAMED:
        return NAMED[name.lower()]()
    if name.startswith("tfds:"):
        return tfds.fetch(name.removeprefix("tfds:"))
    if files := shards.find_shards(path):
        say(f"Reading as one table: {listing(files, 4)}.")
        return shards.join([(str(file), shards.split_of(file), read(file)) for file in files], path.name)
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


def file_pieces(data: str, wanted: Sequence[Any], encoding: str | None) -> Pieces | None:
    """For a plain file or shards. None for what `open_source` must read whole."""
    path = Path(data).expanduser()
    is_named = not path.exists() and (data.lower() in NAMED or data.startswith("tfds:"))
    if is_named or bios.holds_pickles(path) or any(module.holds(path) for module in LAYOUTS):
        return None
    read = partial(read_in_pieces, wanted=_names_among(wanted), encoding=encoding)
    if path.is_file():
        return read(path)
    files = shards.find_shards(path)
    return (
        shards.in_pieces(files, read)
        if sum(file.stat().st_size for file in files) > pieces.PIECE_BYTES
        else None
    )


def _is_dict_of_splits(data: Any) -> bool:
    """Such as a `DatasetDict`."""
    parts = list(data.values()) if isinstance(data, Mapping) else []
    return bool(parts) and all(is_table(part) and not isinstance(part, Mapping | list) for part in parts)


def _names_among(arguments: Sequence[Any]) -> list[str]:
    """A long list gives each row's value, and names no columns."""
    lists = [one if isinstance(one, list | tuple) and len(one) <= MOST_GROUPS else [one] for one in arguments]
    return [str(item) for items in lists for item in items if isinstance(item, str | Path)]

"""What DATA stands for: a table in memory, a file, a folder in a known layout, or a data set's name."""

import os
from collections.abc import Mapping, Sequence
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import pandas as pd

from fairjax.data.named import bios, civil_comments, moji, tfds, trustpilot
from fairjax.data.named.source import Source
from fairjax.data.readers.formats import read_file
from fairjax.system.errors import InputError, listing

NAMED = {"bios": bios, "moji": moji, "trustpilot": trustpilot, "civil-comments": civil_comments}


def open_source(data: Any, wanted: Sequence[Any] = (), allow_pickle: bool = False) -> Source:
    """A file or a known layout on disk comes before a data set of the same name."""
    if not isinstance(data, str | os.PathLike):
        return Source(_as_frame(data), "your data")
    path, name = Path(data).expanduser(), str(data)
    if " " in name and not path.suffix[1:].isalnum() and not os.path.lexists(path):
        raise InputError(f"There is no file {name[:200]!r}. If this is a text to classify, put it in a list.")
    if bios.holds_pickles(path):
        return bios.read_pickles(path, allow_pickle)
    for module in NAMED.values():
        if module.holds(path):
            return module.read(path)
    if path.exists() and not path.is_dir():
        return Source(read_file(path, [item for item in wanted if isinstance(item, str)]), path.name)
    if name.lower() in NAMED:
        return NAMED[name.lower()].fetch()
    if name.startswith("tfds:"):
        return tfds.fetch(name.removeprefix("tfds:"))
    if path.is_dir():
        inside = sorted(file.name for file in path.glob("[!.]*"))
        advice = f" Name a table in it: it holds {listing(inside)}." if inside else ""
        raise InputError(f"{path} is a folder, and not in the layout of a known data set.{advice}")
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


def _as_frame(data: Any) -> pd.DataFrame:
    if isinstance(data, pd.DataFrame):
        return data
    if hasattr(data, "to_pandas"):  # Arrow, Polars and Hugging Face tables
        return data.to_pandas()
    is_records = isinstance(data, list) and all(isinstance(record, Mapping) for record in data)
    if not is_records and not isinstance(data, Mapping):
        raise InputError(
            f"The data must be a file, a data set's name or a DataFrame, not {type(data).__name__}. "
            "Pass arrays by keyword, as in label=..., group=..., features=..."
        )
    try:
        return pd.DataFrame(data)
    except ValueError as error:
        raise InputError(f"The data does not form a table: {error}") from error

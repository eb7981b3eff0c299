"""Embeddings on disk, found by the text's content."""

import hashlib
from collections.abc import Sequence
from pathlib import Path
from zipfile import BadZipFile

import numpy as np
import pandas as pd

from fairjax.system.errors import InputError
from fairjax.system.files import digest, write_npz


def text_keys(texts: Sequence[str]) -> np.ndarray:
    return np.array([hashlib.blake2b(text.encode(), digest_size=16).hexdigest() for text in texts], "S32")


def read_into(folder: Path, keys: np.ndarray, arrays: dict[str, np.ndarray]) -> np.ndarray:
    """Fill in the rows whose (distinct) keys are cached, and return which those are."""
    wanted, found = pd.Index(keys.astype(object)), np.zeros(len(keys), bool)
    for path in sorted(folder.glob("[!.]*.npz")):
        try:
            with np.load(path) as shard:
                rows = wanted.get_indexer(shard["keys"].astype(object))
                if (hit := rows >= 0).any():
                    for name in arrays:
                        arrays[name][rows[hit]] = shard[name][hit]
                    found[rows[hit]] = True
        except (OSError, ValueError, KeyError, EOFError, BadZipFile):
            continue  # a damaged shard only costs the time to embed its texts again
    return found


def write(folder: Path, keys: np.ndarray, arrays: dict[str, np.ndarray]) -> None:
    try:
        write_npz(folder / f"{digest(keys)}.npz", {"keys": keys} | arrays)
    except OSError as error:
        raise InputError(
            f"Embeddings cannot be saved ({error}). Set FAIRJAX_CACHE to another folder."
        ) from error

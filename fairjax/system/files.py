"""Writing files so that a crash never leaves half of one, and naming things by their content."""

import hashlib
import json
import os
import shutil
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import platformdirs

from fairjax.system.errors import InputError

PARTIAL = ".partial-"


def cache_folder() -> Path:
    """Where embeddings, downloads and compiled programs are kept."""
    if chosen := os.environ.get("FAIRJAX_CACHE"):
        return Path(chosen)
    return platformdirs.user_cache_path("fairjax", appauthor=False)


def remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a scratch path, which becomes `path` only if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f"{PARTIAL}{uuid.uuid4().hex[:8]}-{path.name}")
    try:
        yield scratch
        scratch.replace(path)
    finally:
        remove(scratch)


def write_json(path: Path, content: Any) -> None:
    with atomic(path) as scratch:
        scratch.write_text(json.dumps(content, indent=1, ensure_ascii=False) + "\n", encoding="utf-8")


def read_json(path: Path) -> Any:
    with reading(path):
        return json.loads(path.read_text(encoding="utf-8"))


def write_npz(path: Path, arrays: dict[str, Any]) -> None:
    with atomic(path) as scratch, scratch.open("wb") as file:
        np.savez(file, allow_pickle=False, **arrays)


def to_array(content: Any) -> np.ndarray:
    """JSON as bytes, so that it can travel in a file of arrays."""
    return np.frombuffer(json.dumps(content).encode(), np.uint8)


def from_array(array: np.ndarray) -> Any:
    return json.loads(np.asarray(array).tobytes())


@contextmanager
def reading(path: Path, advice: str = "") -> Iterator[None]:
    """Report any failure to read one of our own files as damage to that file."""
    try:
        yield
    except (InputError, MemoryError, PermissionError):
        raise
    except Exception as error:  # each parser fails in its own way
        cause = (str(error).splitlines() or [""])[0][:200]
        message = f"{path} is damaged or incomplete ({type(error).__name__}: {cause}). {advice}"
        raise InputError(message.strip()) from error


def link_or_copy(source: str, target: str) -> None:
    """Share the bytes where the file system allows it. Either name survives the other's removal."""
    try:
        os.link(source, target)
    except OSError:
        shutil.copyfile(source, target)


def digest(*items: Any) -> str:
    """A short hash of arrays, files and anything that JSON can hold."""
    state = hashlib.sha256()
    for item in items:
        if isinstance(item, np.ndarray):
            state.update(f"{item.dtype}{item.shape}".encode())
            state.update(np.ascontiguousarray(item).reshape(-1).view(np.uint8).data)
        elif isinstance(item, Path):
            with item.open("rb") as file:
                state.update(hashlib.file_digest(file, "sha256").digest())
        else:
            state.update(json.dumps(item, sort_keys=True).encode())
    return state.hexdigest()[:24]


def checksum(arrays: Mapping[str, np.ndarray]) -> str:
    return digest(*(item for name in sorted(arrays) for item in (name, arrays[name])))

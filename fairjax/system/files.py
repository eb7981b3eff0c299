"""Atomic writes, so that a crash never leaves half a file, and content hashes."""

import atexit
import errno
import hashlib
import json
import os
import platform
import re
import shutil
import stat
import tempfile
import time
import uuid
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import platformdirs
import psutil

from fairjax.system.errors import InputError

PARTIAL = ".partial-"
# The scope of a process id: containers may share a host's name, but not its processes.
HOST = hashlib.sha256(f"{platform.node()}{Path('/proc/self/ns/pid').resolve().name}".encode()).hexdigest()[:8]
ABANDONED_SECONDS = 24 * 3600
# Parsers raise an OSError without a number, and a wrong offset in an archive gives EINVAL.
DAMAGE = (None, errno.ENOENT, errno.EISDIR, errno.ENOTDIR, errno.EINVAL)


def cache_folder(kind: str) -> Path:
    """Return the cache's folder for `embeddings`, downloaded `data` or `compiled` programs."""
    root = os.environ.get("FAIRJAX_CACHE") or platformdirs.user_cache_path("fairjax", appauthor=False)
    folder = Path(root) / kind
    with suppress(OSError):  # a cache that cannot be written may still be read, and a write says why it fails
        make_private(folder)
    return folder


def make_private(folder: Path) -> None:
    """Create a folder that its owner alone can enter, or close an existing one to other users."""
    folder.mkdir(0o700, parents=True, exist_ok=True)
    if folder.stat().st_mode & stat.S_IRWXO:
        with suppress(PermissionError):  # the folder is another user's, or the file system has no modes
            folder.chmod(0o700)


def temporary_folder() -> Path:
    """Create a private folder that is removed when the process exits."""
    folder = tempfile.mkdtemp(prefix="fairjax-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return Path(folder)


def file_name(name: str, taken: Collection[str] = ()) -> str:
    """Return the name, or a safe one made from it. `taken` holds those in use, in lower case."""
    safe = re.sub(r"[^\w+=,.-]|^\.|\.$", "_", name)[:80]
    return safe if safe == name and name and name.casefold() not in taken else f"{safe}-{digest(name)[:6]}"


def remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


@contextmanager
def atomic(path: Path, private: bool = False) -> Iterator[Path]:
    """Yield a scratch path, which becomes `path` only if the block succeeds.

    A `private` file, and the folder that is made for it, can be read by their owner alone. Any other file
    keeps the permissions of the one that it replaces.
    """
    path.parent.mkdir(0o700 if private else 0o777, parents=True, exist_ok=True)
    _remove_abandoned(path.parent.resolve())
    scratch = path.with_name(f"{PARTIAL}{uuid.uuid4().hex[:8]}-{HOST}.{os.getpid()}-{path.name[-50:]}")
    replaced = path.stat() if path.is_file() and not private else None
    try:
        if private or replaced:
            scratch.touch(0o600)
        yield scratch
        if replaced:
            _take_permissions(scratch, replaced)
        scratch.replace(path)
    finally:
        remove(scratch)


def _take_permissions(path: Path, source: os.stat_result) -> None:
    mode = stat.S_IMODE(source.st_mode)
    if path.stat().st_gid != source.st_gid:
        try:
            os.chown(path, -1, source.st_gid)
        except OSError:  # what one group was allowed must not pass to another
            mode &= ~stat.S_IRWXG
    with suppress(PermissionError):  # a file system without modes
        path.chmod(mode)


@cache
def _remove_abandoned(folder: Path) -> None:
    """Remove what killed processes left. Another host's process cannot be seen, so there the age decides."""
    for path in folder.glob(f"{PARTIAL}*"):
        with suppress(OSError):
            if match := re.match(rf"{PARTIAL}[0-9a-f]{{8}}-({HOST}\.(\d+)-)?", path.name):
                is_old = time.time() - path.stat().st_mtime > ABANDONED_SECONDS
                is_abandoned = not psutil.pid_exists(int(match[2])) if match[2] else is_old
                if is_abandoned:
                    remove(path)


def write_file(path: Path, content: str | bytes) -> None:
    """Write a file atomically. Text becomes UTF-8."""
    with atomic(path) as scratch:
        scratch.write_bytes(content.encode() if isinstance(content, str) else content)


def write_json(path: Path, content: Any) -> None:
    write_file(path, json.dumps(content, indent=1, ensure_ascii=False) + "\n")


def read_json(path: Path) -> Any:
    with reading(path):
        return json.loads(path.read_text(encoding="utf-8"))


def optional_json(path: Path) -> dict[str, Any]:
    return read_json(path) if path.is_file() else {}


def write_npz(path: Path, arrays: dict[str, Any], private: bool = True) -> None:
    """Write arrays atomically. The file is private by default, as most arrays describe single rows."""
    with atomic(path, private) as scratch, scratch.open("wb") as file:
        np.savez(file, allow_pickle=False, **arrays)


def to_array(content: Any) -> np.ndarray:
    """Encode JSON as an array of bytes, which a file of arrays can hold."""
    return np.frombuffer(json.dumps(content).encode(), np.uint8)


def from_array(array: np.ndarray) -> Any:
    return json.loads(np.asarray(array).tobytes())


@contextmanager
def reading(path: Path, advice: str = "") -> Iterator[None]:
    """Report a failure to parse one of our own files, or its absence, as damage to that file.

    An error of the system, such as a lost mount or too many open files, says nothing about the file.
    """
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:  # each parser raises different errors
        if isinstance(error, OSError) and error.errno not in DAMAGE:
            raise OSError(error.errno, error.strerror, error.filename or str(path)) from error
        cause = (str(error).splitlines() or [""])[0][:200]
        message = f"{path} is damaged or incomplete ({type(error).__name__}: {cause}). {advice}"
        raise InputError(message.strip()) from error


def link_or_copy(source: str, target: str) -> None:
    """Hard-link a file, or copy it if the file system has no links."""
    try:
        os.link(source, target)
    except OSError:
        shutil.copyfile(source, target)


def digest(*items: Any) -> str:
    """Return a short hash of arrays, files and anything that JSON can hold."""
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

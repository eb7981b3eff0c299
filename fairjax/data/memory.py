"""Refusing features that will not fit, before the system ends the process without a word."""

from contextlib import suppress
from pathlib import Path

import psutil

from fairjax.system.errors import InputError

# The matrix as loaded, the result folder's mapped file, and the device's copy.
COPIES = 3
CONTAINER = Path("/sys/fs/cgroup")


def free_bytes() -> int:
    free = psutil.virtual_memory().available
    with suppress(OSError, ValueError, KeyError):  # no container, or one without a limit
        used = dict(line.split() for line in (CONTAINER / "memory.stat").read_text().splitlines())
        free = min(free, int((CONTAINER / "memory.max").read_text()) - int(used["anon"]))
    return free


def check_memory(rows: int, width: int) -> None:
    needed, free = COPIES * 4 * rows * width, free_bytes()
    if needed > free:
        raise InputError(
            f"{rows:,} rows of {width:,} features need about {needed / 1e9:,.1f} GB of memory, and "
            f"{free / 1e9:,.1f} GB is free. Use fewer rows or narrower features, or a larger machine."
        )

"""Refusing tables and features that will not fit, before the system ends the process without a word."""

from collections.abc import Iterable, Iterator

import pandas as pd

from fairjax.system.errors import InputError

SMALL_BYTES = 50 * 10**6
# The matrix as loaded, the result folder's mapped file, and the device's copy.
COPIES = 3


def _free_bytes() -> int:
    from fairjax.system import hardware  # which imports JAX, and an audit of a small file has no use for that

    return hardware.free_host_bytes()


def within_memory(pieces: Iterable[pd.DataFrame], name: str) -> Iterator[pd.DataFrame]:
    """For a caller that keeps all the pieces."""
    rows = size = 0
    for piece in pieces:
        rows, size = rows + len(piece), size + piece.memory_usage().sum()
        if size > SMALL_BYTES and COPIES * size > _free_bytes():
            raise InputError(
                f"{name} does not fit in memory: its first {rows:,} rows fill it. Use fewer rows."
            )
        yield piece


def fits_in_memory(rows: int, width: int) -> bool:
    return COPIES * 4 * rows * width <= _free_bytes()


def check_memory(rows: int, width: int) -> None:
    if not fits_in_memory(rows, width):
        raise InputError(
            f"{rows:,} rows of {width:,} features need about {COPIES * 4 * rows * width / 1e9:,.1f} GB of "
            f"memory, and {_free_bytes() / 1e9:,.1f} GB is free. Use fewer rows or narrower "
            "features, or give --features an .npy file of float32 with no row to drop, which is streamed."
        )

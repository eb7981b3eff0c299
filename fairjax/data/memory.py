"""Refusing features that will not fit, before the system ends the process without a word."""

from fairjax.system import hardware
from fairjax.system.errors import InputError

# The matrix as loaded, the result folder's mapped file, and the device's copy.
COPIES = 3


def fits_in_memory(rows: int, width: int) -> bool:
    return COPIES * 4 * rows * width <= hardware.free_host_bytes()


def check_memory(rows: int, width: int) -> None:
    if not fits_in_memory(rows, width):
        raise InputError(
            f"{rows:,} rows of {width:,} features need about {COPIES * 4 * rows * width / 1e9:,.1f} GB of "
            f"memory, and {hardware.free_host_bytes() / 1e9:,.1f} GB is free. Use fewer rows or narrower "
            "features, or give --features an .npy file of float32 with no row to drop, which is streamed."
        )

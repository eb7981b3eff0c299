"""A host's folder of checkpoints. Orbax numbers them, commits each atomically and deletes the one before."""

import logging
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jax
import numpy as np
import orbax.checkpoint as ocp

from fairjax.system.files import write_npz

Arrays = dict[str, np.ndarray]


def write_next(folder: Path, arrays: Arrays) -> None:
    def write() -> None:
        with _manager(folder) as manager:
            manager.save((manager.latest_step() or 0) + 1, args=_Content(arrays))

    # Orbax writes in threads that outlive an interrupted call. Leaving this block waits for them, so a
    # checkpoint that Ctrl-C falls into is finished, and nothing writes to the folder afterwards.
    with ThreadPoolExecutor(1) as thread:
        thread.submit(write).result()


def read_latest(folder: Path) -> Arrays:
    with _manager(folder) as manager:
        return manager.restore(manager.latest_step(), args=_Content({}))


class _Handler(ocp.CheckpointHandler):
    """Keeps the arrays in one .npz file, whose checksums reveal damage.

    Orbax's own handler writes NumPy arrays on the first host alone, and reports a full disk in the words that
    JAX has for a device that is out of memory.
    """

    def save(self, directory: Any, args: "_Content") -> None:
        write_npz(Path(directory) / "arrays.npz", args.arrays)

    def restore(self, directory: Any, args: "_Content") -> Arrays:
        with np.load(Path(directory) / "arrays.npz") as file:
            return dict(file)


@ocp.args.register_with_handler(_Handler, for_save=True, for_restore=True)
@dataclass
class _Content(ocp.args.CheckpointArgs):
    arrays: Arrays


@contextmanager
def _manager(folder: Path) -> Iterator[Any]:
    host = jax.process_index()  # each host keeps its own runs, and waits for no other
    alone = ocp.options.MultiprocessingOptions(host, {host}, barrier_sync_key_prefix=f"host-{host}")
    options = ocp.CheckpointManagerOptions(
        max_to_keep=1, create=False, enable_async_checkpointing=False, multiprocessing_options=alone
    )
    folder.mkdir(parents=True, exist_ok=True)
    logging.getLogger("absl").addFilter(_is_news)
    try:
        with ocp.CheckpointManager(folder.resolve(), options=options) as manager:
            yield manager
    finally:
        logging.getLogger("absl").removeFilter(_is_news)


def _is_news(record: logging.LogRecord) -> bool:
    """Drop the traceback that orbax logs for a failed write, since it also raises the error."""
    return record.exc_info is None

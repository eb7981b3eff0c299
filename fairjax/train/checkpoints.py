"""Orbax checkpoints of the runs in progress, so that an interrupted sweep carries on where it was."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import jax
import numpy as np

from fairjax.model.batch import PyTree
from fairjax.store.codec import MONITOR
from fairjax.system.files import checksum, from_array, remove, to_array
from fairjax.system.progress import say
from fairjax.train.monitor import Monitor

SECONDS_BETWEEN_CHECKPOINTS = 45.0

Leaves = dict[str, np.ndarray]
"""Those of a run's state and best parameters, by their position."""


class Checkpoints:
    def __init__(self, folder: Path, is_void: Callable[[str], bool]):
        """Read the folder. `is_void` tells by its key whether a run is finished, or is to start again."""
        self.folder, self.saved_at, self._is_void = folder, time.monotonic(), is_void
        self.read()

    def read(self) -> None:
        """Take the runs that wait for a slot from the latest checkpoint."""
        self.unclaimed: dict[str, tuple[Monitor, Leaves]] = {}
        if not any(path.name.isdigit() for path in self.folder.glob("*")):
            return
        try:
            with self._manager() as manager:
                runs = manager.restore(manager.latest_step())
            self.unclaimed = {key: _checked(**run) for key, run in runs.items() if not self._is_void(key)}
        except Exception:  # the runs can always be repeated from their seeds
            say("The last checkpoint is damaged, so the runs that were in progress start again.")
            remove(self.folder)

    def is_due(self) -> bool:
        return time.monotonic() - self.saved_at >= SECONDS_BETWEEN_CHECKPOINTS

    def save(self, runs: dict[str, tuple[Monitor, PyTree]]) -> None:
        """Write these runs, and those that still wait. The last checkpoint goes once this one is complete."""
        every = self.unclaimed | {key: (monitor, _leaves(held)) for key, (monitor, held) in runs.items()}
        tree = {
            key: {"facts": to_array([MONITOR.write(monitor), checksum(leaves)]), "leaves": leaves}
            for key, (monitor, leaves) in every.items()
        }
        with self._manager() as manager:
            manager.save((manager.latest_step() or 0) + 1, tree)
        self.saved_at = time.monotonic()

    def position(self, key: str, like: PyTree) -> tuple[int, int]:
        """Return the epochs and further steps that a run has behind it."""
        return self.unclaimed[key][0].position if self._holds(key, like) else (0, 0)

    def restore(self, key: str, fresh: PyTree) -> tuple[Monitor, PyTree]:
        """Return a run's progress and state from the checkpoint, or its beginning if it is not in there."""
        if not self._holds(key, fresh):
            self.unclaimed.pop(key, None)
            return Monitor(), fresh
        (monitor, saved), (leaves, form) = self.unclaimed.pop(key), jax.tree.flatten(fresh)
        return monitor, jax.tree.unflatten(form, [saved.get(str(n), leaf) for n, leaf in enumerate(leaves)])

    def clear(self) -> None:
        """Delete the checkpoint of a complete sweep, unless it holds runs from another sweep."""
        if not self.unclaimed:
            remove(self.folder)

    def _holds(self, key: str, like: PyTree) -> bool:
        """Return whether the checkpoint has the run, in the form that it is trained in now."""
        return key in self.unclaimed and _forms(self.unclaimed[key][1]) == _forms(_leaves(like))

    @contextmanager
    def _manager(self) -> Iterator[Any]:
        import orbax.checkpoint as ocp  # it takes a second to import, and most sweeps end before they need it

        host = jax.process_index()  # each host keeps its own runs, and waits for no other
        alone = ocp.options.MultiprocessingOptions(host, {host}, barrier_sync_key_prefix=f"host-{host}")
        options = ocp.CheckpointManagerOptions(
            max_to_keep=1,
            create=False,
            cleanup_tmp_directories=True,
            enable_async_checkpointing=False,
            multiprocessing_options=alone,
        )
        # With OCDBT, orbax cannot read a checkpoint back under a folder such as new[1].
        handler = ocp.PyTreeCheckpointHandler(use_ocdbt=False, multiprocessing_options=alone)
        logging.getLogger("absl").addFilter(_is_news)
        self.folder.mkdir(parents=True, exist_ok=True)
        with ocp.CheckpointManager(self.folder.resolve(), options=options, item_handlers=handler) as manager:
            yield manager


def _is_news(record: logging.LogRecord) -> bool:
    """Drop the warning, which orbax gives at every save without OCDBT, that it has no such files to merge."""
    return "Skipping merge of OCDBT" not in str(record.msg)


def _leaves(held: PyTree) -> Leaves:
    """Return the arrays by position. Orbax refuses empty ones, which hold nothing to restore."""
    return {str(n): np.asarray(leaf) for n, leaf in enumerate(jax.tree.leaves(held)) if leaf.size}


def _forms(leaves: Leaves) -> dict[str, Any]:
    return {name: (leaf.shape, leaf.dtype) for name, leaf in leaves.items()}


def _checked(facts: np.ndarray, leaves: Leaves) -> tuple[Monitor, Leaves]:
    monitor, expected = from_array(facts)
    leaves = jax.tree.map(np.asarray, leaves)
    if checksum(leaves) != expected:
        raise ValueError("the arrays do not match their checksum")
    return Monitor(**MONITOR.read(monitor)), leaves

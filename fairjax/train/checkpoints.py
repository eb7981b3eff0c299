"""Checkpoints of the runs in progress, so that an interrupted sweep carries on where it was."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import numpy as np

from fairjax.model.batch import PyTree
from fairjax.store.codec import MONITOR
from fairjax.system.files import from_array, remove, to_array
from fairjax.system.progress import say
from fairjax.train.monitor import Monitor

SECONDS_BETWEEN_CHECKPOINTS = 45.0

Leaves = list[np.ndarray]
"""Those of a run's state and best parameters."""
Runs = dict[str, tuple[Monitor, Leaves]]


class Checkpoints:
    def __init__(self, folder: Path, is_void: Callable[[str], bool]):
        """Read the folder. `is_void` tells by its key whether a run is finished, or is to start again."""
        self.folder, self.saved_at, self._is_void = folder, time.monotonic(), is_void
        self.read()

    def read(self) -> None:
        """Take the runs that wait for a slot from the latest checkpoint."""
        self.unclaimed: Runs = {}
        # Orbax would delete an unfinished checkpoint in a thread, which races with `save` and `clear`.
        for path in list(self.folder.glob("*")):
            if not path.name.isdigit():
                remove(path)
        if not any(self.folder.glob("*")):
            return
        from fairjax.train.checkpoint_files import read_latest

        try:
            runs = _unpacked(read_latest(self.folder))
            self.unclaimed = {key: run for key, run in runs.items() if not self._is_void(key)}
        except Exception:  # the runs can always be repeated from their seeds
            say("The last checkpoint is damaged, so the runs that were in progress start again.")
            remove(self.folder)

    def is_due(self) -> bool:
        return time.monotonic() - self.saved_at >= SECONDS_BETWEEN_CHECKPOINTS

    def save(self, runs: dict[str, tuple[Monitor, PyTree]]) -> None:
        """Write these runs, and those that still wait. The last checkpoint goes once this one is complete."""
        # Orbax takes a second to import, and most sweeps end before they need it.
        from fairjax.train.checkpoint_files import write_next

        held = {key: (monitor, _leaves(state)) for key, (monitor, state) in runs.items()}
        write_next(self.folder, _packed(self.unclaimed | held))
        self.saved_at = time.monotonic()

    def position(self, key: str, like: PyTree) -> tuple[int, int]:
        """Return the epochs and further steps that a run has behind it."""
        return self.unclaimed[key][0].position if self._holds(key, like) else (0, 0)

    def restore(self, key: str, fresh: PyTree) -> tuple[Monitor, PyTree]:
        """Return a run's progress and state from the checkpoint, or its beginning if it is not in there."""
        if not self._holds(key, fresh):
            self.unclaimed.pop(key, None)
            return Monitor(), fresh
        monitor, leaves = self.unclaimed.pop(key)
        return monitor, jax.tree.unflatten(jax.tree.structure(fresh), leaves)

    def clear(self) -> None:
        """Delete the checkpoint of a complete sweep, unless it holds runs from another sweep."""
        if not self.unclaimed:
            remove(self.folder)

    def _holds(self, key: str, like: PyTree) -> bool:
        """Return whether the checkpoint has the run, in the form that it is trained in now."""
        return key in self.unclaimed and _forms(self.unclaimed[key][1]) == _forms(like)


def _leaves(held: PyTree) -> Leaves:
    return [np.asarray(leaf) for leaf in jax.tree.leaves(held)]


def _forms(tree: PyTree) -> list[Any]:
    return [(leaf.shape, leaf.dtype) for leaf in jax.tree.leaves(tree)]


def _packed(runs: Runs) -> dict[str, np.ndarray]:
    """Return the runs as named arrays. Their types are listed too, since a .npz file forgets bfloat16."""
    facts = {}
    arrays: dict[str, np.ndarray] = {}
    for key, (monitor, leaves) in runs.items():
        facts[key] = MONITOR.write(monitor), [leaf.dtype.name for leaf in leaves]
        arrays |= {f"{key}/{n}": leaf for n, leaf in enumerate(leaves)}
    return arrays | {"facts": to_array(facts)}


def _unpacked(arrays: dict[str, np.ndarray]) -> Runs:
    runs = {}
    for key, (monitor, dtypes) in from_array(arrays["facts"]).items():
        leaves = [arrays[f"{key}/{n}"].view(dtype) for n, dtype in enumerate(dtypes)]
        runs[key] = Monitor(**MONITOR.read(monitor)), leaves
    return runs

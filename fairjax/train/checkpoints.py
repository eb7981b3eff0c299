"""Snapshots of the runs in progress, so that an interrupted sweep carries on where it was."""

import time
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path

import jax
import numpy as np

from fairjax.model.batch import PyTree
from fairjax.system.arrays import storable
from fairjax.system.files import from_array, remove, to_array, write_npz
from fairjax.system.progress import say
from fairjax.train.monitor import Monitor

SECONDS_BETWEEN_CHECKPOINTS = 45.0


class Checkpoints:
    """Numbered snapshots. An old one goes only when a newer one is complete."""

    def __init__(self, folder: Path, is_void: Callable[[str], bool]):
        """`is_void` tells by its key whether a run is finished, or is to start again."""
        self.folder, self.saved_at, self._is_void = folder, time.monotonic(), is_void
        self.read()

    def read(self) -> None:
        self.unclaimed: dict[str, np.ndarray] = {}
        if numbers := self._numbers():
            try:
                with np.load(self._path(max(numbers))) as arrays:
                    self.unclaimed = {
                        name: arrays[name] for name in arrays if not self._is_void(name.split("-")[0])
                    }
            except Exception:  # the runs can always be repeated from their seeds
                say("The last checkpoint is damaged, so the runs that were in progress start again.")

    def _numbers(self) -> list[int]:
        return [int(path.stem) for path in self.folder.glob("*.npz") if path.stem.isdigit()]

    def _path(self, number: int) -> Path:
        return self.folder / f"{number}.npz"

    def is_due(self) -> bool:
        return time.monotonic() - self.saved_at >= SECONDS_BETWEEN_CHECKPOINTS

    def save(self, runs: dict[str, tuple[Monitor, PyTree]]) -> None:
        arrays = dict(self.unclaimed)
        for key, (monitor, held) in runs.items():
            arrays[f"{key}-monitor"] = to_array(asdict(monitor))
            arrays |= {f"{key}-{i}": storable(leaf) for i, leaf in enumerate(jax.tree.leaves(held))}
        older = self._numbers()
        write_npz(self._path(max(older, default=0) + 1), arrays)
        for number in older:
            remove(self._path(number))
        self.saved_at = time.monotonic()

    def _holds(self, key: str, like: PyTree) -> bool:
        """Whether the last snapshot has the run, in the form that this version trains it in."""
        if f"{key}-monitor" not in self.unclaimed:
            return False
        shapes = [leaf.shape for leaf in jax.tree.leaves(like)]
        saved = [self.unclaimed.get(f"{key}-{i}") for i in range(len(shapes) + 1)]
        return [None if array is None else array.shape for array in saved] == [*shapes, None]

    def _monitor(self, key: str, like: PyTree) -> Monitor:
        return (
            Monitor(**from_array(self.unclaimed[f"{key}-monitor"])) if self._holds(key, like) else Monitor()
        )

    def position(self, key: str, like: PyTree) -> tuple[int, int]:
        """The epochs and further steps that a run has behind it."""
        return self._monitor(key, like).position

    def restore(self, key: str, fresh: PyTree) -> tuple[Monitor, PyTree]:
        """A run's progress and state from the last snapshot, or its beginning if it is not in there."""
        monitor, (leaves, form) = self._monitor(key, fresh), jax.tree.flatten(fresh)
        if self._holds(key, fresh):
            leaves = [self.unclaimed[f"{key}-{i}"].astype(leaf.dtype) for i, leaf in enumerate(leaves)]
        self.unclaimed = {name: one for name, one in self.unclaimed.items() if not name.startswith(f"{key}-")}
        return monitor, jax.tree.unflatten(form, leaves)

    def clear(self) -> None:
        """Once a sweep is complete. Snapshots of runs that it did not include are kept."""
        if not self.unclaimed:
            remove(self.folder)

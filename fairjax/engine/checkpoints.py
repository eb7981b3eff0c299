"""Snapshots of the runs in progress, so that an interrupted sweep carries on where it was."""

import time
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path

import jax
import numpy as np

from fairjax.core.batch import PyTree
from fairjax.engine.monitor import Monitor
from fairjax.system.arrays import storable
from fairjax.system.files import from_array, remove, to_array, write_npz
from fairjax.system.progress import say

SECONDS_BETWEEN_CHECKPOINTS = 45.0


class Checkpoints:
    """Numbered snapshots. An old one goes only when a newer one is complete."""

    def __init__(self, folder: Path, is_void: Callable[[str], bool]):
        """`is_void` tells by its key whether a run is finished, or is to start again."""
        self.folder, self.saved_at = folder, time.monotonic()
        self.unclaimed: dict[str, np.ndarray] = {}
        if numbers := self._numbers():
            try:
                with np.load(self._path(max(numbers))) as arrays:
                    self.unclaimed = {
                        name: arrays[name] for name in arrays if not is_void(name.split("-")[0])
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

    def restore(self, key: str, fresh: PyTree) -> tuple[Monitor, PyTree]:
        """A run's progress and state from the last snapshot, or its beginning if it is not in there."""
        names = [name for name in self.unclaimed if name.startswith(f"{key}-")]
        own = {name.removeprefix(f"{key}-"): self.unclaimed.pop(name) for name in names}
        leaves, structure = jax.tree.flatten(fresh)
        if {str(i): leaf.shape for i, leaf in enumerate(leaves)} != {
            name: array.shape for name, array in own.items() if name != "monitor"
        }:
            return Monitor(), fresh
        restored = [own[str(i)].astype(leaf.dtype) for i, leaf in enumerate(leaves)]
        return Monitor(**from_array(own["monitor"])), jax.tree.unflatten(structure, restored)

    def clear(self) -> None:
        """Once a sweep is complete. Snapshots of runs that it did not include are kept."""
        if not self.unclaimed:
            remove(self.folder)

"""Each epoch's batches, shuffled once for all runs that share them, and before they are needed."""

from collections.abc import Hashable
from concurrent.futures import Executor, Future

import numpy as np

from fairjax.core.batch import Rows
from fairjax.engine.runs import Run

MOST_ROWS_KEPT = 50_000_000


class Orders:
    def __init__(self, threads: Executor):
        self._threads = threads
        self._kept: dict[Hashable, Future[np.ndarray]] = {}

    def of(self, run: Run, rows: Rows, epoch: int) -> np.ndarray:
        now = self.prepare(run, rows, epoch)
        self.prepare(run, rows, epoch + 1)
        return now.result()

    def prepare(self, run: Run, rows: Rows, epoch: int) -> Future[np.ndarray]:
        key = run.stream, epoch
        self._kept[key] = order = self._kept.pop(key, None) or self._threads.submit(run.batches, rows, epoch)
        while len(self._kept) > max(MOST_ROWS_KEPT // len(rows), 2):
            del self._kept[next(iter(self._kept))]  # the one that was asked for longest ago
        return order

"""How many steps a device takes before it reports to the host, and in which calls."""

import math
from typing import NamedTuple

import numpy as np

from fairjax.engine.epochs import longest
from fairjax.engine.runs import Run
from fairjax.system import hardware

SECONDS_PER_BLOCK = 10
MOST_STEPS = 2048


class Call(NamedTuple):
    """The arguments of one `train_block`."""

    order: np.ndarray
    """[lanes, steps, rows]."""
    n_steps: int | None = None
    tokens: int | None = None


class Blocks:
    """On an accelerator a block's length is compiled in, and is a whole epoch unless that is very long.

    A CPU loses nothing by a traced length. Its blocks follow the clock, and all share one program. Under
    fine-tuning they follow the clock everywhere, and each step is a call, since it has a length of its own.
    """

    def __init__(self, run: Run):
        self.steps, self._fold, size = run.steps_per_epoch, run.fold, run.blueprint.batch_size
        self._tunes, self._trims = bool(run.blueprint.network.tuning), run.blueprint.keeps_batches
        self._is_fixed = hardware.is_accelerator() and not self._tunes
        # Room for all training rows, so that down-sampled runs share the program too.
        self._room = max(math.ceil(len(run.fold.split.train) / size), self.steps)
        self.length = math.ceil(self.steps / math.ceil(self.steps / MOST_STEPS)) if self._is_fixed else 4

    def calls(self, order: np.ndarray) -> list[Call]:
        """For a block's batches, [lanes, steps, rows]."""
        if self._tunes:
            steps = np.split(order, order.shape[1], axis=1)
            return [
                Call(one, None, int(longest(self._fold, one).max()) if self._trims else None) for one in steps
            ]
        if self._is_fixed:
            return [Call(order)]
        spare = [(0, 0), (0, self._room - order.shape[1]), (0, 0)]
        return [Call(np.pad(order, spare, constant_values=-1), order.shape[1])]

    def usual(self, epoch: np.ndarray) -> list[Call]:
        """Those of an epoch that is not resumed."""
        blocks = (
            np.split(epoch, range(self.length, self.steps, self.length), axis=1)
            if self._is_fixed
            else [epoch]
        )
        return [call for block in blocks for call in self.calls(block)]

    def took(self, n_steps: int, seconds: float) -> None:
        if not self._is_fixed:
            self.length = max(1, int(SECONDS_PER_BLOCK * n_steps / seconds))

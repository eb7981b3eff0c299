"""How many steps a device takes before it reports to the host."""

import math

import numpy as np

from fairjax.engine.runs import Run
from fairjax.system import hardware

SECONDS_PER_BLOCK = 10
MOST_STEPS, MOST_TUNING_STEPS = 2048, 64


class Blocks:
    """On an accelerator a block's length is compiled in, and is a whole epoch unless that is very long.

    A CPU loses nothing by a traced length. Its blocks follow the clock, and all share one program.
    """

    def __init__(self, run: Run):
        self.steps, self._size = run.steps_per_epoch, run.blueprint.batch_size
        self._is_fixed = hardware.is_accelerator()
        # Room for all training rows, so that down-sampled runs share the program too.
        self._room = max(math.ceil(len(run.fold.split.train) / self._size), self.steps)
        most = MOST_TUNING_STEPS if run.blueprint.network.tuning else MOST_STEPS
        self.length = math.ceil(self.steps / math.ceil(self.steps / most)) if self._is_fixed else 4

    @property
    def usual(self) -> set[int]:
        """The lengths in an epoch that is not resumed."""
        return {self.length, self.steps % self.length or self.length}

    def empty(self, n_steps: int, lanes: int) -> tuple[int | None, np.ndarray]:
        """The arguments of `train_block`, with padding in place of the rows."""
        order = np.full((lanes, n_steps if self._is_fixed else self._room, self._size), -1, np.int32)
        return None if self._is_fixed else n_steps, order

    def took(self, n_steps: int, seconds: float) -> None:
        if not self._is_fixed:
            self.length = max(1, int(SECONDS_PER_BLOCK * n_steps / seconds))

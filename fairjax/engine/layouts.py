"""How many runs to stack on a device, and in which shape."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import jax

from fairjax.core.chunks import rows_per_chunk
from fairjax.engine.runs import Run
from fairjax.engine.state import State
from fairjax.system import hardware

MOST_SLOTS_PER_DEVICE = 128
# In runs: what it costs a lane to gather its batch, and a round to launch its kernels.
LANE_COST, ROUND_COST = 0.7, 2


@dataclass(frozen=True)
class Layout:
    """Slots in lanes. The runs of a lane take the same batches, so their rows are gathered once."""

    devices: int
    lanes_per_device: int
    seats: int

    @property
    def lanes(self) -> int:
        return self.devices * self.lanes_per_device

    @property
    def per_device(self) -> int:
        return self.lanes_per_device * self.seats


def lay_out(streams: Sequence[object], devices: int, most_per_device: int) -> Layout:
    """The cheapest layout for runs with these streams of batches, in rounds of equal size."""
    sizes = Counter(streams).values()

    def with_seats(seats: int) -> tuple[float, int, Layout]:
        needed = math.ceil(sum(math.ceil(size / seats) for size in sizes) / devices)
        rounds = math.ceil(needed / (most_per_device // seats))
        lanes = math.ceil(needed / rounds)
        return rounds * (ROUND_COST + lanes * (LANE_COST + seats)), seats, Layout(devices, lanes, seats)

    return min(map(with_seats, range(1, min(max(sizes), most_per_device) + 1)))[2]


def fitting_slots(run: Run, state: State) -> int:
    """One on a CPU, where stacking gains nothing. Elsewhere, what fits in half the free memory."""
    if not hardware.is_accelerator():
        return 1
    free = hardware.free_device_bytes()
    return min(max(free // 2 // _bytes_per_run(run, state), 1), MOST_SLOTS_PER_DEVICE)


def _bytes_per_run(run: Run, state: State) -> int:
    """A generous estimate: the state, its gradient and best weights, and a step's activations."""
    blueprint, network = run.blueprint, run.blueprint.network
    floats_per_row = 2 * network.n_inputs + 8 * max(network.depth * network.width, network.hidden) * (
        1 + network.n_groups
    )
    if tuning := network.tuning:
        config, tokens = tuning.config, run.fold.x.shape[1]
        per_token = 12 * config.width + 3 * config.inner_width + 3 * config.heads * tokens
        floats_per_row += 2 * (tuning.trained_layers + 1) * tokens * per_token
    activations = floats_per_row * max(blueprint.batch_size, rows_per_chunk(network))
    if any(method.uses_epochs for method in blueprint.traced_methods):
        activations += 3 * network.hidden * len(run.fold.x)
    return 2 * sum(leaf.nbytes for leaf in jax.tree.leaves(state)) + 4 * activations

"""Several hosts on one result folder. Each trains whole runs, so they exchange nothing but files."""

import itertools
import json
import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

import jax

from fairjax.system.errors import InputError

T = TypeVar("T")

SECONDS_BETWEEN_LOOKS = 0.1

_meeting, _barriers = 0, itertools.count()


class OtherHostError(InputError):
    pass


def connect() -> None:
    """Join the other processes: those of SLURM, Open MPI or a TPU pod, or as the environment says."""
    jax.config.update("jax_cpu_collectives_implementation", None)
    try:
        if "JAX_PROCESS_ID" in os.environ:
            jax.distributed.initialize(
                num_processes=int(os.environ.get("JAX_NUM_PROCESSES", "")),
                process_id=int(os.environ["JAX_PROCESS_ID"]),
                cluster_detection_method="deactivate",
            )
        else:
            jax.distributed.initialize()
    except ValueError as error:
        raise InputError(
            "--distributed found no cluster. Start the command with srun or mpirun, or set "
            f"JAX_COORDINATOR_ADDRESS, JAX_NUM_PROCESSES and JAX_PROCESS_ID ({error})"
        ) from error


def is_leader() -> bool:
    """Return whether this is the first process, which writes everything but the others' runs."""
    return jax.process_index() == 0


def is_alone() -> bool:
    return jax.process_count() == 1


def deal(costs: Sequence[float], devices: Sequence[int]) -> list[int]:
    """Assign a host to each cost: the dearest first, each to the host that would finish it soonest."""
    loads, hosts = [0.0] * len(devices), [0] * len(costs)
    for item in sorted(range(len(costs)), key=lambda item: -costs[item]):
        hosts[item] = min(range(len(devices)), key=lambda host: (loads[host] + costs[item]) / devices[host])
        loads[hosts[item]] += costs[item]
    return hosts


def local_share(items: Sequence[T], cost: Callable[[T], float]) -> Sequence[T]:
    if is_alone():
        return items
    devices = [len(jax.local_devices(host)) for host in range(jax.process_count())]
    hosts = deal(list(map(cost, items)), devices)
    return [item for item, host in zip(items, hosts, strict=True) if host == jax.process_index()]


def _client() -> Any:
    from jax._src.distributed import global_state  # JAX has no public way to its store of keys

    if global_state.client is None:  # a TPU pod has several processes even if they were never connected
        raise InputError(
            f"This is one of {jax.process_count()} hosts, as on a TPU pod, and they are not connected. Pass "
            "--distributed on each, or call jax.distributed.initialize() first."
        )
    return global_state.client


def gathered(value: T) -> list[T]:
    """Return every host's value, which JSON must be able to hold, once all have come this far.

    It stops if a host has failed. One that dies is noticed by JAX's heartbeat.
    """
    if is_alone():
        return [value]
    barrier = f"fairjax/{_meeting}/barrier-{next(_barriers)}/"
    _client().key_value_set(f"{barrier}{jax.process_index()}", json.dumps(value))
    while len(arrived := _client().key_value_dir_get(barrier)) < jax.process_count():
        for _, message in _client().key_value_dir_get(f"fairjax/{_meeting}/failed/"):
            raise OtherHostError(message)
        time.sleep(SECONDS_BETWEEN_LOOKS)
    return [json.loads(one) for _, one in sorted(arrived)]


def wait_for_all() -> None:
    gathered(None)


def check_same_data(fingerprint: str) -> None:
    """Wait for all hosts. A run's key holds the fingerprint, so hosts that differ could share no run."""
    if len(set(gathered(fingerprint))) > 1:
        raise InputError(
            "The hosts have different data: their rows, columns, splits or encoders differ. Give each the "
            "same files and flags, and pin the encoder with NAME@REVISION."
        )


@contextmanager
def together() -> Iterator[None]:
    """Mark work that all hosts do. If one fails, the others stop at their next barrier, and say why."""
    global _meeting, _barriers
    _meeting, _barriers = _meeting + 1, itertools.count()
    client = None if is_alone() else _client()
    try:
        yield
    except BaseException as error:
        if client is not None and not isinstance(error, OtherHostError):
            message = f"Host {jax.process_index()} stopped: {str(error) or type(error).__name__}"
            client.key_value_set(f"fairjax/{_meeting}/failed/{jax.process_index()}", message)
        raise

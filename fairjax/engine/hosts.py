"""Several hosts on one result folder. Each trains whole runs, so they exchange nothing but files."""

import itertools
import os
from collections.abc import Sequence
from typing import TypeVar

import jax

from fairjax.system.errors import InputError

T = TypeVar("T")

# A host that dies is noticed through JAX's heartbeat, so a barrier may wait as long as training takes.
BARRIER_MILLISECONDS = 24 * 24 * 3600 * 1000

_barriers = itertools.count()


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
    """The first process writes everything but the others' runs."""
    return jax.process_index() == 0


def is_alone() -> bool:
    return jax.process_count() == 1


def own_share(items: Sequence[T]) -> Sequence[T]:
    return items[jax.process_index() :: jax.process_count()]


def wait_for_all() -> None:
    if not is_alone():
        from orbax.checkpoint import multihost

        multihost.get_barrier_sync_fn()(key=f"fairjax-{next(_barriers)}", timeout_ms=BARRIER_MILLISECONDS)

"""What the devices of this host can do."""

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext, suppress
from functools import cache
from pathlib import Path
from typing import Any

import jax
import psutil

CGROUPS, MEMBERSHIPS, CPU = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup"), Path("/proc/cpuinfo")
DEVICE_FILES = Path("/dev")
# By the controller in /proc/self/cgroup, for versions 2 and 1: the file of the limit, and the memory in use.
MEMORY_FILES = {"": ("memory.max", "anon"), "memory": ("memory.limit_in_bytes", "total_rss")}


def is_accelerator() -> bool:
    """Return whether JAX runs on a GPU or TPU, which has separate memory and stalls on host calls."""
    return jax.default_backend() != "cpu"


def device_name() -> str:
    """Return what this host computes on, such as `cpu` or `4 × NVIDIA H100 80GB HBM3`."""
    first, *others = jax.local_devices()
    return f"{1 + len(others)} × {first.device_kind}" if others else first.device_kind


def has_unused_gpu() -> bool:
    """Return whether there is an NVIDIA card that JAX does not use, though the user has not hidden it."""
    is_hidden = os.environ.get("JAX_PLATFORMS") or os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
    return not (is_hidden or is_accelerator()) and any(DEVICE_FILES.glob("nvidia[0-9]*"))


def on_host() -> AbstractContextManager[Any]:
    """Return a context that runs on the CPU, for initialisers, which take a GPU seconds to compile."""
    try:
        return jax.default_device(jax.local_devices(backend="cpu")[0]) if is_accelerator() else nullcontext()
    except RuntimeError:  # JAX_PLATFORMS leaves the CPU out
        return nullcontext()


def free_host_bytes() -> int:
    return max(min([psutil.virtual_memory().available, *_free_in_cgroups()]), 0)


def _free_in_cgroups() -> Iterator[int]:
    """Yield the free bytes under each cgroup limit: a container's on the root, SLURM's further down."""
    for line in MEMBERSHIPS.read_text().splitlines() if MEMBERSHIPS.exists() else ():
        _, controller, path = line.split(":", 2)
        if controller not in MEMORY_FILES:
            continue
        (limit, in_use), cgroup = MEMORY_FILES[controller], Path(path.lstrip("/"))
        for folder in (CGROUPS / controller / one for one in (cgroup, *cgroup.parents)):
            with suppress(OSError, ValueError, KeyError):  # this cgroup is not mounted, or has no limit
                used = dict(row.split() for row in (folder / "memory.stat").read_text().splitlines())
                yield int((folder / limit).read_text()) - int(used[in_use])


def free_device_bytes() -> int:
    """Return the free bytes on the fullest device. CPU devices share the host's memory."""
    stats = [device.memory_stats() or {} for device in jax.local_devices()]
    if not all(one.get("bytes_limit") for one in stats):
        return free_host_bytes() // len(stats)
    return min(one["bytes_limit"] - one["bytes_in_use"] for one in stats)


def has_room(size: int) -> bool:
    """Return whether a device can hold `size` bytes of data, and leave as much again for the runs."""
    return size <= free_device_bytes() // 2


def is_out_of_memory(error: Any) -> bool:
    return isinstance(error, jax.errors.JaxRuntimeError | ValueError) and "RESOURCE_EXHAUSTED" in str(error)


@cache
def has_bfloat16() -> bool:
    """Return whether matrix products are faster in bfloat16 than in float32 on this host."""
    device = jax.local_devices()[0]
    if device.platform == "cpu":
        return CPU.exists() and not {"avx512_bf16", "amx_bf16"}.isdisjoint(CPU.read_text().split())
    capability = str(getattr(device, "compute_capability", ""))  # NVIDIA's is a number, such as 9.0
    return device.platform == "tpu" or (capability.replace(".", "").isdigit() and float(capability) >= 8)

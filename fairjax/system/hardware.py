"""What the devices of this host can do."""

from contextlib import AbstractContextManager, nullcontext, suppress
from functools import cache
from pathlib import Path
from typing import Any

import jax
import psutil

CONTAINER, CPU = Path("/sys/fs/cgroup"), Path("/proc/cpuinfo")


def is_accelerator() -> bool:
    """Whether the device has a memory of its own, and waits whenever it must hear from the host."""
    return jax.default_backend() != "cpu"


def on_host() -> AbstractContextManager[Any]:
    """For drawing first weights, whose program takes a GPU seconds to compile."""
    try:
        return jax.default_device(jax.local_devices(backend="cpu")[0]) if is_accelerator() else nullcontext()
    except RuntimeError:  # JAX_PLATFORMS leaves the CPU out
        return nullcontext()


def free_host_bytes() -> int:
    free = psutil.virtual_memory().available
    with suppress(OSError, ValueError, KeyError):  # no container, or one without a limit
        used = dict(line.split() for line in (CONTAINER / "memory.stat").read_text().splitlines())
        free = min(free, int((CONTAINER / "memory.max").read_text()) - int(used["anon"]))
    return free


def free_device_bytes() -> int:
    """On the fullest device. A CPU has the host's memory."""
    stats = [device.memory_stats() or {} for device in jax.local_devices()]
    if not all(one.get("bytes_limit") for one in stats):
        return free_host_bytes() // len(stats)
    return min(one["bytes_limit"] - one["bytes_in_use"] for one in stats)


def has_room(size: int) -> bool:
    """Whether a device can hold so many bytes of data, and leave as much for the runs."""
    return size <= free_device_bytes() // 2


def is_out_of_memory(error: Any) -> bool:
    return isinstance(error, jax.errors.JaxRuntimeError | ValueError) and "RESOURCE_EXHAUSTED" in str(error)


@cache
def has_bfloat16() -> bool:
    """Whether products in bfloat16 are faster here than in float32."""
    device = jax.local_devices()[0]
    if device.platform == "cpu":
        return CPU.exists() and not {"avx512_bf16", "amx_bf16"}.isdisjoint(CPU.read_text().split())
    capability = str(getattr(device, "compute_capability", ""))  # NVIDIA's is a number, such as 9.0
    return device.platform == "tpu" or (capability.replace(".", "").isdigit() and float(capability) >= 8)

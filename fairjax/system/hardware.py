"""What the devices of this host can do."""

from typing import Any

import jax


def is_accelerator() -> bool:
    """Whether the device has a memory of its own, and waits whenever it must hear from the host."""
    return jax.default_backend() != "cpu"


def free_device_bytes() -> int | None:
    """On the fullest device. None for a CPU, which has the host's memory."""
    stats = [device.memory_stats() for device in jax.local_devices()]
    return min(one["bytes_limit"] - one["bytes_in_use"] for one in stats) if all(stats) else None


def is_out_of_memory(error: Any) -> bool:
    return isinstance(error, jax.errors.JaxRuntimeError | ValueError) and "RESOURCE_EXHAUSTED" in str(error)

"""Between NumPy on the host and JAX on the device."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np


def namespace(*values: Any) -> Any:
    """`jax.numpy` if any value is a JAX array, and otherwise NumPy. One formula then serves both."""
    return jnp if any(isinstance(value, jax.Array) for value in values) else np


def storable(value: Any) -> np.ndarray:
    """NumPy's files know no bfloat16 or float8. float32 holds each of their values exactly."""
    array = np.asarray(value)
    return array.astype(np.float32) if array.dtype.kind == "V" else array

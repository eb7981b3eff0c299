"""Helpers for code that takes both NumPy and JAX arrays."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np


def namespace(*values: Any) -> Any:
    """Return `jax.numpy` if any value is a JAX array, or else NumPy, so that one formula serves both."""
    return jnp if any(isinstance(value, jax.Array) for value in values) else np


def storable(value: Any) -> np.ndarray:
    """Return an array that NumPy can save. bfloat16 and float8 become float32, which is exact."""
    array = np.asarray(value)
    return array.astype(np.float32) if array.dtype.kind == "V" else array

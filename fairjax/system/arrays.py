"""Helpers for code that takes both NumPy and JAX arrays. With NumPy's alone, they do not import JAX."""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import special


def namespace(*values: Any) -> Any:
    """Return `jax.numpy` if any value is a JAX array, or else NumPy, so that one formula serves both."""
    jax = sys.modules.get("jax")
    return jax.numpy if jax and any(isinstance(value, jax.Array) for value in values) else np


def mapped(function: Callable[[Any], tuple[Any, ...]], array: Any) -> tuple[Any, ...]:
    """Apply a function along an array's first axis, and stack each of its results."""
    if namespace(array) is np:
        return tuple(map(np.stack, zip(*map(function, array), strict=True)))
    return sys.modules["jax"].vmap(function)(array)


def sums_by(codes: Any, values: Any, length: int) -> Any:
    """Return the sum of the values with each code from 0 to `length` - 1."""
    xp = namespace(codes, values)
    return np.bincount(codes, values, length) if xp is np else xp.bincount(codes, values, length=length)


def log_softmax(logits: Any, axis: int) -> Any:
    return (special if namespace(logits) is np else sys.modules["jax"].nn).log_softmax(logits, axis=axis)


def storable(value: Any) -> np.ndarray:
    """Return an array that NumPy can save. bfloat16 and float8 become float32, which is exact."""
    array = np.asarray(value)
    return array.astype(np.float32) if array.dtype.kind == "V" else array

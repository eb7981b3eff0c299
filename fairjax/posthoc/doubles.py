"""Formulas in float64, computed where the rows are: by NumPy on the host, or compiled on a GPU."""

from collections.abc import Callable
from functools import cache
from typing import Any

import jax

from fairjax.system.compiled import brief_jit

_compiled = cache(brief_jit)


def has_doubles() -> bool:
    """Return whether to compile float64 formulas. A CPU gains nothing by it, and a TPU lacks the type."""
    return jax.default_backend() == "gpu"


def near(arrays: Any) -> Any:
    """Move arrays that a formula reads many times to where it runs."""
    with jax.enable_x64(True):
        return jax.device_put(arrays) if has_doubles() else arrays


def in_float64(formula: Callable[..., Any], *arrays: Any) -> Any:
    """Evaluate a formula in float64, and return the result on the host."""
    if not has_doubles():
        return formula(*jax.device_get(arrays))
    with jax.enable_x64(True):
        return jax.device_get(_compiled(formula)(*arrays))

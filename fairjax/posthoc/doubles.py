"""Formulas in float64, computed where the rows are: by NumPy on the host, or compiled on a GPU."""

from collections.abc import Callable
from functools import cache
from typing import Any

import jax

from fairjax.system.compiled import brief_jit

_compiled = cache(brief_jit)


def has_doubles() -> bool:
    """A CPU gains nothing by compiling them, and a TPU lacks them."""
    return jax.default_backend() == "gpu"


def near(arrays: Any) -> Any:
    """For arrays that a formula reads many times."""
    with jax.enable_x64(True):
        return jax.device_put(arrays) if has_doubles() else arrays


def in_float64(formula: Callable[..., Any], *arrays: Any) -> Any:
    """The result is on the host."""
    if not has_doubles():
        return formula(*jax.device_get(arrays))
    with jax.enable_x64(True):
        return jax.device_get(_compiled(formula)(*arrays))

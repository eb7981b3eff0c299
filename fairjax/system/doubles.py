"""Formulas in float64, which NumPy computes on the host, or which a GPU compiles if the arrays are large.

The metrics use them too, so nothing here imports JAX unless the program has already.
"""

import sys
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

# In elements. NumPy is done with fewer before a GPU has compiled the formula.
LARGE = 2**16


def is_compiled(*arrays: Any) -> bool:
    """Return whether a formula on these is compiled. A CPU gains nothing by it, and a TPU lacks float64."""
    jax = sys.modules.get("jax")
    if jax is None or sum(map(np.size, jax.tree.leaves(arrays))) < LARGE:
        return False
    return jax.default_backend() == "gpu"


def power_of_two(size: int) -> int:
    """Return the size to pad to, so that calls share a compiled program."""
    return 2 ** int(size - 1).bit_length()


def near(arrays: Any) -> Any:
    """Move arrays that a formula reads many times to where it runs."""
    if not is_compiled(arrays):
        return arrays
    import jax

    with jax.enable_x64(True):
        return jax.device_put(arrays)


def in_float64(formula: Callable[..., Any], *arrays: Any) -> Any:
    """Evaluate a formula with float64 at hand, and return the result on the host."""
    if not is_compiled(arrays):
        return formula(*(one if isinstance(one, tuple) else np.asarray(one) for one in arrays))
    import jax

    with jax.enable_x64(True):
        return jax.device_get(_jitted(formula)(*arrays))


@cache
def _jitted(formula: Callable[..., Any]) -> Any:
    from fairjax.system.compiled import brief_jit

    return brief_jit(formula)

"""Compiling less: keeping programs on disk for the next process, and not tuning the brief ones."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import jax
from jax.experimental.compilation_cache import compilation_cache

from fairjax.system.files import cache_folder

# For a GPU, XLA times many kernels for each product. That takes seconds, and most programs run for less.
UNTUNED = {"xla_gpu_enable_triton_gemm": False, "xla_gpu_autotune_level": 0}
TUNED: dict[str, Any] = {"xla_gpu_enable_triton_gemm": False}
brief_jit: Any = partial(jax.jit, compiler_options=UNTUNED)
"""Such a program cannot be called inside another."""


@contextmanager
def keeping_programs() -> Iterator[None]:
    """A cache that the user has set up stays in charge. Without one, JAX is left as it was found."""
    if jax.config.values["jax_compilation_cache_dir"] is not None:
        yield
        return
    ours = {
        "jax_compilation_cache_dir": str(cache_folder("compiled")),
        "jax_persistent_cache_min_compile_time_secs": 0,
    }
    before = {name: jax.config.values[name] for name in ours}
    _configure(ours)
    try:
        yield
    finally:
        _configure(before)


def _configure(settings: dict[str, Any]) -> None:
    for name, value in settings.items():
        jax.config.update(name, value)
    compilation_cache.reset_cache()

"""Compiled programs: keeping them on disk for the next process, and tracing edited code again.

JAX finds a compiled function by the function's identity, and does not see that a global which it reads
has changed. That goes for every jitted helper inside a user's code too. Under another revision, all of
them are traced again.
"""

import gc
import os
import stat
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import filelock
import jax
from jax._src.compilation_cache import decompress_executable  # JAX has no public way to read an entry
from jax.experimental.compilation_cache import compilation_cache

from fairjax.system.files import cache_folder

# For a GPU, XLA times many kernels for each product. That takes seconds, and most programs run for less.
UNTUNED = {"xla_gpu_enable_triton_gemm": False, "xla_gpu_autotune_level": 0}
TUNED: dict[str, Any] = {"xla_gpu_enable_triton_gemm": False}
brief_jit: Any = partial(jax.jit, compiler_options=UNTUNED)
"""`jax.jit` without autotuning. Such a function cannot be called inside another jitted one."""
# A CPU's compiler takes a sixth of the time without its optimisations. Newer JAX has only one emitter.
UNOPTIMISED = UNTUNED | {"xla_backend_optimization_level": 0}
UNOPTIMISED |= {"xla_cpu_use_fusion_emitters": False} if jax.__version_info__ < (0, 11) else {}
setup_jit: Any = partial(jax.jit, compiler_options=UNOPTIMISED)
"""`brief_jit` for what runs once for each run, and so for less time than optimising it would take."""
LARGEST_CACHE = 2**28


@contextmanager
def keeping_programs() -> Iterator[None]:
    """Cache compiled programs on disk within the block, unless the user has configured a cache."""
    users_cache = jax.config.values["jax_compilation_cache_dir"]
    if users_cache is not None or not _is_ours_alone(folder := cache_folder("compiled")):
        yield
        return
    with suppress(OSError):  # another process holds the lock, or the disk is full
        _drop_truncated(folder)
    users_cap = jax.config.values["jax_compilation_cache_max_size"]
    ours = {
        "jax_compilation_cache_dir": str(folder),
        "jax_compilation_cache_max_size": LARGEST_CACHE if users_cap < 0 else users_cap,
        "jax_persistent_cache_min_compile_time_secs": 0,
    }
    before = {name: jax.config.values[name] for name in ours}
    _configure(ours)
    try:
        yield
    finally:
        _configure(before)


@contextmanager
def collecting_seldom() -> Iterator[None]:
    """Make Python's full searches for cycles rarer. Tracing sets off many, and each takes 0.1 s or more."""
    young, middle, old = gc.get_threshold()
    gc.set_threshold(young, middle, max(old, 100))
    try:
        yield
    finally:
        gc.set_threshold(young, middle, old)


def _is_ours_alone(folder: Path) -> bool:
    """Return whether only this user can write to the folder. Its entries run as machine code."""
    if not os.access(folder, os.W_OK):
        return False
    found = folder.stat()
    is_shared = found.st_mode & (stat.S_IWGRP | stat.S_IWOTH)
    return os.name == "nt" or (found.st_uid == os.geteuid() and not is_shared)


def _drop_truncated(folder: Path) -> None:
    """Delete the entries that a kill or a full disk has cut short, which JAX never replaces."""
    checked = folder / ".checked"
    with filelock.FileLock(folder / ".lockfile", timeout=1):  # which JAX holds while it writes
        since = checked.stat().st_mtime if checked.exists() else 0
        for entry in folder.glob("*-cache"):
            if entry.stat().st_mtime < since:
                continue
            try:
                decompress_executable(entry.read_bytes())
            except Exception:  # each decompressor raises different errors
                entry.unlink()
            else:  # JAX adds nothing to a capped cache in which an entry lacks its time of last use
                entry.with_name(entry.name.removesuffix("cache") + "atime").touch()
        checked.touch()


def _configure(settings: dict[str, Any]) -> None:
    for name, value in settings.items():
        jax.config.update(name, value)
    compilation_cache.reset_cache()


under_revision = jax.make_user_context(None)


def is_eager() -> bool:
    """Return whether the user has turned `jit` off, as with `jax.disable_jit`."""
    return bool(jax.config.jax_disable_jit)  # type: ignore[attr-defined]


def new_revision() -> str:
    return uuid.uuid4().hex

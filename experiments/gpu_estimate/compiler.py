"""Compiling for an H100 whatever fairjax compiles for this machine's CPU."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, update_wrapper
from typing import Any
from unittest import mock

import flax.linen  # noqa: F401  # other libraries are imported first, and keep the real jax.jit
import jax
import numpy as np
import optax  # noqa: F401
from jax.experimental import topologies

# The card as XLA's GpuTargetConfigProto describes it.
LIMITS = {
    "core_count": 132,
    "fpus_per_core": 128,
    "clock_rate_ghz": 1.98,
    "device_memory_size": 84_942_979_072,
    "memory_bandwidth": 3_352_320_000_000,
    "l2_cache_size": 50 * 2**20,
    "shared_memory_per_core": 228 * 2**10,
    "shared_memory_per_block": 48 * 2**10,
    "shared_memory_per_block_optin": 227 * 2**10,
    "registers_per_core_limit": 2**16,
    "registers_per_block_limit": 2**16,
    "threads_per_warp": 32,
    "threads_per_block_limit": 1024,
    "threads_per_core_limit": 2048,
    "block_dim_limit_x": 2**31 - 1,
    "block_dim_limit_y": 2**16 - 1,
    "block_dim_limit_z": 2**16 - 1,
    "cuda_compute_capability": "{ major: 9 feature_extension: ACCELERATED_FEATURES }",
}
Watcher = Callable[[str, jax.stages.Compiled], None]
_jit = jax.jit


@cache
def _h100() -> jax.sharding.Sharding:
    jax.devices()  # JAX looks for plugins when it first lists its devices
    device = " ".join(f"{name}: {value}" for name, value in LIMITS.items())
    config = (
        f'gpu_device_info {{ {device} }} platform_name: "CUDA" dnn_version_info {{ major: 9 minor: 10 }} '
        'device_description_str: "NVIDIA H100 80GB HBM3"'
    )
    topology = topologies.get_topology_desc(platform="cuda", target_config=config, topology="1x1x1")
    return jax.sharding.SingleDeviceSharding(topology.devices[0])


class _Twice:
    """A jitted function, which is also compiled for the H100 at each new set of shapes."""

    wanted: Callable[[str], bool] = staticmethod(lambda name: False)
    watcher: Watcher

    def __init__(self, function: Callable[..., Any], **options: Any):
        self._here, self._seen = _jit(function, **options), set()
        # Autotuning would need the card itself.
        untuned = (options.get("compiler_options") or {}) | {"xla_gpu_autotune_level": 0}
        self._there = _jit(function, **options | {"compiler_options": untuned})
        update_wrapper(self, function, updated=())  # `vmap` passes on the attributes of an inner stand-in

    def __getattr__(self, name: str) -> Any:
        return getattr(self._here, name)

    def __call__(self, *arguments: Any, **named: Any) -> Any:
        self._compile(arguments, named)
        return self._here(*arguments, **named)

    def lower(self, *arguments: Any) -> Any:
        self._compile(arguments, {})
        return self._here.lower(*arguments)

    def _compile(self, arguments: tuple[Any, ...], named: dict[str, Any]) -> None:
        name, (leaves, form) = self._here.__name__, jax.tree.flatten((arguments, named))
        if not _Twice.wanted(name) or any(isinstance(leaf, jax.core.Tracer) for leaf in leaves):
            return
        leaves = [_on_the_card(leaf) for leaf in leaves]
        if (
            key := (form, *(type(one) if isinstance(one, float) else one for one in leaves))
        ) not in self._seen:
            self._seen.add(key)
            arguments, named = jax.tree.unflatten(form, leaves)
            _Twice.watcher(name, self._there.lower(*arguments, **named).compile())


def _on_the_card(leaf: Any) -> Any:
    if not isinstance(leaf, jax.Array | np.ndarray | np.generic | jax.ShapeDtypeStruct):
        return leaf
    return jax.ShapeDtypeStruct(leaf.shape, jax.dtypes.canonicalize_dtype(leaf.dtype, True), sharding=_h100())


def install() -> None:
    """Stand in for `jax.jit`. This must come before fairjax's modules are imported."""
    jax.jit = _Twice
    jax.config.update("jax_enable_compilation_cache", False)  # only a real card can load these programs


@contextmanager
def watching(watcher: Watcher, wanted: Callable[[str], bool] = lambda name: True) -> Iterator[None]:
    """Make fairjax take a GPU's paths, and show `watcher` the H100's build of each wanted program."""
    with (
        mock.patch("jax.default_backend", lambda: "gpu"),
        mock.patch("fairjax.system.doubles.LARGE", 0),
        mock.patch.multiple(_Twice, wanted=staticmethod(wanted), watcher=staticmethod(watcher), create=True),
    ):
        yield

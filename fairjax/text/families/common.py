"""What the families share in reading a configuration and a checkpoint."""

import re
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import ml_dtypes  # noqa: F401  (teaches NumPy bfloat16)
import numpy as np
from safetensors.numpy import load_file

from fairjax.nn.transformer import ACTIVATIONS, TransformerConfig
from fairjax.system.errors import InputError
from fairjax.system.files import read_json

Tensors = Mapping[str, np.ndarray]
Head = tuple[str, Callable[[np.ndarray], np.ndarray]]


def optional_json(path: Path) -> dict[str, Any]:
    return read_json(path) if path.is_file() else {}


def read_tensors(paths: Iterable[Path]) -> Tensors:
    """Read float32 tensors, without the prefix that a checkpoint with a head gives their names."""

    def plain(name: str) -> str:
        name = re.sub(r"^(bert|distilbert|roberta|camembert|mpnet|model)\.", "", name)
        return re.sub(r"\.beta$", ".bias", re.sub(r"\.gamma$", ".weight", name))

    return {
        plain(name): np.asarray(one, np.float32) for path in paths for name, one in load_file(path).items()
    }


def modules(tensors: Tensors, prefix: str, names: Mapping[str, str]) -> dict[str, Any]:
    """Return the weights of the modules under `prefix`. `names` maps our names to the checkpoint's."""
    found = {}
    for ours, theirs in names.items():
        kind = "scale" if ours.endswith("norm") else "kernel"
        if ours in ("tokens", "positions"):
            kind = "embedding"
        found[ours] = {kind: tensors[f"{prefix}{theirs}.weight"]}
        if (bias := f"{prefix}{theirs}.bias") in tensors:
            found[ours]["bias"] = tensors[bias]
    return found


def linear(tensors: Tensors, name: str) -> Callable[[np.ndarray], np.ndarray]:
    """Return a checkpoint's linear layer as a function."""
    kernel, bias = tensors[f"{name}.weight"], tensors.get(f"{name}.bias", 0)
    return lambda x: x @ kernel.T + bias


def require(option: str, value: Any, allowed: Iterable[Any]) -> None:
    if value not in allowed:
        raise InputError(
            f"The encoder has {option} = {value!r}, which fairjax does not run. Embed the texts with another "
            "tool and pass them as --features."
        )


def configuration(given: Any, activation: str, **rest: Any) -> TransformerConfig:
    """Convert the options that all families share. `activation` is the family's name for that option."""
    require(activation, getattr(given, activation), ACTIVATIONS)
    require("quantization_config", getattr(given, "quantization_config", None), [None])
    return TransformerConfig(
        vocabulary=given.vocab_size,
        positions=given.max_position_embeddings,
        width=given.hidden_size,
        inner_width=getattr(given, "intermediate_size", None) or given.hidden_dim,
        heads=given.num_attention_heads,
        depth=given.num_hidden_layers,
        activation=getattr(given, activation),
        **rest,
    )


def frequencies(rope: Mapping[str, Any], size: int) -> tuple[float, ...]:
    """Return the rotary position frequencies for a head of this size."""
    require("rope_type", rope["rope_type"], ("default", "llama3"))
    require("partial_rotary_factor", rope.get("partial_rotary_factor", 1), [1])
    # Rounded where PyTorch rounds, because a late position multiplies any difference.
    exponents = (np.arange(0, size, 2, dtype=np.float32) / size).astype(float)
    rates = 1 / (rope["rope_theta"] ** exponents).astype(np.float32)
    if rope["rope_type"] == "llama3":  # Llama 3 scales down the low frequencies
        turns = rates * rope["original_max_position_embeddings"] / (2 * np.pi)
        kept = np.interp(turns, [rope["low_freq_factor"], rope["high_freq_factor"]], [0, 1])
        rates = rates * (kept + (1 - kept) / rope["factor"])
    return tuple(rates.tolist())

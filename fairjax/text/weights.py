"""Reading a PyTorch checkpoint's tensors into our transformer's blocks."""

import re
from pathlib import Path

import ml_dtypes  # noqa: F401  (teaches NumPy bfloat16)
import numpy as np
from safetensors.numpy import load_file

from fairjax.core.batch import PyTree

# Our name for each module of a layer, then BERT's (and RoBERTa's), then DistilBERT's.
MODULES = (
    ("query", "attention.self.query", "attention.q_lin"),
    ("key", "attention.self.key", "attention.k_lin"),
    ("value", "attention.self.value", "attention.v_lin"),
    ("attention_out", "attention.output.dense", "attention.out_lin"),
    ("attention_norm", "attention.output.LayerNorm", "sa_layer_norm"),
    ("inner", "intermediate.dense", "ffn.lin1"),
    ("output", "output.dense", "ffn.lin2"),
    ("output_norm", "output.LayerNorm", "output_layer_norm"),
)


def _plain_name(name: str) -> str:
    name = re.sub(r"^(bert|distilbert|roberta)\.", "", name)
    return re.sub(r"\.beta$", ".bias", re.sub(r"\.gamma$", ".weight", name))


def read_weights(path: Path, depth: int) -> PyTree:
    tensors = {_plain_name(name): np.asarray(value, np.float32) for name, value in load_file(path).items()}

    def module(ours: str, theirs: str) -> dict[str, np.ndarray]:
        weight = "scale" if ours.endswith("norm") else "kernel"
        return {weight: tensors[f"{theirs}.weight"], "bias": tensors[f"{theirs}.bias"]}

    positions = tensors["embeddings.position_embeddings.weight"]
    if (token_types := tensors.get("embeddings.token_type_embeddings.weight")) is not None:
        positions = positions + token_types[0]
    blocks = {
        "embeddings": {
            "tokens": {"embedding": tensors["embeddings.word_embeddings.weight"]},
            "positions": {"embedding": positions},
            "norm": module("norm", "embeddings.LayerNorm"),
        }
    }
    distilled = any(name.startswith("transformer.") for name in tensors)
    for n in range(depth):
        blocks[f"layer_{n}"] = {
            ours: module(
                ours, f"transformer.layer.{n}.{distil}" if distilled else f"encoder.layer.{n}.{bert}"
            )
            for ours, bert, distil in MODULES
        }
    return blocks

"""Generated texts, and an encoder with random weights, for work that must run without a network."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from safetensors.numpy import save_file

WORDS = ["good", "fine", "bad", "awful", "she", "he", "the", "film", "book", "was", "said"]


def reviews(size: int = 400, seed: int = 0) -> pd.DataFrame:
    """A generated table: text, label, gender, and the numbers a (tied to label) and b (to gender)."""
    rng = np.random.default_rng(seed)
    y = rng.integers(2, size=size)
    g = np.where(rng.random(size) < 0.7, y, 1 - y)
    fillers = [" ".join(rng.choice(WORDS[6:], rng.integers(1, 6))) for _ in range(size)]
    texts = [f"{WORDS[4 + g[i]]} {fillers[i]} {WORDS[2 * y[i] + rng.integers(2)]}" for i in range(size)]
    numbers = {"a": (rng.normal(size=size) + 3 * y).round(3), "b": (rng.normal(size=size) + g).round(3)}
    return pd.DataFrame(
        {"text": texts, "label": np.array(["pos", "neg"])[y], "gender": np.array(["F", "M"])[g]} | numbers
    )


def write_encoder(folder: Path, family: str = "bert", width: int = 16, depth: int = 2) -> Path:
    """A checkpoint with PyTorch's tensor names for the family, and seeded random weights."""
    vocabulary = ["[CLS]", "[PAD]", "[SEP]", "[UNK]", "[MASK]", *WORDS]
    (folder / "vocab.txt").write_text("\n".join(vocabulary))
    (folder / "tokenizer_config.json").write_text(json.dumps({"tokenizer_class": "BertTokenizer"}))
    config: dict[str, Any] = {
        "model_type": family,
        "vocab_size": len(vocabulary),
        "max_position_embeddings": 34,
        "pad_token_id": 1,
    }
    shapes = {
        "embeddings.word_embeddings": (len(vocabulary), width),
        "embeddings.position_embeddings": (34, width),
    }
    square, norm, up, down = (width, width), (width,), (2 * width, width), (width, 2 * width)
    shapes["embeddings.LayerNorm"] = norm
    if family == "distilbert":
        config |= {"dim": width, "hidden_dim": 2 * width, "n_heads": 2, "n_layers": depth}
        stack, layer = "transformer", {f"attention.{name}_lin": square for name in ("q", "k", "v", "out")}
        layer |= {"sa_layer_norm": norm, "ffn.lin1": up, "ffn.lin2": down, "output_layer_norm": norm}
    else:
        config |= {"hidden_size": width, "intermediate_size": 2 * width, "num_attention_heads": 2}
        config |= {"num_hidden_layers": depth, "layer_norm_eps": 1e-5 if family == "roberta" else 1e-12}
        shapes["embeddings.token_type_embeddings"] = (2, width)
        stack, layer = "encoder", {f"attention.self.{name}": square for name in ("query", "key", "value")}
        layer |= {"attention.output.dense": square, "attention.output.LayerNorm": norm}
        layer |= {"intermediate.dense": up, "output.dense": down, "output.LayerNorm": norm}
    shapes |= {f"{stack}.layer.{n}.{name}": shape for n in range(depth) for name, shape in layer.items()}
    rng, tensors = np.random.default_rng(0), {}
    for name, shape in shapes.items():
        tensors[f"{family}.{name}.weight"] = rng.normal(len(shape) == 1, 0.2, shape).astype(np.float32)
        if not name.endswith("_embeddings"):
            tensors[f"{family}.{name}.bias"] = rng.normal(0, 0.1, shape[0]).astype(np.float32)
    (folder / "config.json").write_text(json.dumps(config))
    save_file(tensors, folder / "model.safetensors", metadata={"format": "pt"})
    return folder

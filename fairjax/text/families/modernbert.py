"""ModernBERT (Warner et al. 2024): rotary positions, gated units, and layers that see only nearby tokens."""

from typing import Any

import numpy as np

from fairjax.nn.transformer import ACTIVATIONS, Attention, Dropouts, TransformerConfig
from fairjax.text.families.common import Head, Tensors, configuration, frequencies, linear, modules, require

LAYER = {"attention_out": "attn.Wo", "output_norm": "mlp_norm", "output": "mlp.Wo"}
FUSED = {"attn.Wqkv": ("query", "key", "value"), "mlp.Wi": ("inner", "gate")}


def configure(given: Any) -> TransformerConfig:
    def attention(kind: str) -> Attention:
        reach = given.local_attention // 2 if kind == "sliding_attention" else None
        size = given.hidden_size // given.num_attention_heads
        return Attention(frequencies(given.rope_parameters[kind], size), reach, reach)

    rest = {"norms_first": True, "attentions": tuple(map(attention, given.layer_types))}
    return configuration(given, "hidden_activation", epsilon=given.norm_eps, padding_id=None, **rest)


def dropouts(given: Any) -> Dropouts:
    attention = given.attention_dropout
    return Dropouts(given.embedding_dropout, attention, attention_out=attention, inner=given.mlp_dropout)


def blocks(tensors: Tensors, config: TransformerConfig) -> dict[str, Any]:
    found = {"embeddings": modules(tensors, "embeddings.", {"tokens": "tok_embeddings", "norm": "norm"})}
    for n in range(config.depth):
        # The first layer has no attention norm, because the embeddings are already normalised.
        layer = modules(tensors, f"layers.{n}.", LAYER | ({"attention_norm": "attn_norm"} if n else {}))
        for fused, whole in modules(tensors, f"layers.{n}.", {name: name for name in FUSED}).items():
            for place, name in enumerate(FUSED[fused]):
                layer[name] = {kind: np.split(one, len(FUSED[fused]))[place] for kind, one in whole.items()}
        found[f"layer_{n}"] = layer
    found[f"layer_{config.depth - 1}"] |= modules(tensors, "", {"final_norm": "final_norm"})
    return found


def classifier(tensors: Tensors, given: Any) -> Head:
    require("classifier_activation", given.classifier_activation, ACTIVATIONS)
    first, last = linear(tensors, "head.dense"), linear(tensors, "classifier")
    scale = tensors["head.norm.weight"]

    def logits(x: np.ndarray) -> np.ndarray:
        x = np.asarray(ACTIVATIONS[given.classifier_activation](first(x)))
        x = (x - x.mean(axis=1, keepdims=True)) / np.sqrt(x.var(axis=1, keepdims=True) + given.norm_eps)
        return last(x * scale + tensors.get("head.norm.bias", 0))

    return given.classifier_pooling, logits

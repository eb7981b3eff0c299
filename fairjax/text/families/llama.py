"""Llama and its relatives, such as SmolLM and Qwen3: decoders, whose tokens see only those before them."""

from typing import Any

from fairjax.nn.transformer import Attention, Dropouts, TransformerConfig
from fairjax.text.families.common import Head, Tensors, configuration, frequencies, linear, modules, require

LAYER = {
    **{name: f"self_attn.{name[0]}_proj" for name in ("query", "key", "value")},
    "attention_out": "self_attn.o_proj",
    "attention_norm": "input_layernorm",
    "inner": "mlp.gate_proj",  # the one that is activated
    "gate": "mlp.up_proj",
    "output": "mlp.down_proj",
    "output_norm": "post_attention_layernorm",
}
# Qwen3 has a norm on each head's queries and keys.
HEAD_NORMS = {"query_norm": "self_attn.q_norm", "key_norm": "self_attn.k_norm"}


def configure(given: Any) -> TransformerConfig:
    require("use_sliding_window", getattr(given, "use_sliding_window", False), [False])
    after = 0 if getattr(given, "is_causal", True) else None
    attention = Attention(frequencies(given.rope_parameters, given.head_dim), after=after)
    rest = {"norms_first": True, "rms_norm": True, "attentions": (attention,)}
    return configuration(given, "hidden_act", epsilon=given.rms_norm_eps, padding_id=None, **rest)


def dropouts(given: Any) -> Dropouts:
    return Dropouts(attention=given.attention_dropout)


def blocks(tensors: Tensors, config: TransformerConfig) -> dict[str, Any]:
    names = LAYER | HEAD_NORMS if "layers.0.self_attn.q_norm.weight" in tensors else LAYER
    layers = {f"layer_{n}": modules(tensors, f"layers.{n}.", names) for n in range(config.depth)}
    layers[f"layer_{config.depth - 1}"] |= modules(tensors, "", {"final_norm": "norm"})
    return {"embeddings": modules(tensors, "", {"tokens": "embed_tokens"})} | layers


def classifier(tensors: Tensors, given: Any) -> Head:
    return "last", linear(tensors, "score")

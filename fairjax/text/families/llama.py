"""Llama and its relatives, such as SmolLM: decoders, whose tokens see only those before them."""

from typing import Any

from fairjax.nn.transformer import Attention, Dropouts, TransformerConfig
from fairjax.text.families.common import Tensors, configuration, frequencies, modules

LAYER = {
    **{name: f"self_attn.{name[0]}_proj" for name in ("query", "key", "value")},
    "attention_out": "self_attn.o_proj",
    "attention_norm": "input_layernorm",
    "inner": "mlp.gate_proj",  # the one that is activated
    "gate": "mlp.up_proj",
    "output": "mlp.down_proj",
    "output_norm": "post_attention_layernorm",
}


def configure(given: Any) -> TransformerConfig:
    after = 0 if getattr(given, "is_causal", True) else None
    attention = Attention(frequencies(given.rope_parameters, given.head_dim), after=after)
    rest = {"norms_first": True, "rms_norm": True, "attentions": (attention,)}
    return configuration(given, "hidden_act", epsilon=given.rms_norm_eps, padding_id=None, **rest)


def dropouts(given: Any) -> Dropouts:
    return Dropouts(attention=given.attention_dropout)


def blocks(tensors: Tensors, config: TransformerConfig) -> dict[str, Any]:
    layers = {f"layer_{n}": modules(tensors, f"layers.{n}.", LAYER) for n in range(config.depth)}
    layers[f"layer_{config.depth - 1}"] |= modules(tensors, "", {"final_norm": "norm"})
    return {"embeddings": modules(tensors, "", {"tokens": "embed_tokens"})} | layers

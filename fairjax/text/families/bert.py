"""BERT, DistilBERT, RoBERTa and CamemBERT: a table of positions, and a norm after each residual."""

from typing import Any

import numpy as np

from fairjax.nn.transformer import Dropouts, TransformerConfig
from fairjax.text.families.common import Head, Tensors, configuration, linear, modules, require

EMBEDDINGS = {"tokens": "word_embeddings", "positions": "position_embeddings", "norm": "LayerNorm"}
BERT = {
    **{name: f"attention.self.{name}" for name in ("query", "key", "value")},
    "attention_out": "attention.output.dense",
    "attention_norm": "attention.output.LayerNorm",
    "inner": "intermediate.dense",
    "output": "output.dense",
    "output_norm": "output.LayerNorm",
}
DISTILBERT = {
    **{name: f"attention.{name[0]}_lin" for name in ("query", "key", "value")},
    "attention_out": "attention.out_lin",
    "attention_norm": "sa_layer_norm",
    "inner": "ffn.lin1",
    "output": "ffn.lin2",
    "output_norm": "output_layer_norm",
}


def configure(given: Any) -> TransformerConfig:
    require("position_embedding_type", getattr(given, "position_embedding_type", "absolute"), ["absolute"])
    require("is_decoder", getattr(given, "is_decoder", False), [False])
    return configuration(
        given,
        "activation" if given.model_type == "distilbert" else "hidden_act",
        epsilon=getattr(given, "layer_norm_eps", 1e-12),
        padding_id=None if given.model_type in ("bert", "distilbert") else given.pad_token_id,
    )


def dropouts(given: Any) -> Dropouts:
    if given.model_type == "distilbert":
        return Dropouts(embeddings=given.dropout, attention=given.attention_dropout, output=given.dropout)
    hidden = given.hidden_dropout_prob
    return Dropouts(hidden, given.attention_probs_dropout_prob, attention_out=hidden, output=hidden)


def blocks(tensors: Tensors, config: TransformerConfig) -> dict[str, Any]:
    embeddings = modules(tensors, "embeddings.", EMBEDDINGS)
    if (token_types := tensors.get("embeddings.token_type_embeddings.weight")) is not None:
        embeddings["positions"] = {"embedding": embeddings["positions"]["embedding"] + token_types[0]}
        if len(token_types) > 1:
            embeddings["second_segment"] = token_types[1] - token_types[0]
    distilled = any(name.startswith("transformer.") for name in tensors)
    stack, names = ("transformer", DISTILBERT) if distilled else ("encoder", BERT)
    layers = {f"layer_{n}": modules(tensors, f"{stack}.layer.{n}.", names) for n in range(config.depth)}
    return {"embeddings": embeddings} | layers


def classifier(tensors: Tensors, given: Any) -> Head:
    names = {"bert": ("pooler.dense", "classifier"), "distilbert": ("pre_classifier", "classifier")}
    first, last = (
        linear(tensors, name)
        for name in names.get(given.model_type, ("classifier.dense", "classifier.out_proj"))
    )
    is_relu = given.model_type == "distilbert"
    return "cls", lambda x: last(np.maximum(first(x), 0) if is_relu else np.tanh(first(x)))

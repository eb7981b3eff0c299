"""The architectures that fairjax runs: from a configuration and a PyTorch checkpoint to our transformer."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import ml_dtypes  # noqa: F401  (teaches NumPy bfloat16)
import numpy as np
from safetensors.numpy import load_file

from fairjax.nn.transformer import ACTIVATIONS, Attention, Dropouts, TransformerConfig
from fairjax.system.errors import InputError

Tensors = Mapping[str, np.ndarray]
Head = tuple[str, Callable[[np.ndarray], np.ndarray]]

USE_FEATURES = "Embed the texts with another tool and pass them as --features."
QKV = ("query", "key", "value")
BERT_EMBEDDINGS = {"tokens": "word_embeddings", "positions": "position_embeddings", "norm": "LayerNorm"}


def read_tensors(paths: Iterable[Path]) -> Tensors:
    """Read float32 tensors, without the prefix that a checkpoint with a head gives their names."""

    def plain(name: str) -> str:
        name = re.sub(r"^(bert|distilbert|roberta|camembert|mpnet|model)\.", "", name)
        return re.sub(r"\.beta$", ".bias", re.sub(r"\.gamma$", ".weight", name))

    return {
        plain(name): np.asarray(one, np.float32) for path in paths for name, one in load_file(path).items()
    }


@dataclass(frozen=True)
class Family:
    """Converts the models of one architecture.

    Besides `config` and `dropouts`, each family has `blocks(tensors)`, which returns the weights
    `embeddings`, `layer_0`, `layer_1`, ... For a sequence classifier, `classifier(tensors)` returns its
    pooling, and the function from the pooled vectors to its logits.
    """

    given: Any
    """The configuration, as transformers reads it."""

    def _config(self, activation: str, **rest: Any) -> TransformerConfig:
        """Convert the options that all families share. `activation` is the family's name for that option."""
        given = self.given
        _require(activation, getattr(given, activation), ACTIVATIONS)
        self._only("quantization_config", None)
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

    def _only(self, option: str, usual: Any) -> None:
        """Refuse any value of an option but the usual one."""
        _require(option, getattr(self.given, option, usual), [usual])

    def _layers(self, tensors: Tensors, stack: str, names: Mapping[str, str]) -> dict[str, Any]:
        depth = self.given.num_hidden_layers
        return {f"layer_{n}": _modules(tensors, f"{stack}.{n}.", names) for n in range(depth)}


class Bert(Family):
    """BERT, RoBERTa and CamemBERT: a table of positions, and a norm after each residual."""

    activation, stack = "hidden_act", "encoder.layer"
    layer = {name: f"attention.self.{name}" for name in QKV} | {
        "attention_out": "attention.output.dense",
        "attention_norm": "attention.output.LayerNorm",
        "inner": "intermediate.dense",
        "output": "output.dense",
        "output_norm": "output.LayerNorm",
    }

    def config(self) -> TransformerConfig:
        self._only("position_embedding_type", "absolute")
        self._only("is_decoder", False)
        padding_id = None if self.given.model_type in ("bert", "distilbert") else self.given.pad_token_id
        epsilon = getattr(self.given, "layer_norm_eps", 1e-12)
        return self._config(self.activation, epsilon=epsilon, padding_id=padding_id)

    def dropouts(self) -> Dropouts:
        hidden = self.given.hidden_dropout_prob
        return Dropouts(hidden, self.given.attention_probs_dropout_prob, attention_out=hidden, output=hidden)

    def blocks(self, tensors: Tensors) -> dict[str, Any]:
        embeddings = _modules(tensors, "embeddings.", BERT_EMBEDDINGS)
        if (token_types := tensors.get("embeddings.token_type_embeddings.weight")) is not None:
            embeddings["positions"] = {"embedding": embeddings["positions"]["embedding"] + token_types[0]}
            if len(token_types) > 1:
                embeddings["second_segment"] = token_types[1] - token_types[0]
        return {"embeddings": embeddings} | self._layers(tensors, self.stack, self.layer)

    def classifier(self, tensors: Tensors) -> Head:
        is_bert = self.given.model_type == "bert"
        names = ("pooler.dense", "classifier") if is_bert else ("classifier.dense", "classifier.out_proj")
        first, last = (_linear(tensors, name) for name in names)
        return "cls", lambda x: last(np.tanh(first(x)))


class DistilBert(Bert):
    activation, stack = "activation", "transformer.layer"
    layer = {name: f"attention.{name[0]}_lin" for name in QKV} | {
        "attention_out": "attention.out_lin",
        "attention_norm": "sa_layer_norm",
        "inner": "ffn.lin1",
        "output": "ffn.lin2",
        "output_norm": "output_layer_norm",
    }

    def dropouts(self) -> Dropouts:
        return Dropouts(self.given.dropout, self.given.attention_dropout, output=self.given.dropout)

    def classifier(self, tensors: Tensors) -> Head:
        first, last = _linear(tensors, "pre_classifier"), _linear(tensors, "classifier")
        return "cls", lambda x: last(np.maximum(first(x), 0))


class MPNet(Bert):
    """MPNet (Song et al. 2020): RoBERTa, with a bias for the distance between two tokens."""

    layer = Bert.layer | {name: f"attention.attn.{name[0]}" for name in QKV}
    layer |= {"attention_out": "attention.attn.o", "attention_norm": "attention.LayerNorm"}
    # Each side has 16 buckets: one per distance up to 8 tokens, and then buckets that widen by √2.
    bucket_starts = (1, 2, 3, 4, 5, 6, 7, 8, 12, 16, 23, 32, 46, 64, 91)

    def config(self) -> TransformerConfig:
        self._only("relative_attention_num_buckets", 32)
        return self._config(self.activation, epsilon=self.given.layer_norm_eps, padding_id=1)

    def blocks(self, tensors: Tensors) -> dict[str, Any]:
        ahead = np.arange(-self.bucket_starts[-1], self.bucket_starts[-1] + 1)
        buckets = np.digitize(abs(ahead), self.bucket_starts) + 16 * (ahead > 0)
        distances = np.ascontiguousarray(tensors["encoder.relative_attention_bias.weight"][buckets].T)
        layers = self._layers(tensors, self.stack, self.layer)
        layers = {name: layer | {"distances": distances} for name, layer in layers.items()}
        return {"embeddings": _modules(tensors, "embeddings.", BERT_EMBEDDINGS)} | layers


class ModernBert(Family):
    """ModernBERT (Warner et al. 2024): rotary positions, gated units, and layers that see nearby tokens."""

    def config(self) -> TransformerConfig:
        given = self.given

        def attention(kind: str) -> Attention:
            reach = given.local_attention // 2 if kind == "sliding_attention" else None
            size = given.hidden_size // given.num_attention_heads
            return Attention(_frequencies(given.rope_parameters[kind], size), reach, reach)

        rest = {"norms_first": True, "attentions": tuple(map(attention, given.layer_types))}
        return self._config("hidden_activation", epsilon=given.norm_eps, padding_id=None, **rest)

    def dropouts(self) -> Dropouts:
        given, attention = self.given, self.given.attention_dropout
        return Dropouts(given.embedding_dropout, attention, attention_out=attention, inner=given.mlp_dropout)

    def blocks(self, tensors: Tensors) -> dict[str, Any]:
        fused = {"attn.Wqkv": QKV, "mlp.Wi": ("inner", "gate")}
        names = {"attention_out": "attn.Wo", "output_norm": "mlp_norm", "output": "mlp.Wo"}
        layers = self._layers(tensors, "layers", names | {name: name for name in fused})
        for n, layer in enumerate(layers.values()):
            if n:  # the embeddings are already normalised
                layer |= _modules(tensors, f"layers.{n}.", {"attention_norm": "attn_norm"})
            for name, parts in fused.items():
                whole = layer.pop(name)
                for place, part in enumerate(parts):
                    layer[part] = {kind: np.split(one, len(parts))[place] for kind, one in whole.items()}
        layers[f"layer_{len(layers) - 1}"] |= _modules(tensors, "", {"final_norm": "final_norm"})
        embeddings = _modules(tensors, "embeddings.", {"tokens": "tok_embeddings", "norm": "norm"})
        return {"embeddings": embeddings} | layers

    def classifier(self, tensors: Tensors) -> Head:
        given, scale = self.given, tensors["head.norm.weight"]
        _require("classifier_activation", given.classifier_activation, ACTIVATIONS)
        first, last = _linear(tensors, "head.dense"), _linear(tensors, "classifier")

        def logits(x: np.ndarray) -> np.ndarray:
            x = np.asarray(ACTIVATIONS[given.classifier_activation](first(x)))
            x = (x - x.mean(axis=1, keepdims=True)) / np.sqrt(x.var(axis=1, keepdims=True) + given.norm_eps)
            return last(x * scale + tensors.get("head.norm.bias", 0))

        return given.classifier_pooling, logits


class Llama(Family):
    """Llama and its relatives, such as SmolLM and Qwen3: decoders, whose tokens see only earlier ones."""

    layer = {name: f"self_attn.{name[0]}_proj" for name in QKV} | {
        "attention_out": "self_attn.o_proj",
        "attention_norm": "input_layernorm",
        "inner": "mlp.gate_proj",  # the one that is activated
        "gate": "mlp.up_proj",
        "output": "mlp.down_proj",
        "output_norm": "post_attention_layernorm",
    }

    def config(self) -> TransformerConfig:
        self._only("use_sliding_window", False)
        after = 0 if getattr(self.given, "is_causal", True) else None
        attention = Attention(_frequencies(self.given.rope_parameters, self.given.head_dim), after=after)
        rest = {"norms_first": True, "rms_norm": True, "attentions": (attention,)}
        return self._config("hidden_act", epsilon=self.given.rms_norm_eps, padding_id=None, **rest)

    def dropouts(self) -> Dropouts:
        return Dropouts(attention=self.given.attention_dropout)

    def blocks(self, tensors: Tensors) -> dict[str, Any]:
        names = self.layer
        if "layers.0.self_attn.q_norm.weight" in tensors:  # Qwen3 has a norm on each head's queries and keys
            names = names | {"query_norm": "self_attn.q_norm", "key_norm": "self_attn.k_norm"}
        layers = self._layers(tensors, "layers", names)
        layers[f"layer_{len(layers) - 1}"] |= _modules(tensors, "", {"final_norm": "norm"})
        return {"embeddings": _modules(tensors, "", {"tokens": "embed_tokens"})} | layers

    def classifier(self, tensors: Tensors) -> Head:
        return "last", _linear(tensors, "score")


FAMILIES: dict[str, type[Bert | ModernBert | Llama]] = {
    "bert": Bert,
    "distilbert": DistilBert,
    **dict.fromkeys(("roberta", "xlm-roberta", "camembert"), Bert),
    "mpnet": MPNet,
    "modernbert": ModernBert,
    **dict.fromkeys(("llama", "qwen3"), Llama),
}
"""By the `model_type` of their config.json."""


def _modules(tensors: Tensors, prefix: str, names: Mapping[str, str]) -> dict[str, Any]:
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


def _linear(tensors: Tensors, name: str) -> Callable[[np.ndarray], np.ndarray]:
    """Return a checkpoint's linear layer as a function."""
    kernel, bias = tensors[f"{name}.weight"], tensors.get(f"{name}.bias", 0)
    return lambda x: x @ kernel.T + bias


def _require(option: str, value: Any, allowed: Iterable[Any]) -> None:
    if value not in allowed:
        raise InputError(f"The encoder has {option} = {value!r}, which fairjax does not run. {USE_FEATURES}")


def _frequencies(rope: Mapping[str, Any], size: int) -> tuple[float, ...]:
    """Return the rotary position frequencies for a head of this size."""
    _require("rope_type", rope["rope_type"], ("default", "llama3"))
    _require("partial_rotary_factor", rope.get("partial_rotary_factor", 1), [1])
    # Rounded where PyTorch rounds, because a late position multiplies any difference.
    exponents = (np.arange(0, size, 2, dtype=np.float32) / size).astype(float)
    rates = 1 / (rope["rope_theta"] ** exponents).astype(np.float32)
    if rope["rope_type"] == "llama3":  # Llama 3 scales down the low frequencies
        turns = rates * rope["original_max_position_embeddings"] / (2 * np.pi)
        kept = np.interp(turns, [rope["low_freq_factor"], rope["high_freq_factor"]], [0, 1])
        rates = rates * (kept + (1 - kept) / rope["factor"])
    return tuple(rates.tolist())

"""Tiny checkpoints of the families beyond BERT's, with PyTorch's tensor names and seeded random weights."""

import json

import numpy as np
from safetensors.numpy import save_file

from fairjax.text.finding import find_encoder
from tests.helpers import WORDS, write_encoder

WIDTH, INNER, DEPTH = 16, 24, 3
SQUARE, NORM, UP, DOWN = (WIDTH, WIDTH), (WIDTH,), (INNER, WIDTH), (WIDTH, INNER)
TOKENS = (len(WORDS) + 5, WIDTH)
LLAMA_3 = {
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 64,
}


def _mpnet():
    layer = {f"attention.attn.{name}": SQUARE for name in "qkvo"} | {"attention.LayerNorm": NORM}
    layer |= {"intermediate.dense": UP, "output.dense": DOWN, "output.LayerNorm": NORM}
    shapes = {"embeddings.word_embeddings": TOKENS, "embeddings.position_embeddings": (130, WIDTH)}
    shapes |= {"embeddings.LayerNorm": NORM} | _stack("encoder.layer", layer)
    biased = [name for name in shapes if not name.endswith("_embeddings")]
    return {"layer_norm_eps": 1e-5}, shapes | {"encoder.relative_attention_bias": (32, 4)}, biased


def _modernbert():
    layer = {"attn_norm": NORM, "attn.Wqkv": (3 * WIDTH, WIDTH), "attn.Wo": SQUARE}
    layer |= {"mlp_norm": NORM, "mlp.Wi": (2 * INNER, WIDTH), "mlp.Wo": DOWN}
    shapes = {"embeddings.tok_embeddings": TOKENS, "embeddings.norm": NORM, "final_norm": NORM}
    shapes |= _stack("layers", layer)
    del shapes["layers.0.attn_norm"]
    config = {"local_attention": 8, "global_attn_every_n_layers": 2, "cls_token_id": 0, "sep_token_id": 2}
    return config, shapes, []


def _llama(**config):
    layer = {"self_attn.q_proj": (32, WIDTH), "self_attn.o_proj": (WIDTH, 32), "input_layernorm": NORM}
    layer |= {"self_attn.k_proj": SQUARE, "self_attn.v_proj": SQUARE, "post_attention_layernorm": NORM}
    layer |= {"mlp.gate_proj": UP, "mlp.up_proj": UP, "mlp.down_proj": DOWN}
    shapes = {"embed_tokens": TOKENS, "norm": NORM} | _stack("layers", layer)
    biased = [name for name in shapes if config.get("attention_bias") and "self_attn" in name]
    return {"model_type": "llama", "num_key_value_heads": 2, "head_dim": 8} | config, shapes, biased


def _stack(prefix, layer):
    return {f"{prefix}.{n}.{name}": shape for n in range(DEPTH) for name, shape in layer.items()}


FAMILIES = {
    "mpnet": _mpnet,
    "modernbert": _modernbert,
    "llama": _llama,
    "llama-3": lambda: _llama(
        attention_bias=True, rope_theta=500.0, rope_scaling={"rope_type": "llama3"} | LLAMA_3
    ),
}


def write_checkpoint(folder, family, **changes):
    # Some families take only a whole tokenizer.json.
    find_encoder(write_encoder(folder)).tokenizer.backend_tokenizer.save(str(folder / "tokenizer.json"))
    special = {"tokenizer_class": "PreTrainedTokenizerFast", "pad_token": "[PAD]", "unk_token": "[UNK]"}
    (folder / "tokenizer_config.json").write_text(json.dumps(special))
    own, shapes, biased = FAMILIES[family]()
    config = {
        "model_type": family,
        "vocab_size": TOKENS[0],
        "max_position_embeddings": 130,
        "hidden_size": WIDTH,
    }
    config |= {"intermediate_size": INNER, "num_attention_heads": 4, "num_hidden_layers": DEPTH}
    config |= {"pad_token_id": 1, "bos_token_id": 0, "eos_token_id": 2}
    rng = np.random.default_rng(0)
    tensors = {f"{name}.weight": rng.normal(len(shape) == 1, 0.3, shape) for name, shape in shapes.items()}
    tensors |= {f"{name}.bias": rng.normal(0, 0.1, shapes[name][0]) for name in biased}
    (folder / "config.json").write_text(json.dumps(config | own | changes))
    save_file(
        {name: one.astype("f4") for name, one in tensors.items()},
        folder / "model.safetensors",
        {"format": "pt"},
    )
    return folder

"""Tiny checkpoints of the families beyond BERT's, with PyTorch's tensor names and seeded random weights."""

import json

import numpy as np
from safetensors.numpy import load_file, save_file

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


def _qwen3():
    config, shapes, biased = _llama(model_type="qwen3", rope_theta=1e6)
    return config, shapes | _stack("layers", {"self_attn.q_norm": (8,), "self_attn.k_norm": (8,)}), biased


def _camembert():
    layer = {f"attention.self.{name}": SQUARE for name in ("query", "key", "value")}
    layer |= {"attention.output.dense": SQUARE, "attention.output.LayerNorm": NORM}
    layer |= {"intermediate.dense": UP, "output.dense": DOWN, "output.LayerNorm": NORM}
    tables = {"word": TOKENS, "position": (130, WIDTH), "token_type": (1, WIDTH)}
    shapes = {f"embeddings.{name}_embeddings": shape for name, shape in tables.items()}
    shapes |= {"embeddings.LayerNorm": NORM} | _stack("encoder.layer", layer)
    shapes = {f"roberta.{name}": shape for name, shape in shapes.items()}
    biased = [name for name in shapes if not name.endswith("_embeddings")]
    return {"layer_norm_eps": 1e-5, "type_vocab_size": 1}, shapes, biased


def _stack(prefix, layer):
    return {f"{prefix}.{n}.{name}": shape for n in range(DEPTH) for name, shape in layer.items()}


FAMILIES = {
    "mpnet": _mpnet,
    "modernbert": _modernbert,
    "camembert": _camembert,
    "qwen3": _qwen3,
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


def write_json(folder, **files):
    """Each keyword names a file without its `.json`. Those of a subfolder come as `**{"a/b": ...}`."""
    for name, content in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / f"{name}.json").write_text(json.dumps(content))
    return folder


def write_settings(folder, pooling, after=("Normalize",), **files):
    """sentence-transformers' files. `after` has kinds of module, or a Dense layer's configuration."""
    modules, rng = [("Transformer", ""), ("Pooling", "1_Pooling")], np.random.default_rng(1)
    write_json(folder, **{"1_Pooling/config": {"word_embedding_dimension": WIDTH} | pooling}, **files)
    for number, module in enumerate(after, 2):
        kind = module if isinstance(module, str) else "Dense"
        modules.append((kind, place := f"{number}_{kind}"))
        if isinstance(module, dict):
            write_json(folder, **{f"{place}/config": module})
            shape = module["out_features"], module["in_features"]
            shapes = {"linear.weight": shape} | ({"linear.bias": shape[:1]} if module["bias"] else {})
            tensors = {name: rng.normal(0, 0.3, one).astype("f4") for name, one in shapes.items()}
            save_file(tensors, folder / place / "model.safetensors")
    listed = [
        {"idx": n, "name": str(n), "path": place, "type": f"sentence_transformers.models.{kind}"}
        for n, (kind, place) in enumerate(modules)
    ]
    return write_json(folder, modules=listed)


def dense(inputs, outputs, activation, bias=True):
    named = f"torch.nn.modules.{'linear' if activation == 'Identity' else 'activation'}.{activation}"
    return {"in_features": inputs, "out_features": outputs, "bias": bias, "activation_function": named}


def _cls_and_dense(folder):
    return write_settings(
        write_encoder(folder), {"pooling_mode_cls_token": True}, [dense(16, 12, "Tanh"), "Normalize"]
    )


def _cased_with_a_prompt(folder):
    """Its tokenizer keeps case, and sentence-transformers lowers it first."""
    return write_settings(
        write_encoder(folder),
        {"pooling_mode": "mean"},
        ["Normalize", dense(16, 24, "GELU"), dense(24, 10, "Identity", bias=False), "Normalize"],
        tokenizer_config={"tokenizer_class": "BertTokenizer", "do_lower_case": False, "model_max_length": 30},
        sentence_bert_config={"max_seq_length": 9, "do_lower_case": True},
        config_sentence_transformers={
            "prompts": {"q": "She said "},
            "default_prompt_name": "q",
            "truncate_dim": 6,
        },
    )


def _qwen3_embedding(folder):
    """It has a chat template that it does not use, and a prompt that is not the default."""
    settings = json.loads((write_checkpoint(folder, "qwen3") / "tokenizer_config.json").read_text())
    return write_settings(
        folder,
        {"pooling_mode_lasttoken": True},
        tokenizer_config=settings | {"chat_template": "he {{ messages }}", "model_max_length": 20},
        sentence_bert_config={"do_lower_case": False},
        config_sentence_transformers={"prompts": {"query": "the "}, "default_prompt_name": None},
    )


SENTENCE_MODELS = {"dense": _cls_and_dense, "prompted": _cased_with_a_prompt, "decoder": _qwen3_embedding}


HEADS = {
    "bert": ("Bert", {"bert.pooler.dense": SQUARE, "classifier": (3, WIDTH)}),
    "distilbert": ("DistilBert", {"pre_classifier": SQUARE, "classifier": (3, WIDTH)}),
    "roberta": ("Roberta", {"classifier.dense": SQUARE, "classifier.out_proj": (3, WIDTH)}),
    "camembert": ("Camembert", {"classifier.dense": SQUARE, "classifier.out_proj": (3, WIDTH)}),
    "mpnet": ("MPNet", {"classifier.dense": SQUARE, "classifier.out_proj": (3, WIDTH)}),
    "modernbert": ("ModernBert", {"head.dense": SQUARE, "head.norm": NORM, "classifier": (3, WIDTH)}),
    "llama": ("Llama", {"score": (3, WIDTH)}),
    "qwen3": ("Qwen3", {"score": (3, WIDTH)}),
}


def write_classifier(folder, family, names=("neg", "pos", "other"), **changes):
    """A checkpoint of that family with a random head for these classes."""
    (write_checkpoint if family in FAMILIES else write_encoder)(folder, family)
    (kind, shapes), rng = HEADS[family], np.random.default_rng(1)
    prefix = {"camembert": "roberta", "modernbert": "model", "llama": "model", "qwen3": "model"}.get(
        family, family
    )
    tensors = load_file(folder / "model.safetensors")
    tensors = {f"{prefix}.{name.removeprefix(prefix + '.')}": one for name, one in tensors.items()}
    for name, shape in shapes.items():
        shape = (len(names), WIDTH) if shape[0] == 3 else shape
        tensors[f"{name}.weight"] = rng.normal(len(shape) == 1, 0.5, shape).astype(np.float32)
        if name not in ("score", "head.dense", "head.norm"):
            tensors[f"{name}.bias"] = rng.normal(0, 0.1, shape[0]).astype(np.float32)
    save_file(tensors, folder / "model.safetensors", {"format": "pt"})
    config = {"architectures": [f"{kind}ForSequenceClassification"], "id2label": dict(enumerate(names))}
    config |= {"classifier_pooling": "mean"} if family == "modernbert" else {}
    (folder / "config.json").write_text(
        json.dumps(json.loads((folder / "config.json").read_text()) | config | changes)
    )
    return folder

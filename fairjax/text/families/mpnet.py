"""MPNet (Song et al. 2020): RoBERTa, with a bias for the distance between two tokens."""

from typing import Any

import numpy as np

from fairjax.nn.transformer import TransformerConfig
from fairjax.text.families import bert
from fairjax.text.families.common import Tensors, configuration, modules, require

LAYER = bert.BERT | {
    **{name: f"attention.attn.{name[0]}" for name in ("query", "key", "value")},
    "attention_out": "attention.attn.o",
    "attention_norm": "attention.LayerNorm",
}
# Each side has 16 buckets: one per distance up to 8 tokens, and then buckets that widen by √2.
BUCKET_STARTS = (1, 2, 3, 4, 5, 6, 7, 8, 12, 16, 23, 32, 46, 64, 91)

dropouts, classifier = bert.dropouts, bert.classifier


def configure(given: Any) -> TransformerConfig:
    require("relative_attention_num_buckets", given.relative_attention_num_buckets, [32])
    return configuration(given, "hidden_act", epsilon=given.layer_norm_eps, padding_id=1)


def blocks(tensors: Tensors, config: TransformerConfig) -> dict[str, Any]:
    ahead = np.arange(-BUCKET_STARTS[-1], BUCKET_STARTS[-1] + 1)
    buckets = np.digitize(abs(ahead), BUCKET_STARTS) + 16 * (ahead > 0)
    shared = {"distances": np.ascontiguousarray(tensors["encoder.relative_attention_bias.weight"][buckets].T)}
    layers = {
        f"layer_{n}": modules(tensors, f"encoder.layer.{n}.", LAYER) | shared for n in range(config.depth)
    }
    return {"embeddings": modules(tensors, "embeddings.", bert.EMBEDDINGS)} | layers

"""The architectures that fairjax runs, by the `model_type` of their config.json.

In each module, `configure` and `dropouts` convert a transformers configuration, and `blocks` converts a
PyTorch checkpoint's tensors to the weights `embeddings`, `layer_0`, `layer_1`, ... For a sequence
classifier, `classifier` returns its pooling, and the function from the pooled vectors to its logits.
"""

from typing import Any

from fairjax.text.families import bert, llama, modernbert, mpnet

FAMILIES: dict[str, Any] = {
    **dict.fromkeys(("bert", "distilbert", "roberta", "xlm-roberta", "camembert"), bert),
    "mpnet": mpnet,
    "modernbert": modernbert,
    **dict.fromkeys(("llama", "qwen3"), llama),
}

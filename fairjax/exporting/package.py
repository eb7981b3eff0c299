"""The files of an exported model, and the check that they give what the model does."""

from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import onnxruntime
import pandas as pd
from scipy.special import softmax
from tokenizers import Tokenizer

from fairjax.data.featurizers import ColumnFeaturizer, TextFeaturizer
from fairjax.exporting.graph import Graph, Unsupported
from fairjax.exporting.operations import translate
from fairjax.exporting.tokenizer import awkward_texts, exported_tokenizer
from fairjax.nn.transformer import layer, pool
from fairjax.store.saved_model import CARD, Model
from fairjax.system.files import write_json
from fairjax.system.progress import showing
from fairjax.text.batches import hidden_states
from fairjax.text.embedding import Embedder
from fairjax.text.terms import TermMask

NETWORK, TOKENIZER, FACTS = "model.onnx", "tokenizer.json", "labels.json"
# Of unequal lengths, with a decomposed accent and odd white space. The last is cut by most limits.
TEXTS = (
    "Good.",
    "She said that the cafe\u0301 was fine, and he did not.",
    " Two  spaces,\ta tab,\nCAPITALS and 你好，世界… 👍 ",
    "A bad film, and a worse book. " * 80,
)
ROWS = 64


def write_files(model: Model, folder: Path) -> None:
    folder.mkdir()
    if isinstance(featurizer := model._featurizer, TextFeaturizer):
        _write_tokenizer(featurizer.embedder, featurizer.mask or TermMask([]), folder / TOKENIZER)
    _write_network(model, folder / NETWORK)
    facts: dict[str, Any] = {"classes": model.classes}
    if model._predictor.needs_group:
        facts |= {"group_columns": model.group_columns, "groups": model.groups}
    if isinstance(featurizer, ColumnFeaturizer):
        facts["columns"] = featurizer.fitted
    elif featurizer.column_names:
        facts["names"] = featurizer.column_names
    write_json(folder / FACTS, facts)
    if model._card:
        (folder / CARD).write_text(model._card, encoding="utf-8")


def _write_network(model: Model, path: Path) -> None:
    predictor, featurizer, encoder = model._predictor, model._featurizer, model._featurizer.encoder
    assert predictor.network
    rows, tokens = jax.export.symbolic_shape("rows, tokens")
    shapes: dict[str, Any] = dict.fromkeys(("input_ids", "attention_mask"), (rows, tokens))
    shapes = shapes if encoder else {"features": (rows, predictor.network.n_inputs)}
    shapes |= {"group": (rows,)} if predictor.needs_group else {}

    def probabilities(*arrays: Any) -> Any:
        given = dict(zip(shapes, arrays, strict=True))
        x = jnp.where(given["attention_mask"] > 0, given["input_ids"], -1) if encoder else given["features"]
        if isinstance(featurizer, TextFeaturizer) and not featurizer.finetune:
            config, weights = featurizer.encoder.config, featurizer.encoder.weights
            states = hidden_states(config, weights, x, layer=layer)
            x = pool(states, x >= 0, featurizer.embedder.pooling, weights.get("head"))
        g = given.get("group", jnp.zeros(rows, jnp.int32))
        return jax.nn.softmax(jax.tree.map(jnp.asarray, predictor).predict(x, g).reported)

    # ONNX tools expect whole numbers in 64 bits, and JAX has 32.
    graph, kinds = Graph(), {name: "f" if name == "features" else "i" for name in shapes}
    inputs = [
        graph.cast(graph.input(n, shapes[n], "f4" if k == "f" else "i8"), f"{k}4") for n, k in kinds.items()
    ]
    with jax.enable_x64(False):
        program = jax.make_jaxpr(probabilities)(
            *(jax.ShapeDtypeStruct(shapes[n], f"{k}4") for n, k in kinds.items())
        )
    graph.save(path, {"probabilities": (*translate(graph, program, inputs), program.out_avals[0])})


def _write_tokenizer(embedder: Embedder, mask: TermMask, path: Path) -> None:
    """Write the tokenizer, and check its ids, since a wrong token need not move the probabilities."""
    exported_tokenizer(embedder, mask).save(str(path))
    written, texts = Tokenizer.from_file(str(path)), awkward_texts(embedder, mask)
    for text, ids in zip(texts, embedder.tokens(mask.apply(texts))[0], strict=True):
        if written.encode(text).ids != ids.tolist():
            raise Unsupported(f"its tokenizer's reading of {text[:60]!r}")


def largest_difference(model: Model, folder: Path) -> float:
    """Return the largest difference between ONNX Runtime's probabilities and the model's, on made-up rows."""
    predictor, count = model._predictor, len(TEXTS) if model._featurizer.encoder else ROWS
    g = np.arange(count) % len(model.groups)
    if model._featurizer.encoder:
        encoded = Tokenizer.from_file(str(folder / TOKENIZER)).encode_batch(list(TEXTS))
        feed = {
            "input_ids": [one.ids for one in encoded],
            "attention_mask": [one.attention_mask for one in encoded],
        }
        groups = (
            pd.DataFrame(model.groups, columns=model.group_columns).iloc[g] if predictor.needs_group else None
        )
        with showing(False):
            expected = model.predict_proba(
                list(TEXTS), group=None if groups is None else groups.reset_index(drop=True)
            )
    else:
        feed = {"features": predictor.made_up_features(ROWS)}  # type: ignore[dict-item]
        expected = softmax(predictor.logits(np.asarray(feed["features"]), g, np.arange(ROWS)), axis=1)
    session = onnxruntime.InferenceSession(folder / NETWORK, providers=["CPUExecutionProvider"])
    (found,) = session.run(None, feed | ({"group": g} if predictor.needs_group else {}))
    return float(abs(found - expected).max())

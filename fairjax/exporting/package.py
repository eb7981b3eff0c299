"""The files of an exported model, and the check that they give what the model does."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import onnxruntime
from scipy.special import softmax
from tokenizers import Tokenizer

from fairjax.data.featurizers import (
    ColumnFeaturizer,
    Featurizer,
    MatrixFeaturizer,
    ScoreFeaturizer,
    TextFeaturizer,
)
from fairjax.exporting.graph import Graph, Unsupported
from fairjax.exporting.operations import translate
from fairjax.exporting.thresholds import plain_thresholds
from fairjax.exporting.tokenizer import awkward_texts, exported_tokenizer
from fairjax.intake.cells import BETWEEN_PAIR
from fairjax.model.predictor import made_up_features
from fairjax.model.scores import ScoredRows
from fairjax.nn.transformer import SECOND_SEGMENT, layer, pool
from fairjax.store.model_folder import CARD
from fairjax.store.saved_model import AnyModel, Model
from fairjax.system.files import write_json
from fairjax.text.batches import hidden_states
from fairjax.text.embedding import Embedder
from fairjax.text.terms import TermMask

NETWORK, TOKENIZER, FACTS, THRESHOLDS = "model.onnx", "tokenizer.json", "labels.json", "thresholds.json"
# The inputs for texts, each with its attribute in the tokenizer's encodings. Only pairs have the last.
TOKEN_INPUTS = [("input_ids", "ids"), ("attention_mask", "attention_mask"), ("token_type_ids", "type_ids")]
# Of unequal lengths, with a decomposed accent and odd white space. The last is cut by most limits.
TEXTS = (
    "Good.",
    "She said that the cafe\u0301 was fine, and he did not.",
    " Two  spaces,\ta tab,\nCAPITALS and 你好，世界… 👍 ",
    "A bad film, and a worse book. " * 80,
)
ROWS = 64


def write_files(model: AnyModel, folder: Path) -> float:
    """Write the files, and return how far ONNX Runtime's probabilities are from the model's."""
    folder.mkdir()
    first, readers = model._members[0], _readers(model)
    for prefix, featurizer in readers.items():
        if isinstance(featurizer, TextFeaturizer):
            _write_tokenizer(featurizer, folder / f"{prefix}{TOKENIZER}")
    _write_network(model, feed := _made_up_inputs(model, folder), folder / NETWORK)
    facts: Any = {"classes": model.classes} if isinstance(model, Model) else {"labels": list(model.models)}
    if _needs_group(model):
        facts |= {"group_columns": first.group_columns, "groups": first.groups}
    if isinstance(plain := readers.get(""), ColumnFeaturizer):
        facts["columns"] = plain.fitted
    elif plain and plain.column_names:
        facts["names"] = plain.column_names
    if scores := _score_featurizers(model):
        facts["scores"] = [name for one in scores for name in one.names]
    write_json(folder / FACTS, facts)
    if thresholds := plain_thresholds(model):
        write_json(folder / THRESHOLDS, thresholds)
    if model._card:
        (folder / CARD).write_text(model._card, encoding="utf-8")
    return _largest_difference(model, feed, folder)


def _needs_group(model: AnyModel) -> bool:
    return any(one._predictor.needs_group for one in model._members)


def _score_featurizers(model: AnyModel) -> list[ScoreFeaturizer]:
    return [one._featurizer for one in model._members if isinstance(one._featurizer, ScoreFeaturizer)]


def _prefix(model: AnyModel, member: Model) -> str | None:
    """Return what the names of a member's inputs begin with, or None if it reads scores alone.

    Labels share their inputs, but where only some of them mask terms.
    """
    if isinstance(member._featurizer.main, ScoreFeaturizer):
        return None
    masks = [bool(getattr(one._featurizer.main, "mask", None)) for one in (member, *model._members)]
    return "masked_" if masks[0] and not all(masks) else ""


def _readers(model: AnyModel) -> dict[str, Featurizer]:
    """Return the featurizers of the texts, features or columns, by the prefix of their inputs' names."""
    each = ((_prefix(model, one), one._featurizer.main) for one in model._members)
    return {prefix: featurizer for prefix, featurizer in each if prefix is not None}


def _as_rows(texts: Sequence[str], embedder: Embedder) -> tuple[list[Any], list[str]]:
    """Return these texts, or pairs of them: as a tokenizer takes them, and as a featurizer does."""
    if not embedder.pairs:
        return list(texts), list(texts)
    pairs = list(zip(texts, [*texts[1:], texts[0]], strict=True))
    return pairs, list(map(BETWEEN_PAIR.join, pairs))


def _made_up_inputs(model: AnyModel, folder: Path) -> dict[str, np.ndarray]:
    """Return a few rows of each input of the graph. They give it its shapes and types, and then check it."""
    readers, feed = _readers(model), dict[str, np.ndarray]()
    count = len(TEXTS) if any(one.encoder for one in readers.values()) else ROWS
    for prefix, one in readers.items():
        if isinstance(one, TextFeaturizer):
            tokenizer = Tokenizer.from_file(str(folder / f"{prefix}{TOKENIZER}"))
            encoded = tokenizer.encode_batch(_as_rows(TEXTS, one.embedder)[0])
            for name, attribute in TOKEN_INPUTS if one.embedder.pairs else TOKEN_INPUTS[:-1]:
                feed[prefix + name] = np.array([getattr(row, attribute) for row in encoded], np.int64)
        else:
            assert isinstance(one, ColumnFeaturizer | MatrixFeaturizer)
            feed["features"] = made_up_features(count, one.width)
    if _needs_group(model):
        feed["group"] = np.arange(count, dtype=np.int64) % len(model._members[0].groups)
    if ranges := [one.score_range for one in _score_featurizers(model) for _ in one.names]:
        low, high = np.transpose(ranges)
        scores = np.random.default_rng(0).uniform(low, high, (count, len(ranges)))
        feed["scores"] = scores[:, 0] if len(ranges) == 1 else scores
    return feed


def _of_label(model: AnyModel, scores: Any, position: int) -> Any:
    return scores if isinstance(model, Model) else scores[:, position]


def _joined(model: AnyModel, probabilities: list[Any]) -> Any:
    if isinstance(model, Model):
        return probabilities[0]
    return jnp.stack([one[:, 1] for one in probabilities], axis=1)


def _write_network(model: AnyModel, feed: dict[str, np.ndarray], path: Path) -> None:
    graph, readers, of_scores = Graph(), _readers(model), _score_featurizers(model)
    rows, tokens, masked_tokens = jax.export.symbolic_shape("rows, tokens, masked_tokens")

    def shape_of(name: str) -> tuple[Any, ...]:
        if name in ("features", "group", "scores"):
            return rows, *feed[name].shape[1:]
        return rows, masked_tokens if name.startswith("masked_") else tokens

    def calibrated(scores: Any) -> list[tuple[Any, Any]]:
        each = (one.transform(_of_label(model, scores, n), None) for n, one in enumerate(of_scores))
        return [(one.logits, one.calibrated) for one in each]

    def read(prefix: str, featurizer: Featurizer, given: dict[str, Any]) -> Any:
        if not isinstance(featurizer, TextFeaturizer):
            return given["features"]
        ids = given[f"{prefix}input_ids"] + SECOND_SEGMENT * given.get(f"{prefix}token_type_ids", 0)
        ids = jnp.where(given[f"{prefix}attention_mask"] > 0, ids, -1)
        if featurizer.finetune:
            return ids
        config, weights = featurizer.encoder.config, featurizer.encoder.weights
        states = hidden_states(config, weights, ids, layer=layer)
        return pool(states, ids >= 0, featurizer.embedder.pooling, weights.get("head"))

    def probabilities(arrays: list[Any], scored: list[tuple[Any, Any]]) -> Any:
        given, each = dict(zip(kinds, arrays, strict=True)), []
        inputs = {prefix: read(prefix, featurizer, given) for prefix, featurizer in readers.items()}
        for n, member in enumerate(model._members):
            x = None if (prefix := _prefix(model, member)) is None else inputs[prefix]
            x = ScoredRows.of(*scored[n], x) if scored else x
            predictor = jax.tree.map(jnp.asarray, member._predictor)
            g = given.get("group", jnp.zeros(rows, jnp.int32))
            each.append(jax.nn.softmax(predictor.predict(x, g).reported))
        return _joined(model, each)

    # ONNX tools expect whole numbers in 64 bits, and JAX has 32.
    kinds = {name: "f4" if name == "features" else "i4" for name in feed if name != "scores"}
    values = [graph.cast(graph.input(name, shape_of(name), feed[name].dtype), kinds[name]) for name in kinds]
    scored: Any = []
    if "scores" in feed:  # in float64, so that a score beside the threshold stays on its side
        with jax.enable_x64(True):
            scores = jax.ShapeDtypeStruct(shape_of("scores"), "f8")
            program, scored = jax.make_jaxpr(calibrated, return_shape=True)(scores)
        values += translate(graph, program, [graph.input("scores", scores.shape, "f8")])
    with jax.enable_x64(False):
        arrays = [jax.ShapeDtypeStruct(shape_of(name), kind) for name, kind in kinds.items()]
        program = jax.make_jaxpr(probabilities)(arrays, scored)
    graph.save(path, {"probabilities": (*translate(graph, program, values), program.out_avals[0])})


def _write_tokenizer(featurizer: TextFeaturizer, path: Path) -> None:
    """Write the tokenizer, and check its ids, since a wrong token need not move the probabilities."""
    embedder, mask = featurizer.embedder, featurizer.mask or TermMask([])
    exported_tokenizer(embedder, mask).save(str(path))
    written, (rows, texts) = Tokenizer.from_file(str(path)), _as_rows(awkward_texts(embedder, mask), embedder)
    for row, text, ids in zip(rows, texts, embedder.tokens(mask.apply(texts))[0], strict=True):
        if written.encode_batch([row])[0].ids != (ids % SECOND_SEGMENT).tolist():
            raise Unsupported(f"its tokenizer's reading of {text[:60]!r}")


def _largest_difference(model: AnyModel, feed: dict[str, np.ndarray], folder: Path) -> float:
    expected = []
    inputs: dict[str | None, Any] = {"": feed.get("features")}
    for prefix, featurizer in _readers(model).items():
        if isinstance(featurizer, TextFeaturizer):
            texts = _as_rows(TEXTS, featurizer.embedder)[1]
            # ONNX Runtime has the encoder in float32, as does `predict` on hardware without bfloat16.
            inputs[prefix] = featurizer.in_precision("float32").transform(texts, for_training=False)[0]
    g = feed.get("group", np.zeros(len(next(iter(feed.values()))), int))
    for n, member in enumerate(model._members):
        x = inputs.get(_prefix(model, member))
        if isinstance(member._featurizer, ScoreFeaturizer):
            x = member._featurizer.transform(_of_label(model, feed["scores"], n), x)
        expected.append(softmax(member._logits(x, g), axis=1))
    session = onnxruntime.InferenceSession(folder / NETWORK, providers=["CPUExecutionProvider"])
    return float(abs(session.run(None, feed)[0] - _joined(model, expected)).max())

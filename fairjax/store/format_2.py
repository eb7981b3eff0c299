"""Reading format 2.

It is format 1 with more facts: ensembles, decision rules and the user's own code that a model needs, a run's
version and divergence, and a plan's seeds, metrics and notes. A model's weights are an .npz file, and hold
no path.
"""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from flax.traverse_util import unflatten_dict

from fairjax.model.finetune import Finetuning
from fairjax.model.predictor import Predictor, UserStep
from fairjax.nn.transformer import Attention
from fairjax.parts.settings import as_plain
from fairjax.parts.wrappers import Body
from fairjax.store import format_1, format_2_data
from fairjax.store.format_1 import Json
from fairjax.system.files import reading

WEIGHTS = "arrays.npz"


def predictor(facts: Json, arrays: Mapping[str, np.ndarray]) -> Predictor:
    """In this format the operating point moved the probabilities too, which is what offsets do."""
    stored = stored_predictor(facts, arrays)
    if stored.point is None or stored.steps or stored.gains is not None:
        return stored
    offsets = np.atleast_2d(stored.point) + (0 if stored.offsets is None else stored.offsets)
    return stored.replace(offsets=offsets, point=None)


def stored_predictor(facts: Json, arrays: Mapping[str, np.ndarray]) -> Predictor:
    arrays = {
        name: array.astype(facts["types"].get(name, array.dtype), copy=False)
        for name, array in arrays.items()
    }
    plain, tree, module = format_1.predictor(facts, arrays), unflatten_dict(arrays, sep="."), facts["module"]
    body = module and Body(module["name"], module["class"], _pairs(module["arguments"]), module["width"])
    saved = facts["network"]
    return plain.replace(
        network=replace(
            plain.network,
            body=body,
            finetuning=plain.network.finetuning and _tuning(plain.network.finetuning, saved["tuning"]),
            activation=saved["activation"],
            standardises=saved["standardises"],
            drops_inputs=saved["drops_inputs"],
            cells=saved["cells"],
            given=saved["given"],
            refines=saved["refines"],
        ),
        members=facts["members"],
        gains=tree.get("gains"),
        point=tree.get("point"),
        steps=tuple(
            UserStep(s["name"], s["class"], _pairs(s["values"]), s["needs_group"]) for s in facts["steps"]
        ),
        learnt=tree.get("learnt"),
        probe=tree.get("probe"),
    )


def _tuning(plain: Finetuning, tuning: Json) -> Finetuning:
    saved = tuning["config"]
    attentions = tuple(
        Attention(tuple(a["frequencies"]), a["before"], a["after"]) for a in saved["attentions"]
    )
    added = {name: saved[name] for name in ("activation", "norms_first", "rms_norm")}
    return replace(
        plain, config=replace(plain.config, attentions=attentions, **added), rank=tuning.get("rank", 0)
    )


def _pairs(values: Json) -> tuple[tuple[str, Any], ...]:
    return tuple((name, as_plain(value)) for name, value in sorted(values.items()))


def record(facts: Json, arrays: Mapping[str, np.ndarray]) -> dict[str, Any]:
    added = {"version": facts["version"], "divergence": facts["divergence"], "ranking": facts["ranking"]}
    return format_1.record(facts, arrays) | added


def plan(saved: Json) -> dict[str, Any]:
    return format_1.plan(saved) | {
        "rule": saved["rule"],
        "seeds": saved["seeds"],
        "metrics": saved["metrics"],
        "notes": saved["notes"],
        "swapped": saved["swapped"],
    }


def model_weights(folder: Path) -> dict[str, np.ndarray]:
    with reading(folder / WEIGHTS), np.load(folder / WEIGHTS) as file:
        return dict(file)


model, dataset = format_1.model, format_2_data.dataset

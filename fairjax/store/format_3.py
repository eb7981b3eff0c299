"""Writing and reading format 3.

It is format 2 with `thresholds` and an operating point that move only decisions, masked texts, the versions
of post-hoc steps, and encoders with their built tokenizer and their publisher's settings.
"""

from collections.abc import Mapping
from dataclasses import asdict, replace
from typing import Any

import numpy as np
from flax.traverse_util import flatten_dict

from fairjax.model.predictor import Predictor
from fairjax.store import format_1, format_2, format_2_data
from fairjax.store.format_1 import Json
from fairjax.system.arrays import storable

ARRAYS = (
    "params",
    "routing",
    "prior",
    "projection",
    "shift",
    "gains",
    "offsets",
    "thresholds",
    "learnt",
    "point",
    "probe",
)


def describe(predictor: Predictor) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """Its facts, and everything but the frozen transformer under flat names."""
    network, body = asdict(replace(predictor.network, body=None)), predictor.network.body
    del network["body"], network["knows_groups"]
    network["tuning"] = network.pop("finetuning")
    if network["tuning"]:
        del network["tuning"]["dropouts"]  # they act in training alone
    facts = {
        "format": 3,
        "needs_group": predictor.needs_group,
        "network": network,
        "members": predictor.members,
        "steps_read_probabilities": predictor.steps_read_probabilities,
        "module": body
        and {
            "name": body.name,
            "class": body.class_name,
            "arguments": dict(body.constants),
            "width": body.width,
        },
        "steps": [
            {
                "name": step.name,
                "class": step.class_name,
                "values": dict(step.values),
                "needs_group": step.needs_group,
            }
            for step in predictor.steps
        ],
    }
    flat = flatten_dict({name: getattr(predictor, name) for name in ARRAYS}, sep=".")
    arrays = {name: np.asarray(array) for name, array in flat.items() if array is not None}
    facts["types"] = {
        name: array.dtype.name for name, array in arrays.items() if storable(array) is not array
    }
    return facts, {name: storable(array) for name, array in arrays.items()}


def predictor(facts: Json, arrays: Mapping[str, np.ndarray]) -> Predictor:
    return format_2.stored_predictor(facts, arrays).replace(
        thresholds=arrays.get("thresholds"), steps_read_probabilities=facts["steps_read_probabilities"]
    )


def plan(saved: Json) -> dict[str, Any]:
    return format_2.plan(saved) | {"masked": saved["masked"], "chooses_measure": saved["chooses_measure"]}


model, dataset = format_1.model, format_2_data.dataset
record, model_weights = format_2.record, format_2.model_weights

"""Older formats and pickles, brought to the current format as they are read.

The functions are pure, and work on plain dictionaries. Each fills in the value that an older release used,
which need not be today's default. Nothing outside this module knows that older formats exist.
`import fairjax` loads it, so it imports nothing heavy until it is used.
"""

import importlib
import sys
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any

from fairjax.system.errors import InputError

FORMAT = 3

Json = Mapping[str, Any]
Arrays = Mapping[str, Any]


def format_of(path: Path, facts: Json, unmarked: int | None = None) -> int:
    """Return a file's format, or raise an InputError if this release cannot read it."""
    found = facts.get("format", unmarked)
    if not isinstance(found, int) or found < 1:
        raise InputError(f"{path} is damaged: it has no format version.")
    if found > FORMAT:
        raise InputError(
            f"{path} has format {found}, and this fairjax reads up to format {FORMAT}. Upgrade fairjax."
        )
    return found


def plan(path: Path, saved: Json) -> Json:
    """Upgrade a plan. Format 1 did not mark its plans, and its seeds counted from 0."""
    format_of(path, saved, unmarked=1)
    seeds = list(range(len(saved["methods"][0]["points"][0]["runs"][0])))
    lacking = {"seeds": seeds, "metrics": [], "notes": [], "swapped": None}
    return lacking | {"masked": None, "chooses_measure": False, "hides_test": False} | dict(saved)


def run(path: Path, facts: Json) -> Json:
    format_of(path, facts, unmarked=1)
    return {"version": "", "divergence": "", "ranking": None, "device": ""} | dict(facts)


def dataset(saved: Json) -> Json:
    """Upgrade dataset.json, which keeps the format of the folder's first command."""
    from fairjax.intake.scores import find_score_class

    lacking: dict[str, Any] = {
        "identities": [],
        "score_of": find_score_class(None, saved["classes"]),
        "encoder": None,
        "further_tests": [],
        "order": [],
        "weight_column": "",
        "unit_column": "",
        "inputs_fingerprint": None,
    }
    return lacking | dict(saved) | {"inputs": list(map(featurizer, saved["inputs"]))}


def model(path: Path, facts: Json) -> Json:
    """Upgrade a model's facts. Format 1 has no checksum for each of the encoder's files."""
    format_of(path, facts)
    return {"encoder_files": {}} | dict(facts)


def featurizer(saved: Json) -> Json:
    """Upgrade a featurizer. Format 1 matched equal numbers, and both older formats left out defaults."""
    lacking = {"matches_numbers": "matching" not in saved, "reads_identity": False, "pooling": "mean"}
    lacking |= {"prefix": "", "pairs": False, "precision": "float32"}
    lacking |= dict.fromkeys(("names", "column", "encoder", "mask", "source"))
    return lacking | dict(saved) | ({"other": featurizer(saved["other"])} if saved.get("other") else {})


def predictor(facts: Json, arrays: Arrays) -> tuple[Json, Arrays]:
    """Upgrade a predictor. Formats 1 and 2 had one network, and an array for each kind of post-hoc step."""
    if facts.get("format", 1) >= 3:
        return facts, arrays
    members, steps, arrays = facts.get("members", 0), facts.get("steps", []), dict(arrays)
    if "prior" in arrays:
        arrays.pop("routing", None)
    if "projection" in arrays:
        arrays.setdefault("shift", 0 * arrays["projection"][..., 0, :])
    if "point" in arrays and not steps and "gains" not in arrays:
        # That operating point moved the probabilities too, which is what offsets do.
        arrays["offsets"] = arrays.pop("point")[None] + arrays.get("offsets", 0)

    def transforms(*names: str) -> list[Json]:
        return [{"kind": name.replace("projection", "hidden_map")} for name in names if name in arrays]

    base, inner = _base(facts), transforms("projection", "routing", "prior")
    outer = [*transforms("gains", "offsets"), *map(_user_step, enumerate(steps)), *transforms("point")]
    if members:
        base, inner = {"kind": "ensemble", "size": members, "base": base, "transforms": inner}, []
    renamed = partial(_parameter_name, "params.members." if members else "params.")
    types = {renamed(name): kind for name, kind in facts.get("types", {}).items()}
    upgraded = {"base": base, "transforms": [*inner, *outer], "types": types}
    return upgraded, {renamed(name): array for name, array in arrays.items()}


def _parameter_name(of_member: str, name: str) -> str:
    first, _, rest = name.partition(".")
    if first in ("params", "routing", "prior"):
        return of_member + (rest or first)
    if first in ("projection", "shift"):
        return f"{of_member}hidden_map.{first}"
    if first == "learnt":
        return f"params.step_{rest}"
    return name if first == "probe" else f"params.{name}"


def _user_step(numbered: tuple[int, Json]) -> Json:
    position, step = numbered
    values = sorted(step["values"].items())
    return dict(step, kind="user_step", position=position, class_name=step["class"], values=values)


def _base(facts: Json) -> Json:
    lacking = {"activation": "tanh", "standardises": False, "drops_inputs": False, "cells": 0, "given": False}
    network, module = lacking | facts["network"], facts.get("module")
    if network["given"] and not network["cells"]:
        return network | {"kind": "scores"}
    if module:
        module = module | {"class_name": module["class"], "arguments": sorted(module["arguments"].items())}
        module["reads_group"] = False
    if finetuning := network["tuning"]:
        everything: Json = {"frequencies": [], "before": None, "after": None}
        bert = {"activation": "gelu", "norms_first": False, "rms_norm": False, "attentions": [everything]}
        finetuning = {"rank": 0} | finetuning | {"config": bert | finetuning["config"]}
    kind = "network_on_scores" if network["given"] else "network"
    return network | {"kind": kind, "module": module, "finetuning": finetuning}


def weights(path: Path, facts: Json) -> Arrays | None:
    """Return the arrays in a saved model's folder of weights, or None if they are in the current file.

    Format 1 has an orbax checkpoint. The library beneath orbax reads it, since that does not mind the path.
    """
    if facts["format"] > 1:
        return None
    import tensorstore

    # Where the path had a `[`, orbax never made the index that lies above the process's own.
    root = path if (path / "manifest.ocdbt").exists() else min(path.glob("ocdbt.process_*"))
    files = {"driver": "file", "path": f"{root.resolve()}/"}
    store = tensorstore.KvStore.open({"driver": "ocdbt", "base": files}).result()
    names = {key.decode().partition("/")[0] for key in store.list().result()}
    return {
        name: tensorstore.open({"driver": "zarr"}, kvstore=store / f"{name}/").result().read().result()
        for name in names
    }


class PickledFields:
    """Takes the place of a class that older pickles name, and only holds its fields."""


class PickledModel:
    """Becomes a `Model` as it is unpickled. Releases before format 3 pickled a model field by field."""

    def __setstate__(self, state: dict[str, Any]) -> None:
        from flax.traverse_util import flatten_dict

        from fairjax.store.model_folder import decoded
        from fairjax.store.saved_model import runnable

        fields = vars(state["_predictor"])
        body, steps = getattr(fields["network"], "body", None), fields.get("steps", ())
        facts = state | {"format": 2, "inputs": state["_inputs"], "members": fields.get("members", 0)}
        facts["network"] = _as_dicts(vars(fields["network"]) | {"body": None})
        facts["module"] = body and vars(body) | {"class": body.class_name, "arguments": dict(body.constants)}
        facts["steps"] = [vars(one) | {"class": one.class_name, "values": dict(one.values)} for one in steps]
        static = ("network", "frozen", "members", "steps")
        tree = {name: one for name, one in fields.items() if name not in static}
        arrays = {name: array for name, array in flatten_dict(tree, sep=".").items() if array is not None}
        code = [one.code for one in (body, *steps) if one]
        upgraded = runnable(decoded(facts, arrays, state["_encoder"]) | {"_card": state.get("_card")}, code)
        vars(self).update(vars(upgraded))
        self.__class__ = type(upgraded)  # type: ignore[assignment]


def _as_dicts(value: Any) -> Any:
    if isinstance(value, tuple):
        return list(map(_as_dicts, value))
    value = getattr(value, "__dict__", value)
    return {name: _as_dicts(one) for name, one in value.items()} if isinstance(value, dict) else value


_FIELDS, _MODEL, _WRAPPERS = "store.upgrade:PickledFields", "store.upgrade:PickledModel", "parts.wrappers"
# The classes that older pickles name, by their module of then, and where each is now.
MOVED: dict[str, dict[str, str]] = {
    "estimator": {"FairClassifier": "api.estimator"},
    "saved": {"Model": _MODEL},
    "parts": {"Combination": "parts.settings"},
    "methods.function": {"Function": _WRAPPERS},
    "models": {},
    "models.network": {"Network": _FIELDS, "Tuning": _FIELDS},
    "models.predictor": {"Predictor": _FIELDS},
    "models.transformer": {"TransformerConfig": _FIELDS},
    "store.model": {"Model": _MODEL},
    "core": {},
    "core.parts": {"Combination": "parts.settings", "Space": "parts.settings"},
    "core.function": {"Function": _WRAPPERS},
    "core.optimizer": {"Optimizer": _WRAPPERS},
    "core.module": {"Module": _WRAPPERS, "Body": _FIELDS},
    "core.network": {"Network": _FIELDS},
    "core.predictor": {"Predictor": _FIELDS, "OwnStep": _FIELDS},
    "core.tuning": {"Tuning": _FIELDS},
}


def register_moved_classes() -> None:
    """Let pickle find the classes under their old names. The stand-ins import nothing until it asks."""

    def find(homes: dict[str, str], name: str) -> Any:
        if name not in homes:
            raise AttributeError(name)
        module, _, new_name = homes[name].partition(":")
        return getattr(importlib.import_module(f"fairjax.{module}"), new_name or name)

    importlib.import_module("fairjax.parts")  # the one old module whose name is in use again
    for name, homes in MOVED.items():
        module = sys.modules.setdefault(f"fairjax.{name}", ModuleType(f"fairjax.{name}"))
        vars(module).setdefault("__path__", [])
        vars(module)["__getattr__"] = partial(find, homes)

"""Reading format 1, which release 0.1.0 wrote.

Every name that is in those files is spelt out here. So a class or a field can be renamed, as long as
this file follows; the strings never change.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from flax.traverse_util import unflatten_dict

from fairjax.intake.scores import find_score_class
from fairjax.model.finetune import Finetuning
from fairjax.model.network import Network
from fairjax.model.predictor import Predictor
from fairjax.nn.transformer import TransformerConfig

Json = Mapping[str, Any]


def predictor(facts: Json, arrays: Mapping[str, np.ndarray]) -> Predictor:
    """From a run's or a model's facts, and its weights under their flat names."""
    saved, tree = facts["network"], unflatten_dict(dict(arrays), sep=".")
    network = Network(
        n_inputs=saved["n_inputs"],
        n_classes=saved["n_classes"],
        n_groups=saved["n_groups"],
        width=saved["width"],
        depth=saved["depth"],
        gate=saved["gate"],
        precision=saved["precision"],
        finetuning=saved["tuning"] and _tuning(saved["tuning"]),
    )
    return Predictor(
        network=network,
        params=tree.get("params", {}),
        routing=tree.get("routing"),
        prior=tree.get("prior"),
        projection=tree.get("projection"),
        shift=tree.get("shift"),
        offsets=tree.get("offsets"),
    )


def _tuning(saved: Json) -> Finetuning:
    config = saved["config"]
    return Finetuning(
        config=TransformerConfig(
            vocabulary=config["vocabulary"],
            positions=config["positions"],
            width=config["width"],
            inner_width=config["inner_width"],
            heads=config["heads"],
            depth=config["depth"],
            epsilon=config["epsilon"],
            padding_id=config["padding_id"],
        ),
        pooling=saved["pooling"],
        trained_layers=saved["trained_layers"],
        mix_layer=saved["mix_layer"],
    )


def record(facts: Json, arrays: Mapping[str, np.ndarray]) -> dict[str, Any]:
    """The fields of a `Record`."""
    return {
        "dev_prediction": arrays["dev_prediction"],
        "dev_loss": arrays["dev_loss"],
        "test_prediction": arrays["test_prediction"],
        "test_loss": arrays["test_loss"],
        "failed": facts["failed"],
        "needs_group": facts["needs_group"],
        "epoch": facts["epoch"],
        "seconds": facts["seconds"],
        "n_rows": facts["n_rows"],
        "history": facts["history"],
        "details": facts["details"],
        "notes": facts["notes"],
    }


def model(facts: Json) -> dict[str, Any]:
    """The fields of a `Model`, but for its predictor and its encoder."""
    return {
        "method": facts["method"],
        "setting": facts["setting"],
        "classes": tuple(facts["classes"]),
        "groups": tuple(map(tuple, facts["groups"])),
        "group_columns": tuple(facts["group_columns"]),
        "_inputs": facts["inputs"],
    }


def dataset(names: Json, rows: Mapping[str, np.ndarray]) -> dict[str, Any]:
    """The fields of a `Dataset`, but for its inputs."""
    return {
        "title": names["title"],
        "y": rows["y"],
        "g": rows["g"],
        "parts": rows["parts"],
        "units": rows["units"],
        "source_rows": rows["source_rows"],
        "classes": tuple(names["classes"]),
        "groups": tuple(map(tuple, names["groups"])),
        "label_column": names["label_column"],
        "group_columns": tuple(names["group_columns"]),
        "positive": names["positive"],
        "notes": tuple(names["notes"]),
        "score_of": find_score_class(None, names["classes"]),
    }


def plan(saved: Json) -> dict[str, Any]:
    """The fields of a `Plan`. Seeds counted from 0."""
    rule, methods = saved["rule"], saved["methods"]
    return {
        "methods": methods,
        "rule": {"select": rule["select"], "metric": rule["metric"], "tolerance": rule["tolerance"]},
        "command": saved["command"],
        "seeds": list(range(len(methods[0]["points"][0]["runs"][0]))),
    }


def model_weights(folder: Path) -> dict[str, np.ndarray]:
    """An orbax checkpoint, read with the library beneath orbax, which does not mind what the path is."""
    import tensorstore

    # Where the path had a `[`, orbax never made the index that lies above the process's own.
    root = folder if (folder / "manifest.ocdbt").exists() else min(folder.glob("ocdbt.process_*"))
    files = {"driver": "file", "path": f"{root.resolve()}/"}
    store = tensorstore.KvStore.open({"driver": "ocdbt", "base": files}).result()
    names = {key.decode().partition("/")[0] for key in store.list().result()}
    return {
        name: tensorstore.open({"driver": "zarr"}, kvstore=store / f"{name}/").result().read().result()
        for name in names
    }

"""Writing a saved model."""

import shutil
from pathlib import Path
from typing import Any

import numpy as np

from fairjax.core.predictor import Predictor
from fairjax.store.arrays import save_arrays
from fairjax.system.errors import InputError
from fairjax.system.files import atomic, digest, link_or_copy, write_json
from fairjax.text.pretrained import Encoder

FORMAT = 1


def write_model(folder: Path, facts: dict[str, Any], predictor: Predictor, encoder: Encoder | None) -> None:
    if folder.exists():
        raise InputError(f"{folder} already exists. Choose a new folder for the model.")
    arrays = predictor.to_arrays()
    facts = {
        "format": FORMAT,
        **facts,
        "needs_group": predictor.needs_group,
        "network": predictor.network.to_json(),
        "weights_checksum": checksum(arrays),
        "encoder_checksum": encoder.fingerprint if encoder else None,
    }
    with atomic(folder) as scratch:
        write_json(scratch / "model.json", facts)
        save_arrays(scratch / "weights", arrays)
        if encoder:
            shutil.copytree(encoder.folder, scratch / "encoder", copy_function=link_or_copy)


def checksum(arrays: dict[str, np.ndarray]) -> str:
    return digest(*(item for name in sorted(arrays) for item in (name, arrays[name])))

"""Writing a saved model."""

import shutil
from pathlib import Path
from typing import Any

from fairjax.core.predictor import Predictor
from fairjax.store import format_2, format_3
from fairjax.store.encoders import file_checksums
from fairjax.system.errors import InputError
from fairjax.system.files import atomic, checksum, link_or_copy, write_json, write_npz
from fairjax.text.pretrained import Encoder

CARD = "README.md"


def write_model(
    folder: Path, facts: dict[str, Any], predictor: Predictor, encoder: Encoder | None, card: str | None
) -> None:
    if folder.exists():
        raise InputError(f"{folder} already exists. Choose a new folder for the model.")
    described, arrays = format_3.describe(predictor)
    checksums = {
        "weights_checksum": checksum(arrays),
        "encoder_checksum": encoder.fingerprint if encoder else None,
        "encoder_files": file_checksums(encoder),
    }
    with atomic(folder) as scratch:
        write_json(scratch / "model.json", {"format": described["format"]} | facts | described | checksums)
        write_npz(scratch / "weights" / format_2.WEIGHTS, arrays, private=False)
        if card:
            (scratch / CARD).write_text(card, encoding="utf-8")
        if encoder:
            shutil.copytree(encoder.folder, scratch / "encoder", copy_function=link_or_copy)

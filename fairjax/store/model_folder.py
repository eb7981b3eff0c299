"""The folder of a saved model. Its members are a model for each label, or one model under None."""

import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from fairjax.store import codec, upgrade
from fairjax.store.encoders import check_encoder, file_checksums
from fairjax.system import files
from fairjax.system.errors import InputError, listing
from fairjax.text.pretrained import Encoder

CARD, WEIGHTS = "README.md", "arrays.npz"

Fields = dict[str, Any]
"""Those of a `Model`, without the user's code."""


def write_members(folder: Path, members: Mapping[Any, Any], card: str | None) -> None:
    if folder.exists():
        raise InputError(f"{folder} already exists. Choose a new folder for the model.")
    encoder = next(filter(None, (model._featurizer.encoder for model in members.values())), None)
    if encoder and encoder.is_stored and Encoder(encoder.folder).fingerprint != encoder.fingerprint:
        raise InputError(
            f"The model cannot be saved: its encoder's files in {encoder.folder} have been changed or "
            "deleted since it was opened. Put them back first."
        )
    checksums = file_checksums(encoder)  # all members share it
    with files.atomic(folder) as scratch:
        for number, (label, model) in enumerate(members.items()):
            _write(model, scratch if label is None else scratch / "labels" / str(number), checksums)
        if None not in members:
            files.write_json(scratch / "model.json", {"format": upgrade.FORMAT, "labels": list(members)})
        if card:
            files.write_file(scratch / CARD, card)
        if encoder and encoder.is_stored:
            shutil.copytree(encoder.folder, scratch / "encoder", copy_function=files.link_or_copy)
        elif encoder:  # a stepper's, which is still the publisher's folder
            encoder.copy_to(scratch / "encoder")


def _write(model: Any, folder: Path, encoder_files: dict[str, str]) -> None:
    (facts, arrays), encoder = codec.write_predictor(model._predictor), model._featurizer.encoder
    facts = {"format": facts["format"]} | codec.MODEL.write(model) | facts
    facts["needs_group"] = model._predictor.needs_group
    facts["inputs"] = codec.write_featurizer(model._featurizer)
    facts |= {"weights_checksum": files.checksum(arrays), "encoder_files": encoder_files if encoder else {}}
    facts["encoder_checksum"] = encoder.fingerprint if encoder else None
    files.write_json(folder / "model.json", facts)
    files.write_npz(folder / "weights" / WEIGHTS, arrays, private=False)


def read_members(folder: Path) -> tuple[dict[str | None, Fields], str | None]:
    """Return the members, and the model card if there is one."""
    if not (path := folder / "model.json").is_file():
        near = folder.glob("models/*/model.json") if folder.exists() else folder.parent.glob("*/model.json")
        hint = f" Choose one of {listing(found)}." if (found := sorted(one.parent for one in near)) else ""
        cause = "it has no model.json" if folder.exists() else "there is no such folder"
        raise InputError(f"{folder} is not a saved model: {cause}.{hint}")
    with files.reading(path):
        labels = upgrade.model(path, files.read_json(path)).get("labels")
    card = (folder / CARD).read_text("utf-8", "replace") if (folder / CARD).is_file() else None
    places = {name: folder / "labels" / str(n) for n, name in enumerate(labels or ())} or {None: folder}
    encoder = Encoder(folder / "encoder")
    return {label: _read(place, encoder) for label, place in places.items()}, card


def _read(folder: Path, encoder: Encoder) -> Fields:
    with files.reading(path := folder / "model.json"):
        facts = upgrade.model(path, files.read_json(path))
        of_weights, of_encoder = facts["weights_checksum"], facts["encoder_checksum"]
    with files.reading(folder / "weights"):
        if (arrays := upgrade.weights(folder / "weights", facts)) is None:
            with files.reading(folder / "weights" / WEIGHTS), np.load(folder / "weights" / WEIGHTS) as file:
                arrays = dict(file)
        if files.checksum(arrays) != of_weights:
            raise ValueError("the weights do not match their checksum")
    if of_encoder:
        check_encoder(encoder, of_encoder, facts["encoder_files"])
    with files.reading(path):
        return decoded(facts, arrays, encoder if of_encoder else None)


def decoded(facts: Mapping[str, Any], arrays: Any, encoder: Encoder | None) -> Fields:
    """Return the fields that these facts and arrays describe, in any format."""
    featurizer = codec.read_featurizer(upgrade.featurizer(facts["inputs"]), encoder)
    predictor = codec.read_predictor(*upgrade.predictor(facts, arrays))
    return codec.hashable(codec.MODEL.read(facts)) | {"_featurizer": featurizer, "_predictor": predictor}


def is_whole(folder: Path) -> bool:
    """Return whether a saved model has all of its files, with their checksums."""
    try:
        read_members(folder)
    except InputError:
        return False
    return True

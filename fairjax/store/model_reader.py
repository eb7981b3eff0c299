"""Opening a saved model."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from fairjax.core.code import Code
from fairjax.store.encoders import check_encoder
from fairjax.store.formats import reader_for
from fairjax.store.model import Model
from fairjax.store.model_writer import CARD
from fairjax.system.errors import InputError, listing
from fairjax.system.files import checksum, read_json, reading, remove, temporary_folder
from fairjax.text.pretrained import Encoder


def load_model(folder: str | Path, *, module: Any = None, code: Any = None) -> Model:
    """Open a model that `compare` or `Model.save` wrote. No code from the folder is run.

    Args:
        folder: Such as `runs/bios/models/rw-eo`.
        module: The class of your own Flax module, if the model has one. Its settings come from the folder.
        code: A list of your other classes that it needs: post-hoc steps that define `apply`.
            Code that does not give the results that it gave in training is refused.
    """
    model = _read(Path(folder))
    predictor, encoder = model._predictor, model._encoder
    frozen = encoder.weights if encoder and predictor.network.tuning else None
    return replace(model, _predictor=Code.of(module, code).completed(predictor.replace(frozen=frozen)))


def from_files(files: dict[str, bytes], code: list[Any]) -> Model:
    """Open a pickled model. Pickles hold this function's name."""
    folder = temporary_folder()
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    model = load_model(folder, code=code)
    if model._encoder is None:  # which reads its files when it is first used
        remove(folder)
    return model


def is_whole(folder: Path) -> bool:
    """Whether a saved model has all of its files, with their checksums."""
    try:
        _read(folder)
    except InputError:
        return False
    return True


def _read(folder: Path) -> Model:
    """The model without any code of a user's, and without the weights of a fine-tuned one's encoder."""
    if not (folder / "model.json").is_file():
        inside = [str(path.parent) for path in sorted(folder.glob("models/*/model.json"))]
        hint = f" Choose one of {listing(inside)}." if inside else ""
        raise InputError(f"{folder} is not a saved model: it has no model.json.{hint}")
    with reading(folder / "model.json"):
        facts = read_json(folder / "model.json")
        reader = reader_for(folder / "model.json", facts)
        fields, of_weights, of_encoder = (
            reader.model(facts),
            facts["weights_checksum"],
            facts["encoder_checksum"],
        )
    with reading(folder / "weights"):
        arrays = reader.model_weights(folder / "weights")
        if checksum(arrays) != of_weights:
            raise ValueError("the weights do not match their checksum")
    with reading(folder / "model.json"):
        predictor = reader.predictor(facts, arrays)
    encoder = Encoder(folder / "encoder") if of_encoder else None
    if encoder:
        check_encoder(encoder, of_encoder, facts.get("encoder_files", {}))
    card = (folder / CARD).read_text("utf-8", "replace") if (folder / CARD).is_file() else None
    return Model(**fields, _card=card, _predictor=predictor, _encoder=encoder)

"""Opening a saved model."""

from pathlib import Path

from fairjax.core.network import Network
from fairjax.core.predictor import Predictor
from fairjax.store.arrays import load_arrays
from fairjax.store.model import Model
from fairjax.store.model_writer import FORMAT, checksum
from fairjax.system.errors import InputError, listing
from fairjax.system.files import check_format, read_json, reading
from fairjax.text.pretrained import Encoder


def load_model(folder: str | Path) -> Model:
    """Open a model that `compare` or `Model.save` wrote. No code from the folder is run."""
    folder = Path(folder)
    if not (folder / "model.json").is_file():
        inside = [str(path.parent) for path in sorted(folder.glob("models/*/model.json"))]
        hint = f" Choose one of {listing(inside)}." if inside else ""
        raise InputError(f"{folder} is not a saved model: it has no model.json.{hint}")
    with reading(folder):
        facts = read_json(folder / "model.json")
        check_format(folder, facts.get("format"), FORMAT)
        arrays = load_arrays(folder / "weights")
        encoder = Encoder(folder / "encoder") if facts["encoder_checksum"] else None
        if checksum(arrays) != facts["weights_checksum"]:
            raise ValueError("the weights do not match their checksum")
        if encoder and encoder.fingerprint != facts["encoder_checksum"]:
            raise ValueError("the encoder does not match its checksum")
        network = Network.from_json(facts["network"])
        frozen = encoder.weights if encoder and network.tuning else None
        return Model(
            facts["method"],
            facts["setting"],
            tuple(facts["classes"]),
            tuple(map(tuple, facts["groups"])),
            tuple(facts["group_columns"]),
            facts["inputs"],
            Predictor.from_arrays(network, arrays, frozen),
            encoder,
        )

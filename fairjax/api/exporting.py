"""`fairjax.export`: a model for a service that has no JAX."""

from importlib.util import find_spec
from pathlib import Path

from fairjax.api.opening import load_model
from fairjax.model.transforms import UserStep
from fairjax.store.saved_model import AnyModel
from fairjax.system.errors import InputError, listing
from fairjax.system.files import atomic

TOLERANCE = 1e-3
# A product in bfloat16 may round the other way.
COARSE_TOLERANCE = 2e-2


def export(model: AnyModel | str | Path, out: str | Path) -> float:
    """Write a model as ONNX, with its class names and, for texts, its encoder and tokenizer.

    Nothing is written unless ONNX Runtime gives the model's own probabilities on made-up rows.

    Args:
        model: A model, its folder, or a result folder for its recommended model.
        out: A new folder.

    Returns:
        The largest difference in a probability that this check found.
    """
    if not (find_spec("onnx") and find_spec("onnxruntime")):
        raise InputError("Exporting needs two more packages: pip install onnx onnxruntime")
    from fairjax.exporting.graph import Unsupported
    from fairjax.exporting.package import write_files

    if (folder := Path(out)).exists():
        raise InputError(f"{folder} already exists. Choose a new folder for the export.")
    opened: AnyModel = model if isinstance(model, AnyModel) else load_model(model)
    refusal = f"The model {opened.method} cannot be exported"
    predictors = [one._predictor for one in opened._members]
    if steps := dict.fromkeys(step.name for one in predictors for step in one.all(UserStep)):
        raise InputError(f"{refusal}: the step {listing(steps)} runs your own Python at prediction.")
    with atomic(folder) as scratch:
        try:
            difference = write_files(opened, scratch)
        except Unsupported as error:
            raise InputError(f"{refusal}: it uses {error}, which fairjax cannot write as ONNX.") from None
        is_coarse = any(one.network and one.network.precision != "float32" for one in predictors)
        if not difference <= (COARSE_TOLERANCE if is_coarse else TOLERANCE):
            raise InputError(f"{refusal}: in ONNX Runtime a probability differs by {difference:.2g}.")
    return difference

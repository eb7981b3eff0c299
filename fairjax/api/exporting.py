"""`fairjax.export`: a model for a service that has no JAX."""

from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

from fairjax.data.featurizers import ScoreFeaturizer, TextFeaturizer
from fairjax.model.transforms import UserStep
from fairjax.store.saved_model import Model, load_model
from fairjax.system.errors import InputError, listing
from fairjax.system.files import atomic

TOLERANCE = 1e-3
# A product in bfloat16 may round the other way.
COARSE_TOLERANCE = 2e-2


def export(model: Model | str | Path, out: str | Path) -> float:
    """Write a model as ONNX, with its class names and, for texts, its encoder and tokenizer.

    Nothing is written unless ONNX Runtime gives the model's own probabilities on made-up rows.

    Args:
        model: A `Model`, or a saved model's folder.
        out: A new folder.

    Returns:
        The largest difference in a probability that this check found.
    """
    if not (find_spec("onnx") and find_spec("onnxruntime")):
        raise InputError("Exporting needs two more packages: pip install onnx onnxruntime")
    from fairjax.exporting.graph import Unsupported
    from fairjax.exporting.package import largest_difference, write_files

    if (folder := Path(out)).exists():
        raise InputError(f"{folder} already exists. Choose a new folder for the export.")
    model = model if isinstance(model, Model) else load_model(model)
    if isinstance(featurizer := model._featurizer, TextFeaturizer):
        # ONNX Runtime has the encoder in float32, as does `predict` on hardware without bfloat16.
        model = replace(model, _featurizer=featurizer.in_precision("float32"))
    refusal = f"The model {model.method} cannot be exported"
    if obstacle := _obstacle(model):
        raise InputError(f"{refusal}: {obstacle}.")
    with atomic(folder) as scratch:
        try:
            write_files(model, scratch)
        except Unsupported as error:
            raise InputError(f"{refusal}: it uses {error}, which fairjax cannot write as ONNX.") from None
        difference = largest_difference(model, scratch)
        is_coarse = model._predictor.network and model._predictor.network.precision != "float32"
        if not difference <= (COARSE_TOLERANCE if is_coarse else TOLERANCE):
            raise InputError(f"{refusal}: in ONNX Runtime a probability differs by {difference:.2g}.")
    return difference


def _obstacle(model: Model) -> str:
    if steps := [step.name for step in model._predictor.all(UserStep)]:
        return f"the step {listing(steps)} runs your own Python at prediction"
    if isinstance(model._featurizer, ScoreFeaturizer):
        return "it is a repair, which calibrates its scores in Python"
    return ""

"""Reading an encoder's sentence-transformers settings: its pooling, prompt and length."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from fairjax.nn.transformer import DENSE, FIRST, UNIT
from fairjax.system.errors import InputError
from fairjax.system.files import optional_json, read_json, reading
from fairjax.text.families import read_tensors

MAX_LENGTH = 256
BUILT_IN = re.compile(r"^sentence_transformers\.(.*\.)?")
MODULES, MODEL_SETTINGS, WEIGHTS = "modules.json", "config_sentence_transformers.json", "model.safetensors"
# Some checkpoints name this file after their architecture.
TRANSFORMER_SETTINGS = tuple(
    f"sentence_{name}_config.json" for name in ("bert", "roberta", "distilbert", "camembert", "xlm-roberta")
)
MODULE_FILES = {"Pooling": ("config.json",), "Dense": ("config.json", WEIGHTS)}
POOLINGS = {"mean": "mean", "mean_tokens": "mean", "cls": "cls", "cls_token": "cls", "lasttoken": "last"}
ACTIVATIONS = ("Identity", "Tanh", "ReLU", "GELU", "SiLU", "Sigmoid")
# Options for PyTorch's side, each of which may change the vectors in any way.
OPAQUE_OPTIONS = (
    *(f"{part}_args" for part in ("model", "tokenizer", "config")),
    *(f"{part}_kwargs" for part in ("model", "processor", "config", "processing")),
)


@dataclass(frozen=True)
class SentenceSettings:
    """The settings in an encoder's folder. Without any, the mean of up to 256 tokens is taken."""

    folder: Path

    @cached_property
    def modules(self) -> list[tuple[str, str]]:
        """Each module's kind and folder, in the order in which they run."""
        if not (path := self.folder / MODULES).is_file():
            return []
        with reading(path):
            found = [(BUILT_IN.sub("", one["type"]), one["path"]) for one in read_json(path)]
            if any(Path(place).anchor or ".." in Path(place).parts for _, place in found):
                raise ValueError("a module lies outside the encoder's folder")
        return found

    @property
    def file_names(self) -> list[str]:
        """The names of the files that the settings are read from. Some may not exist."""
        if not self.modules:
            return [MODULES]
        nested = [f"{place}/{name}" for kind, place in self.modules for name in MODULE_FILES.get(kind, ())]
        present = [name for name in TRANSFORMER_SETTINGS if (self.folder / name).is_file()]
        return [MODULES, MODEL_SETTINGS, *(present or TRANSFORMER_SETTINGS), *nested]

    @cached_property
    def _of_transformer(self) -> dict[str, Any]:
        found = (optional_json(self.folder / name) for name in TRANSFORMER_SETTINGS if self.modules)
        return next(filter(None, found), {})

    @cached_property
    def _of_model(self) -> dict[str, Any]:
        return optional_json(self.folder / MODEL_SETTINGS) if self.modules else {}

    @property
    def lowers_case(self) -> bool:
        return bool(self._of_transformer.get("do_lower_case"))

    @property
    def uses_chat_template(self) -> bool:
        """Whether the model applies a chat template. Qwen3-Embedding has one, but does not use it."""
        return "message" in self._of_transformer.get("modality_config", ())

    @property
    def prompt(self) -> str:
        return self._of_model.get("prompts", {}).get(self._of_model.get("default_prompt_name")) or ""

    def max_length(self, positions: int) -> int:
        """Return the publisher's length, which sentence-transformers 5.4+ stores with the tokenizer."""
        of_tokenizer = optional_json(self.folder / "tokenizer_config.json").get("model_max_length")
        longest = positions if self.modules else MAX_LENGTH
        return int(self._of_transformer.get("max_seq_length") or min(of_tokenizer or longest, longest))

    def pooling(self, scaled: bool, prefix: str) -> str:
        """Return the pooling for `transformer.pool`. A final normalisation is kept only if `scaled`."""
        if not self.modules:
            if scaled:
                raise InputError(
                    f"--pooling model needs the encoder's {MODULES} from sentence-transformers, and it has "
                    "none. Choose mean, cls or last."
                )
            return "mean"
        for option in OPAQUE_OPTIONS:
            _require(option, self._of_transformer.get(option) or None, [None])
        _require("model_type", self._of_model.get("model_type"), [None, "SentenceTransformer"])
        modules = [(kind, self.folder / place) for kind, place in self.modules if kind != "Dropout"]
        if modules[0][0] == "Transformer":
            _require("its transformer in the folder", modules.pop(0)[1], [self.folder])
        _require("the first module", modules[0][0] if modules else None, ["Pooling"])
        steps, dense_layers = [_pooling_mode(modules[0][1], prefix)], 0
        for kind, folder in modules[1:]:
            _require("a module", kind, ("Dense", "Normalize"))
            if kind == "Normalize":
                steps.append(UNIT)
            else:
                steps += [f"{DENSE}{dense_layers}", *_dense_activation(folder)]
                dense_layers += 1
        if steps[-1] == UNIT and not scaled:
            steps.pop()
        if size := self._of_model.get("truncate_dim"):
            steps.append(f"{FIRST}{size}")
        return "+".join(steps)

    @property
    def dense_files(self) -> list[Path]:
        return [self.folder / place / WEIGHTS for kind, place in self.modules if kind == "Dense"]

    @cached_property
    def head(self) -> dict[str, dict[str, np.ndarray]]:
        """The weights of the Dense layers. `pooling` refuses a layer whose file is absent."""
        found = {}
        for number, path in enumerate(self.dense_files):
            if path.is_file():
                with reading(path):
                    kernel = (tensors := read_tensors([path]))["linear.weight"]
                bias = tensors.get("linear.bias", np.zeros(len(kernel), np.float32))
                found[f"{DENSE}{number}"] = {"kernel": kernel, "bias": bias}
        return found


def _pooling_mode(folder: Path, prefix: str) -> str:
    given = read_json(folder / "config.json")
    flags = [key.removeprefix("pooling_mode_") for key, on in given.items() if on is True and "mode_" in key]
    modes = given.get("pooling_mode") or flags or "mean"
    _require("pooling_mode", mode := modes if isinstance(modes, str) else "+".join(modes), POOLINGS)
    if prefix and POOLINGS[mode] != "last":
        _require("include_prompt", given.get("include_prompt", True), [True])
    return POOLINGS[mode]


def _dense_activation(folder: Path) -> list[str]:
    """Return a Dense layer's activation as pooling steps: one, or none for the identity."""
    given = read_json(folder / "config.json")
    _require(f"{WEIGHTS} in its Dense layer", (folder / WEIGHTS).is_file(), [True])
    _require("use_residual", given.get("use_residual", False), [False])
    for option in ("module_input_name", "module_output_name"):
        _require(option, given.get(option), [None, "sentence_embedding"])
    activation = given.get("activation_function", "torch.nn.Tanh")
    activation = activation.rpartition(".")[2] if activation.startswith("torch.") else activation
    _require("activation_function", activation, ACTIVATIONS)
    return [] if activation == "Identity" else [activation.lower()]


def _require(option: str, value: Any, allowed: Iterable[Any]) -> None:
    if value not in allowed:
        raise InputError(
            f"fairjax cannot follow the encoder's sentence-transformers settings ({option}: {value}). Embed "
            "the texts with another tool and pass them as --features, or pool the last layer with --pooling "
            "mean, cls or last."
        )

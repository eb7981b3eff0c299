"""`--pooling model`: what an encoder's sentence-transformers files say of its vectors."""

from pathlib import Path
from typing import Any, NamedTuple

from fairjax.nn.transformer import UNIT
from fairjax.system.errors import InputError
from fairjax.system.files import read_json, reading
from fairjax.text.families.common import require
from fairjax.text.finding import MODULES

POOLINGS = {"mean": "mean", "mean_tokens": "mean", "cls": "cls", "cls_token": "cls", "lasttoken": "last"}


class Settings(NamedTuple):
    pooling: str
    max_length: int
    prefix: str


def published_settings(folder: Path, max_length: int, prefix: str) -> Settings:
    """The shorter of the two lengths holds. A prefix that is given takes the place of the model's prompt."""
    if not (folder / MODULES).is_file():
        raise InputError(
            f"--pooling model needs the encoder's {MODULES} from sentence-transformers, and it has none. "
            "Choose mean, cls or last."
        )
    with reading(folder / MODULES):
        paths = {one["type"].rpartition(".")[2]: one["path"] for one in read_json(folder / MODULES)}
        for kind in paths:
            require("a sentence-transformers module", kind, ("Transformer", "Pooling", "Normalize"))
        pooling = read_json(folder / paths["Pooling"] / "config.json")
    own, prompts = (
        _optional(folder / f"{n}.json") for n in ("sentence_bert_config", "config_sentence_transformers")
    )
    switched_on = [
        key.removeprefix("pooling_mode_") for key, on in pooling.items() if on is True and "mode_" in key
    ]
    require("pooling_mode", mode := str(pooling.get("pooling_mode") or "+".join(switched_on)), POOLINGS)
    require("do_lower_case", own.get("do_lower_case", False), [False])
    if prefix := prefix or prompts.get("prompts", {}).get(prompts.get("default_prompt_name"), ""):
        require("include_prompt", pooling.get("include_prompt", True), [True])
    limit = min(max_length, own.get("max_seq_length") or max_length)
    return Settings(POOLINGS[mode] + UNIT * ("Normalize" in paths), limit, prefix)


def _optional(path: Path) -> dict[str, Any]:
    return read_json(path) if path.is_file() else {}

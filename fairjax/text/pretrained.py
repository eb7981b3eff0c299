"""A pretrained encoder's files, from the Hugging Face Hub or a folder."""

import os
import shutil
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from fairjax.core.batch import PyTree
from fairjax.nn.transformer import TransformerConfig
from fairjax.system.downloads import check_hub
from fairjax.system.errors import InputError
from fairjax.system.files import atomic, digest, read_json, reading
from fairjax.text.weights import read_weights

DEFAULT_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
FAMILIES = ("bert", "distilbert", "roberta", "xlm-roberta")
WEIGHTS = "model.safetensors"
VOCABULARIES = ("tokenizer.json", "vocab.json", "vocab.txt")
FILES = (
    *VOCABULARIES,
    WEIGHTS,
    "added_tokens.json",
    "config.json",
    "merges.txt",
    "special_tokens_map.json",
    "tokenizer_config.json",
)


def _transformers() -> Any:
    os.environ.setdefault("TRANSFORMERS_NO_ADVISORY_WARNINGS", "1")  # it would ask for PyTorch
    import transformers

    return transformers


@dataclass(frozen=True)
class Encoder:
    """A folder with a configuration, a tokenizer and weights. Each loads on first use."""

    folder: Path

    @property
    def files(self) -> list[Path]:
        return [self.folder / name for name in FILES if (self.folder / name).is_file()]

    @cached_property
    def fingerprint(self) -> str:
        return digest(*self.files)

    @cached_property
    def config(self) -> TransformerConfig:
        with reading(self.folder / "config.json"):
            given = _transformers().AutoConfig.from_pretrained(self.folder, trust_remote_code=False)
        return TransformerConfig(
            vocabulary=given.vocab_size,
            positions=given.max_position_embeddings,
            width=given.hidden_size,
            inner_width=given.hidden_dim if given.model_type == "distilbert" else given.intermediate_size,
            heads=given.num_attention_heads,
            depth=given.num_hidden_layers,
            epsilon=getattr(given, "layer_norm_eps", 1e-12),
            padding_id=given.pad_token_id if "roberta" in given.model_type else None,
        )

    @cached_property
    def weights(self) -> PyTree:
        """The blocks `embeddings`, `layer_0`, `layer_1`, ..."""
        with reading(self.folder / WEIGHTS):
            return read_weights(self.folder / WEIGHTS, self.config.depth)

    @cached_property
    def _tokenizer(self) -> Any:
        with reading(self.folder):
            return _transformers().AutoTokenizer.from_pretrained(self.folder, trust_remote_code=False)

    def tokenize(self, texts: Sequence[str], max_length: int) -> tuple[list[np.ndarray], np.ndarray]:
        """Each text's token ids, and whether it was cut to fit `max_length` or the encoder's limit."""
        reserved = 0 if self.config.padding_id is None else self.config.padding_id + 1
        limit = min(max_length, self.config.positions - reserved)
        tokens, cut = [], []
        for start in range(0, len(texts), 4096):  # the tokenizer's own objects are large
            # macOS stores accents as separate characters, which some tokenizers read differently.
            batch = [unicodedata.normalize("NFC", text) for text in texts[start : start + 4096]]
            # Room for one more token shows which texts do not fit. That token is then dropped.
            encoded = self._tokenizer(batch, truncation=True, max_length=limit + 1)
            for ids in encoded["input_ids"]:
                cut.append(len(ids) > limit)
                tokens.append(np.array(ids[: limit - 1] + ids[-1:] if cut[-1] else ids, np.int32))
        return tokens, np.array(cut, bool)

    def unknown_tokens(self, tokens: Sequence[np.ndarray]) -> np.ndarray:
        """[texts, 2]: how many of each text's tokens are unknown, and how many it has of its own."""
        unknown, added = self._tokenizer.unk_token_id, self._tokenizer.num_special_tokens_to_add()
        return np.array([(np.count_nonzero(ids == unknown), len(ids) - added) for ids in tokens], np.int32)

    def copy_to(self, folder: Path) -> None:
        with atomic(folder) as scratch:
            scratch.mkdir()
            for file in self.files:
                shutil.copyfile(file, scratch / file.name)


def pad(tokens: Sequence[np.ndarray], rows: int, length: int) -> np.ndarray:
    """Token ids as one array, padded with -1."""
    padded = np.full((rows, length), -1, np.int32)
    for row, ids in enumerate(tokens):
        padded[row, : len(ids)] = ids
    return padded


def find_encoder(name: str | Path) -> Encoder:
    """Check a folder, or fetch from the Hub. An unsupported model is refused before its weights come."""
    folder = Path(name).expanduser()
    if not folder.is_dir():
        folder = _fetch(str(name))
    _check_supported(name, folder / "config.json")
    if not (folder / WEIGHTS).is_file():
        raise InputError(f"The encoder {name} has no {WEIGHTS}. Save it again with safetensors weights.")
    if not _has_tokenizer(folder):
        raise InputError(f"The encoder {name} has no tokenizer. Save its tokenizer in the same folder.")
    return Encoder(folder)


def _has_tokenizer(folder: Path) -> bool:
    return any((folder / vocabulary).is_file() for vocabulary in VOCABULARIES)


def _check_supported(name: str | Path, path: Path) -> None:
    if not path.is_file():
        raise InputError(f"{name} is not an encoder: it has no config.json.")
    config = read_json(path)
    if config.get("model_type") not in FAMILIES:
        raise InputError(
            f"The encoder {name} is of type {config.get('model_type')!r}, and fairjax runs "
            f"{', '.join(FAMILIES)}. Embed the texts with another tool and pass them as --features."
        )
    activation = config.get("hidden_act", config.get("activation", "gelu"))
    if activation != "gelu" or config.get("position_embedding_type", "absolute") != "absolute":
        raise InputError(f"The encoder {name} is not supported: it must use GELU and absolute positions.")


def _status(error: BaseException | None) -> int | None:
    """The HTTP status behind an error. The Hub's client wraps a mirror's plain 404 as a network failure."""
    if error is None:
        return None
    return getattr(getattr(error, "response", None), "status_code", None) or _status(error.__cause__)


def _fetch(name: str) -> Path:
    import huggingface_hub as hub
    from huggingface_hub import errors

    try:
        # The weights are fetched last, so with them in the cache the rest is there too.
        cached = hub.try_to_load_from_cache(name, WEIGHTS)
        if isinstance(cached, str) and _has_tokenizer(Path(cached).parent):
            return Path(cached).parent
        check_hub(name, "config.json")
        folder = Path(hub.snapshot_download(name, allow_patterns=list(FILES), ignore_patterns=WEIGHTS))
        _check_supported(name, folder / "config.json")
        hub.snapshot_download(name, revision=folder.name, allow_patterns=WEIGHTS)
        return folder
    except InputError:
        raise
    except errors.HFValidationError:
        raise InputError(
            f"The encoder {name!r} is neither a folder nor a model's name. Check the path."
        ) from None
    except errors.GatedRepoError:
        raise InputError(
            f"The encoder {name!r} is gated. Accept its terms on the Hub, and set HF_TOKEN."
        ) from None
    except Exception as error:  # the Hub's client has no common base for its errors
        if _status(error) in (401, 403, 404):
            raise InputError(
                f"The encoder {name!r} is not a folder, and the Hugging Face Hub offers no such model. "
                f"Check the name, which looks like {DEFAULT_ENCODER}. A private model needs HF_TOKEN."
            ) from error
        raise InputError(
            f"The encoder {name!r} is not on this machine, and the Hugging Face Hub could not be reached "
            f"({type(error).__name__}). Check the network, or pass a copy of its folder as --encoder."
        ) from error

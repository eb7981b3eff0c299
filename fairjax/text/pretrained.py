"""A pretrained encoder's files, and what they hold."""

import os
import shutil
import threading
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import jax
import numpy as np

from fairjax.core.batch import PyTree
from fairjax.nn.transformer import Dropouts, TransformerConfig
from fairjax.system.files import atomic, digest, reading
from fairjax.text.families import FAMILIES
from fairjax.text.families.common import read_tensors

WEIGHTS, INDEX, SHARDS = "model.safetensors", "model.safetensors.index.json", "model-*-of-*.safetensors"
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
# A call sets the tokenizer's truncation, which two threads must not do at once.
_TOKENIZING = threading.Lock()


def _transformers() -> Any:
    os.environ.setdefault("TRANSFORMERS_NO_ADVISORY_WARNINGS", "1")  # it would ask for PyTorch
    import transformers

    return transformers


@dataclass(frozen=True)
class Encoder:
    """A folder with a configuration, a tokenizer and weights. Each loads on first use."""

    folder: Path
    origin: str | None = None
    """NAME@COMMIT, if it came from the Hub."""

    @property
    def files(self) -> list[Path]:
        named = [self.folder / name for name in FILES if (self.folder / name).is_file()]
        return (
            named
            if self.folder / WEIGHTS in named
            else [*named, *sorted(self.folder.glob(SHARDS)), *self.folder.glob(INDEX)]
        )

    @cached_property
    def fingerprint(self) -> str:
        return digest(*self.files)

    @cached_property
    def _given(self) -> Any:
        with reading(self.folder / "config.json"):
            return _transformers().AutoConfig.from_pretrained(self.folder, trust_remote_code=False)

    @cached_property
    def config(self) -> TransformerConfig:
        return FAMILIES[self._given.model_type].configure(self._given)

    @property
    def dropouts(self) -> Dropouts:
        return FAMILIES[self._given.model_type].dropouts(self._given)

    @cached_property
    def weights(self) -> PyTree:
        """The blocks `embeddings`, `layer_0`, `layer_1`, ..."""
        paths = [path for path in self.files if path.suffix == ".safetensors"]
        with reading(paths[0] if len(paths) == 1 else self.folder):
            return FAMILIES[self._given.model_type].blocks(read_tensors(paths), self.config)

    @cached_property
    def _copies(self) -> dict[tuple[Any, str], PyTree]:
        return {}

    def on_device(self, device: Any, precision: str) -> PyTree:
        """The weights, with the matrices in the precision of their products."""

        def cast(path: Any, leaf: np.ndarray) -> np.ndarray:
            return leaf.astype(precision, copy=False) if path[-1].key == "kernel" else leaf

        if (device, precision) not in self._copies:
            self._copies[device, precision] = jax.device_put(
                jax.tree.map_with_path(cast, self.weights), device
            )
        return self._copies[device, precision]

    @cached_property
    def tokenizer(self) -> Any:
        with reading(self.folder):
            return _transformers().AutoTokenizer.from_pretrained(
                self.folder, trust_remote_code=False, truncation_side="right"
            )

    def limit(self, max_length: int) -> int:
        """The most tokens that a text keeps."""
        reserved = 0 if self.config.padding_id is None else self.config.padding_id + 1
        return min(max_length, self.config.positions - reserved)

    def tokenize(self, texts: Sequence[str], max_length: int) -> tuple[list[np.ndarray], np.ndarray]:
        """Each text's token ids, and whether it was cut to fit `max_length` or the encoder's limit."""
        limit, tokens, cut = self.limit(max_length), [], []
        for start in range(0, len(texts), 4096):  # the tokenizer's own objects are large
            # macOS stores accents as separate characters, which some tokenizers read differently.
            batch = [unicodedata.normalize("NFC", text) for text in texts[start : start + 4096]]
            # Room for one more token shows which texts do not fit. Their last own token is then dropped.
            options = {"truncation": True, "max_length": limit + 1, "return_special_tokens_mask": True}
            with _TOKENIZING:
                encoded = self.tokenizer(batch, **options)
            for ids, special in zip(encoded["input_ids"], encoded["special_tokens_mask"], strict=True):
                cut.append(len(ids) > limit)
                if cut[-1]:
                    del ids[limit - special[::-1].index(0)]
                tokens.append(np.array(ids, np.int32))
        return tokens, np.array(cut, bool)

    def unknown_tokens(self, tokens: Sequence[np.ndarray]) -> np.ndarray:
        """[texts, 2]: how many of each text's tokens are unknown, and how many it has of its own."""
        unknown, added = self.tokenizer.unk_token_id, self.tokenizer.num_special_tokens_to_add()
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

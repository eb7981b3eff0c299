"""A pretrained encoder's files, and what they hold."""

import shutil
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import jax
import numpy as np

from fairjax.model.batch import PyTree
from fairjax.nn.transformer import Dropouts, TransformerConfig, pool
from fairjax.system.files import atomic, digest, link_or_copy, reading
from fairjax.text import tokenizing
from fairjax.text.families import FAMILIES, Bert, Llama, ModernBert, read_tensors
from fairjax.text.languages import Vocabulary
from fairjax.text.sentence_settings import WEIGHTS, SentenceSettings

INDEX, SHARDS = "model.safetensors.index.json", "model-*-of-*.safetensors"
VOCABULARIES = ("tokenizer.json", "vocab.json", "vocab.txt")
SETTINGS = ("added_tokens.json", "config.json", "merges.txt", "special_tokens_map.json", tokenizing.SETTINGS)
FILES = (*VOCABULARIES, WEIGHTS, *SETTINGS)


@dataclass(frozen=True)
class Encoder:
    """A folder with a configuration, a tokenizer and weights. Each loads on first use."""

    folder: Path
    origin: str | None = None
    """NAME@COMMIT, if it came from the Hub."""
    is_stored: bool = True
    """Whether it is the copy in a result folder or a saved model, which must tokenise as in training."""
    _on_devices: dict[tuple[Any, str], PyTree] = field(default_factory=dict, compare=False, repr=False)
    _copies: list[Path] = field(default_factory=list, compare=False, repr=False)

    @property
    def files(self) -> list[Path]:
        """The files of the transformer and the tokenizer, which make up the fingerprint."""
        is_built = (self.folder / tokenizing.BUILT).is_file()
        names = dict.fromkeys(FILES if is_built else [*FILES, *tokenizing.python_class_files(self.folder)])
        named = [self.folder / name for name in names if (self.folder / name).is_file()]
        if self.folder / WEIGHTS in named:
            return named
        return [*named, *sorted(self.folder.glob(SHARDS)), *self.folder.glob(INDEX)]

    @property
    def all_files(self) -> list[Path]:
        """The `files`, plus the publisher's settings and Dense layers, and any built tokenizer."""
        others = (self.folder / name for name in (*self.settings.file_names, tokenizing.BUILT))
        return [*self.files, *filter(Path.is_file, others)]

    @cached_property
    def settings(self) -> SentenceSettings:
        return SentenceSettings(self.folder)

    @cached_property
    def fingerprint(self) -> str:
        return digest(*self.files)

    @cached_property
    def family(self) -> Bert | ModernBert | Llama:
        with reading(self.folder / "config.json"):
            given = tokenizing.import_transformers().AutoConfig.from_pretrained(
                self.folder, trust_remote_code=False
            )
        return FAMILIES[given.model_type](given)

    @cached_property
    def config(self) -> TransformerConfig:
        return self.family.config()

    @property
    def dropouts(self) -> Dropouts:
        return self.family.dropouts()

    @cached_property
    def weights(self) -> PyTree:
        """The blocks `embeddings`, `layer_0`, `layer_1`, ..., and `head` if there are Dense layers."""
        paths = [path for path in self.files if path.suffix == ".safetensors"]
        with reading(paths[0] if len(paths) == 1 else self.folder):
            blocks = self.family.blocks(read_tensors(paths))
        return blocks | {"head": self.settings.head} if self.settings.head else blocks

    def load(self) -> None:
        """Read all that prediction needs, after which the folder may be replaced or deleted."""
        _ = self.fingerprint, self.weights, self.tokens

    def width(self, pooling: str) -> int:
        """Return the length of the vectors that this pooling gives."""
        one_token: Any = np.zeros((1, 1, self.config.width), np.float32), np.ones((1, 1), bool)
        return pool(one_token[0], one_token[1], pooling, self.settings.head).shape[1]

    def on_device(self, device: Any, precision: str) -> PyTree:
        """Return the weights on a device, with the layers' kernels cast to `precision`."""

        def cast(path: Any, leaf: np.ndarray) -> np.ndarray:
            is_matrix = path[-1].key == "kernel" and path[0].key != "head"
            return leaf.astype(precision, copy=False) if is_matrix else leaf

        if (device, precision) not in self._on_devices:
            weights = jax.tree.map_with_path(cast, self.weights)
            self._on_devices[device, precision] = jax.device_put(weights, device)
        return self._on_devices[device, precision]

    @cached_property
    def tokenizer(self) -> Any:
        """The tokenizer as the installed version of transformers builds it."""
        with reading(self.folder):
            return tokenizing.import_transformers().AutoTokenizer.from_pretrained(
                self.folder, trust_remote_code=False, truncation_side="right"
            )

    @cached_property
    def tokens(self) -> tokenizing.Tokens:
        """The tokenizer in use. A stored copy without a built one was trained with transformers'."""
        if (built := self.folder / tokenizing.BUILT).is_file():
            return tokenizing.Tokens(tokenizing.read_tokenizer(built))
        lowers_case = self.settings.lowers_case
        if not self.is_stored and (published := tokenizing.published_tokenizer(self.folder)):
            return tokenizing.Tokens(published, lowers_case)
        if hasattr(self.tokenizer, "backend_tokenizer") and not self.tokenizer.split_special_tokens:
            return tokenizing.Tokens(self.tokenizer.backend_tokenizer, lowers_case)
        return tokenizing.PythonTokens(self.tokenizer, lowers_case)

    @cached_property
    def vocabulary(self) -> Vocabulary:
        return Vocabulary(self.tokens)

    def limit(self, max_length: int) -> int:
        """Return the most tokens that a text keeps."""
        reserved = 0 if self.config.padding_id is None else self.config.padding_id + 1
        return min(max_length, self.config.positions - reserved)

    def tokenize(self, texts: Sequence[str], max_length: int) -> tuple[list[np.ndarray], np.ndarray]:
        """Return each text's token ids, and whether `max_length` or the encoder's limit truncated it."""
        return self.tokens.tokenize(texts, self.limit(max_length))

    def copy_to(self, folder: Path) -> None:
        """Copy the encoder in the publisher's layout, so that the copy can serve as `--encoder` too.

        A further copy, such as another label's, links to the files of the last.
        """
        with atomic(folder) as scratch:
            if earlier := next((one for one in self._copies if one.is_dir()), None):
                shutil.copytree(earlier, scratch, copy_function=link_or_copy)
                return
            for file in self.all_files:
                (target := scratch / file.relative_to(self.folder)).parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(file, target)
            if self.tokens.built:
                (scratch / tokenizing.BUILT).write_bytes(self.tokens.built.encode())
        self._copies.append(folder.absolute())


def pad(tokens: Sequence[np.ndarray], rows: int, length: int) -> np.ndarray:
    """Return the token ids as one array, padded with -1."""
    padded = np.full((rows, length), -1, np.int32)
    for row, ids in enumerate(tokens):
        padded[row, : len(ids)] = ids
    return padded

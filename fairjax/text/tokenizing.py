"""An encoder's tokenizer, whose ids do not depend on the version of transformers.

transformers 5 rebuilds a tokenizer from its class, and its versions rebuild it differently. So the
publisher's tokenizer.json is read as it is, and a saved encoder holds the built tokenizer.
"""

import json
import os
import threading
import unicodedata
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from tokenizers import Tokenizer, normalizers, pre_tokenizers

from fairjax.nn.transformer import SECOND_SEGMENT
from fairjax.system.errors import InputError
from fairjax.system.files import digest, optional_json, reading

PUBLISHED, BUILT, SETTINGS = "tokenizer.json", "built_tokenizer.json", "tokenizer_config.json"
GENERIC_CLASSES = ("PreTrainedTokenizerFast", "TokenizersBackend")
# A BERT tokenizer's settings overrule its tokenizer.json. These are their names in each.
BERT_OPTIONS = {
    "do_lower_case": "lowercase",
    "strip_accents": "strip_accents",
    "tokenize_chinese_chars": "handle_chinese_chars",
}
# A call sets the tokenizer's truncation, which two threads must not do at once.
_TOKENIZING = threading.Lock()


def import_transformers() -> Any:
    os.environ.setdefault("TRANSFORMERS_NO_ADVISORY_WARNINGS", "1")  # it would ask for PyTorch
    import transformers

    return transformers


def python_class_files(folder: Path) -> list[str]:
    """Return the files of a tokenizer that runs in Python, such as BERTweet's, or [] for any other."""
    settings = optional_json(folder / SETTINGS)
    name = settings.get("tokenizer_class") or optional_json(folder / "config.json").get("tokenizer_class")
    transformers = import_transformers()
    kind: Any = getattr(transformers, name or "", None)
    try:
        if kind is None or issubclass(kind, transformers.PreTrainedTokenizerFast):
            return []
        return sorted(kind.vocab_files_names.values())
    except ImportError as error:
        raise InputError(f"The encoder's tokenizer needs another package. {str(error).strip()}") from error


def published_tokenizer(folder: Path) -> Tokenizer | None:
    """Return the publisher's tokenizer.json, or None if it is absent or omits some of the behaviour."""
    settings = optional_json(folder / SETTINGS)
    is_complete = (folder / PUBLISHED).is_file() and not settings.get("split_special_tokens")
    if not is_complete or python_class_files(folder):
        return None
    tokenizer = read_tokenizer(folder / PUBLISHED)
    if settings.get("tokenizer_class") in GENERIC_CLASSES:
        return tokenizer
    if isinstance(tokenizer.normalizer, normalizers.BertNormalizer):
        for option in BERT_OPTIONS.keys() & settings.keys():
            setattr(tokenizer.normalizer, BERT_OPTIONS[option], settings[option])
    if isinstance(tokenizer.pre_tokenizer, pre_tokenizers.ByteLevel) and "add_prefix_space" in settings:
        tokenizer.pre_tokenizer.add_prefix_space = bool(settings["add_prefix_space"])
    return tokenizer


def read_tokenizer(path: Path) -> Tokenizer:
    with reading(path):
        return Tokenizer.from_file(str(path))


class Tokens:
    """A tokenizer that the tokenizers library runs."""

    built: str | None
    """The whole tokenizer as JSON, if it has that form."""
    n_added: int
    """How many special tokens it puts around a text."""

    def __init__(self, tokenizer: Tokenizer, lowers_case: bool = False):
        tokenizer.no_padding()
        tokenizer.no_truncation()
        if lowers_case:
            existing = [] if tokenizer.normalizer is None else [tokenizer.normalizer]
            tokenizer.normalizer = normalizers.Sequence([normalizers.Lowercase(), *existing])
        self._tokenizer, self.built = tokenizer, tokenizer.to_str()
        self.size, self.n_added = tokenizer.get_vocab_size(), tokenizer.num_special_tokens_to_add(False)
        model = json.loads(self.built)["model"]
        self.unknown_id = model.get("unk_id", tokenizer.token_to_id(model.get("unk_token") or ""))

    @cached_property
    def fingerprint(self) -> str:
        return digest(self.built)

    def pieces(self, ids: Sequence[int]) -> list[str]:
        """Return each token as text. Part of a character's bytes gives U+FFFD."""
        with _TOKENIZING:
            return self._tokenizer.decode_batch([[one] for one in ids])

    def tokenize(self, texts: Sequence[str], limit: int) -> tuple[list[np.ndarray], np.ndarray]:
        """Return each text's token ids, and whether the text was truncated to `limit`."""
        tokens, cut = [], []
        for start in range(0, len(texts), 4096):  # in chunks, because encodings take much memory
            # macOS stores accents as separate characters, which some tokenizers read differently.
            batch = [unicodedata.normalize("NFC", text) for text in texts[start : start + 4096]]
            # Room for one more token shows which texts do not fit. Their last ordinary token is dropped.
            with _TOKENIZING:
                encoded = self._encode(batch, limit + 1)
            for ids, special in encoded:
                cut.append(len(ids) > limit)
                if cut[-1]:
                    del ids[limit - special[::-1].index(0)]
                tokens.append(np.array(ids, np.int32))
        return tokens, np.array(cut, bool)

    def tokenize_pairs(
        self, pairs: Sequence[Sequence[str]], limit: int
    ) -> tuple[list[np.ndarray], np.ndarray]:
        """Return what `tokenize` does, with `SECOND_SEGMENT` added to the ids of each second segment."""
        tokens, cut = [], []
        for pair in pairs:
            first, second = (unicodedata.normalize("NFC", text) for text in pair)
            with _TOKENIZING:
                ids, segments = self._encode_pair(first, second, limit + 1)
                cut.append(len(ids) > limit)
                if cut[-1]:
                    ids, segments = self._encode_pair(first, second, limit)
            tokens.append(np.array(ids, np.int32) + SECOND_SEGMENT * np.array(segments, np.int32))
        return tokens, np.array(cut, bool)

    def _encode(self, texts: list[str], limit: int) -> list[tuple[list[int], list[int]]]:
        """Return each text's ids, and the mask of the special tokens around it."""
        self._tokenizer.enable_truncation(limit)
        return [(one.ids, one.special_tokens_mask) for one in self._tokenizer.encode_batch(texts)]

    def _encode_pair(self, first: str, second: str, limit: int) -> tuple[list[int], list[int]]:
        """Return a pair's ids and their segments. The longer text is truncated first."""
        self._tokenizer.no_truncation()
        halves = [self._tokenizer.encode(text, add_special_tokens=False) for text in (first, second)]
        # The library would build every combination of the two texts' overflowing pieces. Each truncation
        # drops the pieces of the one before it, and the longer text stays the longer.
        for half, extra in zip(halves, [len(one) == max(map(len, halves)) for one in halves], strict=True):
            half.truncate(limit + extra + 1)
            half.truncate(limit + extra)
        self._tokenizer.enable_truncation(limit)
        joined = self._tokenizer.post_process(*halves)
        return joined.ids, joined.type_ids


class PythonTokens(Tokens):
    """A tokenizer that a class of transformers runs."""

    def __init__(self, tokenizer: Any, lowers_case: bool):
        self._tokenizer, self._lowers_case, self.built = tokenizer, lowers_case, None
        self.size, self.unknown_id = len(tokenizer), tokenizer.unk_token_id
        self.n_added = tokenizer.num_special_tokens_to_add()

    @cached_property
    def fingerprint(self) -> str:
        """A digest of the class and the version of transformers, whose code is the tokenizer."""
        return digest(type(self._tokenizer).__name__, import_transformers().__version__)

    def pieces(self, ids: Sequence[int]) -> list[str]:
        with _TOKENIZING:
            return [self._tokenizer.decode([one], skip_special_tokens=True) for one in ids]

    def _encode(self, texts: list[str], limit: int) -> list[tuple[list[int], list[int]]]:
        texts = [text.lower() for text in texts] if self._lowers_case else texts
        encoded = self._tokenizer(texts, truncation=True, max_length=limit, return_special_tokens_mask=True)
        return list(zip(encoded["input_ids"], encoded["special_tokens_mask"], strict=True))

    def _encode_pair(self, first: str, second: str, limit: int) -> tuple[list[int], list[int]]:
        texts = (first.lower(), second.lower()) if self._lowers_case else (first, second)
        encoded = self._tokenizer(*texts, truncation=True, max_length=limit, return_token_type_ids=True)
        return encoded["input_ids"], encoded["token_type_ids"]

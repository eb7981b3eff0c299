"""Texts to fixed features."""

import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from fairjax.intake.containers import column_of, is_table
from fairjax.system import progress
from fairjax.system.errors import InputError, listing, unknown
from fairjax.system.files import cache_folder, digest
from fairjax.text import cache
from fairjax.text.batches import encode
from fairjax.text.finding import DEFAULT_ENCODER, find_encoder
from fairjax.text.pretrained import Encoder
from fairjax.text.reading import Reading
from fairjax.text.sentence_settings import published_settings

MAX_LENGTH = 256
POOLINGS = ("mean", "cls", "last", "model")
SECONDS_BETWEEN_SAVES = 30
# Prediction shows progress for more than these.
MANY_TEXTS = 1000


def embed(
    texts: Iterable[str],
    encoder: str | Path = DEFAULT_ENCODER,
    *,
    pooling: str = "mean",
    max_length: int = MAX_LENGTH,
    prefix: str = "",
) -> np.ndarray:
    """One float32 vector per text, from the last layer of a pretrained transformer.

    `texts` may be a table of one column. Vectors are cached by text and encoder, so a second call,
    or an interrupted one, is cheap.
    """
    if isinstance(texts, str):
        raise InputError("embed takes a list of texts, not one string.")
    in_columns = is_table(texts) or hasattr(texts, "__array__")
    cells = column_of(None, texts if in_columns else list(texts), "texts").tolist()
    if empty := [row + 1 for row, text in enumerate(cells) if not isinstance(text, str) or not text.strip()]:
        raise InputError(f"{len(empty)} texts are empty or not strings, in rows {listing(empty, 5)}.")
    check_options(pooling, max_length)
    vectors, reading = Embedder.of(encoder, pooling, max_length, prefix).cached(cells)
    for note in reading.notes():
        progress.say(note)
    return vectors


def check_options(pooling: str, max_length: int) -> None:
    if pooling not in POOLINGS:
        raise unknown("pooling", pooling, POOLINGS)
    if max_length < 3:
        raise InputError(f"--max-length must be at least 3, not {max_length}.")


@dataclass(frozen=True)
class Embedder:
    """An encoder, and the way it is used. Each result comes with how much of each text went into it."""

    encoder: Encoder
    pooling: str
    max_length: int
    prefix: str = ""

    @staticmethod
    def of(name: str | Path, pooling: str, max_length: int, prefix: str) -> "Embedder":
        encoder = find_encoder(name, with_settings=pooling == "model")
        if pooling == "model":
            pooling, max_length, prefix = published_settings(encoder.folder, max_length, prefix)
        if pooling.startswith("cls") and encoder.config.attention(0).after == 0:
            raise InputError(
                f"{name} is a decoder, whose first token sees no other. Take --pooling last or mean."
            )
        if prefix and len(encoder.tokenize([prefix.strip()], max_length)[0][0]) >= encoder.limit(max_length):
            raise InputError("--prefix leaves no room for a text. Shorten it, or raise --max-length.")
        return Embedder(encoder, pooling, max_length, prefix)

    @staticmethod
    def from_description(encoder: Encoder, description: dict[str, Any]) -> "Embedder":
        return Embedder(
            encoder, description["pooling"], description["max_length"], description.get("prefix", "")
        )

    def description(self) -> dict[str, Any]:
        prefix = {"prefix": self.prefix} if self.prefix else {}
        return {"pooling": self.pooling, "max_length": self.max_length} | prefix

    def tokens(self, texts: Sequence[str]) -> tuple[list[np.ndarray], Reading]:
        tokens, cut = self.encoder.tokenize([self.prefix + text for text in texts], self.max_length)
        counts = self.encoder.unknown_tokens(tokens)
        if self.prefix:
            counts -= self.encoder.unknown_tokens(
                self.encoder.tokenize([self.prefix.strip()], self.max_length)[0]
            )
        return tokens, Reading(cut, counts.clip(0))

    def fresh(self, texts: Sequence[str]) -> tuple[np.ndarray, Reading]:
        """For prediction, which must leave no trace of a text."""
        (tokens, reading), vectors = (
            self.tokens(texts),
            np.empty((len(texts), self.encoder.config.width), "f4"),
        )
        with progress.bar(f"Embedding {len(texts):,} texts", len(texts), len(texts) > MANY_TEXTS) as advance:
            for members, pooled in encode(tokens, self.encoder, self.pooling, True):
                vectors[members] = pooled
                advance(len(members))
        return vectors, reading

    def cached(self, texts: Sequence[str]) -> tuple[np.ndarray, Reading]:
        keys, first, inverse = np.unique(cache.text_keys(texts), return_index=True, return_inverse=True)
        folder = (
            cache_folder() / "embeddings" / digest(self.encoder.fingerprint, *self.description().values())
        )
        vectors, cut = np.zeros((len(keys), self.encoder.config.width), np.float32), np.zeros(len(keys), bool)
        counts = np.full((len(keys), 2), -1, np.int32)
        arrays = {"vectors": vectors, "cut": cut, "tokens": counts}
        found = cache.read_into(folder, keys, arrays)

        def tokenize(rows: np.ndarray) -> list[np.ndarray]:
            tokens, (cut[rows], counts[rows]) = self.tokens([texts[row] for row in first[rows]])
            return tokens

        if len(uncounted := np.flatnonzero(found & (counts[:, 0] < 0))):
            tokenize(uncounted)
        if len(missing := np.flatnonzero(~found)):
            tokens = tokenize(missing)
            unsaved: list[int] = []
            saved_at, left = time.monotonic(), len(missing)
            with progress.bar(f"Embedding {len(missing):,} texts", sum(map(len, tokens))) as advance:
                for members, pooled in encode(tokens, self.encoder, self.pooling):
                    vectors[missing[members]] = pooled
                    unsaved.extend(missing[members])
                    left -= len(members)
                    advance(sum(len(tokens[member]) for member in members))
                    if not left or time.monotonic() - saved_at > SECONDS_BETWEEN_SAVES:
                        cache.write(
                            folder, keys[unsaved], {name: one[unsaved] for name, one in arrays.items()}
                        )
                        unsaved, saved_at = [], time.monotonic()
        return vectors[inverse], Reading(cut[inverse], counts[inverse])

"""Embedding texts as fixed features, with a cache on disk that is keyed by each text's content."""

import hashlib
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
import pandas as pd

from fairjax.intake.cells import BETWEEN_PAIR
from fairjax.intake.containers import is_table, text_column
from fairjax.nn.transformer import DENSE, SECOND_SEGMENT
from fairjax.system import hardware, progress
from fairjax.system.compiled import keeping_programs
from fairjax.system.errors import InputError, listing, unknown
from fairjax.system.files import cache_folder, digest, write_npz
from fairjax.text.batches import batched, encode
from fairjax.text.finding import choose_encoder, find_encoder
from fairjax.text.languages import Reading
from fairjax.text.pretrained import Encoder

POOLINGS = ("mean", "cls", "last", "model")
PRECISIONS = ("auto", "float32", "bfloat16")
SECONDS_BETWEEN_SAVES = 30
TEXTS_AT_ONCE = 2048
# Prediction shows progress for more texts than this.
MANY_TEXTS = 1000
LEAST_FOR_PAIRS = 6

Arrays = dict[str, np.ndarray]


def embed(
    texts: Iterable[str],
    encoder: str | Path | None = None,
    *,
    pooling: str | None = None,
    max_length: int | None = None,
    prefix: str | None = None,
    encoder_precision: str = "float32",
) -> np.ndarray:
    """Return one float32 vector per text, from the last layer of a pretrained transformer.

    Vectors are cached by text and encoder, so repeating or resuming a call is cheap.

    Args:
        texts: The texts, or a table of one column. Sentence pairs are two columns, or rows of two texts.
        encoder: A folder, or a name on the Hub. The default is the English MiniLM for any texts, so that
            the vectors of separate calls can be used together.
        pooling: `mean`, `cls`, `last` or `model`. The default is the publisher's.
        max_length: The most tokens that a text keeps. The default is the publisher's.
        prefix: A prompt to put before each text. The default is the publisher's.
        encoder_precision: For matrix products: `float32`, `bfloat16`, or `auto` for the faster one here.
    """
    if isinstance(texts, str):
        raise InputError("embed takes a list of texts, not one string.")
    in_columns = is_table(texts) or hasattr(texts, "__array__")
    cells = (column := text_column(None, texts if in_columns else list(texts))).tolist()
    if empty := [row + 1 for row, text in enumerate(cells) if not isinstance(text, str) or not text.strip()]:
        raise InputError(f"{len(empty)} texts are empty or not strings, in rows {listing(empty, 5)}.")
    check_options(pooling, max_length)
    precision = precisions(encoder_precision)[0]
    with keeping_programs():
        embedder = Embedder.of(encoder, pooling, max_length, prefix, pairs=isinstance(column.name, tuple))
        vectors, reading = replace(embedder, precision=precision).cached(cells)
    for note in reading.notes():
        progress.say(note)
    return vectors


def precisions(asked: str, has_bfloat16: bool | None = None) -> list[str]:
    """Return the precisions that meet the request, fastest first, by default on this host."""
    if asked not in PRECISIONS:
        raise unknown("encoder precision", asked, PRECISIONS)
    if asked != "auto":
        return [asked]
    has_bfloat16 = hardware.has_bfloat16() if has_bfloat16 is None else has_bfloat16
    return ["bfloat16", "float32"] if has_bfloat16 else ["float32", "bfloat16"]


def check_options(pooling: str | None, max_length: int | None) -> None:
    if pooling not in (None, *POOLINGS):
        raise unknown("pooling", pooling, POOLINGS)
    if max_length is not None and max_length < 3:
        raise InputError(f"--max-length must be at least 3, not {max_length}.")


@dataclass(frozen=True)
class _Cache:
    """A folder of shards for one use of an encoder, and the distinct keys of the texts at hand."""

    folder: Path
    keys: np.ndarray

    def read_into(self, arrays: Arrays) -> np.ndarray:
        """Fill in the rows that are cached, and return which those are."""
        wanted, found = pd.Index(self.keys.astype(object)), np.zeros(len(self.keys), bool)
        for path in sorted(self.folder.glob("[!.]*.npz")):
            # A damaged shard only costs the time to embed its texts again.
            with suppress(OSError, ValueError, KeyError, EOFError, BadZipFile), np.load(path) as shard:
                rows = wanted.get_indexer(shard["keys"].astype(object))
                if (hit := rows >= 0).any():
                    for name in arrays:
                        arrays[name][rows[hit]] = shard[name][hit]
                    found[rows[hit]] = True
        return found

    def write(self, arrays: Arrays, rows: np.ndarray) -> None:
        shard = {name: array[rows] for name, array in ({"keys": self.keys} | arrays).items()}
        try:
            write_npz(self.folder / f"{digest(shard['keys'])}.npz", shard)
        except OSError as error:
            advice = "Set FAIRJAX_CACHE to another folder."
            raise InputError(f"Embeddings cannot be saved ({error}). {advice}") from error


@dataclass(frozen=True)
class Embedder:
    """An encoder with its options. Each result comes with a `Reading` of how much was read."""

    encoder: Encoder
    pooling: str
    max_length: int
    prefix: str = ""
    precision: str = "float32"
    pairs: bool = False
    """Whether each text is a sentence pair, which the encoder reads as two segments."""
    notes: tuple[str, ...] = ()
    """Notes for the report on why this encoder was chosen."""

    @staticmethod
    def of(
        name: str | Path | None,
        pooling: str | None,
        max_length: int | None,
        prefix: str | None,
        texts: Sequence[str] = (),
        pairs: bool = False,
    ) -> "Embedder":
        """Build an embedder. None takes the publisher's default, and `texts` choose an unnamed encoder."""
        encoder, notes = (find_encoder(name), ()) if name else choose_encoder(_as_prose(texts))
        prefix = encoder.settings.prompt if prefix is None else prefix
        max_length = max_length or encoder.settings.max_length(encoder.config.positions)
        if pooling is None or pooling == "model":
            pooling = encoder.settings.pooling(scaled=pooling == "model", prefix=prefix)
        if pooling.startswith("cls") and encoder.config.attention(0).after == 0:
            raise InputError(
                f"{name} is a decoder, whose first token sees no other. Take --pooling last or mean."
            )
        if prefix and len(encoder.tokenize([prefix.strip()], max_length)[0][0]) >= encoder.limit(max_length):
            raise InputError("--prefix leaves no room for a text. Shorten it, or raise --max-length.")
        if pairs and encoder.limit(max_length) < LEAST_FOR_PAIRS:
            raise InputError(f"--max-length must be at least {LEAST_FOR_PAIRS} for sentence pairs.")
        return Embedder(encoder, pooling, max_length, prefix, pairs=pairs, notes=notes)

    @property
    def width(self) -> int:
        """The length of each vector."""
        return self.encoder.width(self.pooling)

    def description(self) -> dict[str, Any]:
        described: dict[str, Any] = {"pooling": self.pooling, "max_length": self.max_length}
        optional = {
            "prefix": self.prefix,
            "precision": self.precision != "float32" and self.precision,
            "pairs": self.pairs,
            # These two only tell uses of the encoder's folder apart, in fingerprints and cache keys.
            "dense": DENSE in self.pooling and digest(*self.encoder.settings.dense_files),
            "case": self.encoder.settings.lowers_case and "lower",
        }
        return described | {name: value for name, value in optional.items() if value}

    def tokens(self, texts: Sequence[str]) -> tuple[list[np.ndarray], Reading]:
        tokens, cut = self._with_prefix(texts, self.prefix)
        plain = [ids % SECOND_SEGMENT for ids in tokens] if self.pairs else tokens
        unread = self.encoder.vocabulary.unread(_as_prose(texts), plain)
        (alone,) = self._with_prefix([BETWEEN_PAIR if self.pairs else ""], self.prefix.strip())[0]
        unread -= np.count_nonzero(alone % SECOND_SEGMENT == self.encoder.tokens.unknown_id)
        total = np.array([max(len(ids) - len(alone), 0) for ids in tokens], np.int32)
        return tokens, Reading(cut, np.column_stack([unread.clip(0, total), total]))

    def _with_prefix(self, texts: Sequence[str], prefix: str) -> tuple[list[np.ndarray], np.ndarray]:
        if not self.pairs:
            return self.encoder.tokenize([prefix + text for text in texts], self.max_length)
        pairs = [[prefix + half for half in text.split(BETWEEN_PAIR)] for text in texts]
        return self.encoder.tokens.tokenize_pairs(pairs, self.encoder.limit(self.max_length))

    def fresh(self, texts: Sequence[str]) -> tuple[np.ndarray, Reading]:
        """Embed the texts without the cache, because prediction must leave no trace of a text."""
        arrays = self._embedded(texts, None)
        return arrays["vectors"], Reading(arrays["cut"], arrays["tokens"])

    def cached(self, texts: Sequence[str]) -> tuple[np.ndarray, Reading]:
        hashes = [hashlib.blake2b(text.encode(), digest_size=16).hexdigest() for text in texts]
        keys, first, inverse = np.unique(np.array(hashes, "S32"), return_index=True, return_inverse=True)
        used = digest(self.encoder.fingerprint, self.encoder.tokens.fingerprint, self.description())
        arrays = self._embedded(
            [texts[row] for row in first], _Cache(cache_folder("embeddings") / used, keys)
        )
        return arrays["vectors"][inverse], Reading(arrays["cut"][inverse], arrays["tokens"][inverse])

    def _embedded(self, texts: Sequence[str], cache: _Cache | None) -> Arrays:
        """Embed the texts that the cache lacks, and add them to it from time to time."""
        arrays: Arrays = {"vectors": np.zeros((len(texts), self.width), np.float32)}
        arrays |= {"cut": np.zeros(len(texts), bool), "tokens": np.zeros((len(texts), 2), np.int32)}
        rows = np.flatnonzero(~cache.read_into(arrays)) if cache else np.arange(len(texts))
        if not (left := len(rows)):
            return arrays

        def tokenized(some: np.ndarray) -> list[np.ndarray]:
            tokens, (arrays["cut"][some], arrays["tokens"][some]) = self.tokens([texts[row] for row in some])
            return tokens

        pieces = map(tokenized, np.split(rows, range(TEXTS_AT_ONCE, left, TEXTS_AT_ONCE)))
        batches = batched(pieces, self.encoder.config, hurried=not cache)
        sizes = np.array([len(texts[row]) for row in rows.tolist()])
        unsaved, saved_at = list[int](), time.monotonic()
        title = f"Embedding {left:,} texts in {self.precision}"
        with progress.bar(title, int(sizes.sum()), shown=bool(cache) or left > MANY_TEXTS) as advance:
            for members, pooled in encode(batches, self.encoder, self.pooling, self.precision):
                arrays["vectors"][rows[members]] = pooled
                advance(int(sizes[members].sum()))
                unsaved += members
                left -= len(members)
                if cache and (not left or time.monotonic() - saved_at > SECONDS_BETWEEN_SAVES):
                    cache.write(arrays, rows[unsaved])
                    unsaved, saved_at = [], time.monotonic()
        return arrays


def _as_prose(texts: Sequence[str]) -> list[str]:
    return [text.replace(BETWEEN_PAIR, " ") for text in texts]

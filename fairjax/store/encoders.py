"""Telling whether a stored copy of a pretrained encoder is whole."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np

from fairjax.system.errors import InputError
from fairjax.system.files import digest
from fairjax.text.pretrained import Encoder


def file_checksums(encoder: Encoder | None) -> dict[str, str]:
    return {_name(encoder, file): digest(file) for file in encoder.all_files} if encoder else {}


def _name(encoder: Encoder, file: Path) -> str:
    return file.relative_to(encoder.folder).as_posix()


def check_encoder(encoder: Encoder, fingerprint: str, checksums: Mapping[str, str]) -> None:
    """Raise an InputError that names the damaged file, or the folder if no checksum tells which it is."""

    def first_changed(names: Iterable[str]) -> str:
        paths = {name: encoder.folder / name for name in names}
        changed = (n for n, path in paths.items() if not path.is_file() or digest(path) != checksums[n])
        return next(changed, "")

    # The fingerprint covers the transformer's weights, which are too large to read twice.
    weights = [name for name in checksums if "/" not in name and name.endswith(".safetensors")]
    culprit = first_changed(name for name in checksums if name not in weights)
    if culprit or encoder.fingerprint != fingerprint:
        path = encoder.folder / (culprit or first_changed(weights))
        raise InputError(f"{path} is damaged or incomplete: it does not match its checksum.")


def check_same_tokens(stored: Encoder, given: Encoder, texts: Sequence[str]) -> None:
    """Refuse a tokenizer that gives other ids than the stored one, with which the folder's models predict."""
    if stored.tokens.fingerprint == given.tokens.fingerprint:
        return
    then, now = (encoder.tokenize(texts, encoder.config.positions)[0] for encoder in (stored, given))
    if not all(map(np.array_equal, then, now)):
        raise InputError(
            f"The tokenizer in {stored.folder} gives these texts other ids than the encoder's does now, "
            "because transformers built it in another way. The folder's models still predict. Choose a new "
            "folder for --out."
        )

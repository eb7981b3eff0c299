"""Telling whether a stored copy of a pretrained encoder is whole."""

from collections.abc import Mapping

from fairjax.system.errors import InputError
from fairjax.system.files import digest
from fairjax.text.pretrained import Encoder


def file_checksums(encoder: Encoder | None) -> dict[str, str]:
    return {file.name: digest(file) for file in encoder.files} if encoder else {}


def check_encoder(encoder: Encoder, fingerprint: str, checksums: Mapping[str, str]) -> None:
    """Format 1 has no checksum for each file, so there the folder is named."""
    if encoder.fingerprint != fingerprint:
        now = file_checksums(encoder)
        culprit = next((name for name, then in checksums.items() if now.get(name) != then), "")
        raise InputError(
            f"{encoder.folder / culprit} is damaged or incomplete: it does not match its checksum."
        )

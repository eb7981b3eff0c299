"""How much of each text the encoder could read."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fairjax.system.errors import listing

MULTILINGUAL_ENCODER = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
# A group with this share of unknown tokens gets a warning, even if each of its texts is mostly known.
NOTABLE_SHARE = 0.05


class Groups(NamedTuple):
    codes: np.ndarray
    """Each text's, or -1."""
    names: Sequence[str]


class Reading(NamedTuple):
    cut: np.ndarray
    """Whether each text was truncated."""
    tokens: np.ndarray
    """[texts, 2]: its unknown tokens, and all of its own tokens."""

    def notes(self, groups: Groups | None = None) -> list[str]:
        cut, total = int(self.cut.sum()), len(self.cut)
        truncated = f"{cut:,} of {total:,} texts were truncated to fit --max-length or the encoder."
        return [truncated] * bool(cut) + self._unknown_notes(groups)

    def _unknown_notes(self, groups: Groups | None) -> list[str]:
        unknown, total = self.tokens.T
        unread = int((2 * unknown >= total).sum())
        members = {"all texts": np.ones(len(total), bool)}
        if groups is not None:
            members = {f"group {name}": groups.codes == code for code, name in enumerate(groups.names)}
        shares = {
            name: unknown[own].sum() / total[own].sum() for name, own in members.items() if total[own].any()
        }
        if not unread and max(shares.values(), default=0) < NOTABLE_SHARE:
            return []
        finding = "Many tokens are unknown to the encoder."
        if unread:
            finding = (
                f"{unread:,} of {len(total):,} texts are half or more unknown to the encoder, "
                "which gives such texts much the same vector."
            )
        worst_first = [f"{shares[name]:.1%} in {name}" for name in sorted(shares, key=lambda n: -shares[n])]
        return [
            f"{finding} Unknown tokens: {listing(worst_first, 64) or 'all'}. For other scripts and emoji, "
            f"use a multilingual encoder, such as --encoder {MULTILINGUAL_ENCODER}."
        ]

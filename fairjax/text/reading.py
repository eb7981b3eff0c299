"""How much of each text the encoder could read."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fairjax.system.errors import listing

MULTILINGUAL_ENCODER = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
# From this share, a group's unknown tokens get a warning, and non-English texts the multilingual encoder.
NOTABLE_SHARE = 0.05


class Groups(NamedTuple):
    codes: np.ndarray
    """Each text's group code, or -1 if its group is unknown."""
    names: Sequence[str]


class Reading(NamedTuple):
    cut: np.ndarray
    """Whether each text was truncated."""
    tokens: np.ndarray
    """[texts, 2]: how many tokens the encoder cannot read, and the total without special tokens."""

    def notes(self, groups: Groups | None = None) -> list[str]:
        cut, total = int(self.cut.sum()), len(self.cut)
        truncated = f"{cut:,} of {total:,} texts were truncated to fit --max-length or the encoder."
        return ([truncated] if cut else []) + self._unknown_notes(groups)

    def _unknown_notes(self, groups: Groups | None) -> list[str]:
        unknown, total = self.tokens.T
        unread = int((2 * unknown >= total).sum())
        members = {"all texts": np.ones(len(total), bool)}
        if groups is not None:
            members = {f"group {name}": groups.codes == code for code, name in enumerate(groups.names)}
        shares = {
            name: unknown[rows].sum() / total[rows].sum()
            for name, rows in members.items()
            if total[rows].any()
        }
        if not unread and max(shares.values(), default=0) < NOTABLE_SHARE:
            return []
        finding = "Many tokens are unknown to the encoder."
        if unread:
            finding = (
                f"{unread:,} of {len(total):,} texts are half or more unknown to the encoder, "
                "so their vectors say little of their meaning."
            )
        worst_first = [f"{shares[name]:.1%} in {name}" for name in sorted(shares, key=lambda n: -shares[n])]
        return [
            f"{finding} Unknown tokens: {listing(worst_first, 64) or 'all'}. That includes the tokens that "
            "spell out a script or a language that the encoder lacks. Such texts need an encoder that was "
            f"made for them: --encoder {MULTILINGUAL_ENCODER} reads many languages, and emoji."
        ]

"""Masking: both terms of each swap pair become one neutral form, so that a swap cannot change a decision."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

from fairjax.text import gendered
from fairjax.text.swapping import EDGE, LETTER, Pairs, as_pattern


@dataclass(frozen=True)
class TermMask:
    """A list of replacements. A saved model keeps its own list, and its exported tokenizer runs the same."""

    terms: Sequence[tuple[str, Sequence[str]]]
    """Each neutral form with the terms that it replaces, in the order in which they apply."""

    @staticmethod
    def of(pairs: Pairs) -> "TermMask":
        """Give one form to all terms that a chain of swaps connects, such as him, her, his and hers."""
        connected: dict[str, frozenset[str]] = {}
        for term, partners in pairs.swaps.items():
            joined = frozenset().union(*(connected.get(one, {one}) for one in (term, *partners)))
            connected |= dict.fromkeys(joined, joined)
        # Longer terms come first, so that a phrase wins over a word within it.
        sets = sorted(map(sorted, set(connected.values())), key=lambda own: (-max(map(len, own)), own))
        return TermMask([(gendered.neutral_form(own) or "/".join(own), own) for own in sets])

    @cached_property
    def replacements(self) -> list[tuple[str, str]]:
        """Regular expressions for composed (NFC) text, each with its replacement, for `re` and Oniguruma."""
        return [(_pattern(terms), neutral) for neutral, terms in self.terms]

    @cached_property
    def _steps(self) -> list[tuple[list[str], re.Pattern[str], str]]:
        first_words = ([re.split("[ ']", term)[0].upper() for term in terms] for _, terms in self.terms)
        return [
            (words, re.compile(pattern), neutral.replace("\\", r"\\"))
            for words, (pattern, neutral) in zip(first_words, self.replacements, strict=True)
        ]

    def apply(self, texts: Iterable[str]) -> list[str]:
        """Return the masked texts. One without any of the terms stays as it is."""
        return list(map(self._masked, texts))

    def _masked(self, text: str) -> str:
        masked = composed = unicodedata.normalize("NFC", text)
        capitals = masked.upper()
        for words, pattern, neutral in self._steps:
            if any(word in capitals for word in words):  # far quicker than the expression
                masked = pattern.sub(neutral, masked)
                capitals = masked.upper()
        return text if masked == composed else masked


def _pattern(terms: Sequence[str]) -> str:
    forms = {form for term in terms for form in (term.lower(), term.upper().lower())}
    choices = (
        gendered.TITLE_PATTERNS.get(form) or f"(?i:{as_pattern(form)})"
        for form in sorted(forms, key=lambda form: (-len(form), form))
    )
    # The endings of "ladies'" and "gentlemen's" would still tell the two apart.
    differs_as_possessive = len({term.lower().endswith("s") for term in terms}) > 1
    possessive = f"(?:['’][sS]?(?!{LETTER}))?" if differs_as_possessive else ""
    return f"{EDGE}(?:{'|'.join(choices)}){EDGE}{possessive}"

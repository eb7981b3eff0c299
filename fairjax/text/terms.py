"""Identity terms in a text: swapping each for its partner, or masking both by a neutral form."""

import re
import unicodedata
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby

from fairjax.system.errors import InputError
from fairjax.text import gendered

# Scripts without spaces between words: Thai, Lao, Khmer, kana and Chinese characters.
UNSPACED = r"[\u0e00-\u0eff\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff]"
# Python's \w lacks combining marks, such as the vowel signs of Hebrew, Arabic and Indian scripts.
LETTER = r"[\w\u0300-\u036f\u0591-\u05bd\u064b-\u065f\u0900-\u0963\u0970-\u0dff]"
EDGE = f"(?:(?<!{LETTER})|(?!{LETTER})|(?<={UNSPACED})|(?={UNSPACED}))"
OPENING_QUOTE = re.compile(r"(?<!\w)['‘]\w")


@dataclass(frozen=True, repr=False)
class Pairs:
    swaps: Mapping[str, list[str]]
    """From each term, as it was written, to its partner. Only `her` and `his` may have two."""
    firsts: frozenset[str] = frozenset()
    """The terms that were written first in their pairs."""

    def __repr__(self) -> str:
        return f"<Pairs of {len(self.swaps):,} terms>"

    @staticmethod
    def of(pairs: Iterable[tuple[str, ...]], one_way: Mapping[str, str] | None = None) -> "Pairs":
        """Build pairs that swap in both directions. `one_way` adds terms that are in no pair."""
        spelling: dict[str, str] = {}
        partners: dict[str, list[str]] = {}
        firsts: set[str] = set()
        for pair in pairs:
            first, second = (spelling.setdefault(_key(term), _plain(term)) for term in pair)
            if first == second:
                raise InputError(f"{first!r} is paired with itself. Give it a partner, or leave it out.")
            if first not in partners and second not in firsts:
                firsts.add(first)
            for term, partner in ((first, second), (second, first)):
                partners[term] = sorted({*partners.get(term, ()), partner})
        for term, found in partners.items():
            if len(found) > 1 and set(map(_key, found)) != set(gendered.TWO_MEANINGS.get(_key(term), ())):
                raise InputError(
                    f"{term!r} is paired with both {found[0]!r} and {found[1]!r}. Swaps go both ways, so a "
                    "term can be in one pair only."
                )
        extra = {term: [partner] for term, partner in (one_way or {}).items() if term not in spelling}
        return Pairs(dict(sorted((partners | extra).items())), frozenset(firsts))

    @cached_property
    def connected(self) -> dict[str, frozenset[str]]:
        """For each term, all that a chain of swaps connects it with, such as him, her, his and hers."""
        connected: dict[str, frozenset[str]] = {}
        for term, partners in self.swaps.items():
            joined = frozenset().union(*(connected.get(one, {one}) for one in (term, *partners)))
            connected |= dict.fromkeys(joined, joined)
        return connected

    def found_in(self, text: str) -> list[str]:
        """Return the terms that a swap would replace in a text, once for each occurrence."""
        composed = unicodedata.normalize("NFC", text)
        return list(filter(None, (self._term_of(match) for match in self._pattern.finditer(composed))))

    def _term_of(self, match: re.Match[str]) -> str | None:
        is_abbreviation = gendered.is_abbreviation(match.string, *match.span(1))
        return None if is_abbreviation else self._terms.get(_key(match[1]))

    @cached_property
    def _terms(self) -> dict[str, str]:
        """The terms by key. Upper-case keys rank second, as they may merge letters such as ı and i."""
        return {_key(term.upper()): term for term in self.swaps} | {_key(term): term for term in self.swaps}

    @cached_property
    def _pattern(self) -> re.Pattern[str]:
        """The expression for any term, longest first. It branches on the first letter for speed."""
        forms = {form for term in self.swaps for form in (term, term.upper().lower())}
        ordered = sorted(forms, key=lambda form: (form[0].lower(), -len(form), form))
        branches = []
        for _, same in groupby(ordered, key=lambda form: form[0].lower()):
            group = list(same)
            branches.append(
                f"{as_pattern(group[0][0])}(?:{'|'.join(as_pattern(form[1:]) for form in group)})"
            )
        return re.compile(f"{EDGE}({'|'.join(branches)}){EDGE}(['’]s?(?!{LETTER}))?", re.IGNORECASE)


def swap(text: str, pairs: Pairs, only: Collection[str] | None = None) -> str:
    """Swap every whole term in a text for its partner at once, or `only` some. Keep the letter case."""
    composed = unicodedata.normalize("NFC", text)

    def replacement(match: re.Match[str]) -> str:
        found, term = match[1], pairs._term_of(match)
        if term is None or (only is not None and term not in only):
            return match[0]
        partner, *others = pairs.swaps[term]
        if others:
            before_noun, elsewhere = gendered.TWO_MEANINGS[_key(term)]
            partner = before_noun if gendered.stands_before_noun(composed, *match.span(1)) else elsewhere
        partner = _in_case_of(found, term, partner)
        return partner + _possessive(match, partner)

    swapped = pairs._pattern.sub(replacement, composed)
    return text if swapped == composed else swapped


def _in_case_of(found: str, term: str, partner: str) -> str:
    if found.islower():
        return partner if term.islower() else partner.lower()
    if found.isupper() and len(found) > 1:
        return partner if term.isupper() else partner.upper()
    if term.isupper() and len(term) > 1:
        partner = partner.lower()
    if " " in term and found.istitle():
        return " ".join(word[0].upper() + word[1:] for word in partner.split())
    return partner[0].upper() + partner[1:] if found[0].isupper() else partner


def _possessive(match: re.Match[str], partner: str) -> str:
    """Return the partner's possessive ending, so that "ladies'" and "gentlemen's" swap."""
    found, ending, with_s = match[1].lower(), match[2] or "", partner.lower().endswith("s")
    if len(ending) == 2 and found.endswith("men") and with_s:
        return ending[0]
    closes_quote = len(ending) == 1 and OPENING_QUOTE.search(match.string, 0, match.end(1))
    if len(ending) == 1 and found.endswith("s") and not with_s and not closes_quote:
        return ending + ("S" if partner.isupper() else "s")
    return ending


def _plain(term: str) -> str:
    return " ".join(unicodedata.normalize("NFC", term).replace("’", "'").split())


def _key(term: str) -> str:
    return _plain(term).casefold()


def as_pattern(piece: str) -> str:
    """Return a regular expression that matches `piece` with any spacing and either apostrophe."""
    return "".join({" ": r"\s+", "'": "['’]"}.get(sign) or re.escape(sign) for sign in piece)


@dataclass(frozen=True)
class TermMask:
    """A list of replacements, which a saved model stores and its exported tokenizer applies too."""

    terms: Sequence[tuple[str, Sequence[str]]]
    """Each neutral form with the terms that it replaces, in the order in which they apply."""

    @staticmethod
    def of(pairs: Pairs) -> "TermMask":
        """Give one form to all terms that a chain of swaps connects, such as him, her, his and hers."""
        # Longer terms come first, so that a phrase wins over a word within it.
        sets = sorted(
            map(sorted, set(pairs.connected.values())), key=lambda terms: (-max(map(len, terms)), terms)
        )
        return TermMask([(gendered.neutral_form(terms) or "/".join(terms), terms) for terms in sets])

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
        """Return the masked texts. A text without any of the terms is unchanged."""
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

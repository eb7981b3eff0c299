"""How much of each text an encoder can read, given the scripts and languages of its vocabulary."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np

from fairjax.system.errors import listing
from fairjax.text.tokenizing import Tokens

# English vocabularies have a few hundred tokens in another script, and those made for it have thousands.
TOKENS_OF_A_SCRIPT = 1000
SAMPLED_TOKENS = 16_000
# A text's language shows in its beginning.
CHARACTERS_READ = 1000
BYTES = "bytes"
WORD = re.compile(r"[^\W\d_]+(?:['’][^\W\d_]+)*")
NO_LANGUAGE = re.compile(r"(?:https?://|www\.|[@#&])\S+")


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


# Frequent words. Those that English shares with another of these languages are in neither list.
ENGLISH = _words(
    "the and to that it you with this be are have not they but from or by at he she we his her their them "
    "my your our been were would could should what which who when where why how there about because just "
    "like if out up get got can don't it's i'm ain't can't that's these those than then him its some any "
    "very"
)
OTHER_LANGUAGES = {
    "French": _words(
        "le la les des du une et est dans pour qui que pas sur avec je il elle nous vous ils ce cette ces "
        "mais ou au aux sont été être très tout c'est j'ai ça à ne se sa ses leur aussi comme fait quand "
        "tu suis moi toi de un en"
    ),
    "German": _words(
        "der das und ist nicht ein eine einen einem ich sie wir mit für auf den dem zu von sich auch aber "
        "oder wird werden sind haben kann sehr nach bei wenn noch nur wie über dass es zum zur aus wurde "
        "keine"
    ),
    "Spanish": _words(
        "el la los las una del que por para con es está pero muy más como su sus se lo al este esta "
        "también porque cuando hay fue ser tiene todo puede sin sobre de un en y"
    ),
    "Portuguese": _words(
        "os uma um não que para com por mais muito você ele ela está são foi ser tem mas também dos das "
        "ao pelo pela isso este seu sua quando pode de em é"
    ),
    "Italian": _words(
        "il gli una che di della del dei è sono per con più molto anche questo questa nel nella alla ma "
        "essere può stato perché quando tutto si un la le"
    ),
    "Dutch": _words(
        "het een en niet dat ik zijn voor op te aan ook maar bij naar wordt worden deze dit hij zij wij "
        "heeft hebben geen kan zeer uit als om van de"
    ),
}
FOREIGN = frozenset().union(*OTHER_LANGUAGES.values())


@cache
def script_of(character: str) -> str | None:
    """Return a letter's script, such as ARABIC or CJK, or None for Latin letters and non-letters."""
    plain = unicodedata.normalize("NFKD", character)[0]  # as for bold or full-width letters
    script = unicodedata.name(plain, "LATIN").split()[0].replace("KATAKANA", "HIRAGANA")  # Japanese has both
    is_letter = character.isalpha() and plain.isalpha() and unicodedata.category(plain) != "Lm"
    return script if is_letter and script != "LATIN" else None


def _prose(text: str) -> str:
    """Return the start of a text without links, handles and hashtags."""
    return NO_LANGUAGE.sub(" ", unicodedata.normalize("NFC", text[:CHARACTERS_READ]))


def _is_sentence(prose: str, words: set[str]) -> bool:
    """Return whether this is running text. A few words or a list may all be rare in English too."""
    return len(words) >= max(5, 3 * sum(map(prose.count, ",;:|/")))


def is_in_another_script(text: str) -> bool:
    """Return whether a third of the letters are not Latin. The bar is low since Chinese needs few."""
    if text.isascii():
        return False
    letters = [script_of(character) for character in _prose(text) if character.isalpha()]
    others = len(letters) - letters.count(None)
    return others > 1 and 3 * others >= len(letters)


class Vocabulary:
    """The scripts and languages that a tokenizer can read."""

    def __init__(self, tokens: Tokens):
        self._tokens = tokens

    def unread(self, texts: Sequence[str], tokens: Sequence[np.ndarray]) -> np.ndarray:
        """Count each text's tokens that are unknown, or spell out a script that the vocabulary lacks.

        If an English vocabulary meets another language in Latin letters, all of that text's tokens count.
        """
        counts = np.array([np.count_nonzero(ids == self._tokens.unknown_id) for ids in tokens], np.int32)
        lacked = {row: scripts for row, text in enumerate(texts) if (scripts := self._lacked_scripts(text))}
        used = sorted({one for row in lacked for one in tokens[row].tolist()} - {self._tokens.unknown_id})
        kinds = dict(zip(used, map(_spelled, self._tokens.pieces(used)), strict=True))
        for row, scripts in lacked.items():
            counts[row] += sum(kinds.get(one) in (BYTES, *scripts) for one in tokens[row].tolist())
        if self._is_english_only:
            for row in np.flatnonzero(self.in_another_language(texts)).tolist():
                counts[row] = len(tokens[row])
        return counts

    def in_another_language(self, texts: Sequence[str]) -> np.ndarray:
        """Return whether each text is in Latin letters but not English. The vocabulary must be English.

        Such a text has another language's frequent words, or mostly words that the vocabulary must split.
        """
        found, doubtful = np.zeros(len(texts), bool), {}
        for row, text in enumerate(texts):
            prose = _prose(text).replace("’", "'")
            words = set(WORD.findall(prose.lower()))
            english, foreign = len(words & ENGLISH), len(words & FOREIGN)
            if foreign >= 2 and foreign > 2 * english and 8 * foreign >= len(words):
                found[row] = True
            elif 12 * english < len(words) and _is_sentence(prose, words) and not is_in_another_script(text):
                doubtful[row] = [word for word in words if len(word) > 3]
        whole = self._whole({word for longer in doubtful.values() for word in longer})
        for row, longer in doubtful.items():
            split = sum(word not in whole for word in longer)
            found[row] = split >= 4 and split >= 0.75 * len(longer)
        return found

    def _lacked_scripts(self, text: str) -> set[str]:
        scripts = () if text.isascii() else filter(None, map(script_of, set(text)))
        return {script for script in scripts if self._tokens_by_script[script] < TOKENS_OF_A_SCRIPT}

    @cached_property
    def _tokens_by_script(self) -> Counter[str | None]:
        """Estimate each script's tokens from evenly spaced ids, since a vocabulary may be large."""
        step = max(self._tokens.size // SAMPLED_TOKENS, 1)
        pieces = self._tokens.pieces(range(0, self._tokens.size, step))
        counts = Counter(script for piece in pieces for script in set(map(script_of, piece)))
        return Counter({script: count * step for script, count in counts.items()})

    @cached_property
    def _is_english_only(self) -> bool:
        def knows(words: frozenset[str]) -> bool:
            plain = {word for word in words if "'" not in word}
            return len(self._whole(plain)) >= 0.9 * len(plain)

        return knows(ENGLISH) and not any(map(knows, OTHER_LANGUAGES.values()))

    def _whole(self, words: set[str] | frozenset[str]) -> set[str]:
        """Return the words that are a single known token in the middle of a sentence."""
        listed, one_word = sorted(words), self._tokens.n_added + 1
        tokens, cut = self._tokens.tokenize([f" {word}" for word in listed], one_word)
        return {
            word
            for word, ids, is_longer in zip(listed, tokens, cut, strict=True)
            if not is_longer and self._tokens.unknown_id not in ids.tolist()
        }


def _spelled(piece: str) -> str | None:
    """Return the script of a single-letter token, or `BYTES` for a token that is part of a letter."""
    if "\ufffd" in piece:
        return BYTES
    letters = [character for character in piece if character.isalpha()]
    return script_of(letters[0]) if len(letters) == 1 else None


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

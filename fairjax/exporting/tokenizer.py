"""The exported tokenizer: the encoder's, with the term mask and the prefix built in."""

import json
import re
from typing import Any

from tokenizers import Regex, Tokenizer, normalizers

from fairjax.exporting.graph import Unsupported
from fairjax.text.embedding import Embedder
from fairjax.text.terms import TermMask

# A noncharacter, which no text holds; and two rare symbols, which normalizers leave as they are.
MARK, OPEN, CLOSE = "\ufdd0", "␞", "␟"
# A whole run, so that a long one is not tried again from each of its spaces.
SPACES = r"(?<!\s)\s+"


def exported_tokenizer(embedder: Embedder, mask: TermMask) -> Tokenizer:
    if (built := embedder.encoder.tokens.built) is None:
        raise Unsupported("a tokenizer that runs in Python")
    # These act on a whole text, before the encoder's tokenizer sees it.
    rewrites: list[Any] = [normalizers.Replace(Regex(term), neutral) for term, neutral in mask.replacements]
    if rewrites:
        rewrites.insert(0, normalizers.NFC())
    if embedder.prefix:
        rewrites.append(normalizers.Prepend(embedder.prefix))
    if rewrites:
        tokenizer = _for_whole_texts(built, rewrites, embedder.prefix)
    else:
        tokenizer = Tokenizer.from_str(built)
        tokenizer.normalizer = normalizers.Sequence([normalizers.NFC(), *_flattened(tokenizer.normalizer)])
    tokenizer.enable_truncation(embedder.encoder.limit(embedder.max_length))
    tokenizer.enable_padding()
    return tokenizer


def _for_whole_texts(built: str, rewrites: list[Any], prefix: str) -> Tokenizer:
    """Return the tokenizer with `rewrites` first, so that they act once on each whole text.

    The tokenizers library would cut a text at tokens such as `[SEP]`, and normalise each piece. It would also
    normalise the other added tokens, which could then no longer match. So here every added token is matched
    after normalising, and its name begins with `MARK`, which takes the prefix off again. No id changes.
    """
    parts = json.loads(built)
    raw = [token for token in parts["added_tokens"] if not token["normalized"]]
    spellings = [_spelling(token) for token in sorted(raw, key=lambda token: -len(token["content"]))]
    for token in raw:
        token |= {"lstrip": False, "rstrip": False}
    _rename(parts["model"], {one["content"]: MARK + one["content"] for one in parts["added_tokens"]})
    original = _flattened(Tokenizer.from_str(built).normalizer)
    existing = [step for normalizer in original for step in _on_each_piece(normalizer)]
    steps = [*rewrites, normalizers.Replace(prefix + MARK, ""), normalizers.NFC(), *spellings, *existing]
    parts["normalizer"] = json.loads(normalizers.Sequence(steps).__getstate__())
    for token in parts["added_tokens"]:
        token |= {"content": MARK + token["content"], "normalized": True}
    return Tokenizer.from_str(json.dumps(parts))


def _spelling(token: dict[str, Any]) -> Any:
    """Return a normalizer that rewrites an added token in a form that no other one makes or destroys."""
    before, after = (f"(?:{SPACES})?" if token[side] else "" for side in ("lstrip", "rstrip"))
    pattern = Regex(before + re.escape(token["content"]) + after) if before or after else token["content"]
    return normalizers.Replace(pattern, f"{OPEN}{token['id']}{CLOSE}")


def _rename(model: dict[str, Any], names: dict[str, str]) -> None:
    """Rename vocabulary entries, because an added token takes its id from the entry of the same name."""
    if model["type"] == "Unigram":
        model["vocab"] = [[names.get(piece, piece), score] for piece, score in model["vocab"]]
        return
    if any(piece in names for pair in model.get("merges", ()) for piece in (*pair, "".join(pair))):
        raise Unsupported("a prefix or a mask with added tokens that the tokenizer's merges use too")
    model["vocab"] = {names.get(piece, piece): number for piece, number in model["vocab"].items()}
    model["unk_token"] = names.get(model["unk_token"], model["unk_token"])


def _flattened(normalizer: Any) -> list[Any]:
    if isinstance(normalizer, normalizers.Sequence):
        return [step for one in normalizer for step in _flattened(one)]
    return [] if normalizer is None else [normalizer]


def _on_each_piece(step: Any) -> list[Any]:
    """Return steps that do at each special token what `step` does at the ends of a text."""
    if isinstance(step, normalizers.Strip):
        ends = {f"(?<={CLOSE}){SPACES}": step.left, f"{SPACES}(?={OPEN})": step.right}
        return [step, *(normalizers.Replace(Regex(end), "") for end, is_cut in ends.items() if is_cut)]
    if isinstance(step, normalizers.Prepend):
        return [
            step,
            normalizers.Replace(Regex(rf"\A{re.escape(step.prepend)}{OPEN}"), OPEN),
            normalizers.Replace(Regex(rf"{CLOSE}(?=[^{OPEN}])"), CLOSE + step.prepend),
        ]
    return [step]


def awkward_texts(embedder: Embedder, mask: TermMask) -> list[str]:
    """Return texts on which a tokenizer that only resembles the model's would give other ids."""
    texts = [
        " Two  spaces,   three,\ta tab\r\n\nand new lines. ",
        "UPPER CASE, ﬁ, ①, İ, cafe\u0301, 你好，世界… مرحبا 👍🏽",
        "\u0301, 12345",
        "a b " * embedder.encoder.limit(embedder.max_length),
    ]
    for token in json.loads(embedder.encoder.tokens.built or "")["added_tokens"]:
        name = token["content"]
        texts += [name, f"{name} a{name}b {name} {name}{name} {name.swapcase()}, c {name}"]
    for term in (term for _, terms in mask.terms for term in terms):
        texts.append(f"{term.title()}'s {term.upper()}, ({term})-{term}’ x{term}")
    return [text for text in texts if text.strip()]

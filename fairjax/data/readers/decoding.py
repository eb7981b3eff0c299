"""From a text file's bytes to its characters."""

import codecs
import re
from functools import partial

import chardet

from fairjax.system.errors import InputError
from fairjax.system.progress import say

UNICODE = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")
# What spreadsheets write as plain CSV.
CODE_PAGES = (*(f"cp{number}" for number in range(1250, 1257)), "cp932", "gb18030", "cp949", "mac-roman")
ADVICE = "Name its --encoding, or save it as CSV UTF-8."


def decode(raw: bytes, name: str, encoding: str | None = None, whole: bool = True) -> tuple[str, str]:
    """The text and its encoding. Without one, chardet names it. A code page is a guess, which is announced.

    Bytes that are not the `whole` file may end within a character.
    """
    detect = partial(chardet.detect, include_encodings=UNICODE + CODE_PAGES, max_bytes=len(raw) + 1)
    used = encoding or detect(raw.removeprefix(b"BM"))["encoding"] or "utf-8"  # a column BMI is no bitmap
    try:
        text = codecs.getincrementaldecoder(used)().decode(raw, whole).removeprefix("\ufeff")
    except LookupError:
        raise InputError(f"Unknown encoding {used!r}. Name one such as utf-8, cp1252 or shift-jis.") from None
    except UnicodeDecodeError as error:
        line = raw.count(b"\n", 0, error.start) + 1
        raise InputError(f"Line {line:,} of {name} is not {used} text. {ADVICE}") from None
    if not encoding and "utf" not in used.lower() and (odd := re.search(r"[^\0-\x7f]", text)):
        sample = text[max(odd.start() - 8, 0) : odd.end() + 12]
        say(f"{name} is not UTF-8, and was read as {used}: {sample!r}. Wrong? {ADVICE}")
    return text, used

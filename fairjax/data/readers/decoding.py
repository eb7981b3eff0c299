"""From a text file's bytes to its characters."""

import codecs
import re

from fairjax.system.errors import InputError
from fairjax.system.progress import say

MARKS = {
    codecs.BOM_UTF8: "utf-8-sig",
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
# What spreadsheets write as plain CSV.
CODE_PAGES = (*(f"cp{number}" for number in range(1250, 1257)), "cp932", "gb18030", "cp949", "mac-roman")
# What other code pages look like when they are read as Windows-1252: rare signs, and runs of accents.
NOT_WESTERN = re.compile("[À-ÿ¡-¿]{3,}|[\ufffd‚ƒ†‡ˆ‰‹›ŽžŸ˜¤¦¨¬¯³¸¹¾]")


def decode(raw: bytes, name: str) -> str:
    """A byte-order mark decides, then UTF-8. Anything else is a guess, which is announced."""
    encoding = next((encoding for mark, encoding in MARKS.items() if raw.startswith(mark)), None)
    if encoding is None and 0 in raw[:2]:
        encoding = "utf-16-le" if raw[0] else "utf-16-be"
    try:
        return raw.decode(encoding or "utf-8")
    except UnicodeDecodeError as error:
        lenient = raw.decode("utf-8", "replace")
        broken = lenient.count("\ufffd")
        intact = len(lenient) - len(lenient.encode("ascii", "ignore")) - broken
        guess = None if encoding or intact > broken else _code_page(raw)
        try:
            text = raw.decode(guess or "ascii")
        except UnicodeDecodeError:
            line = raw.count(b"\n", 0, error.start) + 1
            raise InputError(
                f"{name} is not text in one encoding: see line {line:,}. Save it as CSV UTF-8."
            ) from None
    say(f"{name} is not UTF-8, and was read as {guess}. If its letters come out wrong, save it as CSV UTF-8.")
    return text


def _code_page(raw: bytes) -> str | None:
    """Windows-1252 has the benefit of the doubt: a detector takes a few accents for almost any page."""
    import chardet

    sample = b"\n".join([line for line in raw.splitlines() if not line.isascii()][:2000])
    western = sample.decode("cp1252", "replace")
    if 5 * len("".join(NOT_WESTERN.findall(western))) < sum(byte > 127 for byte in sample):
        return "Windows-1252"
    return chardet.detect(sample, include_encodings=CODE_PAGES, prefer_superset=True)["encoding"]


def whole_characters(text: str) -> str:
    """Replace half an emoji, which cutting a text short can leave and no file format can hold."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")

"""Fonts for names in scripts that the usual font lacks, such as Chinese."""

from contextlib import suppress
from functools import cache

from matplotlib import font_manager
from matplotlib.ft2font import FT2Font

USUAL = "DejaVu Sans"


@cache
def _installed() -> list[FT2Font]:
    """Regular faces first. matplotlib's own list would lack a font that came after it was made."""
    fonts = []
    for path in sorted(font_manager.findSystemFonts()):
        with suppress(RuntimeError, OSError):
            font = FT2Font(path)
            if font.scalable and not font.family_name.replace(" ", "").startswith((".", "LastResort")):
                fonts.append(font)
    return sorted(fonts, key=lambda font: (font.style_name != "Regular", "Sans" not in font.family_name))


def font_with(characters: str) -> FT2Font | None:
    """An installed font that has all of them."""
    return next((font for font in _installed() if all(map(font.get_char_index, map(ord, characters)))), None)


@cache
def _family_of(character: str) -> str | None:
    usual = font_manager.get_font(font_manager.findfont(USUAL))
    if character.isspace() or usual.get_char_index(ord(character)):
        return USUAL
    if font := font_with(character):
        _register(str(font.fname))
    return font.family_name if font else None


_register = cache(font_manager.fontManager.addfont)


def code_points(text: str) -> str:
    """A name that no font can show is still told from the others."""
    return "".join(f"<U+{ord(character):04X}>" for character in text)


def legible(text: str) -> tuple[str, list[str]]:
    """The text as it can be drawn, and the font families to draw it with."""
    families = list(map(_family_of, text))
    shown = (one if family else code_points(one) for one, family in zip(text, families, strict=True))
    return "".join(shown), list(dict.fromkeys([USUAL, *filter(None, families)]))

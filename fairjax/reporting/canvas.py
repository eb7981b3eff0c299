"""What all plots share: colours, fonts for any script, margins, and labels that do not collide."""

import io
import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from typing import Any

import matplotlib
import numpy as np
from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import RendererAgg
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.ft2font import FT2Font
from matplotlib.text import Text

from fairjax.system.progress import say

Style = dict[str, Any]

# Okabe and Ito's colours, which colour-blind readers can tell apart. Shapes repeat what they say.
BLUE, VERMILION, GREEN = "#0072B2", "#D55E00", "#009E73"
COLOURS = (BLUE, "#E69F00", GREEN, "#CC79A7", "#56B4E9", VERMILION, "#000000")
MARKERS = "oDs^vP<>X*"
INK, GREY = "#222222", "#A8A8A8"
WIDTH = 8.0
LABEL_SIZE, NEAR = 8.5, 8.5
# The places for a label whose leader lines are checked, and the points on each line.
MOST_TRIED, LEADER_STEPS = 48, 24
STYLE: Any = {
    "text.parse_math": False,  # `$x$` is a label like any other
    "text.usetex": False,
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.titlelocation": "left",
    "axes.titley": 1.0,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.useoffset": False,
    "legend.frameon": False,
    "pdf.fonttype": 42,
}


def styled(plot: Callable[[], Figure | None], style: Style | None = None) -> Figure | None:
    """Return a plot's figure. `style` has rcParams that replace ours."""
    with matplotlib.rc_context(STYLE | (style or {})):
        if (figure := plot()) is not None:
            _fit_fonts(figure)
    return figure


def drawn(plot: Callable[[], Figure | None], formats: Sequence[str]) -> dict[str, bytes]:
    """Return the files of a plot, by format; none if the plot does not apply."""
    with matplotlib.rc_context(STYLE):
        if (figure := plot()) is None:
            return {}
        if _fit_fonts(figure):  # many CJK fonts are not TrueType, and would give a PDF that cannot be shown
            matplotlib.rcParams["pdf.fonttype"] = 3
        files = {name: io.BytesIO() for name in formats}
        for name, file in files.items():
            figure.savefig(file, format=name, dpi=150)
    return {name: file.getvalue() for name, file in files.items()}


def _fit_fonts(figure: Figure) -> bool:
    """Give each text the fonts that its script needs, and tell whether any needed another."""
    unshown, borrowed = False, False
    for axis in (axis for axes in figure.axes for axis in (axes.xaxis, axes.yaxis)):
        labels = [label.get_text() for label in axis.get_ticklabels()]
        if (shown := [legible(label)[0] for label in labels]) != labels:
            axis.set_ticklabels(shown)  # a tick's own text would be overwritten when it is drawn
            unshown = True
    for text in figure.findobj(Text):
        words, families = legible(text.get_text())
        unshown |= words != text.get_text()
        text.set_text(words)
        if len(families) > 1:
            text.set_fontfamily(families)
            borrowed = True
    if unshown:
        say("A plot shows codes for letters that no installed font has. Install one, such as Noto Sans.")
    return borrowed


def panels(
    height: float,
    rows: int = 1,
    columns: int = 1,
    *,
    left: float = 0.7,
    right: float = 0.15,
    top: float = 0.4,
    bottom: float = 0.55,
    between: float = 0.3,
) -> tuple[Figure, list[Axes]]:
    """Make a figure with margins in inches. A layout engine would take longer than the drawing."""
    figure = Figure(figsize=(WIDTH, total := height + top + bottom))
    margins = {"left": left / WIDTH, "right": 1 - right / WIDTH, "top": 1 - top / total}
    margins |= {"bottom": bottom / total, "wspace": between, "hspace": 0.45}
    axes = list(figure.subplots(rows, columns, squeeze=False, gridspec_kw=margins).flat)
    for one in axes:
        one.locator_params(nbins=6 if columns == 1 else 4)
    return figure, axes


def text_widths(texts: Sequence[str], size: float = 9) -> np.ndarray:
    """Return the widths of texts, in points."""
    measure = RendererAgg(1, 1, 288).get_text_width_height_descent
    fitted = map(legible, texts)
    return np.array(
        [measure(text, FontProperties(family=fonts, size=size), False)[0] / 4 for text, fonts in fitted]
    )


def legend_room(names: Sequence[str]) -> tuple[int, float]:
    """Return the columns of a legend below the panels, and the margin in inches that it needs."""
    across = int(np.clip(72 * WIDTH // (text_widths(names).max() + 45), 1, len(names)))
    return across, 0.7 + 0.19 * math.ceil(len(names) / across)


def free_spots(points: np.ndarray, widths: np.ndarray, room: np.ndarray, lines: np.ndarray) -> np.ndarray:
    """Place each point's label as near as it can be while it covers no point, other label or line.

    All lengths are in points, from the corner of an area of size `room`. `lines` is [lines, 2 ends, 2], and
    each is level or upright. Crowded points choose first. A label beyond `NEAR` gets a leader line.
    """
    angles = np.linspace(0, 2 * np.pi, 24, endpoint=False)
    radii = np.repeat(np.arange(6, 260, 7), len(angles))
    directions = np.resize(np.column_stack([np.cos(angles), np.sin(angles)]), (len(radii), 2))
    dots = [(point, np.full(2, 4.0)) for point in points]
    bars = [(line.mean(axis=0), np.ptp(line, axis=0) / 2 + 0.5) for line in lines]
    crowding = np.exp(-np.linalg.norm(points[:, None] - points, axis=2) / 30).sum(axis=1)
    spots, placed = np.empty_like(points), list[tuple[np.ndarray, np.ndarray]]()
    for index in np.argsort(-crowding, kind="stable"):
        point, half = points[index], np.array([widths[index] / 2 + 1.5, LABEL_SIZE * 0.65])
        centres = point + radii[:, None] * directions + half * (2 * directions).clip(-1, 1)
        outside = ((centres < half) | (centres > room - half)).any(axis=1)
        # A label beside another point would seem to name that one, above all without a leader.
        reach = np.linalg.norm((np.abs(centres[:, None] - points) - half).clip(0), axis=2)
        misleading = ((reach < reach[:, [index]] + 3).sum(axis=1) - 1).clip(0, 3)
        cost = 1000 * (_overlaps(centres, half, [*dots, *bars, *placed]) + 5 * outside) + radii
        cost += misleading * np.where(reach[:, index] > NEAR, 15, 100)
        best = np.argsort(cost, kind="stable")[:MOST_TRIED]
        ends = point.clip(centres[best] - half, centres[best] + half)
        leaders = np.linspace(point, ends, LEADER_STEPS, axis=1)
        is_clear = np.linalg.norm(leaders - point, axis=-1) > NEAR  # a cluster's leaders start together
        crossed = (_overlaps(leaders, 0, [*dots, *placed]) * is_clear).any(axis=1)
        spots[index] = centres[best[chosen := np.argmin(cost[best] + 500 * crossed)]]
        placed += [
            (spots[index], half),
            *((one, np.full(2, 1.5)) for one in leaders[chosen, is_clear[chosen]]),
        ]
    return spots


def _overlaps(centres: np.ndarray, half: Any, boxes: Sequence[tuple[np.ndarray, np.ndarray]]) -> np.ndarray:
    """Count the boxes that one at each centre would touch. A box is a centre, and half its sides."""
    others, halves = np.transpose(boxes, (1, 0, 2))
    return (np.abs(centres[..., None, :] - others) < half + halves).all(axis=-1).sum(axis=-1)


USUAL = "DejaVu Sans"


@cache
def _installed() -> list[FT2Font]:
    """Return the installed fonts, regular faces first. matplotlib's list would lack a recent one."""
    fonts = []
    for path in sorted(font_manager.findSystemFonts()):
        with suppress(RuntimeError, OSError):
            font = FT2Font(path)
            if font.scalable and not font.family_name.replace(" ", "").startswith((".", "LastResort")):
                fonts.append(font)
    return sorted(fonts, key=lambda font: (font.style_name != "Regular", "Sans" not in font.family_name))


def font_with(characters: str) -> FT2Font | None:
    """Return an installed font that has all these characters."""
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
    """Spell out the code points of a name that no font can show."""
    return "".join(f"<U+{ord(character):04X}>" for character in text)


def legible(text: str) -> tuple[str, list[str]]:
    """Return the text as it can be drawn, and the font families to draw it with."""
    families = list(map(_family_of, text))
    shown = (one if family else code_points(one) for one, family in zip(text, families, strict=True))
    return "".join(shown), list(dict.fromkeys([USUAL, *filter(None, families)]))

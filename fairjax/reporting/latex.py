"""The main table as LaTeX."""

import unicodedata
from itertools import groupby

from fairjax.evaluation.scorecard import Scorecard
from fairjax.reporting.canvas import code_points, font_with
from fairjax.reporting.formatting import one_line
from fairjax.reporting.tables import legend, main_table

LATEX = {
    **{character: "\\" + character for character in "&%$#_{}"},
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"},
    **{"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "*": "{*}"},
    **{"±": r"$\pm$", "↑": r"$\uparrow$", "↓": r"$\downarrow$", "Δ": r"$\Delta$", "†": r"$\dagger$"},
}
# LaTeX's own fonts have the Latin letters up to ž, but some only in the T1 encoding, and a few not at all.
PUNCTUATION = "–—‘’“”…€"
ONLY_IN_T1 = "«»ÐðÞþĄąĐđĘęĮįŊŋŲų"
LACKING = "ĦħĸĿŀŉŦŧ"
LIKELY_FONT = "Noto Sans CJK SC"
OTHER_SCRIPTS = (
    r"% Names in other scripts need XeLaTeX or LuaLaTeX, with xeCJK, or with fontspec and the font that each",
    r"% names. Otherwise their characters' codes are shown. You may define \fairjaxname{font}{name}{codes}.",
    r"\ifdefined\fairjaxname\else",
    r"\DeclareRobustCommand{\fairjaxname}[3]{\ifdefined\setCJKmainfont{#2}\else\ifdefined\fontspec",
    r"\IfFontExistsTF{#1}{{\fontspec{#1}#2}}{#3}\else{#3}\fi\fi}",
    r"\fi",
)


def _is_plain(character: str) -> bool:
    return (character <= "ž" and character not in LACKING) or character in PUNCTUATION or character in LATEX


def escape(text: str) -> str:
    """Escape text for LaTeX, which stops at a character that its font lacks, or drops it in silence."""
    pieces = []
    for plain, characters in groupby(unicodedata.normalize("NFC", one_line(text)), _is_plain):
        run = "".join(characters)
        if plain:
            pieces.append(run.translate(str.maketrans(LATEX)))
        else:
            family = font.family_name if (font := font_with(run)) else LIKELY_FONT
            pieces.append(rf"\fairjaxname{{{family}}}{{{run}}}{{{escape(code_points(run))}}}")
    return "".join(pieces)


def as_latex(card: Scorecard) -> str:
    table = main_table(card)
    lines = [" & ".join(map(escape, table.headings)) + r" \\", r"\midrule"]
    for (name, *cells), bold in zip(table.rows, table.bold, strict=True):
        first = rf"\textbf{{{escape(name)}}}" if bold else escape(name)
        lines.append(" & ".join([first, *(escape(cell).replace("-", "$-$") for cell in cells)]) + r" \\")
    caption = escape(legend(card))
    words = "".join([*lines, caption])
    needs = r"\usepackage{booktabs}" + r" and \usepackage[T1]{fontenc}" * any(c in words for c in ONLY_IN_T1)
    return "\n".join(
        [
            f"% Needs {needs}.",
            *(OTHER_SCRIPTS if r"\fairjaxname" in words else ()),
            r"\begin{table}",
            r"\centering",
            rf"\begin{{tabular}}{{l{'r' * (len(table.headings) - 1)}}}",
            r"\toprule",
            *lines,
            r"\bottomrule",
            r"\end{tabular}",
            rf"\caption{{{caption}}}",
            "\\end{table}\n",
        ]
    )

"""Tables as LaTeX, for a paper: they hold metrics and what those mean, and no advice."""

import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from itertools import groupby, pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd

from fairjax.evaluation.scorecard import Scorecard, column_prefix
from fairjax.metrics.evaluation import FLIP_RATE
from fairjax.parts.settings import as_axis
from fairjax.reporting import tables
from fairjax.reporting.canvas import code_points, font_with
from fairjax.reporting.formatting import ABSENT, number, one_line, shown_as, with_std
from fairjax.system.errors import unknown

BOLD = "The best value in each column with an arrow is bold."
MOST_UNSCALED = 6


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


class Column(NamedTuple):
    heading: str
    cells: dict[str, str]
    """By method. In a study, some methods may not have run on the column's data set."""
    best: list[str]
    """The methods whose cells are bold."""


def metric_column(card: Scorecard, name: str) -> Column:
    """Return a column of the summary. A metric's name stands for its test column."""
    table, prefixes = card.published, [f"{column_prefix(part)}_" for part in (*card.further, card.part)]
    column = next((one for one in (name, prefixes[-1] + name) if one in table), None)
    if column is None or table[column].dtype.kind not in "fi":
        raise unknown("column", name, table.select_dtypes("number"))
    prefix = next((one for one in (*prefixes, "dev_", "saved_") if column.startswith(one)), "")
    shown = shown_as(column.removeprefix(prefix), card.metrics.names if prefix else ())
    rows = table.filter(["method", column, f"{column}_std"]).to_dict("records")
    cells = {row["method"]: with_std(row, column, shown.form) for row in rows}
    where = "" if prefix in ("", prefixes[-1]) else f"{prefix[:-1]} "
    rivals = table[table["status"] == "ok"].set_index("method")[column]
    return Column(where + shown.heading, cells, best_of(rivals, shown.form, shown.sign))


def best_of(values: pd.Series, form: str, sign: int) -> list[str]:
    """Return the method with the best value, if `sign` says which is, and any that shows the same number."""
    best = number(values.max() if sign > 0 else values.min(), form)
    return [name for name, one in values.items() if sign and np.isfinite(one) and number(one, form) == best]


def as_latex(
    card: Scorecard,
    columns: Sequence[str] | None = None,
    caption: str | None = None,
    label: str | None = None,
) -> str:
    if columns is None:
        further = [f"{column_prefix(part)}_{key}" for part in card.further for key in card.rule.headline]
        of_users = [f"{column_prefix(card.part)}_{name}" for name in card.metrics.names]
        columns = [*card.rule.headline, *further, *of_users, *([FLIP_RATE] if card.has_flips else [])]
        if tables.shows_papers_columns(card):
            columns += ["loss_gap", "dto"] if card.dataset.shape[1] == 2 else ["dto"]
    names = {method: tables.marked_name(row) for method, row in card.rows.items()}
    legend = " ".join([f"{tables.caption(card)}.", BOLD, *tables.marks(card)])
    return table_of(names, [metric_column(card, name) for name in as_axis(columns)], caption, legend, label)


def table_of(
    names: Mapping[str, str],
    columns: Sequence[Column],
    caption: str | None,
    legend: str,
    label: str | None,
    blocks: Mapping[str, int] | None = None,
) -> str:
    """Return a table with a row for each method, under its name in `names`.

    A `caption` is LaTeX, and replaces the `legend`. `blocks` are headings over several columns.
    """

    def line(cells: Iterable[str]) -> str:
        return " & ".join(cells) + r" \\"

    def cell(column: Column, method: str) -> str:
        text = escape(column.cells.get(method, ABSENT)).replace("-", "$-$")
        return rf"\textbf{{{text}}}" if method in column.best else text

    lines = []
    if blocks:
        titles = (rf"\multicolumn{{{width}}}{{c}}{{{escape(name)}}}" for name, width in blocks.items())
        rules = (rf"\cmidrule(lr){{{a + 1}-{b}}}" for a, b in pairwise(np.cumsum([1, *blocks.values()])))
        lines += [line(["", *titles]), " ".join(rules)]
    lines += [line(["method", *(escape(one.heading) for one in columns)]), r"\midrule"]
    lines += [line([escape(name), *(cell(one, row) for one in columns)]) for row, name in names.items()]
    tabular = [rf"\begin{{tabular}}{{l{'r' * len(columns)}}}", r"\toprule", *lines, r"\bottomrule"]
    tabular, packages = [*tabular, r"\end{tabular}"], [r"\usepackage{booktabs}"]
    if len(columns) > MOST_UNSCALED:
        tabular = [r"\resizebox{\linewidth}{!}{%", *tabular[:-1], tabular[-1] + "}"]
        packages.append(r"\usepackage{graphicx}")
    closing = [rf"\caption{{{escape(legend) if caption is None else caption}}}"]
    closing += [rf"\label{{{label}}}"] if label else []
    words = "".join([*lines, *closing])
    packages += [r"\usepackage[T1]{fontenc}"] if any(one in words for one in ONLY_IN_T1) else []
    opening = [f"% Needs {' and '.join(packages)}.", *(OTHER_SCRIPTS if r"\fairjaxname" in words else ())]
    return "\n".join([*opening, r"\begin{table}", r"\centering", *tabular, *closing, "\\end{table}\n"])

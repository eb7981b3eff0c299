"""The main table as LaTeX."""

from fairjax.reporting.numbers import one_line
from fairjax.reporting.tables import legend, main_table
from fairjax.results.comparison import Comparison

LATEX = {
    **{character: "\\" + character for character in "&%$#_{}"},
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"},
    **{"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "*": "{*}"},
    **{"±": r"$\pm$", "↑": r"$\uparrow$", "↓": r"$\downarrow$", "Δ": r"$\Delta$"},
}


def as_latex(comparison: Comparison) -> str:
    def escape(text: str) -> str:
        return one_line(text).translate(str.maketrans(LATEX))

    table = main_table(comparison)
    lines = [" & ".join(map(escape, table.headings)) + r" \\", r"\midrule"]
    for (name, *cells), bold in zip(table.rows, table.bold, strict=True):
        first = rf"\textbf{{{escape(name)}}}" if bold else escape(name)
        lines.append(" & ".join([first, *(escape(cell).replace("-", "$-$") for cell in cells)]) + r" \\")
    return "\n".join(
        [
            r"% Needs \usepackage{booktabs}.",
            r"\begin{table}",
            r"\centering",
            rf"\begin{{tabular}}{{l{'r' * (len(table.headings) - 1)}}}",
            r"\toprule",
            *lines,
            r"\bottomrule",
            r"\end{tabular}",
            rf"\caption{{{escape(legend(comparison))}}}",
            "\\end{table}\n",
        ]
    )

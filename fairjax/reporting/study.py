"""The tables and report files of several comparisons: a study's data sets, or a multi-label task's labels."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
from rich.console import Group

import fairjax
from fairjax.data.tables import write_table
from fairjax.evaluation.comparison import Comparison
from fairjax.evaluation.study import LABEL, Comparisons
from fairjax.metrics.uncertainty import ALPHA
from fairjax.parts.settings import as_axis
from fairjax.reporting import multilabel, tables, terminal, verdict, wording
from fairjax.reporting.files import make_room
from fairjax.reporting.formatting import TextTable, headline_of, number, one_line, plural
from fairjax.store.folder import MULTI_LABEL_MODEL
from fairjax.system.errors import InputError, listing
from fairjax.system.files import write_file

DATA_ACROSS = 4
ABSENT = "–"


def _methods(record: Comparisons) -> dict[str, str]:
    """Return each method's name with its mark."""
    rows = record.summary.assign(status="ok").to_dict("records")
    return {row["method"]: tables.marked_name(row) for row in rows}


def _mean_ranks(record: Comparisons) -> tuple[np.ndarray, list[str]]:
    """Return each method's mean rank, as a number and as text."""
    ranks = record.ranking.table.set_index("method")["mean_rank"].reindex(_methods(record)).to_numpy()
    return ranks, [ABSENT if np.isnan(one) else f"{one:.1f}" for one in ranks]


def methods_table(record: Comparisons) -> TextTable:
    """Return each method's two headline metrics on each data set, and its mean rank."""

    def cell(task: Comparison, method: str) -> str:
        if (row := task.rows.get(method)) is None:
            return ABSENT
        return " / ".join(number(row[f"test_{one.key}"], *one.form()) for one in headline_of(task))

    rows = [
        [shown, *(cell(task, method) for task in record.tasks.values()), rank]
        for (method, shown), rank in zip(_methods(record).items(), _mean_ranks(record)[1], strict=True)
    ]
    return TextTable(["method", *map(one_line, record.tasks), "mean rank ↓"], rows)


def legend(record: Comparisons, names_metrics: bool = True) -> str:
    first, by_metrics = record.first, dict[str, list[str]]()
    for name, comparison in record.tasks.items():
        metrics = " / ".join(one.title + one.unit for one in headline_of(comparison))
        by_metrics.setdefault(metrics, []).append(name)
    usual, *others = sorted(by_metrics, key=lambda metrics: -len(by_metrics[metrics]))
    what = usual if names_metrics else "results"
    sentences = [f"{first.part.capitalize()} {what}, as means over {plural(first.n_seeds, 'seed')}."]
    sentences += [f"For {listing(by_metrics[one], 30)} it is {one}." for one in others if names_metrics]
    marks = dict.fromkeys(mark for one in record.tasks.values() for mark in wording.marks(one))
    return " ".join([*sentences, "Ranks are by DTO.", *marks])


def finding(record: Comparisons) -> str:
    """Say what the tests across the data sets show."""
    ranking, baseline = record.ranking, record.first.baseline
    if np.isnan(ranking.p_value):
        return "A test across data sets needs at least two of them, and two methods."
    test = f"Friedman's test over {len(record.tasks)} data sets, p = {ranking.p_value:.2g}"
    if ranking.p_value > ALPHA:
        return f"The methods' ranks do not differ significantly ({test})."
    better = ranking.table["method"][ranking.table["verdict"] == "better"]
    which = f"Significantly better than {baseline}: {listing(better, 30)}"
    which = which if len(better) else f"No method is significantly better than {baseline}"
    return (
        f"The methods' ranks differ ({test}). {which} (Nemenyi's critical difference is "
        f"{ranking.critical_difference:.1f})."
    )


def as_latex(
    record: Comparisons,
    columns: Sequence[str] | None = None,
    caption: str | None = None,
    label: str | None = None,
) -> str:
    from fairjax.reporting import latex  # matplotlib is slow to import

    methods, (ranks, of_ranks), found, blocks = _methods(record), _mean_ranks(record), [], {}
    for name, comparison in record.tasks.items():
        keys = as_axis(comparison.rule.headline if columns is None else columns)
        blocks[name], place = len(keys), {method: n for n, method in enumerate(comparison.outcomes)}
        for one in (latex.metric_column(comparison, key) for key in keys):
            cells = [one.cells[place[method]] if method in place else ABSENT for method in methods]
            is_best = [method in place and one.is_best[place[method]] for method in methods]
            found.append(latex.Column(one.heading, cells, is_best))
    found.append(latex.Column("mean rank ↓", of_ranks, latex.best_of(-ranks, of_ranks)))
    words = f"{legend(record, names_metrics=False)} {latex.BOLD}"
    return latex.table_of(list(methods.values()), found, caption, words, label, blocks)


def render(record: Comparisons, report: Path | None = None) -> Group:
    count = plural(len(record.warnings), "warning")
    closing = f"Read the {count} in `.warnings`." if record.warnings else ""
    if record.key == LABEL:
        beside = f"The model for all labels is beside it, in {MULTI_LABEL_MODEL}/."
        closing = f"The reasons are in {report}. {beside}" if report else closing
        warnings, table = record.warnings if report else [], multilabel.labels_table(record)
        return terminal.laid_out(warnings, multilabel.legend(record), [table], [], closing)
    if report:
        closing = f"{report} has the diagram and {count}, and the tables are beside it."
    return terminal.laid_out(
        [], legend(record), _in_pieces(methods_table(record)), [finding(record)], closing
    )


def _in_pieces(table: TextTable) -> list[TextTable]:
    """Split the methods' table by data set, so that it fits a terminal or a page. The rank comes last."""
    last = len(table.headings) - 1
    blocks = [[0, *range(start, min(start + DATA_ACROSS, last))] for start in range(1, last, DATA_ACROSS)]
    blocks[-1].append(last)
    return list(map(table.columns, blocks))


def write_files(record: Comparisons, folder: Path) -> None:
    from fairjax.reporting import canvas, page, plots  # matplotlib is slow to import

    model, images = None, {}
    if record.key == LABEL:
        with suppress(InputError):  # every method of some label diverged, which its verdict says
            model = multilabel.joined_model(record, {}, runnable=False)
        table, words = multilabel.labels_table(record), multilabel.legend(record)
    else:
        table, words = methods_table(record), legend(record)
    make_room(folder, [record.summary.drop(columns="seconds").to_csv(), model and model._checksum])
    write_table(record.summary, folder / "summary.csv")
    write_table(record.stacked(lambda one: one.runs), folder / "runs.csv")
    write_table(record.stacked(lambda one: one.all_cells), folder / "cells.csv")
    write_file(folder / "summary.md", f"{tables.markdown_table(table)}\n\n{tables.escaped(words)}\n")
    if model:
        multilabel.write_model(model, folder)
    if record.key != LABEL:
        write_table(record.ranking.table, folder / "ranks.csv")
        write_file(folder / "summary.tex", as_latex(record))
        for kind, content in (files := canvas.drawn(lambda: plots.ranks(record), ("pdf", "png"))).items():
            write_file(folder / "plots" / f"ranks.{kind}", content)
        images["ranks"] = page.inline(files["png"])
    pieces = [table] if record.key == LABEL else _in_pieces(table)
    values = {"record": record, "pieces": pieces, "legend": words, "images": images, "tables": tables}
    values |= {"finding": None if record.key == LABEL else finding(record), "version": fairjax.__version__}
    html = page.templates().get_template("study.html").render(**values, verdict=verdict, wording=wording)
    write_file(folder / "report.html", html)

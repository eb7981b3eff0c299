"""The tables and report files of several comparisons: a study's data sets, or a multi-label task's labels."""

import base64
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
from rich.console import Group

import fairjax
from fairjax.data.tables import write_table
from fairjax.evaluation.comparison import Comparison
from fairjax.evaluation.study import LABEL, Comparisons
from fairjax.metrics.uncertainty import ALPHA
from fairjax.parts.settings import as_axis
from fairjax.reporting import multilabel, tables, terminal, verdict, wording
from fairjax.reporting.files import make_room, write_file
from fairjax.reporting.formatting import headline_of, number, one_line, plural
from fairjax.store.folder import MULTI_LABEL_MODEL
from fairjax.system.errors import InputError, listing

DATA_ACROSS = 4
ABSENT = "–"


def _methods(record: Comparisons) -> dict[str, str]:
    """Return each method's name with its mark."""
    return {
        row["method"]: tables.marked_name(row | {"status": "ok"}) for row in record.summary.to_dict("records")
    }


def _mean_ranks(record: Comparisons) -> pd.Series:
    return record.ranking.table.set_index("method")["mean_rank"].reindex(_methods(record))


def methods_table(record: Comparisons) -> tables.TextTable:
    """Return each method's two headline metrics on each data set, and its mean rank."""

    def cells(comparison: Comparison) -> dict[str, str]:
        return {
            row["method"]: " / ".join(
                number(row[f"test_{one.key}"], *one.form()) for one in headline_of(comparison)
            )
            for row in comparison.summary.to_dict("records")
        }

    each, ranks = list(map(cells, record.tasks.values())), _mean_ranks(record)
    rows = [
        [
            shown,
            *(one.get(name, ABSENT) for one in each),
            ABSENT if np.isnan(ranks[name]) else f"{ranks[name]:.1f}",
        ]
        for name, shown in _methods(record).items()
    ]
    return tables.TextTable(
        ["method", *map(one_line, record.tasks), "mean rank ↓"], rows, [False] * len(rows)
    )


def legend(record: Comparisons, names_metrics: bool = True) -> str:
    first, by_metrics = next(iter(record.tasks.values())), dict[str, list[str]]()
    for name, comparison in record.tasks.items():
        by_metrics.setdefault(" / ".join(one.title + one.unit for one in headline_of(comparison)), []).append(
            name
        )
    usual, *others = sorted(by_metrics, key=lambda metrics: -len(by_metrics[metrics]))
    sentences = [
        f"{first.part.capitalize()} {usual if names_metrics else 'results'}, as means over "
        f"{plural(first.n_seeds, 'seed')}."
    ]
    sentences += [f"For {listing(by_metrics[one], 30)} it is {one}." for one in others if names_metrics]
    marks = dict.fromkeys(mark for one in record.tasks.values() for mark in wording.marks(one))
    return " ".join([*sentences, "Ranks are by DTO.", *marks])


def finding(record: Comparisons) -> str:
    """Say what the tests across the data sets show."""
    ranking, baseline = record.ranking, next(iter(record.tasks.values())).baseline
    if np.isnan(ranking.p_value):
        return "A test across data sets needs at least two of them, and two methods."
    test = f"Friedman's test over {len(record.tasks)} data sets, p = {ranking.p_value:.2g}"
    if ranking.p_value > ALPHA:
        return f"The methods' ranks do not differ significantly ({test})."
    better = ranking.table["method"][ranking.table["verdict"] == "better"]
    which = (
        f"Significantly better than {baseline}: {listing(better, 30)}"
        if len(better)
        else f"No method is significantly better than {baseline}"
    )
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

    methods, ranks, found, blocks = _methods(record), _mean_ranks(record), [], {}
    for name, comparison in record.tasks.items():
        keys, place = (
            as_axis(comparison.rule.headline if columns is None else columns),
            {m: n for n, m in enumerate(comparison.outcomes)},
        )
        blocks[name] = len(keys)
        for one in (latex.metric_column(comparison, key) for key in keys):
            cells = [one.cells[place[method]] if method in place else ABSENT for method in methods]
            found.append(
                latex.Column(one.heading, cells, [m in place and one.is_best[place[m]] for m in methods])
            )
    cells = [ABSENT if np.isnan(one) else f"{one:.1f}" for one in ranks]
    found.append(latex.Column("mean rank ↓", cells, latex.best_of(-ranks.to_numpy(), cells)))
    words = f"{legend(record, names_metrics=False)} {latex.BOLD}"
    return latex.table_of(list(methods.values()), found, caption, words, label, blocks)


def render(record: Comparisons, report: Path | None = None) -> Group:
    closing = f"Read the {plural(len(record.warnings), 'warning')} in `.warnings`." if record.warnings else ""
    if record.key == LABEL:
        closing = (
            f"The reasons are in {report}. The model for all labels is beside it, in {MULTI_LABEL_MODEL}/."
            if report
            else closing
        )
        table = multilabel.labels_table(record)
        return terminal.laid_out(
            record.warnings if report else [], multilabel.legend(record), [table], [], closing
        )
    if report:
        closing = (
            f"{report} has the diagram and {plural(len(record.warnings), 'warning')}, and the tables are "
            "beside it."
        )
    pieces = _in_pieces(methods_table(record))
    return terminal.laid_out([], legend(record), pieces, [finding(record)], closing)


def _in_pieces(table: tables.TextTable) -> list[tables.TextTable]:
    """Split the methods' table by data set, so that it fits a terminal or a page. The rank comes last."""
    headings, rows, bold = table
    last = len(headings) - 1
    blocks = [[0, *range(start, min(start + DATA_ACROSS, last))] for start in range(1, last, DATA_ACROSS)]
    blocks[-1].append(last)
    return [
        tables.TextTable([headings[n] for n in some], [[row[n] for n in some] for row in rows], bold)
        for some in blocks
    ]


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
    write_table(record.stacked(_cells), folder / "cells.csv")
    write_file(folder / "summary.md", f"{tables.markdown_table(table)}\n\n{tables.escaped(words)}\n".encode())
    if model:
        multilabel.write_model(model, folder)
    if record.key != LABEL:
        write_table(record.ranking.table, folder / "ranks.csv")
        write_file(folder / "summary.tex", as_latex(record).encode())
        for kind, content in (files := canvas.drawn(lambda: plots.ranks(record), ("pdf", "png"))).items():
            write_file(folder / "plots" / f"ranks.{kind}", content)
        images["ranks"] = base64.b64encode(files["png"]).decode()
    pieces = [table] if record.key == LABEL else _in_pieces(table)
    values = {"record": record, "pieces": pieces, "legend": words, "images": images, "tables": tables}
    values |= {"finding": None if record.key == LABEL else finding(record), "version": fairjax.__version__}
    html = page.templates().get_template("study.html").render(**values, verdict=verdict, wording=wording)
    write_file(folder / "report.html", html.encode())


def _cells(comparison: Comparison) -> pd.DataFrame:
    each = [comparison.cells(name).assign(method=name) for name in comparison.trained]
    return pd.concat(each).set_index("method").reset_index() if each else pd.DataFrame()

"""The tables and report files of several comparisons: a study's data sets, or a multi-label task's labels."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
from rich.console import Group

from fairjax.data.tables import write_table
from fairjax.evaluation.comparison import Comparison
from fairjax.evaluation.study import LABEL, Comparisons
from fairjax.metrics.uncertainty import ALPHA
from fairjax.parts.settings import as_axis
from fairjax.reporting import tables, terminal
from fairjax.reporting.card import joined_model
from fairjax.reporting.files import make_room, set_aside
from fairjax.reporting.formatting import (
    ABSENT,
    MARKS,
    TextTable,
    headline_of,
    number,
    one_line,
    plural,
    reference_of,
)
from fairjax.store.folder import MULTI_LABEL_MODEL
from fairjax.store.model_folder import CARD, is_whole
from fairjax.system.errors import InputError, listing
from fairjax.system.files import write_file

DATA_ACROSS = 4


def labels_table(record: Comparisons) -> TextTable:
    """Return each label's verdict, and its test metrics from `standard` to the recommended model."""
    first, rows = record.first, []
    is_mixed = len({one.rule.performance for one in record.tasks.values()}) > 1
    for name, task in record.tasks.items():
        performance, fairness = (
            " → ".join(number(task.rows[method][f"test_{one.key}"], one.form) for method in task.shown)
            for one in headline_of(task)
        )
        method = tables.marked_name(task.rows[task.recommended]) if task.recommended else "none"
        mark = " ‡" if is_mixed and task.rule.switched else ""
        rows.append([one_line(name), method, task.verdict.kind, performance + mark, fairness])
    kept = min((headline_of(one)[0] for one in record.tasks.values()), key=lambda one: one.key != "accuracy")
    meanings = (*MARKS.values(), "‡ is balanced accuracy.")
    marks = [one for one in meanings if any(f" {one[0]}" in cell for row in rows for cell in row[1:])]
    what = f"{first.part.capitalize()} results on {first.dataset.title}"
    note = " ".join([f"{what}, from {reference_of(first)} to the recommended one.", *marks])
    return TextTable(
        ["label", "recommended", "verdict", kept.heading, headline_of(first)[1].heading], rows, note=note
    )


def _methods(record: Comparisons) -> dict[str, str]:
    """Return each method's name with its mark."""
    rows = record.summary.assign(status="ok").to_dict("records")
    return {row["method"]: tables.marked_name(row) for row in rows}


def _mean_ranks(record: Comparisons) -> tuple[pd.Series, dict[str, str]]:
    """Return the mean rank of each method that has one, as a number and as text."""
    ranks = record.ranking.table.set_index("method")["mean_rank"].dropna()
    return ranks, {method: f"{rank:.1f}" for method, rank in ranks.items()}


def methods_table(record: Comparisons) -> TextTable:
    """Return each method's two headline metrics on each data set, and its mean rank."""

    def cell(task: Comparison, method: str) -> str:
        if (row := task.rows.get(method)) is None:
            return ABSENT
        return " / ".join(number(row[f"test_{one.key}"], one.form) for one in headline_of(task))

    ranks = _mean_ranks(record)[1]
    rows = [
        [name, *(cell(task, method) for task in record.tasks.values()), ranks.get(method, ABSENT)]
        for method, name in _methods(record).items()
    ]
    return TextTable(["method", *map(one_line, record.tasks), "mean rank ↓"], rows, note=legend(record))


def legend(record: Comparisons, names_metrics: bool = True) -> str:
    first, by_metrics = record.first, dict[str, list[str]]()
    for name, comparison in record.tasks.items():
        metrics = " / ".join(one.title + one.unit for one in headline_of(comparison))
        by_metrics.setdefault(metrics if names_metrics else "results", []).append(name)
    usual, *others = sorted(by_metrics, key=lambda metrics: -len(by_metrics[metrics]))
    sentences = [f"{first.part.capitalize()} {usual}, as means over {plural(first.n_seeds, 'seed')}."]
    sentences += [f"For {listing(by_metrics[one], 30)} it is {one}." for one in others]
    marks = dict.fromkeys(mark for one in record.tasks.values() for mark in tables.marks(one))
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

    (ranks, of_ranks), found, blocks = _mean_ranks(record), [], {}
    for name, task in record.tasks.items():
        keys = as_axis(task.rule.headline if columns is None else columns)
        found += [latex.metric_column(task, key) for key in keys]
        blocks[name] = len(keys)
    found.append(latex.Column("mean rank ↓", of_ranks, latex.best_of(ranks, ".1f", -1)))
    words = f"{legend(record, names_metrics=False)} {latex.BOLD}"
    return latex.table_of(_methods(record), found, caption, words, label, blocks)


def render(record: Comparisons, report: Path | None = None) -> Group:
    count = plural(len(record.warnings), "warning")
    closing = f"Read the {count} in `.warnings`." if record.warnings else ""
    if record.key == LABEL:
        beside = f"The model for all labels is beside it, in {MULTI_LABEL_MODEL}/."
        closing = f"The reasons are in {report}. {beside}" if report else closing
        table = labels_table(record)
        return terminal.laid_out(record.warnings if report else [], table.note, [table], [], closing)
    if report:
        closing = f"{report} has the diagram and {count}, and the tables are beside it."
    table = methods_table(record)
    return terminal.laid_out([], table.note, _in_pieces(table), [finding(record)], closing)


def _in_pieces(table: TextTable) -> list[TextTable]:
    """Split the methods' table by data set, so that it fits a terminal or a page. The rank comes last."""
    last = len(table.headings) - 1
    blocks = [[0, *range(start, min(start + DATA_ACROSS, last))] for start in range(1, last, DATA_ACROSS)]
    blocks[-1].append(last)
    return list(map(table.columns, blocks))


def write_files(record: Comparisons, folder: Path) -> None:
    from fairjax.reporting import canvas, page, plots  # matplotlib is slow to import

    model, is_study = None, record.key != LABEL
    if not is_study:
        with suppress(InputError):  # every method of some label diverged, which its verdict says
            model = joined_model(record, {}, runnable=False)
    table = methods_table(record) if is_study else labels_table(record)
    make_room(folder, [record.summary.drop(columns="seconds").to_csv(), model and model._checksum])
    write_table(record.summary, folder / "summary.csv")
    write_table(record.stacked(lambda one: one.runs), folder / "runs.csv")
    write_table(record.stacked(lambda one: one.all_cells), folder / "cells.csv")
    write_file(folder / "summary.md", tables.as_markdown(table))
    if model:
        if not is_whole(path := folder / MULTI_LABEL_MODEL):
            set_aside(folder, [path], "The saved model was incomplete, and is written again. Its remains")
            model.save(path)
        write_file(path / CARD, str(model._card))
    images = {}
    if is_study:
        write_table(record.ranking.table, folder / "ranks.csv")
        write_file(folder / "summary.tex", as_latex(record))
        for kind, content in (files := canvas.drawn(lambda: plots.ranks(record), ("pdf", "png"))).items():
            write_file(folder / "plots" / f"ranks.{kind}", content)
        images["ranks"] = files["png"]
    pieces, words = (_in_pieces(table), finding(record)) if is_study else ([table], None)
    html = page.render("study.html", record=record, pieces=pieces, finding=words, images=images)
    write_file(folder / "report.html", html)

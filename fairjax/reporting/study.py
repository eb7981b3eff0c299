"""The report files of several comparisons, and the one model of a multi-label task."""

from collections.abc import Mapping
from pathlib import Path

import pandas as pd
from rich.console import Group

import fairjax
from fairjax.data.tables import write_table
from fairjax.evaluation.comparison import Comparison
from fairjax.evaluation.study import Comparisons
from fairjax.reporting import tables, terminal, verdict, wording
from fairjax.reporting.card import carded_model, joined_card
from fairjax.reporting.files import make_room, set_aside, write_file
from fairjax.reporting.formatting import headline_of, number, one_line, plural
from fairjax.store.folder import MULTI_LABEL_MODEL
from fairjax.store.saved_model import CARD, MultiLabelModel, is_whole
from fairjax.system.errors import InputError


def joined_model(record: Comparisons, methods: Mapping[str, str], runnable: bool = True) -> MultiLabelModel:
    """Return the model that gives each label the named method, its recommended one, or else `standard`."""
    models = {
        name: carded_model(one, methods.get(name) or one.recommended or "standard", runnable=runnable)
        for name, one in record.tasks.items()
    }
    return MultiLabelModel(models, joined_card(models))


def labels_table(record: Comparisons) -> tables.TextTable:
    """Return each label's verdict, and its test metrics from `standard` to the recommended model."""
    fair = headline_of(next(iter(record.tasks.values())))[1]
    is_mixed = len({one.rule.performance for one in record.tasks.values()}) > 1

    def row(name: str, comparison: Comparison) -> list[str]:
        kept, rows = headline_of(comparison)[0], comparison.summary.set_index("method", drop=False)
        shown = rows.loc[comparison.shown]
        moves = [" → ".join(map(number, shown[f"test_{one.key}"])) for one in (kept, fair)]
        method = (
            tables.marked_name(rows.loc[comparison.recommended].to_dict())
            if comparison.recommended
            else "none"
        )
        mark = " ‡" if is_mixed and comparison.rule.switched else ""
        return [one_line(name), method, comparison.verdict.kind, moves[0] + mark, moves[1]]

    kept = min((headline_of(one)[0] for one in record.tasks.values()), key=lambda one: one.key != "accuracy")
    rows = [row(*task) for task in record.tasks.items()]
    return tables.TextTable(
        ["label", "recommended", "verdict", kept.heading, fair.heading], rows, [False] * len(rows)
    )


def legend(record: Comparisons) -> str:
    first, cells = (
        next(iter(record.tasks.values())),
        [cell for row in labels_table(record).rows for cell in row[1:]],
    )
    meanings = {
        "*": "needs each row's group at prediction",
        "†": "infers the group",
        "‡": "is balanced accuracy",
    }
    marks = [
        f"{mark} {meaning}."
        for mark, meaning in meanings.items()
        if any(f" {mark}" in cell for cell in cells)
    ]
    start = "your model" if first.of_scores else "the standard model"
    return " ".join([f"Test results on {first.dataset.title}, from {start} to the recommended one.", *marks])


def render(record: Comparisons, report: Path | None = None) -> Group:
    closing = f"Read the {plural(len(record.warnings), 'warning')} in `.warnings`." if record.warnings else ""
    if report:
        closing = (
            f"The reasons are in {report}. The model for all labels is beside it, in {MULTI_LABEL_MODEL}/."
        )
    return terminal.laid_out(
        record.warnings if report else [], legend(record), labels_table(record), [], closing
    )


def write_files(record: Comparisons, folder: Path) -> None:
    from fairjax.reporting.page import templates  # matplotlib is slow to import

    try:
        model = joined_model(record, {}, runnable=False)
    except InputError:  # every method of some label diverged, which its verdict says
        model = None
    make_room(folder, [record.summary.drop(columns="seconds").to_csv(), model and model._checksum])
    write_table(record.summary, folder / "summary.csv")
    write_table(record.stacked(lambda one: one.runs), folder / "runs.csv")
    write_table(record.stacked(_cells), folder / "cells.csv")
    table = tables.markdown_table(labels_table(record))
    write_file(folder / "summary.md", f"{table}\n\n{tables.escaped(legend(record))}\n".encode())
    if model:
        if not is_whole(path := folder / MULTI_LABEL_MODEL):
            set_aside(folder, [path], "The saved model was incomplete, and is written again. Its remains")
            model.save(path)
        write_file(path / CARD, str(model._card).encode())
    values = {"record": record, "table": labels_table(record), "legend": legend(record), "tables": tables}
    page = (
        templates()
        .get_template("study.html")
        .render(**values, verdict=verdict, wording=wording, version=fairjax.__version__)
    )
    write_file(folder / "report.html", page.encode())


def _cells(comparison: Comparison) -> pd.DataFrame:
    each = [comparison.cells(name).assign(method=name) for name in comparison.trained]
    return pd.concat(each).set_index("method").reset_index() if each else pd.DataFrame()

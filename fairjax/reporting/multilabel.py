"""A multi-label task's table, and its one model."""

from collections.abc import Mapping
from pathlib import Path

from fairjax.evaluation.comparison import Comparison
from fairjax.evaluation.study import Comparisons
from fairjax.reporting import tables
from fairjax.reporting.card import carded_model, joined_card
from fairjax.reporting.files import set_aside, write_file
from fairjax.reporting.formatting import headline_of, number, one_line
from fairjax.store.folder import MULTI_LABEL_MODEL
from fairjax.store.saved_model import CARD, MultiLabelModel, is_whole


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
        moves = [
            " → ".join(number(value, *one.form()) for value in shown[f"test_{one.key}"])
            for one in (kept, fair)
        ]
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
    return " ".join(
        [
            f"{first.part.capitalize()} results on {first.dataset.title}, from {start} to the "
            "recommended one.",
            *marks,
        ]
    )


def write_model(model: MultiLabelModel, folder: Path) -> None:
    if not is_whole(path := folder / MULTI_LABEL_MODEL):
        set_aside(folder, [path], "The saved model was incomplete, and is written again. Its remains")
        model.save(path)
    write_file(path / CARD, str(model._card).encode())

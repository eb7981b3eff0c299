"""A multi-label task's table, and its one model."""

from collections.abc import Mapping
from pathlib import Path

from fairjax.evaluation.comparison import Comparison
from fairjax.evaluation.study import Comparisons
from fairjax.reporting import tables
from fairjax.reporting.card import carded_model, joined_card
from fairjax.reporting.files import set_aside
from fairjax.reporting.formatting import MARKS, TextTable, headline_of, number, one_line, reference_of
from fairjax.store.folder import MULTI_LABEL_MODEL
from fairjax.store.model_folder import CARD, is_whole
from fairjax.store.saved_model import MultiLabelModel
from fairjax.system.files import write_file


def joined_model(record: Comparisons, methods: Mapping[str, str], runnable: bool = True) -> MultiLabelModel:
    """Return the model that gives each label the named method, its recommended one, or else `standard`."""
    models = {
        name: carded_model(one, methods.get(name) or one.recommended or "standard", runnable=runnable)
        for name, one in record.tasks.items()
    }
    return MultiLabelModel(models, joined_card(models))


def labels_table(record: Comparisons) -> TextTable:
    """Return each label's verdict, and its test metrics from `standard` to the recommended model."""
    fair = headline_of(record.first)[1]
    is_mixed = len({one.rule.performance for one in record.tasks.values()}) > 1

    def row(name: str, comparison: Comparison) -> list[str]:
        rows, chosen = comparison.rows, comparison.recommended
        kept, fairness = (
            " → ".join(number(rows[method][f"test_{one.key}"], *one.form()) for method in comparison.shown)
            for one in headline_of(comparison)
        )
        method = tables.marked_name(rows[chosen]) if chosen else "none"
        mark = " ‡" if is_mixed and comparison.rule.switched else ""
        return [one_line(name), method, comparison.verdict.kind, kept + mark, fairness]

    kept = min((headline_of(one)[0] for one in record.tasks.values()), key=lambda one: one.key != "accuracy")
    rows = [row(*task) for task in record.tasks.items()]
    return TextTable(["label", "recommended", "verdict", kept.heading, fair.heading], rows)


def legend(record: Comparisons) -> str:
    first, cells = record.first, [cell for row in labels_table(record).rows for cell in row[1:]]
    meanings = (*MARKS.values(), "‡ is balanced accuracy.")
    marks = [meaning for meaning in meanings if any(f" {meaning[0]}" in cell for cell in cells)]
    what = f"{first.part.capitalize()} results on {first.dataset.title}"
    return " ".join([f"{what}, from {reference_of(first)} to the recommended one.", *marks])


def write_model(model: MultiLabelModel, folder: Path) -> None:
    if not is_whole(path := folder / MULTI_LABEL_MODEL):
        set_aside(folder, [path], "The saved model was incomplete, and is written again. Its remains")
        model.save(path)
    write_file(path / CARD, str(model._card))

"""An audit in a terminal."""

from typing import Any

from rich import box
from rich.console import Group
from rich.table import Column, Table
from rich.text import Text

from fairjax.intake.labels import group_name
from fairjax.reporting.numbers import FIGURE_NAMES, number, one_line, plural, span


def render(found: dict[str, Any]) -> Group:
    figures = _table(["figure"], ["%", "95% interval", "by chance"])
    figures.add_row(
        "accuracy", number(found["accuracy"]), span(found["accuracy_low"], found["accuracy_high"])
    )
    for name, own in {"GAP": found, **{f"GAP by {k}": v for k, v in found["attributes"].items()}}.items():
        interval = span(own["gap_low"], own["gap_high"])
        figures.add_row(Text(one_line(name)), number(own["gap"]), interval, number(own["gap_chance"]))
    for key, name in FIGURE_NAMES.items():
        if key != "gap" and key in found:
            figures.add_row(name, number(found[key]))

    cells = _table(["class", "group"], ["rows", "TPR %", "FPR %", "predicted %"])
    for cell in found["cells"]:
        names = (Text(one_line(name)) for name in (cell["class"], group_name(cell["group"])))
        rates = (number(cell[rate]) for rate in ("tpr", "fpr", "selection_rate"))
        cells.add_row(*names, f"{cell['rows']:,}", *rates)
    lines = ["By chance: the mean GAP of a perfectly fair model on cells of these sizes."]
    lines += [f"Warning: {one_line(warning)}" for warning in found["warnings"]]
    return Group(Text(f"Audit of {plural(found['rows'], 'row')}", "bold"), figures, cells, *map(Text, lines))


def _table(names: list[str], figures: list[str]) -> Table:
    left = [Column(heading, overflow="fold") for heading in names]
    return Table(*left, *(Column(heading, justify="right") for heading in figures), box=box.SIMPLE_HEAD)

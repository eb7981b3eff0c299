"""The tables of results as rows of text, and the main one as Markdown."""

import re
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

import pandas as pd

from fairjax.evaluation.breakdown import score_metrics
from fairjax.evaluation.comparison import Comparison
from fairjax.evaluation.tables import shows_log_loss
from fairjax.metrics.registry import METRICS
from fairjax.reporting import verdict, wording
from fairjax.reporting.formatting import Shown, headline_of, number, one_line, percent, span


class TextTable(NamedTuple):
    """A row per method, whose name comes first."""

    headings: list[str]
    rows: list[list[str]]
    bold: list[bool]
    """Marks the recommended method."""


def main_table(comparison: Comparison) -> TextTable:
    kept, fair = headline_of(comparison)

    def cells(row: dict[str, Any]) -> dict[str, str]:
        own = {
            one.heading: percent(row[f"test_{one.key}"], row[f"test_{one.key}_std"]) for one in (kept, fair)
        }
        interval = "GAP 95% CI" if fair.key == "gap" else "95% CI"
        own[interval] = span(row[f"test_{fair.key}_low"], row[f"test_{fair.key}_high"])
        own |= {f"{name} ↓": number(row[f"test_{name}"], "#.3g", 1) for name in comparison.metrics.names}
        if "test_flip_rate" in row:
            own["flips % ↓"] = number(row["test_flip_rate"])
        if shows_log_loss(comparison.dataset, comparison.metrics):
            own["log loss ↓"] = number(row["test_log_loss"], ".3f", 1)
        if wording.shows_papers_columns(comparison):
            own |= {"ΔG": number(row["test_loss_gap"], "+.3f", 1), "DTO ↓": number(row["dto"], ".3f", 1)}
        return own

    return _text_table(comparison, cells)


def changes_table(comparison: Comparison) -> TextTable:
    def cells(row: dict[str, Any]) -> dict[str, str]:
        if not isinstance(row["gap_verdict"], str):
            return {}
        own = {}
        for one in reversed(headline_of(comparison)):
            verdict = row[f"{one.key}_verdict"]
            own[f"{one.title}, points"] = with_interval(row, f"{one.key}_change", "+.1f")
            own[f"{one.title} is"] = verdict if isinstance(verdict, str) else "n/a"
        if wording.shows_papers_columns(comparison):
            own["ΔG"] = with_interval(row, "loss_gap_change", "+.3f", 1)
        return own

    return _text_table(comparison, cells)


def intervals_table(comparison: Comparison) -> TextTable:
    def cells(row: dict[str, Any]) -> dict[str, str]:
        return {Shown(key).heading: with_interval(row, f"test_{key}") for key in comparison.rule.always_measured} | {
            "GAP by chance %": number(row["test_gap_chance"]),
            "ΔG": with_interval(row, "test_loss_gap", "+.3f", 1),
        }

    return _text_table(comparison, cells)


def scores_table(comparison: Comparison) -> TextTable:
    figures = list(map(Shown, score_metrics(comparison.dataset)))

    def cells(row: dict[str, Any]) -> dict[str, str]:
        own = {one.heading: with_interval(row, f"test_{one.key}") for one in figures}
        return own | (
            {"log loss ↓": with_interval(row, "test_log_loss", ".3f", 1)}
            if shows_log_loss(comparison.dataset, comparison.metrics)
            else {}
        )

    return _text_table(comparison, cells)


def flips_table(comparison: Comparison) -> TextTable:
    """Empty unless terms were swapped."""
    heading = "predictions that a swap flips, % ↓"
    return _text_table(
        comparison,
        lambda row: {heading: with_interval(row, "test_flip_rate")} if "test_flip_rate" in row else {},
    )


def saved_table(comparison: Comparison) -> TextTable:
    figures = headline_of(comparison)
    return _text_table(
        comparison, lambda row: {one.heading: with_interval(row, f"saved_{one.key}") for one in figures}
    )


def attributes_table(comparison: Comparison) -> TextTable:
    """Empty unless the groups are intersections."""
    columns = [
        name for name in comparison.dataset.group_columns if f"test_gap_by_{name}" in comparison.summary
    ]
    return _text_table(
        comparison,
        lambda row: {f"GAP % by {name}": with_interval(row, f"test_gap_by_{name}") for name in columns},
    )


def user_metric_tables(comparison: Comparison) -> list[TextTable]:
    """One for each of the user's metrics. Their scale is not known, so they are shown as they are."""

    def cells(name: str, row: dict[str, Any]) -> dict[str, str]:
        compared = isinstance(row[f"{name}_verdict"], str)
        return {
            f"{name} ↓ (95% CI)": with_interval(row, f"test_{name}", "#.3g", 1),
            "change from standard": with_interval(row, f"{name}_change", "+#.3g", 1) if compared else "",
        }

    return [_text_table(comparison, partial(cells, name)) for name in comparison.metrics.names]


def further_table(comparison: Comparison) -> TextTable:
    elsewhere = [*comparison.rule.always_measured, *score_metrics(comparison.dataset)]
    names = {
        key: one.title
        for key, one in METRICS.items()
        if f"test_{key}" in comparison.summary and key not in elsewhere
    }
    return _text_table(
        comparison, lambda row: {f"{name} %": number(row[f"test_{key}"]) for key, name in names.items()}
    )


def dev_table(comparison: Comparison) -> TextTable:
    def cells(row: dict[str, Any]) -> dict[str, str]:
        outcome = comparison.outcomes[row["method"]]
        by_fold = (", ".join(f"{k}={v}" for k, v in outcome.settings[n].items()) for n in outcome.chosen)
        return {
            **{f"dev {one.title} %": number(row[f"dev_{one.key}"]) for one in headline_of(comparison)},
            "settings tried": str(len(outcome.settings)),
            "selected": "n/a" if outcome.failed else " or ".join(dict.fromkeys(by_fold)),
        }

    return _text_table(comparison, cells)


def with_interval(row: dict[str, Any], name: str, form: str = ".1f", scale: float = 100) -> str:
    interval = span(row[f"{name}_low"], row[f"{name}_high"], form, scale)
    return number(row[name], form, scale) + (f" ({interval})" if interval else "")


def _text_table(comparison: Comparison, cells: Callable[[dict[str, Any]], dict[str, str]]) -> TextTable:
    """A method with no cells is left out, and so is a column that no method has a figure for."""
    rows = [(row, own) for row in comparison.summary.to_dict("records") if (own := cells(row))]
    headings = dict.fromkeys(key for _, own in rows for key in own)
    kept = [key for key in headings if any(own[key] not in ("", "n/a") for _, own in rows)]
    return TextTable(
        ["method", *map(one_line, kept)],
        [[_marked_name(row), *(own[key] for key in kept)] for row, own in rows],
        [row["method"] == comparison.recommended for row, _ in rows],
    )


def _marked_name(row: dict[str, Any]) -> str:
    status = "" if row["status"] == "ok" else f" ({row['status']})"
    mark = " *" if row["needs_group"] else " †" if row["infers_group"] else ""
    return one_line(row["method"]) + mark + status


def escaped(text: object) -> str:
    """For Markdown."""
    return re.sub(r"[\\`*_\[\]<>|$&~#]", r"\\\g<0>", one_line(text))


def markdown_table(table: TextTable) -> str:
    lines = [list(map(escaped, table.headings)), ["---", *["---:"] * (len(table.headings) - 1)]]
    for (name, *cells), bold in zip(table.rows, table.bold, strict=True):
        lines.append([f"**{escaped(name)}**" if bold else escaped(name), *cells])
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def as_markdown(comparison: Comparison) -> str:
    return f"{markdown_table(main_table(comparison))}\n\n{escaped(legend(comparison))}\n"


def legend(comparison: Comparison) -> str:
    marked = "Bold: recommended on dev." if comparison.recommended else verdict.finding(comparison)
    return " ".join([f"{wording.caption(comparison)}.", marked, *wording.footnotes(comparison)])


BORKAN = {"subgroup_auc": "subgroup AUC %", "bpsn_auc": "BPSN AUC %", "bnsp_auc": "BNSP AUC %"}


def cells_table(comparison: Comparison, kind: str | None = None) -> TextTable:
    """Who gains and who loses. `kind` is `group` or `identity`, for those cells alone."""
    if not comparison.shown:
        return TextTable([], [], [])
    tables = {name: comparison.breakdown.cells(name).to_dict("records") for name in comparison.shown}
    headings = ["cell", "test rows", *(f"{one_line(name)}: recall %" for name in tables)]
    rows = [
        [one_line(f"{last['class']} / {last['name']}"), f"{last['rows']:,}"]
        + [with_interval(one, "recall") for one in (*before, last)]
        + [number(last["change"], "+.1f")] * len(before)
        for *before, last in zip(*tables.values(), strict=True)
        if last["rows"] and kind in (None, last["kind"])
    ]
    return TextTable(headings + ["change"] * (len(tables) > 1), rows, [False] * len(rows))


def groups_table(comparison: Comparison) -> TextTable:
    figures = {key: Shown(key).heading for key in score_metrics(comparison.dataset)}
    kind = "group" if comparison.dataset.has_groups else "identity"
    return _by_name(comparison, kind, comparison.breakdown.groups, figures)


def identities_table(comparison: Comparison) -> TextTable:
    return _by_name(comparison, "identity", comparison.breakdown.identities, BORKAN)


def _by_name(
    comparison: Comparison, kind: str, table_of: Callable[[str], pd.DataFrame], figures: Mapping[str, str]
) -> TextTable:
    tables = [table_of(name).assign(method=name).to_dict("records") for name in comparison.shown]
    rows = [
        [one_line(row["name"]), one_line(row["method"]), f"{row['rows']:,}"]
        + [with_interval(row, key) for key in figures]
        for alike in zip(*tables, strict=True)
        for row in alike
    ]
    return TextTable([kind, "method", "test rows", *figures.values()], rows, [False] * len(rows))

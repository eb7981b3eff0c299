"""The tables of results as rows of text, and the main one as Markdown."""

import re
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any, NamedTuple

import pandas as pd

from fairjax.evaluation.comparison import Comparison
from fairjax.evaluation.scorecard import Scorecard
from fairjax.metrics.registry import METRICS, OF_ORDER, RATIOS
from fairjax.metrics.resampling import IDENTITY_AUCS
from fairjax.reporting import verdict, wording
from fairjax.reporting.formatting import Shown, headline_of, number, one_line, span


class TextTable(NamedTuple):
    """A row per method, whose name comes first."""

    headings: list[str]
    rows: list[list[str]]
    bold: list[bool]
    """Marks the recommended method."""


def main_table(card: Scorecard) -> TextTable:
    kept, fair = headline_of(card)

    def cells(row: dict[str, Any]) -> dict[str, str]:
        columns = {
            one.heading: one.with_std(row[f"test_{one.key}"], row[f"test_{one.key}_std"])
            for one in (kept, fair)
        }
        interval = "GAP 95% CI" if fair.key == "gap" else "95% CI"
        columns[interval] = fair.span(row[f"test_{fair.key}_low"], row[f"test_{fair.key}_high"])
        for part, other in card.further.items():
            there = other.summary.set_index("method").loc[row["method"]]
            for one in (kept, fair):
                columns[f"{part} {one.heading}"] = one.with_std(
                    there[f"test_{one.key}"], there[f"test_{one.key}_std"]
                )
        columns |= {f"{name} ↓": number(row[f"test_{name}"], "#.3g", 1) for name in card.metrics.names}
        if "test_flip_rate" in row:
            columns["flips % ↓"] = number(row["test_flip_rate"])
        if card.has_log_loss:
            columns["log loss ↓"] = number(row["test_log_loss"], ".3f", 1)
        if wording.shows_papers_columns(card):
            columns |= {"ΔG": number(row["test_loss_gap"], "+.3f", 1), "DTO ↓": number(row["dto"], ".3f", 1)}
        return columns

    return _text_table(card, cells)


def changes_table(card: Scorecard) -> TextTable:
    def cells(row: dict[str, Any]) -> dict[str, str]:
        if not isinstance(row["accuracy_verdict"], str):
            return {}
        columns = {}
        for one in reversed(headline_of(card)):
            verdict = row[f"{one.key}_verdict"]
            columns[one.title + (", points" if one.unit else "")] = with_interval(
                row, f"{one.key}_change", *one.form(signed=True)
            )
            columns[f"{one.title} is"] = verdict if isinstance(verdict, str) else "n/a"
        if wording.shows_papers_columns(card):
            columns["ΔG"] = with_interval(row, "loss_gap_change", "+.3f", 1)
        return columns

    return _text_table(card, cells)


def intervals_table(card: Scorecard) -> TextTable:
    def cells(row: dict[str, Any]) -> dict[str, str]:
        return _with_intervals(row, card.rule.always_measured) | {
            "GAP by chance %": number(row["test_gap_chance"]),
            "ΔG": with_interval(row, "test_loss_gap", "+.3f", 1),
        }

    return _text_table(card, cells)


def scores_table(card: Scorecard) -> TextTable:
    metrics = list(map(Shown, card.score_metrics))

    def cells(row: dict[str, Any]) -> dict[str, str]:
        columns = {one.heading: with_interval(row, f"test_{one.key}") for one in metrics}
        return columns | (
            {"log loss ↓": with_interval(row, "test_log_loss", ".3f", 1)} if card.has_log_loss else {}
        )

    return _text_table(card, cells)


def flips_table(card: Scorecard) -> TextTable:
    """Return the flip rates. The table is empty unless terms were swapped."""
    heading = "predictions that a swap flips, % ↓"
    return _text_table(
        card,
        lambda row: {heading: with_interval(row, "test_flip_rate")} if "test_flip_rate" in row else {},
    )


def errors_table(card: Scorecard) -> TextTable:
    """Return how far off the predictions are. The table is empty unless the classes may be ordered."""
    return _text_table(card, lambda row: {} if card.dataset.scale is None else _with_intervals(row, OF_ORDER))


def _with_intervals(row: dict[str, Any], metrics: Iterable[str], prefix: str = "test") -> dict[str, str]:
    return {
        one.heading: with_interval(row, f"{prefix}_{one.key}", *one.form()) for one in map(Shown, metrics)
    }


def saved_table(comparison: Comparison) -> TextTable:
    return _text_table(comparison, lambda row: _with_intervals(row, comparison.rule.headline, "saved"))


def attributes_table(card: Scorecard) -> TextTable:
    """Return the GAP by each group column. The table is empty unless the groups are intersections."""
    columns = [name for name in card.dataset.group_columns if f"test_gap_by_{name}" in card.summary]
    return _text_table(
        card,
        lambda row: {f"GAP % by {name}": with_interval(row, f"test_gap_by_{name}") for name in columns},
    )


def user_metric_tables(card: Scorecard) -> list[TextTable]:
    """Return a table for each of the user's metrics.

    Their scale is not known, so they are shown as they are.
    """

    def cells(name: str, row: dict[str, Any]) -> dict[str, str]:
        compared = isinstance(row[f"{name}_verdict"], str)
        return {
            f"{name} ↓ (95% CI)": with_interval(row, f"test_{name}", "#.3g", 1),
            f"change from {card.baseline}": with_interval(row, f"{name}_change", "+#.3g", 1)
            if compared
            else "",
        }

    return [_text_table(card, partial(cells, name)) for name in card.metrics.names]


def further_table(card: Scorecard) -> TextTable:
    elsewhere = [*card.rule.always_measured, *card.score_metrics, *OF_ORDER]
    names = {
        key: one.title
        for key, one in METRICS.items()
        if f"test_{key}" in card.summary and key not in elsewhere
    }
    return _text_table(
        card, lambda row: {f"{name} %": number(row[f"test_{key}"]) for key, name in names.items()}
    )


def dev_table(comparison: Comparison) -> TextTable:
    def cells(row: dict[str, Any]) -> dict[str, str]:
        outcome = comparison.outcomes[row["method"]]
        by_fold = (", ".join(f"{k}={v}" for k, v in outcome.settings[n].items()) for n in outcome.chosen)
        return {
            **{
                f"dev {one.title}{one.unit}": number(row[f"dev_{one.key}"], *one.form())
                for one in headline_of(comparison)
            },
            "settings tried": str(len(outcome.settings)),
            "selected": "n/a" if outcome.failed else " or ".join(dict.fromkeys(by_fold)),
        }

    return _text_table(comparison, cells)


def with_interval(row: dict[str, Any], name: str, form: str = ".1f", scale: float = 100) -> str:
    interval = span(row[f"{name}_low"], row[f"{name}_high"], form, scale)
    return number(row[name], form, scale) + (f" ({interval})" if interval else "")


def _text_table(card: Scorecard, cells: Callable[[dict[str, Any]], dict[str, str]]) -> TextTable:
    """Return a row per method. Methods with no cells are left out, and so are columns with no value."""
    rows = [(row, columns) for row in card.summary.to_dict("records") if (columns := cells(row))]
    headings = dict.fromkeys(key for _, columns in rows for key in columns)
    kept = [key for key in headings if any(columns[key] not in ("", "n/a") for _, columns in rows)]
    return TextTable(
        ["method", *map(one_line, kept)],
        [[marked_name(row), *(columns[key] for key in kept)] for row, columns in rows],
        [row["method"] == card.recommended for row, _ in rows],
    )


def marked_name(row: dict[str, Any]) -> str:
    status = "" if row["status"] == "ok" else f" ({row['status']})"
    mark = " *" if row["needs_group"] else " †" if row["infers_group"] else ""
    return one_line(row["method"]) + mark + status


def escaped(text: object) -> str:
    """Escape text for Markdown."""
    return re.sub(r"[\\`*_\[\]<>|$&~#]", r"\\\g<0>", one_line(text))


def markdown_table(table: TextTable) -> str:
    lines = [list(map(escaped, table.headings)), ["---", *["---:"] * (len(table.headings) - 1)]]
    for (name, *cells), bold in zip(table.rows, table.bold, strict=True):
        lines.append([f"**{escaped(name)}**" if bold else escaped(name), *cells])
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def as_markdown(card: Scorecard) -> str:
    return f"{markdown_table(main_table(card))}\n\n{escaped(legend(card))}\n"


def legend(card: Scorecard) -> str:
    sentences = [f"{wording.caption(card)}."]
    if isinstance(card, Comparison):
        sentences.append("Bold: recommended on dev." if card.recommended else verdict.finding(card))
    return " ".join([*sentences, *wording.footnotes(card)])


def cells_table(card: Scorecard, kind: str | None = None) -> TextTable:
    """Return each cell's recall and its change. `kind` is `group` or `identity`, for those cells alone."""
    if not card.shown:
        return TextTable([], [], [])
    tables = {name: card.cells(name).to_dict("records") for name in card.shown}
    headings = ["cell", f"{card.part} rows", *(f"{one_line(name)}: recall %" for name in tables)]
    rows = [
        [one_line(f"{last['class']} / {last['name']}"), f"{last['rows']:,}"]
        + [with_interval(one, "recall") for one in (*before, last)]
        + ([number(last["change"], "+.1f")] if len(tables) == 2 else [])
        for *before, last in zip(*tables.values(), strict=True)
        if last["rows"] and kind in (None, last["kind"])
    ]
    return TextTable([*headings, "change"] if len(tables) == 2 else headings, rows, [False] * len(rows))


def precision_table(card: Scorecard) -> TextTable:
    """Return each cell's precision. A cell that is never predicted has none."""
    tables = {name: card.cells(name).to_dict("records") for name in card.shown}
    rows = [
        [
            one_line(f"{alike[0]['class']} / {alike[0]['name']}"),
            *(with_interval(one, "precision") for one in alike),
        ]
        for alike in zip(*tables.values(), strict=True)
    ]
    return TextTable(
        ["cell", *(f"{one_line(name)}: precision %" for name in tables)], rows, [False] * len(rows)
    )


def ratios_table(card: Scorecard) -> TextTable:
    """Return each gap beside its ratio, for the models that the report shows."""
    found = {name: card.disparities(name) for name in card.shown}
    rows = [
        [
            Shown(card.difference(gap)).opening,
            one_line(name),
            with_interval(row, card.difference(gap)),
            with_interval(row, ratio, ".2f", 1),
        ]
        for gap, (ratio, _) in RATIOS.items()
        for name, row in found.items()
    ]
    return TextTable(["metric", "method", "difference, points ↓", "ratio ↑"], rows, [False] * len(rows))


def groups_table(card: Scorecard) -> TextTable:
    metrics = {key: Shown(key).heading for key in card.score_metrics}
    kind = "group" if card.dataset.has_groups else "identity"
    return _by_name(card, kind, card.groups, metrics)


def identities_table(card: Scorecard) -> TextTable:
    headings = {name: f"{title} %" for name, title in IDENTITY_AUCS.items()}
    return _by_name(card, "identity", card.identities, headings)


def _by_name(
    card: Scorecard, kind: str, table_of: Callable[[str], pd.DataFrame], metrics: Mapping[str, str]
) -> TextTable:
    tables = [table_of(name).assign(method=name).to_dict("records") for name in card.shown]
    rows = [
        [one_line(row["name"]), one_line(row["method"]), f"{row['rows']:,}"]
        + [with_interval(row, key) for key in metrics]
        for alike in zip(*tables, strict=True)
        for row in alike
    ]
    return TextTable([kind, "method", f"{card.part} rows", *metrics.values()], rows, [False] * len(rows))

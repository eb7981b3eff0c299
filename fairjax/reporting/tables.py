"""The tables of results as rows of text, and the main one as Markdown."""

import re
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from itertools import product

import pandas as pd

from fairjax.evaluation.comparison import Comparison
from fairjax.evaluation.scorecard import Row, Scorecard
from fairjax.metrics.registry import METRICS, OF_ORDER, RATIOS
from fairjax.metrics.resampling import IDENTITY_AUCS
from fairjax.reporting import verdict, wording
from fairjax.reporting.formatting import (
    Shown,
    TextTable,
    column_style,
    headline_of,
    mark_of,
    number,
    one_line,
    with_interval,
    with_std,
)


def main_table(card: Scorecard) -> TextTable:
    kept, fair = headline_of(card)

    def headline(row: Row, prefix: str = "") -> dict[str, str]:
        return {
            prefix + one.heading: with_std(row[f"test_{one.key}"], row[f"test_{one.key}_std"], *one.form())
            for one in (kept, fair)
        }

    def cells(row: Row) -> dict[str, str]:
        interval = fair.span(row[f"test_{fair.key}_low"], row[f"test_{fair.key}_high"])
        columns = headline(row) | {"GAP 95% CI" if fair.key == "gap" else "95% CI": interval}
        for part, other in card.further.items():
            columns |= headline(other.rows[row["method"]], f"{part} ")
        columns |= _cells(card, row, card.metrics.names)
        columns |= {"flips % ↓": number(row["test_flip_rate"])} if card.has_flips else {}
        columns |= _cells(card, row, ["log_loss"] if card.has_log_loss else [])
        if wording.shows_papers_columns(card):
            columns |= _cells(card, row, ["loss_gap"]) | {"DTO ↓": number(row["dto"], ".3f", 1)}
        return columns

    return _text_table(card, cells)


def _cells(card: Scorecard, row: Row, keys: Iterable[str], prefix: str = "") -> dict[str, str]:
    """Return some of a model's metrics by heading. With the `prefix` of their columns, they get intervals."""
    cells = {}
    for key in keys:
        heading, form, _ = column_style(key, card.metrics.names)
        cells[heading] = (
            with_interval(row, prefix + key, *form) if prefix else number(row[f"test_{key}"], *form)
        )
    return cells


def _of_metrics(card: Scorecard, keys: Iterable[str], prefix: str = "test_") -> TextTable:
    return _text_table(card, lambda row: _cells(card, row, keys, prefix))


def changes_table(card: Scorecard) -> TextTable:
    def cells(row: Row) -> dict[str, str]:
        if not isinstance(row["accuracy_verdict"], str):
            return {}
        columns = {}
        for one in reversed(headline_of(card)):
            verdict = row[f"{one.key}_verdict"]
            change = with_interval(row, f"{one.key}_change", *one.form(signed=True))
            columns[one.title + (", points" if one.unit else "")] = change
            columns[f"{one.title} is"] = verdict if isinstance(verdict, str) else "n/a"
        if wording.shows_papers_columns(card):
            columns["ΔG"] = with_interval(row, "loss_gap_change", "+.3f", 1)
        return columns

    return _text_table(card, cells)


def intervals_table(card: Scorecard) -> TextTable:
    def cells(row: Row) -> dict[str, str]:
        measured = _cells(card, row, card.rule.always_measured, "test_")
        return measured | _cells(card, row, ["gap_chance"]) | _cells(card, row, ["loss_gap"], "test_")

    return _text_table(card, cells)


def scores_table(card: Scorecard) -> TextTable:
    return _of_metrics(card, [*card.score_metrics, *(["log_loss"] if card.has_log_loss else [])])


def flips_table(card: Scorecard) -> TextTable:
    """Return the flip rates. The table is empty unless terms were swapped."""
    heading = "predictions that a swap flips, % ↓"
    return _text_table(
        card, lambda row: {heading: with_interval(row, "test_flip_rate")} if card.has_flips else {}
    )


def errors_table(card: Scorecard) -> TextTable:
    """Return how far off the predictions are. The table is empty unless the classes may be ordered."""
    return _of_metrics(card, [] if card.dataset.scale is None else OF_ORDER)


def saved_table(comparison: Comparison) -> TextTable:
    return _of_metrics(comparison, comparison.rule.headline, "saved_")


def attributes_table(card: Scorecard) -> TextTable:
    """Return the GAP by each group column. The table is empty unless the groups are intersections."""
    columns = {f"GAP % by {name}": f"test_gap_by_{name}" for name in card.dataset.group_columns}
    return _text_table(card, lambda row: {k: with_interval(row, v) for k, v in columns.items() if v in row})


def user_metric_tables(card: Scorecard) -> list[TextTable]:
    def cells(name: str, row: Row) -> dict[str, str]:
        value = with_interval(row, f"test_{name}", "#.3g", 1)
        change = (
            with_interval(row, f"{name}_change", "+#.3g", 1)
            if isinstance(row[f"{name}_verdict"], str)
            else ""
        )
        return {f"{name} ↓ (95% CI)": value, f"change from {card.baseline}": change}

    return [_text_table(card, partial(cells, name)) for name in card.metrics.names]


def further_table(card: Scorecard) -> TextTable:
    elsewhere = [*card.rule.always_measured, *card.score_metrics, *OF_ORDER]
    keys = [key for key in METRICS if f"test_{key}" in card.summary and key not in elsewhere]
    return _text_table(
        card, lambda row: {f"{Shown(key).title} %": number(row[f"test_{key}"]) for key in keys}
    )


def dev_table(comparison: Comparison) -> TextTable:
    headline = headline_of(comparison)

    def cells(row: Row) -> dict[str, str]:
        outcome = comparison.outcomes[row["method"]]
        by_fold = (", ".join(f"{k}={v}" for k, v in outcome.settings[n].items()) for n in outcome.chosen)
        selected = "n/a" if outcome.failed else " or ".join(dict.fromkeys(by_fold))
        scores = {
            f"dev {one.title}{one.unit}": number(row[f"dev_{one.key}"], *one.form()) for one in headline
        }
        return scores | {"settings tried": str(len(outcome.settings)), "selected": selected}

    return _text_table(comparison, cells)


def _text_table(card: Scorecard, cells: Callable[[Row], dict[str, str]]) -> TextTable:
    """Return a row per method. Methods with no cells are left out, and so are columns with no value."""
    rows = [(row, columns) for row in card.rows.values() if (columns := cells(row))]
    headings = dict.fromkeys(key for _, columns in rows for key in columns)
    kept = [key for key in headings if any(columns[key] not in ("", "n/a") for _, columns in rows)]
    return TextTable(
        ["method", *map(one_line, kept)],
        [[marked_name(row), *(columns[key] for key in kept)] for row, columns in rows],
        [n for n, (row, _) in enumerate(rows) if row["method"] == card.recommended],
    )


def marked_name(row: Row) -> str:
    status = "" if row["status"] == "ok" else f" ({row['status']})"
    return one_line(row["method"]) + mark_of(row) + status


def escaped(text: object) -> str:
    """Escape text for Markdown."""
    return re.sub(r"[\\`*_\[\]<>|$&~#]", r"\\\g<0>", one_line(text))


def markdown_table(table: TextTable) -> str:
    lines = [list(map(escaped, table.headings)), ["---", *["---:"] * (len(table.headings) - 1)]]
    for n, (name, *cells) in enumerate(table.rows):
        lines.append([f"**{escaped(name)}**" if n in table.bold else escaped(name), *cells])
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
        return TextTable([], [])
    tables = {name: card.cells(name).to_dict("records") for name in card.shown}
    headings = ["cell", f"{card.part} rows", *(f"{one_line(name)}: recall %" for name in tables)]
    rows = [
        [one_line(f"{last['class']} / {last['name']}"), f"{last['rows']:,}"]
        + [with_interval(one, "recall") for one in (*before, last)]
        + ([number(last["change"], "+.1f")] if len(tables) == 2 else [])
        for *before, last in zip(*tables.values(), strict=True)
        if last["rows"] and kind in (None, last["kind"])
    ]
    return TextTable([*headings, "change"] if len(tables) == 2 else headings, rows)


def precision_table(card: Scorecard) -> TextTable:
    """Return each cell's precision. A cell that is never predicted has none."""
    tables = {name: card.cells(name).to_dict("records") for name in card.shown}
    rows = [
        [
            one_line(f"{same[0]['class']} / {same[0]['name']}"),
            *(with_interval(one, "precision") for one in same),
        ]
        for same in zip(*tables.values(), strict=True)
    ]
    return TextTable(["cell", *(f"{one_line(name)}: precision %" for name in tables)], rows)


def ratios_table(card: Scorecard) -> TextTable:
    """Return each gap beside its ratio, for the models that the report shows."""
    found, rows = {name: card.disparities(name) for name in card.shown}, []
    for (gap, (ratio, _)), name in product(RATIOS.items(), found):
        cells = (
            with_interval(found[name], key := card.difference(gap)),
            with_interval(found[name], ratio, ".2f", 1),
        )
        rows.append([Shown(key).opening, one_line(name), *cells])
    return TextTable(["metric", "method", "difference, points ↓", "ratio ↑"], rows)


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
    return TextTable([kind, "method", f"{card.part} rows", *metrics.values()], rows)

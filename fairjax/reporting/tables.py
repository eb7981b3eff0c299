"""The tables of results as rows of text, what their marks and columns mean, and their Markdown."""

import re
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from itertools import product

import pandas as pd

from fairjax.evaluation.comparison import Comparison
from fairjax.evaluation.scorecard import Row, Scorecard
from fairjax.metrics.registry import METRICS, OF_ORDER, RATIOS
from fairjax.metrics.resampling import IDENTITY_AUCS
from fairjax.reporting.formatting import (
    MARKS,
    SHOWN,
    TextTable,
    headline_of,
    mark_of,
    number,
    one_line,
    plural,
    shown_as,
    span_of,
    with_interval,
    with_std,
)


def _by_method(card: Scorecard, cells: Callable[[Row], dict[str, str]]) -> TextTable:
    """Return a row per method. Methods with no cells are left out, and so are columns with no value."""
    rows = [(row, columns) for row in card.rows.values() if (columns := cells(row))]
    headings = dict.fromkeys(key for _, columns in rows for key in columns)
    kept = [key for key in headings if any(columns[key] not in ("", "n/a") for _, columns in rows)]
    return TextTable(
        ["method", *map(one_line, kept)],
        [[marked_name(row), *(columns[key] for key in kept)] for row, columns in rows],
        bold=[n for n, (row, _) in enumerate(rows) if row["method"] == card.recommended],
    )


def marked_name(row: Row) -> str:
    status = "" if row["status"] == "ok" else f" ({row['status']})"
    return one_line(row["method"]) + mark_of(row) + status


def _values(card: Scorecard, row: Row, keys: Iterable[str]) -> dict[str, str]:
    """Return some of a model's test metrics, by heading."""
    metrics = (shown_as(key, card.metrics.names) for key in keys)
    return {one.heading: number(row[f"test_{one.key}"], one.form) for one in metrics}


def _intervals(card: Scorecard, row: Row, keys: Iterable[str], prefix: str = "test_") -> dict[str, str]:
    metrics = (shown_as(key, card.metrics.names) for key in keys)
    return {one.heading: with_interval(row, prefix + one.key, one.form) for one in metrics}


def main_table(card: Scorecard) -> TextTable:
    kept, fair = headline_of(card)

    def headline(row: Row, prefix: str = "") -> dict[str, str]:
        return {prefix + one.heading: with_std(row, f"test_{one.key}", one.form) for one in (kept, fair)}

    def cells(row: Row) -> dict[str, str]:
        columns = headline(row)
        columns["GAP 95% CI" if fair.key == "gap" else "95% CI"] = span_of(row, f"test_{fair.key}", fair.form)
        for part, other in card.further.items():
            columns |= headline(other.rows[row["method"]], f"{part} ")
        columns |= _values(card, row, card.metrics.names)
        columns |= {"flips % ↓": number(row["test_flip_rate"])} if card.has_flips else {}
        columns |= _values(card, row, ["log_loss"] if card.has_log_loss else [])
        if shows_papers_columns(card):
            columns |= _values(card, row, ["loss_gap"]) | {"DTO ↓": number(row["dto"], ".3f")}
        return columns

    return _by_method(card, cells)


def shows_papers_columns(card: Scorecard) -> bool:
    """Return whether to show ΔG and DTO, which go with accuracy and GAP for models that were trained here."""
    return card.rule.headline == ("accuracy", "gap") and not card.of_scores


def caption(card: Scorecard) -> str:
    folds = len(card.dataset.splits)
    over = [] if card.of_scores else [f"mean ± std over {plural(card.n_seeds, 'seed')}"]
    over += [f"pooling {folds} folds"] if folds > 1 else []
    rows = {"test": "Test results on", "dev": "Dev results on"}.get(card.part, f"Results on {card.part} of")
    return f"{rows} {card.dataset.title}" + (f" ({', '.join(over)})" if over else "")


def marks(card: Scorecard) -> list[str]:
    """Say what the names and marks in the table's first column mean."""
    notes = [meaning for column, meaning in MARKS.items() if card.summary[column].any()]
    if card.of_scores and card.reference == "standard":
        state = "at the operating point" if card.rule.at else "as it stands"
        notes.append(f"The row standard is your model {state}.")
    return notes


def footnotes(card: Scorecard) -> list[str]:
    """Say what the main table's marks and columns mean."""
    dataset, summary, rule = card.dataset, card.summary, card.rule
    groups, notes = dataset.group_names, []
    if len(groups) == 2 and shows_papers_columns(card):
        notes.append(f"ΔG is the mean loss of {groups[0]} minus that of {groups[1]}.")
    notes += marks(card)
    if card.has_flips:
        notes.append("Flips are the predictions that a swap of identity terms changes.")
    if rule.at and dataset.score_of is not None:
        notes.append(
            f"Every model flags {dataset.class_names[dataset.score_of]} at {rule.at} on the dev rows."
        )
    if card.n_seeds == 1 and not card.of_scores:
        notes.append("With one seed, the intervals speak of these models, and not of a repeated training.")
    elif card.n_seeds == 2:
        notes.append("Two seeds say little about the others, so the intervals are wide. Use three or more.")
    if card.n_seeds > 1 and summary["ensemble"].any():
        notes.append(
            f"An ensemble is one model: it has no ±, and its intervals cover the {card.part} rows alone."
        )
    return notes


def changes_table(card: Scorecard) -> TextTable:
    def cells(row: Row) -> dict[str, str]:
        if not isinstance(row["accuracy_verdict"], str):
            return {}
        columns = {}
        for one in reversed(headline_of(card)):
            change, verdict = with_interval(row, f"{one.key}_change", one.signed), row[f"{one.key}_verdict"]
            columns[one.title + (", points" if one.unit else "")] = change
            columns[f"{one.title} is"] = verdict if isinstance(verdict, str) else "n/a"
        if shows_papers_columns(card):
            columns["ΔG"] = with_interval(row, "loss_gap_change", "+.3f")
        return columns

    return _by_method(card, cells)


def intervals_table(card: Scorecard) -> TextTable:
    def cells(row: Row) -> dict[str, str]:
        measured = _intervals(card, row, card.rule.always_measured)
        return measured | _values(card, row, ["gap_chance"]) | _intervals(card, row, ["loss_gap"])

    return _by_method(card, cells)


def scores_table(card: Scorecard) -> TextTable:
    keys = [*card.score_metrics, *(["log_loss"] if card.has_log_loss else [])]
    return _by_method(card, lambda row: _intervals(card, row, keys))


def flips_table(card: Scorecard) -> TextTable:
    heading = "predictions that a swap flips, % ↓"
    return _by_method(card, lambda row: {heading: with_interval(row, "test_flip_rate")})


def errors_table(card: Scorecard) -> TextTable:
    return _by_method(card, lambda row: _intervals(card, row, OF_ORDER))


def saved_table(card: Comparison) -> TextTable:
    return _by_method(card, lambda row: _intervals(card, row, card.rule.headline, "saved_"))


def attributes_table(card: Scorecard) -> TextTable:
    """Return the GAP by each group column. The table is empty unless the groups are intersections."""
    columns = {f"GAP % by {name}": f"test_gap_by_{name}" for name in card.dataset.group_columns}
    return _by_method(card, lambda row: {k: with_interval(row, v) for k, v in columns.items() if v in row})


def user_metric_tables(card: Scorecard) -> list[TextTable]:
    def cells(name: str, row: Row) -> dict[str, str]:
        one, is_compared = shown_as(name, [name]), isinstance(row[f"{name}_verdict"], str)
        value = with_interval(row, f"test_{name}", one.form)
        change = with_interval(row, f"{name}_change", one.signed) if is_compared else ""
        return {f"{name} ↓ (95% CI)": value, f"change from {card.baseline}": change}

    return [_by_method(card, partial(cells, name)) for name in card.metrics.names]


def further_table(card: Scorecard) -> TextTable:
    elsewhere = [*card.rule.always_measured, *card.score_metrics, *OF_ORDER]
    keys = [key for key in METRICS if f"test_{key}" in card.summary and key not in elsewhere]
    return _by_method(card, lambda row: {f"{SHOWN[key].title} %": number(row[f"test_{key}"]) for key in keys})


def dev_table(comparison: Comparison) -> TextTable:
    headline = headline_of(comparison)

    def cells(row: Row) -> dict[str, str]:
        outcome = comparison.outcomes[row["method"]]
        by_fold = (", ".join(f"{k}={v}" for k, v in outcome.settings[n].items()) for n in outcome.chosen)
        selected = "n/a" if outcome.failed else " or ".join(dict.fromkeys(by_fold))
        scores = {f"dev {one.title}{one.unit}": number(row[f"dev_{one.key}"], one.form) for one in headline}
        return scores | {"settings tried": str(len(outcome.settings)), "selected": selected}

    return _by_method(comparison, cells)


def _side_by_side(card: Scorecard, table_of: Callable[[str], pd.DataFrame]) -> list[tuple[Row, ...]]:
    """Return each row of a model's table, as all the models that the report shows have it."""
    tables = (table_of(name).assign(method=name).to_dict("records") for name in card.shown)
    return list(zip(*tables, strict=True))


def cell_name(cell: Row) -> str:
    return one_line(f"{cell['class']} / {cell['name']}")


def cells_table(card: Scorecard) -> TextTable:
    """Return each cell's recall, and its change if two models are shown."""
    headings = ["cell", f"{card.part} rows", *(f"{one_line(name)}: recall %" for name in card.shown)]
    rows = [
        [cell_name(alike[0]), f"{alike[0]['rows']:,}", *(with_interval(one, "recall") for one in alike)]
        + ([number(alike[1]["change"], "+.1%")] if len(alike) == 2 else [])
        for alike in _side_by_side(card, card.cells)
        if alike[0]["rows"]
    ]
    return TextTable([*headings, "change"] if len(card.shown) == 2 else headings, rows)


def precision_table(card: Scorecard) -> TextTable:
    """Return each cell's precision. A cell that is never predicted has none."""
    rows = [
        [cell_name(alike[0]), *(with_interval(one, "precision") for one in alike)]
        for alike in _side_by_side(card, card.cells)
    ]
    return TextTable(["cell", *(f"{one_line(name)}: precision %" for name in card.shown)], rows)


def ratios_table(card: Scorecard) -> TextTable:
    """Return each gap beside its ratio, for the models that the report shows."""
    found, rows = {name: card.disparities(name) for name in card.shown}, []
    for (gap, (ratio, _)), (name, row) in product(RATIOS.items(), found.items()):
        key = card.difference(gap)
        rows.append(
            [SHOWN[key].opening, one_line(name), with_interval(row, key), with_interval(row, ratio, ".2f")]
        )
    return TextTable(["metric", "method", "difference, points ↓", "ratio ↑"], rows)


def groups_table(card: Scorecard) -> TextTable:
    headings = {key: SHOWN[key].heading for key in card.score_metrics}
    return _by_name(card, "group" if card.dataset.has_groups else "identity", card.groups, headings)


def identities_table(card: Scorecard) -> TextTable:
    headings = {name: f"{title} %" for name, title in IDENTITY_AUCS.items()}
    return _by_name(card, "identity", card.identities, headings)


def _by_name(
    card: Scorecard, kind: str, table_of: Callable[[str], pd.DataFrame], headings: Mapping[str, str]
) -> TextTable:
    rows = [
        [one_line(row["name"]), one_line(row["method"]), f"{row['rows']:,}"]
        + [with_interval(row, key) for key in headings]
        for alike in _side_by_side(card, table_of)
        for row in alike
    ]
    return TextTable([kind, "method", f"{card.part} rows", *headings.values()], rows)


def escaped(text: object) -> str:
    """Escape text for Markdown."""
    return re.sub(r"[\\`*_\[\]<>|$&~#]", r"\\\g<0>", one_line(text))


def as_markdown(table: TextTable) -> str:
    """Return a table, and below it its note."""
    lines = [list(map(escaped, table.headings)), ["---", *["---:"] * (len(table.headings) - 1)]]
    for n, row in enumerate(table.rows):
        name, *cells = map(escaped, row)
        lines.append([f"**{name}**" if n in table.bold else name, *cells])
    text = "\n".join(f"| {' | '.join(line)} |" for line in lines)
    return f"{text}\n\n{escaped(table.note)}\n" if table.note else text

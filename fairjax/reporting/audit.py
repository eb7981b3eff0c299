"""An audit as tables and sentences, which the terminal and the page share."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from rich import box
from rich.console import Group, RenderableType
from rich.table import Column, Table
from rich.text import Text

from fairjax.intake.labels import group_name
from fairjax.metrics.registry import METRICS
from fairjax.metrics.resampling import IDENTITY_AUCS
from fairjax.reporting.formatting import number, one_line, plural, span

Found = Mapping[str, Any]

TITLES = {name: metric.title for name, metric in METRICS.items()} | IDENTITY_AUCS


@dataclass(frozen=True)
class AuditTable:
    title: str
    headings: list[str]
    rows: list[list[str]]
    note: str = ""
    names: int = 1
    """How many columns hold names. Numbers follow."""


def heading(found: Found) -> str:
    return f"Audit of {plural(found['rows'], 'row')}"


def setting_lines(found: Found) -> list[str]:
    lines = []
    if found["threshold"] is not None:
        lines.append(f"A score of {_exact(found['threshold'])} or more is flagged as {found['score_of']!r}.")
    if found["auc"] is not None and found["calibration_error"] is None:
        lines.append("The scores are not probabilities, so their calibration is not measured.")
    return lines


def limit_line(check: Found) -> str:
    """Describe a limit's check, in fractions as limits are given."""
    name = check["figure"] + ("" if check["identity"] is None else f" of {one_line(check['identity'])}")
    asked = f"{check['bound']} {check['limit']:g}"
    if check["met"] is None:
        return f"Limit not checked: {name} must be {asked}, but is undefined on these rows."
    interval = span(check["low"], check["high"], ".4f", 1)
    is_close = interval and check["low"] <= check["limit"] <= check["high"]
    return (
        f"Limit {'met' if check['met'] else 'broken'}: {name} must be {asked}, and is {check['value']:.4f} "
        f"({f'95% interval {interval}' if interval else 'no interval'})."
        + (" The interval holds the limit, so other rows could decide otherwise." if is_close else "")
    )


def all_tables(found: Found) -> list[AuditTable]:
    tables = [_metrics(found), _changes(found), _groups(found), _identities(found), _cells(found)]
    return [table for table in tables if table and table.rows]


def cells_of(found: Found) -> list[tuple[str, Found]]:
    """Return every cell with the name of its group or identity, class by class."""
    cells = [(group_name(cell["group"]), cell) for cell in found["cells"]]
    if not _are_identities(found):
        cells += [(one["name"], cell) for one in found["identities"] for cell in one["cells"]]
    classes = list(dict.fromkeys(cell["class"] for _, cell in cells))
    return sorted(cells, key=lambda pair: classes.index(pair[1]["class"]))


def _are_identities(found: Found) -> bool:
    """Return whether the identities stand in for the groups."""
    return [one["group"] for one in found["groups"]] == [[one["name"]] for one in found["identities"]]


def _shown(found: Found) -> list[str]:
    """Return the metrics to show. Those of scores are left out where there are none."""
    return [n for n, one in METRICS.items() if n in found and (found[n] is not None or not one.needs_scores)]


def _exact(threshold: float) -> str:
    """Format a threshold with all its digits. Rounded, it could flag other rows."""
    return repr(threshold).removesuffix(".0")


def _span(row: Found, name: str, form: str = ".1f") -> str:
    return span(row[f"{name}_low"], row[f"{name}_high"], form)


def _with_interval(row: Found, name: str) -> str:
    interval = _span(row, name).replace(" to ", "-")
    return number(row[name]) + (f" ({interval})" if interval else "")


def _metrics(found: Found) -> AuditTable:
    rows = []
    for name in _shown(found):
        alone = found["attributes"] if name == "gap" else {}
        for title, row in {TITLES[name]: found, **{f"GAP by {k}": v for k, v in alone.items()}}.items():
            chance = number(row["gap_chance"]) if name == "gap" else ""
            rows.append([title, number(row[name]), _span(row, name), chance])
    note = "By chance: the mean GAP of a perfectly fair model on cells of these sizes."
    between = " Gaps are taken between the identities." if _are_identities(found) else ""
    return AuditTable("All rows", ["figure", "%", "95% interval", "by chance"], rows, note + between)


def _changes(found: Found) -> AuditTable | None:
    if not (old := found["baseline"]):
        return None
    better = {True: "higher", False: "lower"}
    rows = [
        [
            TITLES[name],
            number(old[name]),
            number(old[f"{name}_change"], "+.1f"),
            _span(old, f"{name}_change", "+.1f"),
            verdict
            if verdict == "unclear"
            else "better"
            if verdict == better[metric.higher_is_better]
            else "worse",
        ]
        for name, metric in METRICS.items()
        if (verdict := old.get(f"{name}_verdict"))
    ]
    note = (
        "Paired on the same rows. The intervals are widened for the number of metrics, so that the risk of "
        "any false verdict is about 5% at most. Unclear does not mean equal."
    )
    cut = "" if old["threshold"] is None else f", flagging from {_exact(old['threshold'])}"
    title = f"Change from the baseline ({old['name']}{cut})"
    return AuditTable(title, ["figure", "baseline %", "change", "interval", "verdict"], rows, note)


def _groups(found: Found) -> AuditTable:
    names = [name for name in _shown(found) if METRICS[name].needs_scores] or ["accuracy"]
    rows = [
        [group_name(one["group"]), f"{one['rows']:,}", *(_with_interval(one, name) for name in names)]
        for one in found["groups"]
    ]
    kind = "identity" if _are_identities(found) else "group"
    return AuditTable(
        f"Within each {kind}, in % with 95% intervals", [kind, "rows", *map(TITLES.get, names, names)], rows
    )


def _identities(found: Found) -> AuditTable:
    rows = [
        [one["name"], f"{one['rows']:,}", *(_with_interval(one, name) for name in IDENTITY_AUCS)]
        for one in (found["identities"] if found["auc"] is not None else ())
    ]
    note = (
        "A low subgroup AUC: the scores rank poorly within the identity. A low BPSN AUC: its negatives score "
        "too high. A low BNSP AUC: its positives score too low."
    )
    return AuditTable(
        "Identities against the other rows", ["identity", "rows", *IDENTITY_AUCS.values()], rows, note
    )


def _cells(found: Found) -> AuditTable:
    def rates(cell: Found) -> list[str]:
        return [_with_interval(cell, "tpr"), _with_interval(cell, "fpr"), number(cell["selection_rate"])]

    rows = [[str(cell["class"]), name, f"{cell['rows']:,}", *rates(cell)] for name, cell in cells_of(found)]
    kind = "identity" if _are_identities(found) else "group or identity" if found["identities"] else "group"
    return AuditTable(
        "Rates by class", ["class", kind, "rows", "TPR %", "FPR %", "predicted %"], rows, names=2
    )


def render(found: Found) -> Group:
    shown: list[RenderableType] = [Text(heading(found), "bold"), *map(_text, setting_lines(found))]
    for texts in all_tables(found):
        shown += ["", _text(texts.title, "bold"), _table(texts), *([_text(texts.note)] if texts.note else [])]
    warnings = [_text(f"Warning: {warning}") for warning in found["warnings"]]
    return Group(*shown, "", *warnings)


def _text(words: str, style: str = "") -> Text:
    """Return text that is never read as markup, since it may quote the data."""
    return Text(one_line(words), style)


def _table(texts: AuditTable) -> Table:
    columns = (
        Column(title, overflow="fold", justify="left" if place < texts.names else "right")
        for place, title in enumerate(texts.headings)
    )
    table = Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, collapse_padding=True)
    for row in texts.rows:
        table.add_row(*map(_text, row))
    return table

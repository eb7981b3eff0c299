"""An audit as tables and sentences, which the terminal and the page share."""

from collections.abc import Mapping
from typing import Any

from rich import box
from rich.console import Group, RenderableType
from rich.rule import Rule
from rich.table import Table
from rich.text import Text

from fairjax.intake.labels import group_name
from fairjax.metrics.evaluation import FLIP_RATE, is_gain
from fairjax.metrics.registry import METRICS, OF_ORDER, RATIOS
from fairjax.metrics.resampling import IDENTITY_AUCS
from fairjax.reporting.formatting import (
    PERCENT,
    SHOWN,
    TextTable,
    number,
    one_line,
    plural,
    span,
    span_of,
    with_interval,
)

Found = Mapping[str, Any]

TITLES = {name: metric.title for name, metric in SHOWN.items()} | IDENTITY_AUCS
# These stand in a table of their own, each difference beside its ratio.
PAIRED = {"eo_gap", *RATIOS, *(ratio for ratio, _ in RATIOS.values())}
MOST_PAIRS, LONGEST_QUOTE = 12, 300


def sections(found: Found) -> dict[str | None, Found]:
    """Return the audit of each label, or under None that of the one task."""
    return dict(found["labels"]) if "labels" in found else {None: found}


def heading(found: Found) -> str:
    of_labels = f" and {len(found['labels'])} labels" if "labels" in found else ""
    return f"Audit of {plural(max(one['rows'] for one in sections(found).values()), 'row')}{of_labels}"


def setting_lines(found: Found) -> list[str]:
    lines = []
    if found["accuracy"] is None:
        lines.append("There are no labels, so this audit says nothing of errors.")
    if found["threshold"] is not None:
        lines.append(f"A score of {_exact(found['threshold'])} or more is flagged as {found['score_of']!r}.")
    if found["auc"] is not None and found["calibration_error"] is None:
        lines.append("The scores are not probabilities, so their calibration is not measured.")
    if "slices" in found and not _significant(found):
        lines.append("The search found no slice that is significantly less accurate than the other rows.")
    return lines


def limit_line(check: Found) -> str:
    """Describe a limit's check, in fractions as limits are given."""
    name = check["figure"] + ("" if check["identity"] is None else f" of {one_line(check['identity'])}")
    name += f" for {one_line(check['label'])}" if "label" in check else ""
    asked = f"{check['bound']} {check['limit']:g}"
    if check["met"] is None:
        return f"Limit not checked: {name} must be {asked}, but is undefined on these rows."
    interval = span(check["low"], check["high"], ".4f")
    is_close = interval and check["low"] <= check["limit"] <= check["high"]
    return (
        f"Limit {'met' if check['met'] else 'broken'}: {name} must be {asked}, and is {check['value']:.4f} "
        f"({f'95% interval {interval}' if interval else 'no interval'})."
        + (" The interval holds the limit, so other rows could decide otherwise." if is_close else "")
    )


def all_tables(found: Found) -> list[TextTable]:
    """Return the tables of one task, with that of the cells last."""
    of_all_rows = _metrics, _disparities, _errors, _changes, _swaps, _slices, _examples
    of_groups = _groups, _identities, _cells
    return [table for make in (*of_all_rows, *of_groups) if (table := make(found)) and table.rows]


def overview(found: Found) -> TextTable:
    """Return a row for each of several labels."""
    each, names = found["labels"], ["accuracy", "balanced_accuracy", "gap", "precision_gap", FLIP_RATE]
    names = [name for name in names if any(one.get(name) is not None for one in each.values())]
    rows = [[label, *(_with_interval(one, name) for name in names)] for label, one in each.items()]
    return TextTable(
        ["label", *(TITLES[name] for name in names)], rows, "Each label, in % with 95% intervals"
    )


def cells_of(found: Found) -> list[tuple[str, Found]]:
    """Return every cell with the name of its group or identity, class by class."""
    cells = [(group_name(cell["group"]), cell) for cell in found["cells"]]
    if not _are_identities(found):
        cells += [(one["name"], cell) for one in found["identities"] for cell in one["cells"]]
    classes = list(dict.fromkeys(cell["class"] for _, cell in cells))
    return sorted(cells, key=lambda pair: classes.index(pair[1]["class"]))


def _are_identities(found: Found) -> bool:
    """Return whether the identities stand in for the groups."""
    names = [[one["name"]] for one in found["identities"]]
    return bool(names) and [one["group"] for one in found["groups"]] == names


def _shown(found: Found) -> list[str]:
    """Return the metrics to show. An undefined one stays only if the labels and the groups should give it."""
    is_whole = found["accuracy"] is not None and bool(found["groups"])
    measured = (name for name in METRICS if name in found)
    return [
        name for name in measured if found[name] is not None or (is_whole and not METRICS[name].needs_scores)
    ]


def _exact(threshold: float) -> str:
    """Format a threshold with all its digits. Rounded, it could flag other rows."""
    return repr(threshold).removesuffix(".0")


def _with_interval(row: Found, name: str, form: str = PERCENT) -> str:
    return with_interval(row, name, form).replace(" to ", "-")  # an audit's tables have many columns


def _sized(name: str, part: Found, *metrics: str) -> list[str]:
    """Return the table row of a part of the data: its name, its size, and metrics with intervals."""
    return [name, f"{part['rows']:,}", *(_with_interval(part, metric) for metric in metrics)]


def _metrics(found: Found) -> TextTable:
    shown, rows = _shown(found), []
    for name in [*shown, FLIP_RATE] if FLIP_RATE in found else shown:
        if name == "gap":
            each = {TITLES[name]: found} | {f"GAP by {k}": v for k, v in found["attributes"].items()}
            rows += [[k, number(v[name]), span_of(v, name), number(v["gap_chance"])] for k, v in each.items()]
        elif name not in (*PAIRED, *OF_ORDER):
            rows.append([TITLES[name], number(found[name]), span_of(found, name), ""])
    table = TextTable(["metric", "%", "95% interval", "by chance"], rows, "All rows")
    if "gap" not in shown:
        return table.columns(range(3))
    note = "By chance: the mean GAP of a perfectly fair model on cells of these sizes."
    between = " Gaps are taken between the identities." if _are_identities(found) else ""
    return table._replace(note=note + between)


def _disparities(found: Found) -> TextTable:
    gaps = {
        "eo_gap" if gap == "gap" and "eo_gap" in found else gap: ratio for gap, (ratio, _) in RATIOS.items()
    }
    rows = [
        [TITLES[gap], _with_interval(found, gap), _with_interval(found, ratio, ".2f")]
        for gap, ratio in gaps.items()
        if gap in _shown(found)
    ]
    note = "A ratio is the lowest group's rate over the highest group's, so 1 is equal."
    if "eo_gap" not in found:
        note += " It is that of the class where it is least. --positive names one class."
    headings = ["metric", "difference, points", "ratio"]
    return TextTable(headings, rows, "Between the groups, with 95% intervals", note)


def _errors(found: Found) -> TextTable:
    rows = [[TITLES[name], _with_interval(found, name, ".2f")] for name in OF_ORDER if name in _shown(found)]
    note = (
        "Each gap is the highest group's mean less the lowest group's. Ignore these if the labels are "
        "only codes."
    )
    headings = ["metric", "value (95% interval)"]
    return TextTable(headings, rows, "If the classes are ordered, in their units", note)


def _swaps(found: Found) -> TextTable | None:
    if not (swaps := found.get("swaps")):
        return None
    shown, has_scores = swaps[:MOST_PAIRS], any(one["shift"] is not None for one in swaps)
    classes = {one["class"] for one in shown} - {None}

    def row(pair: Found) -> list[str]:
        name = f"{'/'.join(pair['terms'])} → {'/'.join(pair['partners'])}"
        where = f" in {pair['class']}" if len(classes) > 1 and pair["shift"] is not None else ""
        shift = with_interval(pair, "shift", "+.4f") + where
        return [*_sized(name, pair, FLIP_RATE), shift]

    note = f"{found['swapped_rows']:,} texts have a term. Each pair is swapped alone, in both directions."
    if has_scores:
        score = f"score of {next(iter(classes))!r}" if len(classes) == 1 else "score"
        note += f" The shift is the mean {score} with the second term less that with the first."
    note += f" The JSON has {len(swaps) - len(shown)} rarer pairs too." if len(swaps) > len(shown) else ""
    headings = ["pair", "texts", "flips %", "shift of the score"]
    table = TextTable(headings, list(map(row, shown)), "Swapping terms, with 95% intervals", note)
    return table.columns(range(4 if has_scores else 3))


def _slices(found: Found) -> TextTable:
    rows = [
        _sized(one["description"], one, "accuracy")
        + [number(one[name]) for name in ("rest_accuracy", "expected_accuracy")]
        for one in _significant(found)
    ]
    note = (
        "They were found on one half of the rows, and these numbers are from the other. Each is significant "
        "at the 5% level, after Holm's correction. Expected is the rest's accuracy on the slice's classes."
    )
    headings = ["slice", "rows", "accuracy %", "the rest", "expected"]
    return TextTable(headings, rows, "Slices that are served worst", note)


def _significant(found: Found) -> list[Found]:
    return [one for one in found.get("slices", ()) if one["significant"]]


def _examples(found: Found) -> TextTable:
    flips = found.get("flip_examples", ())
    quoted = [(f"{one['prediction']} → {one['swapped_prediction']} after a swap", one) for one in flips]
    for named in _significant(found):
        quoted += [(f"wrong: {named['description']}", one) for one in named.get("examples", ())]
    rows = [[of, one_line(one["text"], LONGEST_QUOTE), f"{one['row']:,}"] for of, one in quoted]
    return TextTable(["of", "text", "row"], rows, "Examples", names=2)


def _changes(found: Found) -> TextTable | None:
    if not (old := found["baseline"]):
        return None
    rows = [
        [
            metric.title + ("" if metric.unit else ", in the classes' units"),
            number(old[name], metric.form),
            number(old[f"{name}_change"], metric.signed),
            span_of(old, f"{name}_change", metric.signed),
            verdict if verdict == "unclear" else "better" if is_gain(name, verdict) else "worse",
        ]
        for name, metric in SHOWN.items()
        if name in METRICS and (verdict := old.get(f"{name}_verdict"))
    ]
    note = (
        "Paired on the same rows. The intervals are widened for the number of metrics, so that the risk of "
        "any false verdict is about 5% at most. Unclear does not mean equal."
    )
    cut = "" if old["threshold"] is None else f", flagging from {_exact(old['threshold'])}"
    title = f"Change from the baseline ({old['name']}{cut})"
    return TextTable(["metric", "baseline %", "change", "interval", "verdict"], rows, title, note)


def _groups(found: Found) -> TextTable | None:
    if found["accuracy"] is None:
        return None
    names = [name for name in _shown(found) if METRICS[name].needs_scores] or ["accuracy"]
    rows = [_sized(group_name(one["group"]), one, *names) for one in found["groups"]]
    kind = "identity" if _are_identities(found) else "group"
    headings = [kind, "rows", *map(TITLES.get, names, names)]
    return TextTable(headings, rows, f"Within each {kind}, in % with 95% intervals")


def _identities(found: Found) -> TextTable:
    rows = [
        _sized(one["name"], one, *IDENTITY_AUCS) for one in found["identities"] if found["auc"] is not None
    ]
    note = (
        "A low subgroup AUC: the scores rank poorly within the identity. A low BPSN AUC: its negatives score "
        "too high. A low BNSP AUC: its positives score too low."
    )
    headings = ["identity", "rows", *IDENTITY_AUCS.values()]
    return TextTable(headings, rows, "Identities against the other rows", note)


def _cells(found: Found) -> TextTable:
    def rates(name: str, cell: Found) -> list[str]:
        if found["accuracy"] is None:
            return [name, f"{cell['predicted']:,}", _with_interval(cell, "selection_rate")]
        return [*_sized(name, cell, "tpr", "fpr", "precision"), number(cell["selection_rate"])]

    rows = [[str(cell["class"]), *rates(name, cell)] for name, cell in cells_of(found)]
    headings = ["predictions"] if found["accuracy"] is None else ["rows", "TPR %", "FPR %", "precision %"]
    kind = "identity" if _are_identities(found) else "group or identity" if found["identities"] else "group"
    return TextTable(["class", kind, *headings, "predicted %"], rows, "Rates by class", names=2)


def render(found: Found) -> Group:
    """Lay the audit out for a terminal."""
    shown: list[RenderableType] = [Text(heading(found), "bold")]
    for label, section in sections(found).items():
        shown += [] if label is None else ["", Rule(_text(label, "bold"))]
        shown += [*map(_text, setting_lines(section)), *map(_titled, all_tables(section))]
    if "labels" in found:
        shown += ["", Rule(), _titled(overview(found))]
    return Group(*shown, "", *(_text(f"Warning: {warning}") for warning in found["warnings"]))


def _text(words: str, style: str = "") -> Text:
    """Return text that is never read as markup, since it may quote the data."""
    return Text(one_line(words), style)


def _titled(texts: TextTable) -> Group:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, collapse_padding=True)
    for place, title in enumerate(texts.headings):
        table.add_column(title, overflow="fold", justify="left" if place < texts.names else "right")
    for row in texts.rows:
        table.add_row(*map(_text, row))
    return Group("", _text(texts.title, "bold"), table, *([_text(texts.note)] if texts.note else []))

"""The plots of a comparison. Each function returns None where its plot does not apply."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from fairjax.evaluation.comparison import Comparison
from fairjax.evaluation.scorecard import Scorecard
from fairjax.evaluation.study import Comparisons
from fairjax.metrics.tally import spread
from fairjax.metrics.tradeoff import front, pareto_area
from fairjax.metrics.uncertainty import ENDS
from fairjax.reporting.canvas import (
    BLUE,
    COLOURS,
    GREEN,
    GREY,
    INK,
    LABEL_SIZE,
    MARKERS,
    NEAR,
    VERMILION,
    Style,
    drawn,
    free_spots,
    legend_room,
    panels,
    styled,
    text_widths,
)
from fairjax.reporting.formatting import Shown, headline_of, mark_of, one_line, plural
from fairjax.store.records import Record
from fairjax.system.errors import InputError, unknown

ROLES: dict[str, Style] = {
    "standard": {"color": INK, "marker": "s"},
    "recommended on dev": {"color": VERMILION, "marker": "D"},
    "other methods": {"color": BLUE, "marker": "o"},
    "learnt nothing": {"color": GREY, "marker": "X"},
}
FRONT: Style = {"color": GREEN, "drawstyle": "steps-post", "linestyle": "--"}
PANELS_ACROSS = 4
# With more methods than this, points get numbers, and a key beside the plot names them.
MOST_NAMED = 12
KEY_LINE = 0.175  # inches
MOST_CLASSES = 40
CURVES = {
    "dev_loss": ("dev loss", 1),
    "dev_accuracy": ("dev accuracy (%)", 100),
    "dev_gap": ("dev GAP (%)", 100),
}
DASHES = ("--", ":", "-.", (0, (5, 1)), (0, (3, 1, 1, 1, 1, 1)))


def objectives(card: Scorecard, table: pd.DataFrame, prefix: str) -> tuple[np.ndarray, np.ndarray]:
    """Return the headline metrics as `front` takes them: the first to raise, and the second to bring to 0."""
    kept, fair = headline_of(card)
    performance, fairness = (table[prefix + one.key].to_numpy() for one in (kept, fair))
    return kept.sign * performance, 1 - fairness if fair.rises else fairness


def tradeoff(card: Scorecard) -> Figure | None:
    kept, fair = headline_of(card)
    table = card.summary
    for axis, metric in (("x", fair), ("y", kept)):
        ends = {axis + end: table[f"test_{metric.key}{end}"] for end in ENDS}
        table = table.join(metric.scale * pd.DataFrame(ends))
    chance = 100 * table["test_gap_chance"].median() if fair.key == "gap" else np.nan
    table = table.dropna(subset=["x", "y"]).copy()
    if table.empty:
        return None
    table["role"] = np.select(
        [table["status"] != "ok", table["method"] == card.recommended, table["method"] == card.reference],
        ["learnt nothing", "recommended on dev", "standard"],
        "other methods",
    )
    table["ink"] = np.where(table["role"] == "recommended on dev", VERMILION, INK)
    table["label"] = [one_line(row["method"], 30) + mark_of(row) for row in table.to_dict("records")]
    if is_crowded := len(table) > MOST_NAMED:
        figure, axes = _with_key(list(table["label"]), table["ink"])
        table["label"] = [str(line + 1) for line in range(len(table))]
    else:
        figure, (axes,) = panels(3.9 + 0.08 * len(table), bottom=0.95)
    for role, style in ROLES.items():
        if len(rows := table[table["role"] == role]):
            is_other, label = role == "other methods", card.reference if role == "standard" else role
            strength = 0.15 if is_other and is_crowded else 0.4
            bars = {"color": style["color"], "alpha": strength, "linewidth": 1}
            axes.hlines(rows["y"], rows["x_low"], rows["x_high"], **bars)
            axes.vlines(rows["x"], rows["y_low"], rows["y_high"], **bars)
            points: Style = {"linestyle": "", "mec": "white", "ms": 7, "zorder": 3 if is_other else 4}
            axes.plot(rows["x"], rows["y"], label=label, **points | style)
    learnt = table[table["status"] == "ok"]
    best = learnt[["x", "y"]].to_numpy()[front(*objectives(card, learnt, "test_"))]
    if len(best) > 1:
        axes.plot(*best.T, label="Pareto front", linewidth=1.2, **FRONT)
    if fair.key == "gap":
        axes.axvline(chance, color=INK, linestyle=":", linewidth=0.8, label="a fair model's GAP by chance")
    fairer = "higher" if fair.rises else "lower"
    axes.set(xlabel=f"{card.part} {_axis(fair)}, {fairer} is fairer", ylabel=f"{card.part} {_axis(kept)}")
    marks = {"needs_group": "; * needs the group", "infers_group": "; † infers the group"}
    marked = "".join(mark for column, mark in marks.items() if table[column].any())
    axes.set_title(f"{one_line(card.dataset.title, 50)}: means and 95% intervals{marked}")
    axes.margins(0.06)
    if not fair.rises:
        axes.set_xlim(left=-0.02 * axes.get_xlim()[1])
    _label_points(axes, table, best, chance)
    figure.legend(loc="lower center", ncols=6, fontsize=8, columnspacing=1.2, handletextpad=0.4)
    return figure


def _axis(metric: Shown) -> str:
    return metric.title + (" (%)" if metric.unit else "")


def _with_key(names: list[str], inks: pd.Series) -> tuple[Figure, Axes]:
    height = max(5.5, KEY_LINE * len(names))
    figure, (axes,) = panels(height, bottom=0.95, right=text_widths(names, LABEL_SIZE).max() / 72 + 0.65)
    for line, (name, ink) in enumerate(zip(names, inks, strict=True)):
        style: Style = {"transform": axes.transAxes, "va": "top", "fontsize": LABEL_SIZE, "color": ink}
        axes.text(1.055, 1 - line * KEY_LINE / height, str(line + 1), ha="right", **style)
        axes.text(1.07, 1 - line * KEY_LINE / height, name, **style)
    return figure, axes


def _label_points(axes: Axes, table: pd.DataFrame, best: np.ndarray, chance: float) -> None:
    """Label the points with annotations, which follow them when the figure is restyled."""
    low, high = np.transpose([axes.get_xlim(), axes.get_ylim()])
    room = np.asarray(axes.bbox.size) * 72 / axes.figure.dpi
    bars = table[["x_low", "y", "x_high", "y", "x", "y_low", "x", "y_high"]].to_numpy().reshape(-1, 2, 2)
    corners = np.column_stack([best[1:, 0], best[:-1, 1]])
    steps = [*zip(best, corners, strict=False), *zip(corners, best[1:], strict=True)]
    lines = np.array([*bars, *steps, [(chance, low[1]), (chance, high[1])]])
    points, lines = ((one - low) / (high - low) * room for one in (table[["x", "y"]].to_numpy(), lines))
    widths = text_widths(list(table["label"]), LABEL_SIZE)
    spots = free_spots(points, widths, room, lines[np.isfinite(lines).all(axis=(1, 2))])
    for row, offset, width in zip(table.itertuples(), spots - points, widths, strict=True):
        half = np.array([width / 2 + 1, LABEL_SIZE * 0.55])
        is_far = np.linalg.norm((np.abs(offset) - half).clip(0)) > NEAR
        leader = {"arrowstyle": "-", "color": INK, "linewidth": 0.5, "shrinkA": 0, "shrinkB": 3}
        leader["relpos"] = (0.5 - offset / (2 * half)).clip(0, 1)  # from the label's nearest point
        backing = {"facecolor": "white", "linewidth": 0, "pad": 0.5}
        style: Style = {"ha": "center", "va": "center", "color": row.ink, "fontsize": LABEL_SIZE}
        style |= {"arrowprops": leader if is_far else None, "bbox": backing, "zorder": 5}
        axes.annotate(row.label, (row.x, row.y), offset, textcoords="offset points", **style)


def fronts(comparison: Comparison) -> Figure | None:
    """Plot the dev metrics of each method that has several settings, in a panel of its own."""
    kept, fair = headline_of(comparison)
    scores = [f"dev_{kept.key}", f"dev_{fair.key}"]
    by_setting = comparison.runs.groupby(["method", "setting"], sort=False)
    means = by_setting[[*scores, "selected"]].mean(skipna=False).dropna()
    methods = [(name, rows) for name, rows in means.groupby("method", sort=False) if len(rows) > 1]
    if not methods:
        return None
    across = min(len(methods), PANELS_ACROSS)
    down = math.ceil(len(methods) / across)
    figure, axes = panels(1.8 * down + 0.4, down, across, top=0.5, bottom=0.9, between=0.12)
    for number, (one, (name, rows)) in enumerate(zip(axes, methods, strict=False)):
        pair = objectives(comparison, rows, "dev_")
        best, chosen = rows.iloc[front(*pair)], rows[rows["selected"] > 0]
        for label, shown, style in (
            ("all methods' settings", means, {"color": "#DDDDDD", "marker": ".", "linestyle": ""}),
            ("its Pareto front", best, FRONT),
            ("its settings", rows, {"color": BLUE, "marker": "o", "ms": 4, "linestyle": ""}),
            ("selected", chosen, {"color": VERMILION, "marker": "D", "ms": 5, "linestyle": ""}),
        ):
            one.plot(fair.scale * shown[scores[1]], kept.scale * shown[scores[0]], label=label, **style)
        area = f"\narea {pareto_area(*pair):.3f}" if kept.unit and fair.unit else ""
        one.set_title(one_line(name, 24) + area, fontsize=8.5)
        if number % across:
            one.set_yticks([])
        if number < len(methods) - across:
            one.set_xticks([])
        else:
            one.set_xlabel(f"dev {_axis(fair)}")
    for unused in axes[len(methods) :]:
        unused.remove()
    figure.supylabel(f"dev {_axis(kept)}", fontsize=9, x=0.01)
    figure.legend(*axes[0].get_legend_handles_labels(), loc="lower center", ncols=4, fontsize=8)
    return figure


def recall(card: Scorecard) -> Figure | None:
    """Plot each class's test recall by group, for the models that the report shows."""
    if not (rates := card.recalls):
        return None
    dataset = card.dataset
    widest = np.argsort(-np.nan_to_num(spread(next(iter(rates.values()))), nan=-1), kind="stable")
    shown = widest[:MOST_CLASSES]
    classes = [one_line(dataset.class_names[y], 30) for y in shown]
    groups = [one_line(name, 30) for name in dataset.column_names]
    (across, bottom), left = legend_room(groups), text_widths(classes).max() / 72 + 0.25
    figure, axes = panels(0.6 + 0.2 * len(shown), 1, len(rates), left=left, between=0.08, bottom=bottom)
    lowest = 100 * np.nanmin([tpr[shown] for tpr in rates.values()], initial=0.9)
    places = np.arange(len(shown))
    for one, (method, tpr) in zip(axes, rates.items(), strict=True):
        percents = 100 * tpr[shown]
        one.hlines(places, 0, 100, color="#EEEEEE", linewidth=0.6, zorder=0)
        one.hlines(places, np.fmin.reduce(percents, 1), np.fmax.reduce(percents, 1), color=GREY, linewidth=2)
        marks = [
            one.plot(of_group, places, MARKERS[g % len(MARKERS)], color=COLOURS[g % len(COLOURS)], ms=5.5)[0]
            for g, of_group in enumerate(percents.T)
        ]
        one.set(xlim=(lowest - 4, 102), ylim=(len(shown) - 0.4, -0.6), yticks=[])
        one.set(xlabel=f"{card.part} recall, TPR (%)", title=one_line(method, 36))
    axes[0].set_yticks(places, classes)
    figure.legend(marks, groups, loc="lower center", ncols=across, handletextpad=0.1)
    return figure


def curves(comparison: Comparison) -> Figure | None:
    """Plot dev metrics by epoch.

    Methods that share a trained model share a curve, under the first one's name.
    """
    if comparison.dataset.has_scores:
        return None
    runs: dict[str, Record] = {}
    for name in dict.fromkeys(["standard", comparison.recommended or "standard", *comparison.outcomes]):
        record = comparison.outcomes[name].selected[0][0]
        if not record.failed and all(record.history != other.history for other in runs.values()):
            runs[name] = record
    if not runs:
        return None
    styles: list[Style] = [{"color": INK}, {"color": VERMILION}]
    styles += [{"color": colour, "linestyle": dash} for colour, dash in zip(COLOURS, DASHES, strict=False)]
    names = [one_line(name, 26) for name in runs]
    if len(names) > len(styles):
        names[len(styles) :] = ["others"]
    styles += [{"color": "#CCCCCC", "linewidth": 0.7, "zorder": 1}] * len(runs)
    figure, axes = panels(2.2, 1, len(CURVES), left=0.55, bottom=0.75 + 0.18 * math.ceil(len(names) / 4))
    for one, (key, (title, scale)) in zip(axes, CURVES.items(), strict=True):
        lines = []
        for record, style in zip(runs.values(), styles, strict=False):
            values = [scale * epoch[key] for epoch in record.history]
            kept: Style = {"marker": "o", "ms": 4, "markevery": [record.epoch - 1], "linewidth": 1.2}
            lines += one.plot(np.arange(len(values)) + 1, values, **kept | style)
        one.set(title=title, xlabel="epoch")
        one.locator_params(axis="x", integer=True)
    figure.legend(lines[: len(names)], names, loc="lower center", ncols=4, fontsize=8)
    return figure


def soft_gate(comparison: Comparison) -> Figure | None:
    """Plot dev accuracy and GAP over soft gating's two coefficients, for each method that tuned them."""
    grids = {
        name: (arrays, outcome.selected[0][0].details)
        for name, outcome in comparison.outcomes.items()
        if not outcome.failed and "soft_gate_gap" in (arrays := comparison.arrays(name))
    }
    if not grids:
        return None
    figure, axes = panels(3.65 * len(grids) - 1.05, len(grids), 2, right=0.65, between=0.55)
    first, second = (one_line(name, 16) for name in comparison.dataset.group_names[:2])
    for row, (name, (arrays, details)) in enumerate(grids.items()):
        for one, key, title in zip(axes[2 * row :], ("accuracy", "gap"), ("accuracy", "GAP"), strict=False):
            colours = "viridis" if key == "accuracy" else "viridis_r"
            image = one.imshow(
                100 * arrays[f"soft_gate_{key}"].T, colours, origin="lower", extent=(0, 1, 0, 1)
            )
            figure.colorbar(image, cax=one.inset_axes((1.04, 0, 0.05, 1)))
            chosen = details["soft-gate.alpha"], details["soft-gate.beta"]
            one.plot(*chosen, "D", color=VERMILION, mec="white", ms=8, clip_on=False)
            one.set_xlabel(f"α, the share that {first} hands over")
            one.set_ylabel(f"β, the share that {second} hands over")
            one.set_title(f"{one_line(name, 22)}: dev {title} (%)")
    return figure


def ranks(record: Comparisons) -> Figure:
    """Plot the mean ranks. Two methods differ significantly where their bars do not overlap."""
    ranking = record.ranking
    table, places = ranking.table, np.arange(len(ranking.table))
    names = [one_line(row.method, 36) + (" *" if row.needs_group else "") for row in table.itertuples()]
    figure, (axes,) = panels(0.5 + 0.26 * len(names), left=text_widths(names).max() / 72 + 0.25, bottom=0.9)
    each = ranking.by_data.loc[table["method"]].to_numpy()
    offsets = np.linspace(-0.22, 0.22, each.shape[1] + 2)[1:-1]
    axes.plot(each.ravel(), (places[:, None] + offsets).ravel(), ".", color=GREY, ms=4, label="one data set")
    if np.isfinite(half := ranking.critical_difference / 2):
        bars = places, table["mean_rank"] - half, table["mean_rank"] + half
        axes.hlines(
            *bars, color=BLUE, alpha=0.3, linewidth=6, label=f"Nemenyi's critical difference, {2 * half:.1f}"
        )
    axes.plot(table["mean_rank"], places, "o", color=BLUE, mec="white", ms=7, label="mean rank")
    part = record.first.part
    axes.set(
        xlim=(0.5, len(names) + 0.5), ylim=(len(names) - 0.4, -0.6), xlabel=f"rank by {part} DTO; 1 is best"
    )
    axes.set_yticks(places, names)
    axes.locator_params(axis="x", integer=True, nbins=12)
    marked = "; * needs the group" if table["needs_group"].any() else ""
    axes.set_title(f"Ranks on {plural(each.shape[1], 'data set')}{marked}")
    figure.legend(loc="lower center", ncols=3, fontsize=8)
    return figure


PLOTS: dict[str, Callable[..., Figure | None]] = {
    "tradeoff": tradeoff,
    "fronts": fronts,
    "recall": recall,
    "curves": curves,
    "soft-gate": soft_gate,
}
OF_TEST_ROWS = ("tradeoff", "recall")
"""The plots that need no more than a scorecard."""


def figure_of(name: str, card: Scorecard, style: Style | None) -> Figure:
    if name not in (names := PLOTS if isinstance(card, Comparison) else OF_TEST_ROWS):
        raise unknown("plot", name, names)
    if (figure := styled(partial(PLOTS[name], card), style)) is None:
        raise InputError(f"These results have nothing for the plot {name} to show.")
    return figure


def draw(name: str, card: Scorecard, *formats: str) -> dict[str, bytes]:
    if name not in OF_TEST_ROWS and not isinstance(card, Comparison):
        return {}
    return drawn(partial(PLOTS[name], card), formats)

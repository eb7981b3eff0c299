"""Performance against fairness: between the methods, and between each method's settings."""

import math

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from fairjax.evaluation.comparison import Comparison
from fairjax.evaluation.scorecard import Scorecard
from fairjax.metrics.tradeoff import front, pareto_area
from fairjax.reporting.canvas import (
    BLUE,
    GREEN,
    GREY,
    INK,
    LABEL_SIZE,
    NEAR,
    VERMILION,
    Style,
    free_spots,
    panels,
    text_widths,
)
from fairjax.reporting.formatting import Shown, headline_of, mark_of, one_line

ROLES = {
    "standard": {"color": INK, "marker": "s"},
    "recommended on dev": {"color": VERMILION, "marker": "D"},
    "other methods": {"color": BLUE, "marker": "o"},
    "learnt nothing": {"color": GREY, "marker": "X"},
}
PANELS_ACROSS = 4
# With more methods than this, points get numbers, and a key beside the plot names them.
MOST_NAMED = 12
KEY_LINE = 0.175  # inches


def tradeoff(card: Scorecard) -> Figure | None:
    kept, fair = headline_of(card)
    table = card.summary
    for axis, metric in (("x", fair), ("y", kept)):
        ends = {axis + end: table[f"test_{metric.key}{end}"] for end in ("", "_low", "_high")}
        table = table.join(metric.scale * pd.DataFrame(ends))
    chance = 100 * table["test_gap_chance"].median() if fair.key == "gap" else np.nan
    table = table.dropna(subset=["x", "y"]).assign(chance=chance)
    if table.empty:
        return None
    roles = np.select(
        [table["status"] != "ok", table["method"] == card.recommended, table["method"] == card.reference],
        ["learnt nothing", "recommended on dev", "standard"],
        "other methods",
    )
    names = [one_line(row.method, 30) + mark_of(row._asdict()) for row in table.itertuples()]
    figure, axes, labels = _with_key(names, roles) if len(names) > MOST_NAMED else _without_key(names)
    for role, style in ROLES.items():
        if (roles == role).any():
            faint = role == "other methods" and len(table) > MOST_NAMED
            label = card.reference if role == "standard" else role
            _points(axes, table[roles == role], label, style, 0.15 if faint else 0.4)
    learnt = table[table["status"] == "ok"]
    x, y = learnt["x"].to_numpy(), learnt["y"].to_numpy()
    best = np.column_stack([x, y])[front(kept.as_gain(y), fair.as_cost(x))]
    if len(best) > 1:
        line: Style = {"color": GREEN, "drawstyle": "steps-post", "linestyle": "--", "linewidth": 1.2}
        axes.plot(*best.T, label="Pareto front", **line)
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
    _label_points(axes, table, labels, roles, best)
    figure.legend(loc="lower center", ncols=6, fontsize=8, columnspacing=1.2, handletextpad=0.4)
    return figure


def _axis(metric: Shown) -> str:
    return metric.title + (" (%)" if metric.unit else "")


def _without_key(names: list[str]) -> tuple[Figure, Axes, list[str]]:
    figure, (axes,) = panels(3.9 + 0.08 * len(names), bottom=0.95)
    return figure, axes, names


def _with_key(names: list[str], roles: np.ndarray) -> tuple[Figure, Axes, list[str]]:
    height = max(5.5, KEY_LINE * len(names))
    figure, (axes,) = panels(height, bottom=0.95, right=text_widths(names, LABEL_SIZE).max() / 72 + 0.65)
    for line, (name, role) in enumerate(zip(names, roles, strict=True)):
        style: Style = {"transform": axes.transAxes, "va": "top", "fontsize": LABEL_SIZE, "color": _ink(role)}
        axes.text(1.055, 1 - line * KEY_LINE / height, str(line + 1), ha="right", **style)
        axes.text(1.07, 1 - line * KEY_LINE / height, name, **style)
    return figure, axes, [str(line + 1) for line in range(len(names))]


def _ink(role: str) -> str:
    return VERMILION if role == "recommended on dev" else INK


def _points(axes: Axes, rows: pd.DataFrame, role: str, style: Style, strength: float) -> None:
    lines = {"color": style["color"], "alpha": strength, "linewidth": 1}
    axes.hlines(rows["y"], rows["x_low"], rows["x_high"], **lines)
    axes.vlines(rows["x"], rows["y_low"], rows["y_high"], **lines)
    order = 3 if role == "other methods" else 4
    axes.plot(rows["x"], rows["y"], linestyle="", mec="white", ms=7, label=role, zorder=order, **style)


def _label_points(
    axes: Axes, table: pd.DataFrame, names: list[str], roles: np.ndarray, front: np.ndarray
) -> None:
    """Label the points with annotations, which follow them when the figure is restyled."""
    low, high = np.transpose([axes.get_xlim(), axes.get_ylim()])
    room = np.asarray(axes.bbox.size) * 72 / axes.figure.dpi
    values = table[["x", "y"]].to_numpy()
    bars = table[["x_low", "y", "x_high", "y", "x", "y_low", "x", "y_high"]].to_numpy().reshape(-1, 2, 2)
    corners = np.column_stack([front[1:, 0], front[:-1, 1]])
    upright = [[(x, low[1]), (x, high[1])] for x in table["chance"].dropna()[:1]]
    lines = np.array(
        [*bars, *zip(front, corners, strict=False), *zip(corners, front[1:], strict=True), *upright]
    )
    points, lines = ((one - low) / (high - low) * room for one in (values, lines))
    widths = text_widths(names, LABEL_SIZE)
    spots = free_spots(points, widths, room, lines[np.isfinite(lines).all(axis=(1, 2))])
    for name, role, value, offset, width in zip(names, roles, values, spots - points, widths, strict=True):
        half = np.array([width / 2 + 1, LABEL_SIZE * 0.55])
        is_far = np.linalg.norm((np.abs(offset) - half).clip(0)) > NEAR
        leader = {"arrowstyle": "-", "color": INK, "linewidth": 0.5, "shrinkA": 0, "shrinkB": 3}
        leader["relpos"] = (0.5 - offset / (2 * half)).clip(0, 1)  # from the label's nearest point
        backing = {"facecolor": "white", "linewidth": 0, "pad": 0.5}
        style: Style = {"ha": "center", "va": "center", "color": _ink(role), "fontsize": LABEL_SIZE}
        style |= {"arrowprops": leader if is_far else None, "bbox": backing, "zorder": 5}
        axes.annotate(name, value, offset, textcoords="offset points", **style)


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
        objectives = kept.as_gain(rows[scores[0]].to_numpy()), fair.as_cost(rows[scores[1]].to_numpy())
        best, chosen = rows.iloc[front(*objectives)], rows[rows["selected"] > 0]
        for label, shown, style in (
            ("all methods' settings", means, {"color": "#DDDDDD", "marker": ".", "linestyle": ""}),
            ("its Pareto front", best, {"color": GREEN, "drawstyle": "steps-post", "linestyle": "--"}),
            ("its settings", rows, {"color": BLUE, "marker": "o", "ms": 4, "linestyle": ""}),
            ("selected", chosen, {"color": VERMILION, "marker": "D", "ms": 5, "linestyle": ""}),
        ):
            one.plot(fair.scale * shown[scores[1]], kept.scale * shown[scores[0]], label=label, **style)
        area = f"\narea {pareto_area(*objectives):.3f}" if kept.unit and fair.unit else ""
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

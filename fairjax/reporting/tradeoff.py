"""Performance against fairness: between the methods, and between each method's settings."""

import math

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from fairjax.evaluation.comparison import Comparison
from fairjax.evaluation.scorecard import Scorecard
from fairjax.metrics.tradeoff import pareto_area, pareto_front
from fairjax.reporting.canvas import (
    BLUE,
    GREEN,
    GREY,
    INK,
    LABEL_SIZE,
    VERMILION,
    Style,
    free_spots,
    panels,
    text_widths,
)
from fairjax.reporting.formatting import headline_of, one_line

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
        table = table.assign(
            **{axis + end: table[f"test_{metric.key}{end}"] for end in ("", "_low", "_high")}
        )
    table = table.dropna(subset=["x", "y"])
    if table.empty:
        return None
    roles = np.select(
        [table["status"] != "ok", table["method"] == card.recommended, table["method"] == card.baseline],
        ["learnt nothing", "recommended on dev", "standard"],
        "other methods",
    )
    names = [one_line(row.method, 30) + (" *" if row.needs_group else "") for row in table.itertuples()]
    figure, axes, labels = _with_key(names, roles) if len(names) > MOST_NAMED else _without_key(names)
    for role, style in ROLES.items():
        if (roles == role).any():
            faint = role == "other methods" and len(table) > MOST_NAMED
            _points(
                axes,
                table[roles == role],
                card.baseline if role == "standard" else role,
                style,
                0.15 if faint else 0.4,
            )
    learnt = table[table["status"] == "ok"]
    front = learnt.iloc[pareto_front(learnt["y"], fair.as_cost(learnt["x"]))]
    if len(front) > 1:
        line: Style = {"color": GREEN, "drawstyle": "steps-post", "linestyle": "--", "linewidth": 1.2}
        axes.plot(100 * front["x"], 100 * front["y"], label="Pareto front", **line)
    if fair.key == "gap":
        chance = 100 * table["test_gap_chance"].median()
        axes.axvline(chance, color=INK, linestyle=":", linewidth=0.8, label="a fair model's GAP by chance")
    fairer = "higher" if fair.rises else "lower"
    axes.set(xlabel=f"test {fair.title} (%), {fairer} is fairer", ylabel=f"test {kept.title} (%)")
    marked = "; * needs the group" if table["needs_group"].any() else ""
    axes.set_title(f"{one_line(card.dataset.title, 50)}: means and 95% intervals{marked}")
    axes.margins(0.06)
    if not fair.rises:
        axes.set_xlim(left=-0.02 * axes.get_xlim()[1])
    _label_points(axes, table, labels, roles)
    figure.legend(loc="lower center", ncols=6, fontsize=8, columnspacing=1.2, handletextpad=0.4)
    return figure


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
    at = 100 * rows.select_dtypes(float)
    lines = {"color": style["color"], "alpha": strength, "linewidth": 1}
    axes.hlines(at["y"], at["x_low"], at["x_high"], **lines)
    axes.vlines(at["x"], at["y_low"], at["y_high"], **lines)
    order = 3 if role == "other methods" else 4
    axes.plot(
        at["x"],
        at["y"],
        linestyle="",
        mec="white",
        ms=7,
        label=role,
        zorder=order,
        **style,
    )


def _label_points(axes: Axes, table: pd.DataFrame, names: list[str], roles: np.ndarray) -> None:
    values = 100 * table[["x", "y"]].to_numpy()
    low, high = np.transpose([axes.get_xlim(), axes.get_ylim()])
    room = np.asarray(axes.bbox.size) * 72 / axes.figure.dpi
    points = (values - low) / (high - low) * room
    widths = text_widths(names, LABEL_SIZE)
    for name, role, point, spot, width in zip(
        names, roles, points, free_spots(points, widths, room), widths, strict=True
    ):
        x, y = spot / room
        backing = {"facecolor": "white", "alpha": 0.75, "linewidth": 0, "pad": 0.5}
        place: Style = {"transform": axes.transAxes, "ha": "center", "va": "center"}
        axes.text(x, y, name, color=_ink(role), fontsize=LABEL_SIZE, bbox=backing, zorder=5, **place)
        half = np.array([width / 2 + 1, LABEL_SIZE * 0.55])
        edge = point.clip(spot - half, spot + half)
        if np.linalg.norm(edge - point) > 8.5:
            x, y = np.transpose([point / room, edge / room])
            axes.add_artist(Line2D(x, y, transform=axes.transAxes, color=INK, linewidth=0.5, zorder=6))


def fronts(comparison: Comparison) -> Figure | None:
    """Plot the dev metrics of each method that has several settings, in a panel of its own."""
    kept, fair = headline_of(comparison)
    scores = [f"dev_{kept.key}", f"dev_{fair.key}"]
    means = comparison.runs.groupby(["method", "setting"], sort=False)[[*scores, "selected"]].mean(
        skipna=False
    )
    means = means.dropna()
    methods = [(name, rows) for name, rows in means.groupby("method", sort=False) if len(rows) > 1]
    if not methods:
        return None
    across = min(len(methods), PANELS_ACROSS)
    down = math.ceil(len(methods) / across)
    figure, axes = panels(1.8 * down + 0.4, down, across, top=0.5, bottom=0.9, between=0.12)
    for number, (one, (name, rows)) in enumerate(zip(axes, methods, strict=False)):
        objectives = rows[scores[0]], fair.as_cost(rows[scores[1]])
        front, chosen = rows.iloc[pareto_front(*objectives)], rows[rows["selected"] > 0]
        for label, shown, style in (
            ("all methods' settings", means, {"color": "#DDDDDD", "marker": ".", "linestyle": ""}),
            ("its Pareto front", front, {"color": GREEN, "drawstyle": "steps-post", "linestyle": "--"}),
            ("its settings", rows, {"color": BLUE, "marker": "o", "ms": 4, "linestyle": ""}),
            ("selected", chosen, {"color": VERMILION, "marker": "D", "ms": 5, "linestyle": ""}),
        ):
            one.plot(100 * shown[scores[1]], 100 * shown[scores[0]], label=label, **style)
        area = pareto_area(*objectives)
        one.set_title(f"{one_line(name, 24)}\narea {area:.3f}", fontsize=8.5)
        if number % across:
            one.set_yticks([])
        if number < len(methods) - across:
            one.set_xticks([])
        else:
            one.set_xlabel(f"dev {fair.title} (%)")
    for unused in axes[len(methods) :]:
        unused.remove()
    figure.supylabel(f"dev {kept.title} (%)", fontsize=9, x=0.01)
    figure.legend(*axes[0].get_legend_handles_labels(), loc="lower center", ncols=4, fontsize=8)
    return figure

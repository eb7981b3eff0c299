"""The plots of a comparison. Each function returns None where its plot does not apply."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np
from matplotlib.figure import Figure

from fairjax.evaluation.comparison import Comparison
from fairjax.evaluation.scorecard import Scorecard
from fairjax.evaluation.study import Comparisons
from fairjax.metrics.tally import spread
from fairjax.reporting.canvas import (
    BLUE,
    COLOURS,
    GREY,
    INK,
    MARKERS,
    VERMILION,
    Style,
    drawn,
    legend_room,
    panels,
    styled,
    text_widths,
)
from fairjax.reporting.formatting import one_line, plural
from fairjax.reporting.tradeoff import fronts, tradeoff
from fairjax.store.records import Record
from fairjax.system.errors import InputError, unknown

MOST_CLASSES = 40
CURVES = {
    "dev_loss": ("dev loss", 1),
    "dev_accuracy": ("dev accuracy (%)", 100),
    "dev_gap": ("dev GAP (%)", 100),
}
DASHES = ("--", ":", "-.", (0, (5, 1)), (0, (3, 1, 1, 1, 1, 1)))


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

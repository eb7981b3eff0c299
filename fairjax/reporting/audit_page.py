"""An audit as one HTML page with its plots. A plot that does not apply is None."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from fairjax.metrics.curves import BINS, bins_of
from fairjax.metrics.tally import ratio
from fairjax.reporting import audit
from fairjax.reporting.audit import Found, cells_of
from fairjax.reporting.canvas import (
    BLUE,
    COLOURS,
    GREY,
    INK,
    WIDTH,
    Style,
    drawn,
    legend_room,
    panels,
    text_widths,
)
from fairjax.reporting.formatting import one_line
from fairjax.reporting.page import render

DASHES = ("-", "--", ":")
MOST_LINES = len(COLOURS) * len(DASHES)
MOST_CELLS = 40
THRESHOLDS = 400
# A bin with fewer rows is mostly noise.
BIN_ROWS = 10


@dataclass(frozen=True)
class Curves:
    """The scores of two classes, and the sets of rows that each get a line."""

    kind: str
    """`group` or `identity`."""
    members: dict[str, np.ndarray]
    score: np.ndarray
    is_positive: np.ndarray
    weight: np.ndarray

    def lines(self) -> Iterator[tuple[np.ndarray, Style]]:
        """Yield the rows and the look of each line, for the largest sets if there are too many."""
        drawn = sorted(self.members, key=lambda name: -self.members[name].sum())[:MOST_LINES]
        for i, name in enumerate(name for name in self.members if name in drawn):
            look = {"color": COLOURS[i % len(COLOURS)], "linestyle": DASHES[i // len(COLOURS)]}
            yield self.members[name], look | {"label": one_line(name, 30), "linewidth": 1.4}


def audit_page(model: str, found: Found, curves: Mapping[str | None, Sequence[Curves]]) -> str:
    """Return the page. `curves` are by label, as `sections` has them."""
    plots = {label: list(_plots(one, curves[label])) for label, one in audit.sections(found).items()}
    return render("audit.html", model=model, found=found, audit=audit, plots=plots)


def _plots(found: Found, curves: Sequence[Curves]) -> Iterator[tuple[str, str, dict[str, bytes]]]:
    """Yield each plot's title, its note and its files, of which it has none if it does not apply."""
    for one in curves:
        some = f" Only the {MOST_LINES} largest are drawn." if len(one.members) > MOST_LINES else ""
        note = f"A positive is a row of the class {found['score_of']!r}."
        note += "" if found["threshold"] is None else " The dashed line is the threshold in use."
        files = drawn(partial(error_rates, one, found["threshold"]), ["png"])
        yield f"Each {one.kind}'s error rates against the threshold", note + some, files
        if found["calibration_error"] is not None:
            note = (
                f"On the grey line the probabilities come true. Bins of under {BIN_ROWS} rows are left out."
            )
            yield f"Each {one.kind}'s calibration", note + some, drawn(partial(calibration, one), ["png"])
    some = f" Only the {MOST_CELLS} lowest are drawn." if len(cells_of(found)) > MOST_CELLS else ""
    yield "Recall by class", f"With 95% intervals.{some}", drawn(partial(recalls, found), ["png"])


def error_rates(curves: Curves, threshold: float | None) -> Figure:
    """Plot each set's false positive and false negative rate at every threshold."""
    cuts = np.unique(np.quantile(curves.score, np.linspace(0, 1, THRESHOLDS), method="nearest"))
    cuts = cuts if threshold is None else np.union1d(cuts, [threshold])
    figure, axes = _with_legend(curves, 2.8, 2)
    for side, panel, title in zip((False, True), axes, ("positive", "negative"), strict=True):
        for rows, look in curves.lines():
            of_side = rows & (curves.is_positive == side)
            passed = np.searchsorted(cuts, curves.score[of_side], side="right")
            below = np.cumsum(np.bincount(passed, curves.weight[of_side], len(cuts) + 1))
            missed = ratio(below[:-1], below[-1])
            panel.plot(cuts, 100 * (missed if side else 1 - missed), drawstyle="steps-pre", **look)
        if threshold is not None:
            panel.axvline(threshold, color=INK, linewidth=0.8, linestyle="--")
        panel.set(
            title=f"False {title} rate (%)", xlabel="threshold", ylim=(-2, 102), yticks=range(0, 101, 20)
        )
    return figure


def calibration(curves: Curves) -> Figure:
    """Plot the share of positives against the mean probability, in each bin."""
    figure, [panel] = _with_legend(curves, 3.2, 1)
    panel.plot([0, 100], [0, 100], color=GREY, linewidth=0.8)
    for rows, look in curves.lines():
        bins, weight = bins_of(curves.score[rows]), curves.weight[rows]
        sizes, *sums = (
            np.bincount(bins, weight * one, BINS) for one in (1, curves.score[rows], curves.is_positive[rows])
        )
        enough = np.bincount(bins, weight > 0, BINS) >= BIN_ROWS
        panel.plot(*(100 * ratio(one, sizes)[enough] for one in sums), marker="o", markersize=3, **look)
    panel.set(xlabel="mean probability (%)", ylabel="positives (%)", xlim=(-2, 102), ylim=(-2, 102))
    return figure


def recalls(found: Found) -> Figure | None:
    """Plot each cell's recall with its interval, or the lowest ones if there are too many."""
    cells = [(name, cell) for name, cell in cells_of(found) if cell["tpr_low"] is not None]
    if not cells:
        return None
    lowest = sorted(range(len(cells)), key=lambda i: cells[i][1]["tpr"])[:MOST_CELLS]
    cells = [cells[i] for i in sorted(lowest)]
    names = [f"{one_line(cell['class'], 22)} / {one_line(name, 22)}" for name, cell in cells]
    low, value, high = 100 * np.array([[c[key] for _, c in cells] for key in ("tpr_low", "tpr", "tpr_high")])
    left = min(text_widths(names).max() / 72 + 0.25, WIDTH / 2)
    figure, [panel] = panels(0.3 + 0.22 * len(cells), left=left, top=0.1)
    places: Sequence[int] = range(len(cells))
    panel.hlines(places, low, high, color=BLUE)
    panel.plot(value, places, "o", color=BLUE, markersize=4)
    panel.set_yticks(places, names)
    panel.set(xlabel="recall (%)", ylim=(len(cells) - 0.4, -0.6))
    panel.grid(axis="y", color="#EEEEEE")
    panel.set_axisbelow(True)
    return figure


def _with_legend(curves: Curves, height: float, columns: int) -> tuple[Figure, list[Axes]]:
    looks = [look for _, look in curves.lines()]
    names = [look["label"] for look in looks]
    across, bottom = legend_room(names)
    figure, axes = panels(height, 1, columns, between=0.2, bottom=bottom)
    figure.legend([Line2D([], [], **look) for look in looks], names, loc="lower center", ncols=across)
    return figure, axes

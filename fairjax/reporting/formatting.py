"""Numbers, labels and metrics as every report file writes them.

A number's `form` is a format specification. One that ends in % shows a fraction in percent, without the sign.
"""

import math
import re
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

from fairjax.evaluation.scorecard import Scorecard
from fairjax.metrics.evaluation import FLIP_RATE
from fairjax.metrics.registry import METRICS
from fairjax.metrics.uncertainty import ENDS, Interval

PERCENT = ".1%"
UNKNOWN_SCALE = "#.3g"
ABSENT = "–"
MARKS = {"needs_group": "* needs each row's group at prediction.", "infers_group": "† infers the group."}


def number(value: float | None, form: str = PERCENT) -> str:
    if value is None or math.isnan(value):
        return "n/a"
    is_rounding = form.endswith("%") and abs(value) < 1e-12  # which has no sign
    return format(0.0 if is_rounding else value, form).removesuffix("%")


def span(low: float | None, high: float | None, form: str = PERCENT) -> str:
    """Format an interval, or return nothing if it is undefined."""
    ends = number(low, form), number(high, form)
    return "" if "n/a" in ends else " to ".join(ends)


def span_of(row: Mapping[str, Any], name: str, form: str = PERCENT) -> str:
    return span(row[f"{name}_low"], row[f"{name}_high"], form)


def with_interval(row: Mapping[str, Any], name: str, form: str = PERCENT) -> str:
    interval = span_of(row, name, form)
    return number(row[name], form) + (f" ({interval})" if interval else "")


def with_std(row: Mapping[str, Any], name: str, form: str) -> str:
    std = row.get(f"{name}_std", math.nan)
    return number(row[name], form) + ("" if math.isnan(std) else f" ± {number(std, form.lstrip('+'))}")


def plural(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def one_line(text: object, most: int | None = None) -> str:
    """Cut a text to length, without the control characters that break tables or steer terminals."""
    line = re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", str(text))
    return line if most is None or len(line) <= most else f"{line[: most // 2]}…{line[1 - most // 2 :]}"


def mark_of(row: Mapping[str, Any]) -> str:
    return next((f" {meaning[0]}" for column, meaning in MARKS.items() if row[column]), "")


class TextTable(NamedTuple):
    """A table of texts, for a terminal, a page or Markdown."""

    headings: list[str]
    rows: list[list[str]]
    title: str = ""
    note: str = ""
    names: int = 1
    """How many columns hold names. Numbers follow."""
    bold: Collection[int] = ()
    """The positions of the rows that stand out."""

    def columns(self, kept: Sequence[int]) -> "TextTable":
        rows = [[row[n] for n in kept] for row in self.rows]
        return self._replace(headings=[self.headings[n] for n in kept], rows=rows)


class Shown(NamedTuple):
    """How a metric, or another column of the summary, is written."""

    key: str
    title: str
    form: str
    sign: int
    """1 if higher is better, -1 if lower is, and 0 if neither."""
    meaning: str = ""

    @property
    def opening(self) -> str:
        """The title, to begin a sentence with."""
        return self.title[0].upper() + self.title[1:]

    @property
    def definition(self) -> str:
        return f"{self.opening} is {self.meaning}."

    @property
    def rises(self) -> bool:
        return self.sign > 0

    @property
    def unit(self) -> str:
        """What follows its title."""
        return " %" if self.form == PERCENT else ""

    @property
    def heading(self) -> str:
        return self.title + self.unit + {1: " ↑", -1: " ↓", 0: ""}[self.sign]

    @property
    def scale(self) -> int:
        return 100 if self.unit else 1

    @property
    def signed(self) -> str:
        """The form of a change."""
        return "+" + self.form.lstrip("+")

    def interval(self, row: Mapping[str, Any], prefix: str = "test_") -> Interval:
        return Interval(*(row[prefix + self.key + end] for end in ENDS))

    def text(self, value: float) -> str:
        """Format a value for a sentence."""
        return "undefined" if math.isnan(value) else number(value, self.form) + self.unit.strip()

    def on_test(self, row: Mapping[str, Any]) -> str:
        return self.text(row[f"test_{self.key}"])

    def span(self, interval: Interval) -> str:
        return span(interval.low, interval.high, self.form)

    def change(self, value: float) -> str:
        return number(value, self.signed) + (" points" if self.unit else "")


SHOWN = {
    key: Shown(
        key, one.title, PERCENT if one.is_share else ".2f", 1 if one.higher_is_better else -1, one.meaning
    )
    for key, one in METRICS.items()
}
SHOWN[FLIP_RATE] = Shown(
    FLIP_RATE, "flip rate", PERCENT, -1, "how often swapping a text's identity terms changes the prediction"
)
OTHER_COLUMNS = {
    "dto": ("DTO", ".3f", -1),
    "raw_dto": ("raw DTO", ".3f", -1),
    "log_loss": ("log loss", ".3f", -1),
    "loss_range": ("loss range", ".3f", -1),
    "loss_gap": ("ΔG", "+.3f", 0),
    "gap_chance": ("GAP by chance", PERCENT, 0),
    "train_rows": ("training rows", ",.0f", 0),
}


def shown_as(key: str, user_metrics: Collection[str] = ()) -> Shown:
    """Return how any column of the summary is written."""
    if key in SHOWN:
        return SHOWN[key]
    if key in user_metrics:
        return Shown(key, key, UNKNOWN_SCALE, -1)
    return Shown(key, *OTHER_COLUMNS.get(key, (key.replace("_", " "), UNKNOWN_SCALE, 0)))


def headline_of(card: Scorecard) -> tuple[Shown, Shown]:
    """Return the measure of performance and the fairness metric."""
    performance, fairness = card.rule.headline
    return SHOWN[performance], SHOWN[fairness]


def reference_of(card: Scorecard, model: str | None = None) -> str:
    """Name the card's reference, or another model, for a sentence."""
    if (model := model or card.reference) != "standard":
        return model
    return "your model" if card.of_scores else "the standard model"

"""Numbers, labels and metrics as every report file writes them."""

import math
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from fairjax.evaluation.scorecard import Scorecard
from fairjax.metrics.evaluation import FLIP_RATE
from fairjax.metrics.registry import METRICS, Metric


def number(value: float | None, form: str = ".1f", scale: float = 100) -> str:
    """Format a number, by default a fraction in percent."""
    if value is None or math.isnan(value):
        return "n/a"
    return format(0.0 if scale == 100 and abs(value) < 1e-12 else scale * value, form)  # rounding has no sign


def share(value: float) -> str:
    """Format a fraction for a sentence."""
    return "undefined" if math.isnan(value) else f"{number(value)}%"


def span(low: float | None, high: float | None, form: str = ".1f", scale: float = 100) -> str:
    """Format an interval, or return nothing if it is undefined."""
    ends = [number(end, form, scale) for end in (low, high)]
    return "" if "n/a" in ends else " to ".join(ends)


def with_interval(row: Mapping[str, Any], name: str, form: str = ".1f", scale: float = 100) -> str:
    interval = span(row[f"{name}_low"], row[f"{name}_high"], form, scale)
    return number(row[name], form, scale) + (f" ({interval})" if interval else "")


def with_std(mean: float, std: float, form: str, scale: float) -> str:
    return number(mean, form, scale) + (
        "" if math.isnan(std) else f" ± {number(std, form.lstrip('+'), scale)}"
    )


class TextTable(NamedTuple):
    """A table of texts, for a terminal, a page or Markdown."""

    headings: list[str]
    rows: list[list[str]]
    bold: Collection[int] = ()
    """The positions of the rows that stand out."""
    title: str = ""
    note: str = ""
    names: int = 1
    """How many columns hold names. Numbers follow."""

    def columns(self, kept: Sequence[int]) -> "TextTable":
        rows = [[row[n] for n in kept] for row in self.rows]
        return self._replace(headings=[self.headings[n] for n in kept], rows=rows)


def plural(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def one_line(text: object, most: int | None = None) -> str:
    """Cut a text to length, without the control characters that break tables or steer terminals."""
    line = re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", str(text))
    return line if most is None or len(line) <= most else f"{line[: most // 2]}…{line[1 - most // 2 :]}"


SHOWN = METRICS | {
    FLIP_RATE: Metric("flip rate", "how often swapping a text's identity terms changes the prediction")
}


OTHER_COLUMNS = {
    "dto": ("DTO ↓", (".3f", 1), -1),
    "raw_dto": ("raw DTO ↓", (".3f", 1), -1),
    "log_loss": ("log loss ↓", (".3f", 1), -1),
    "loss_range": ("loss range ↓", (".3f", 1), -1),
    "loss_gap": ("ΔG", ("+.3f", 1), 0),
    "gap_chance": ("GAP by chance %", (".1f", 100), 0),
    "train_rows": ("training rows", (",.0f", 1), 0),
}
MARKS = {"needs_group": "* needs each row's group at prediction.", "infers_group": "† infers the group."}


@dataclass(frozen=True)
class Shown:
    key: str

    @property
    def title(self) -> str:
        return SHOWN[self.key].title

    @property
    def opening(self) -> str:
        """To begin a sentence with."""
        return self.title[0].upper() + self.title[1:]

    @property
    def rises(self) -> bool:
        """Whether higher is better."""
        return SHOWN[self.key].higher_is_better

    @property
    def heading(self) -> str:
        return f"{self.title}{self.unit} {'↑' if self.rises else '↓'}"

    @property
    def unit(self) -> str:
        """What follows its title."""
        return " %" if SHOWN[self.key].is_share else ""

    @property
    def scale(self) -> int:
        return 100 if self.unit else 1

    def form(self, signed: bool = False) -> tuple[str, int]:
        """Return the last arguments of `number` and `span`."""
        return f"{'+' if signed else ''}.{1 if self.unit else 2}f", self.scale

    def text(self, value: float) -> str:
        """Format a value for a sentence."""
        return "undefined" if math.isnan(value) else number(value, *self.form()) + self.unit.strip()

    def span(self, low: float, high: float, signed: bool = False) -> str:
        return span(low, high, *self.form(signed))

    def change(self, value: float) -> str:
        return number(value, *self.form(signed=True)) + (" points" if self.unit else "")

    @property
    def meaning(self) -> str:
        return f"{self.opening} is {SHOWN[self.key].meaning}."

    def as_cost(self, values: Any) -> Any:
        """Return the values on a scale where 0 is the best."""
        return 1 - values if self.rises else values

    def as_gain(self, values: Any) -> Any:
        """Return the values on a scale where higher is better."""
        return values if self.rises else -values


def headline_of(card: Scorecard) -> tuple[Shown, Shown]:
    """Return the measure of performance and the fairness metric."""
    performance, fairness = card.rule.headline
    return Shown(performance), Shown(fairness)


def mark_of(row: Mapping[str, Any]) -> str:
    return next((f" {meaning[0]}" for column, meaning in MARKS.items() if row[column]), "")


def column_style(key: str, user_metrics: Collection[str]) -> tuple[str, tuple[str, int], int]:
    """Return a summary column's heading, the last arguments of `number`, and the sign of a better value."""
    if key in SHOWN:
        return Shown(key).heading, Shown(key).form(), 1 if Shown(key).rises else -1
    if key in user_metrics:  # its scale is not known
        return f"{key} ↓", ("#.3g", 1), -1
    return OTHER_COLUMNS.get(key, (key.replace("_", " "), ("#.3g", 1), 0))


def reference_of(card: Scorecard, model: str | None = None) -> str:
    """Name the card's reference, or another model, for a sentence."""
    if (model := model or card.reference) != "standard":
        return model
    return "your model" if card.of_scores else "the standard model"

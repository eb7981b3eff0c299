"""Figures and labels as text."""

import math
import re


def number(value: float | None, form: str = ".1f", scale: float = 100) -> str:
    """By default, a fraction in percent."""
    if value is None or math.isnan(value):
        return "n/a"
    return format(0.0 if scale == 100 and abs(value) < 1e-12 else scale * value, form)  # rounding has no sign


def share(value: float) -> str:
    """For a sentence."""
    return "undefined" if math.isnan(value) else f"{number(value)}%"


def percent(mean: float | None, std: float = math.nan) -> str:
    return number(mean) + ("" if math.isnan(std) else f" ± {number(std)}")


def span(low: float | None, high: float | None, form: str = ".1f", scale: float = 100) -> str:
    """An interval, or nothing if it is undefined."""
    ends = [number(end, form, scale) for end in (low, high)]
    return "" if "n/a" in ends else " to ".join(ends)


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def one_line(text: object, most: int | None = None) -> str:
    """Without the control characters that would break a table or steer a terminal, and cut to length."""
    line = re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", str(text))
    return line if most is None or len(line) <= most else f"{line[: most // 2]}…{line[1 - most // 2 :]}"

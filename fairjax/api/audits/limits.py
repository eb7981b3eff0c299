"""Limits on an audit's figures, for a check in CI."""

from collections.abc import Mapping
from typing import Any

from fairjax.metrics.figures import FIGURES
from fairjax.metrics.operating import SLACK, parse_share
from fairjax.metrics.resampling import IDENTITY_AUCS
from fairjax.system.errors import InputError, unknown

NAMES = (*FIGURES, *IDENTITY_AUCS)


def parse_limits(given: Any) -> list[tuple[str, float]]:
    """From `gap=0.05`, a list of such texts, or a mapping."""
    if isinstance(given, Mapping):
        given = [f"{name}={value}" for name, value in given.items()]
    limits = []
    for text in () if given is None else given if isinstance(given, list | tuple) else [given]:
        name, equals, number = (part.strip() for part in str(text).partition("="))
        if not equals:
            raise InputError(f"--limit takes FIGURE=FRACTION, as in --limit gap=0.05, not {text!r}.")
        if (key := name.lower().replace("-", "_")) not in NAMES:
            raise unknown("figure for --limit", name, NAMES)
        limits.append((key, parse_share(number, f"--limit {text}")))
    return limits


def check_measured(limits: list[tuple[str, float]], flags: Mapping[str, Any]) -> None:
    """Refuse a limit on a figure that these arguments do not give."""
    for name, _ in limits:
        needs = {
            "--positive": name == "eo_gap",
            "--identity": name in (*IDENTITY_AUCS, "worst_identity_recall"),
            "--score": name in IDENTITY_AUCS or FIGURES[name].needs_scores,
        }
        if lacking := [flag for flag, needed in needs.items() if needed and flags[flag] is None]:
            raise InputError(f"A limit on {name} needs {' and '.join(lacking)}.")


def judge(limits: list[tuple[str, float]], found: Mapping[str, Any]) -> list[dict[str, Any]]:
    """A limit is the worst value allowed. One on an identity's AUC holds for each identity."""
    checks = []
    for name, limit in limits:
        is_floor = name in IDENTITY_AUCS or FIGURES[name].higher_is_better
        for own in found["identities"] if name in IDENTITY_AUCS else [found]:
            value = own.get(name)
            met = None if value is None else (limit - value if is_floor else value - limit) <= SLACK
            checks.append(
                {"figure": name, "identity": own.get("name"), "bound": "at least" if is_floor else "at most"}
                | {"limit": limit, "value": value, "low": own.get(f"{name}_low")}
                | {"high": own.get(f"{name}_high"), "met": met}
            )
    return checks

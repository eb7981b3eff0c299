"""The seeds of a comparison, and whether it has a sensible number of runs."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from fairjax.catalog.plan import Planned
from fairjax.system.errors import InputError

MOST_RUNS = 20_000


def check_size(rows: Sequence[Planned], search: int | None, seeds: int, folds: int) -> None:
    if search is not None:
        _check_count("--search", search)
    runs = sum(search or math.prod(map(len, row.grid.values())) for row in rows) * seeds * folds
    if runs > MOST_RUNS:
        raise InputError(
            f"That is {runs:,} runs, and the limit is {MOST_RUNS:,}. Use fewer values, seeds or folds, "
            "or draw from the grid with --search."
        )


def seeds_of(seeds: int | Iterable[int]) -> list[int]:
    """A count stands for the seeds 0, 1, ..."""
    if not isinstance(seeds, Iterable):
        _check_count("--seeds", seeds)
        if seeds > MOST_RUNS:
            raise InputError(
                f"--seeds {seeds} asks for that many runs per setting, and the limit is {MOST_RUNS:,}."
            )
        return list(range(seeds))
    listed = list(seeds)
    if not listed or not all(isinstance(seed, int | np.integer) and 0 <= seed < 2**31 for seed in listed):
        raise InputError(
            f"--seeds is a count, or a list of whole numbers from 0 to {2**31 - 1:,}, not {listed}."
        )
    if len(set(listed)) < len(listed):
        raise InputError(f"--seeds has a seed twice, which would count one run as two: {listed}.")
    return list(map(int, listed))


def _check_count(name: str, count: Any) -> None:
    if not isinstance(count, int | np.integer) or count < 1:
        raise InputError(f"{name} must be a whole number of at least 1, not {count!r}.")

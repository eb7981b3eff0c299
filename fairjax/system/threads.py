"""NumPy's work on several cores."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

# With fewer, NumPy's calls are too short for another thread to get a turn.
MANY_ROWS = 20_000

Result = TypeVar("Result")


def side_by_side(function: Callable[[Any], Result], items: Iterable[Any], rows: int) -> list[Result]:
    """The results in order. `rows` is the length of the arrays that each call works on."""
    if rows < MANY_ROWS:
        return list(map(function, items))
    with ThreadPoolExecutor(os.cpu_count()) as threads:
        return list(threads.map(function, items))

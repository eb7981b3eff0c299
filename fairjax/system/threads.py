"""Running NumPy calls on several cores, or on one."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

# With fewer rows, NumPy's calls are too short for another thread to get a turn.
MANY_ROWS = 20_000

Result = TypeVar("Result")


_controller = cache(ThreadpoolController)


def one_blas_thread() -> Any:
    """Return a context for many small products, between which BLAS's threads would spin and wait."""
    return _controller().limit(limits=1, user_api="blas")


def side_by_side(function: Callable[[Any], Result], items: Iterable[Any], rows: int) -> list[Result]:
    """Map `function` over `items` in order, in threads if each call works on enough `rows`."""
    if rows < MANY_ROWS:
        return list(map(function, items))
    with ThreadPoolExecutor(os.cpu_count()) as threads:
        return list(threads.map(function, items))

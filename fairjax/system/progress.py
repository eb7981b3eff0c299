"""Progress bars on stderr, and timing by activity."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import timedelta

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

SECONDS_BETWEEN_LOG_LINES = 30
# Before this share of the work, the time spent is mostly compiling, and says little of the time left.
EARLIEST_ESTIMATE = 0.01

_shown = ContextVar("shown", default=True)


@contextmanager
def showing(shown: bool) -> Iterator[None]:
    token = _shown.set(shown)
    try:
        yield
    finally:
        _shown.reset(token)


def _console() -> Console:
    return Console(stderr=True, quiet=not _shown.get(), markup=False, highlight=False, emoji=False)


def say(message: str) -> None:
    _console().print(message, soft_wrap=True)


@contextmanager
def bar(
    title: str, total: float, shown: bool = True, preparing: Callable[[], float] = lambda: 0.0
) -> Iterator[Callable[[float], None]]:
    """Yield a function that takes the amount of work just done.

    `preparing` returns the seconds spent so far on setup, which the estimate of time left ignores.
    """
    if not shown:
        yield lambda _: None
        return
    console = _console()
    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
        TimeElapsedColumn(),
        TextColumn("{task.fields[left]}"),
    )
    logged = time.monotonic()
    started, done = logged - preparing(), 0.0
    if not console.is_terminal:
        console.print(title)
    with Progress(*columns, console=console, disable=console.quiet or not console.is_terminal) as display:
        task = display.add_task(title, total=total, left="")

        def advance(amount: float) -> None:
            nonlocal done, logged
            done, now = done + amount, time.monotonic()
            left = "estimating"
            if done > EARLIEST_ESTIMATE * total:
                pace = max(now - preparing() - started, 0) / done
                left = f"{timedelta(seconds=round(pace * max(total - done, 0)))} left"
            display.update(task, completed=done, left=left)
            if not console.is_terminal and now - logged > SECONDS_BETWEEN_LOG_LINES:
                logged = now
                say(f"  {done / total:.0%}, {left}")

        yield advance
        display.update(task, completed=total, left="")


class Clock:
    """The seconds spent on each activity. A nested activity counts towards the outermost one."""

    def __init__(self) -> None:
        self.seconds: dict[str, float] = {}
        self._depth = 0

    @contextmanager
    def timing(self, activity: str) -> Iterator[None]:
        started = time.perf_counter()
        self._depth += 1
        try:
            yield
        finally:  # a sweep goes on after running out of memory
            self._depth -= 1
            if self._depth == 0:
                self.seconds[activity] = self.seconds.get(activity, 0.0) + time.perf_counter() - started

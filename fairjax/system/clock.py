"""Where the time goes."""

import time
from collections.abc import Iterator
from contextlib import contextmanager


class Clock:
    """Seconds spent, by activity. Within one activity, others are not told apart."""

    def __init__(self) -> None:
        self.seconds: dict[str, float] = {}
        self._depth = 0

    @contextmanager
    def timing(self, activity: str) -> Iterator[None]:
        started = time.perf_counter()
        self._depth += 1
        yield
        self._depth -= 1
        if self._depth == 0:
            self.seconds[activity] = self.seconds.get(activity, 0.0) + time.perf_counter() - started

"""What every reader takes and gives: the caller's options, and a table as a series of pieces."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from fairjax.intake.names import column_key
from fairjax.system.errors import InputError

PIECE_BYTES = 32 * 2**20
PIECE_ROWS = 20_000

Pieces = Callable[[], Iterator[pd.DataFrame]]
"""Each call reads the table from its start, and gives at least one piece."""


@dataclass(frozen=True)
class Options:
    wanted: Sequence[str] = ()
    """The columns that the caller will ask for. They help to find the header and the sheet."""
    encoding: str | None = None
    delimiter: str | None = None
    only_wanted: bool = False

    def kept(self, names: Iterable[str]) -> list[bool]:
        """Shards may bring their own column `split`, which no caller names."""
        keys = {"split", *map(column_key, self.wanted)}
        return [not self.only_wanted or column_key(name) in keys for name in names]


def batches(rows: Iterable[tuple[Any, int]]) -> Iterator[list[Any]]:
    """Group rows, each of which comes with its rough size in bytes."""
    batch, total = list[Any](), 0
    for row, size in rows:
        if total >= PIECE_BYTES or len(batch) == PIECE_ROWS:
            yield batch
            batch, total = [], 0
        batch.append(row)
        total += size
    yield batch


def check_limit(count: int, limit: int, what: str, name: str) -> None:
    if count > limit:
        raise InputError(f"{name} has over {limit:,} {what}, which is the limit.")

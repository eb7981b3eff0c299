"""Which reader opens which file."""

from pathlib import Path
from types import ModuleType

from fairjax.store import format_1, format_2, format_3
from fairjax.store.format_1 import Json
from fairjax.system.errors import InputError

READERS = {1: format_1, 2: format_2, 3: format_3}
FORMAT = max(READERS)


def reader_for(path: Path, facts: Json, unmarked: int | None = None) -> ModuleType:
    """`unmarked` is the format of such a file if it names none: format 1 did not mark runs and plans."""
    found = facts.get("format", unmarked)
    if not isinstance(found, int) or found < 1:
        raise InputError(f"{path} is damaged: it has no format version.")
    if found > FORMAT:
        raise InputError(
            f"{path} has format {found}, and this fairjax reads up to format {FORMAT}. Upgrade fairjax."
        )
    return READERS[found]

"""The one error that stands for a user's mistake, and helpers for wording it."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from difflib import get_close_matches


class InputError(ValueError):
    """A mistake in the data, the settings or the paths. The message names the cause."""


def listing(items: Iterable[object], most: int = 8) -> str:
    """Join the first few items, and count the rest."""
    names = [str(item) for item in items]
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest


def shared_first(notes: Mapping[str, Sequence[str]]) -> list[str]:
    """Join the notes of several tasks. Each stands once, after the names of its tasks unless it is all."""
    owners = {
        note: [name for name in notes if note in notes[name]] for some in notes.values() for note in some
    }
    shared = [note for note, names in owners.items() if len(names) == len(notes)]
    return shared + [f"{listing(names)}: {note}" for note, names in owners.items() if note not in shared]


def unknown(kind: str, name: object, known: Iterable[object]) -> InputError:
    """Return the error for an unknown name, with the nearest known name as a hint."""
    choices = [str(choice) for choice in known]
    nearest = get_close_matches(str(name), choices, n=1)
    hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
    return InputError(f"Unknown {kind} {name!r}.{hint} Choose from: {listing(choices, 40)}.")


@contextmanager
def about(kind: str, name: str | None) -> Iterator[None]:
    """Name the label or the data set in an error, if it is one of several."""
    try:
        yield
    except InputError as error:
        if name is None:
            raise
        raise InputError(f"For the {kind} {name!r}: {error}") from error


@contextmanager
def blaming(culprit: str) -> Iterator[None]:
    """Name the user's part in an error that its code raised. The traceback stays, as the cause."""
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:
        cause = (str(error).strip().splitlines() or [""])[0][:300]
        raise InputError(f"{culprit} failed with {type(error).__name__}: {cause}") from error

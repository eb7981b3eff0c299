"""Flags that were given twice. The later one wins, as is usual, but not in silence."""

from collections.abc import Collection, Sequence


def overridden(words: Sequence[str], single: Collection[str]) -> list[str]:
    """A note on each value that a later one replaced. `single` are the flags that take one value."""
    seen: dict[tuple[str, str], str] = {}
    notes = []
    for word, following in zip(words, [*words[1:], ""], strict=True):
        flag, equals, value = word.partition("=")
        if flag in single or flag == "--set":
            value = value if equals else following
            key = flag, value.partition("=")[0] if flag == "--set" else ""
            if seen.get(key, value) != value:
                notes.append(f"Note: {flag} {value} took the place of {flag} {seen[key]}.")
            seen[key] = value
    return notes

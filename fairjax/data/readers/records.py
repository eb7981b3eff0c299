"""Reading JSON with `json`, because pandas rounds long ids and pyarrow refuses mixed types."""

import json
import re
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain, compress, islice
from typing import Any

import pandas as pd

from fairjax.data.readers.content import File, Pieces, batches
from fairjax.intake.cells import whole_characters
from fairjax.intake.names import with_file_columns
from fairjax.system.errors import InputError

IN_LINES = re.compile(r"\s*\{.*\}[ \t]*[\r\n]")
HALF_CHARACTER = re.compile(r"\\u[dD][89a-fA-F]")
MOST_KEYS, MOST_LEVELS, LEVELS = 10_000, 100, "levels of nested lists and objects"


def read_json(file: File) -> Pieces:
    """Read one object per line, one array of objects, or one object of columns as pandas writes it."""
    name, values = str(file.path), partial(_values, file)
    match [value for value, _ in islice(values(), 2)]:
        case []:
            raise InputError(f"{name} is empty.")
        case [list() as rows] | [{"schema": _, "data": list() as rows}]:
            values = partial(zip, rows, [0] * len(rows))
        case [{"columns": list() as names, "data": list() as rows}]:
            return [pd.DataFrame(rows, columns=names, dtype=object)].__iter__
        case [dict() as one] if ".jsonl" not in name and set(map(type, one.values())) in ({dict}, {list}):
            file.check_limit(len(one), MOST_KEYS, "different keys")
            table = pd.DataFrame(one, dtype=object)
            return [table.reset_index(drop=table.index.astype(str).str.isdigit().all())].__iter__

    def records() -> Iterator[tuple[dict[str, Any], int]]:
        for number, (record, size) in enumerate(values(), 1):
            if not isinstance(record, dict):
                raise InputError(f"Row {number:,} of {name} is not a JSON object. Write one on each line.")
            yield record, size + 8 * len(keys)

    keys: dict[str, Any] = {}
    if not file.only_wanted:
        for record, _ in records():  # a key may first appear in the last row
            keys |= record
            file.check_limit(len(keys), MOST_KEYS, "different keys")

    def pieces() -> Iterator[pd.DataFrame]:
        for batch in batches(records()):
            found = list(keys or dict.fromkeys(chain.from_iterable(batch)))
            table = pd.DataFrame(batch, columns=list(compress(found, file.kept(found))), dtype=object)
            yield with_file_columns(table, found)

    return pieces


def _values(file: File) -> Iterator[tuple[Any, int]]:
    """Yield each line's value and length, or else those of the one value that the file holds."""
    name, in_lines = file.path, IN_LINES.match(next(filter(str.strip, file.lines()), ""))
    for number, text in enumerate(map(str.rstrip, file.lines() if in_lines else ["".join(file.lines())])):
        if not text:
            continue
        try:
            value = json.loads(text)
            if text.count("[") + text.count("{") > MOST_LEVELS:
                file.check_limit(_levels([value]), MOST_LEVELS, LEVELS)
        except json.JSONDecodeError as error:
            raise InputError(f"Line {number + error.lineno:,} of {name} is not JSON ({error.msg}).") from None
        except RecursionError:
            file.check_limit(MOST_LEVELS + 1, MOST_LEVELS, LEVELS)
        if HALF_CHARACTER.search(text):
            value = json.loads(whole_characters(json.dumps(value, ensure_ascii=False)))
        yield value, len(text)


def _levels(values: Iterable[Any]) -> int:
    inner = [one.values() if type(one) is dict else one for one in values if type(one) in (dict, list)]
    return 1 + _levels(chain.from_iterable(inner)) if inner else 0

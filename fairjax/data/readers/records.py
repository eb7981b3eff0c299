"""JSON. pandas' reader rounds long ids where a row lacks one, so pandas only lays out what `json` read."""

import json
import re

import pandas as pd

from fairjax.intake.cells import whole_characters
from fairjax.system.errors import InputError

IN_LINES = re.compile(r"\s*\{[^\r\n]*\}[ \t]*[\r\n]")


def read_json(text: str, name: str) -> pd.DataFrame:
    """One object a line, one array of objects, or one object of columns as pandas writes it."""
    in_lines = IN_LINES.match(text)
    values = []
    for number, piece in enumerate(re.split(r"\r\n|\r|\n", text) if in_lines else [text]):
        try:
            values += [json.loads(piece)] if piece.strip() else []
        except json.JSONDecodeError as error:
            line = number + error.lineno
            raise InputError(f"Line {line:,} of {name} is not JSON ({error.msg}).") from None
    if re.search(r"\\u[dD][89a-fA-F]", text):
        values = json.loads(whole_characters(json.dumps(values, ensure_ascii=False)))
    match values:
        case [list() as records] | [{"schema": _, "data": list() as records}]:
            values = records
        case [{"columns": list() as names, "data": list() as rows}]:
            return pd.DataFrame(rows, columns=names, dtype=object)
        case [dict() as one] if ".jsonl" not in name and set(map(type, one.values())) in ({dict}, {list}):
            table = pd.DataFrame(one, dtype=object)
            return table.reset_index(drop=table.index.astype(str).str.isdigit().all())
    if not values:
        raise InputError(f"{name} is empty.")
    if strange := [number for number, record in enumerate(values, 1) if not isinstance(record, dict)]:
        raise InputError(f"Row {strange[0]:,} of {name} is not a JSON object. Write one on each line.")
    return pd.DataFrame(values, dtype=object)

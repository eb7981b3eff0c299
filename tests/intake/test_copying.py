"""`predict` copies the input's columns, and changes none of their values."""

import datetime
import decimal
import gzip
import json

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from fairjax import InputError
from fairjax.data.tables import read_table, write_table
from tests.helpers import run_cli
from tests.intake.rows import TABLE

LONG = 2**62 + 1
MOMENT = datetime.datetime(2031, 5, 6, 7, 8, 9, 123456)
FROM_JSON = {
    "id": [LONG, None, 3],
    "ratio": [0.1 + 0.2, 1e-320, None],
    "tags": [["é", "it's"], [], None],
    "ids": [[LONG, None], [1], []],
    "meta": [{"n": LONG}, {"n": None}, None],
    "seen": [True, None, False],
}
TYPED = FROM_JSON | {
    "when": [MOMENT, None, MOMENT],
    "there": [MOMENT.replace(tzinfo=datetime.UTC)] * 3,
    "day": [MOMENT.date(), None, None],
    "price": [decimal.Decimal("0.10"), decimal.Decimal("12345678901234567890.25"), None],
    "raw": [b"\xff\x00", None, b"a"],
}
AS_TEXT = {
    "when": ["2031-05-06T07:08:09.123456", None, "2031-05-06T07:08:09.123456"],
    "there": ["2031-05-06T07:08:09.123456+00:00"] * 3,
    "day": ["2031-05-06", None, None],
    "price": ["0.10", "12345678901234567890.25", None],
    "raw": ["/wA=", None, "YQ=="],
}


def lines(path):
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]


def as_json_lines(columns, path):
    rows = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    path.write_text("\n".join(json.dumps({k: v for k, v in row.items() if v is not None}) for row in rows))
    return path


@pytest.mark.parametrize("out", ["p.parquet", "p.jsonl", "p.csv"])
@pytest.mark.parametrize("source", ["t.parquet", "t.jsonl"])
def test_every_value_comes_through(source, out, by_columns, tmp_path):
    own, rows = TYPED if source == "t.parquet" else FROM_JSON, TABLE[:3].to_dict("list")
    if source == "t.parquet":
        pq.write_table(pa.table(rows | own), tmp_path / source)
    else:
        as_json_lines(rows | own, tmp_path / source)
    done = run_cli("predict", by_columns, tmp_path / source, "--out", tmp_path / out)
    assert done.status == 0, done.err

    if out == "p.parquet":
        assert pq.read_table(tmp_path / out, columns=list(own)).to_pydict() == own
        assert pd.read_parquet(tmp_path / out)["id"][0] == LONG
    elif out == "p.jsonl":
        found = {name: [row[name] for row in lines(tmp_path / out)] for name in own}
        assert found == {name: AS_TEXT.get(name, values) for name, values in own.items()}
    else:
        cells = pd.read_csv(tmp_path / out, dtype=str, na_filter=False)
        for name, values in FROM_JSON.items():
            assert [json.loads(cell.lower() or "null") for cell in cells[name]] == values
        assert "when" not in own or cells["when"][0] == str(MOMENT)


def test_what_parquet_has_no_type_for_becomes_json(tmp_path):
    odd = {"huge": [10**30, 1], "mixed": [True, 2.5], "empty": [{}, {}], "ragged": [[1, "a"], 2]}
    odd |= {"rounded": [LONG, 0.5], "inner": [[LONG, 0.5], []]}
    write_table(read_table(as_json_lines(odd, tmp_path / "t.jsonl")), tmp_path / "p.parquet")
    found = pq.read_table(tmp_path / "p.parquet").to_pydict()
    assert json.dumps({name: list(map(json.loads, cells)) for name, cells in found.items()}) == json.dumps(
        odd
    )


def test_arrow_backed_columns_keep_their_values_and_run_no_formula(tmp_path):
    columns = {"note": pa.array(["=1+1", "plain"], pa.large_string()), "ids": [[LONG, None], []]}
    pa.table(columns).to_pandas(types_mapper=pd.ArrowDtype).to_parquet(tmp_path / "t.parquet")
    write_table(read_table(tmp_path / "t.parquet"), tmp_path / "p.csv")
    written = pd.read_csv(tmp_path / "p.csv").to_dict("list")
    assert written == {"note": ["'=1+1", "plain"], "ids": [f"[{LONG}, null]", "[]"]}


def test_json_lines_may_be_packed_and_need_distinct_names(tmp_path):
    write_table(pd.DataFrame({"x": [float("inf")]}), tmp_path / "p.jsonl.gz")
    assert json.loads(gzip.decompress((tmp_path / "p.jsonl.gz").read_bytes())) == {"x": "inf"}
    with pytest.raises(InputError, match="Two columns are called 'x'"):
        write_table(pd.DataFrame([[1, 2]], columns=["x", "x"]), tmp_path / "p.jsonl")

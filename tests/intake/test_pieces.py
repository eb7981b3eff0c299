"""`predict` writes the same table however the input is cut into pieces, and harms no other file."""

import datetime
import json
import os
import shutil
import signal
import subprocess
import sys
from unittest import mock

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fairjax
from fairjax import InputError
from fairjax.api.predicting import predict_file
from fairjax.data.readers import content
from fairjax.system import files
from tests.helpers import run_cli
from tests.intake.rows import TABLE

NEEDED = {"b": "1", "fee": "1", "ward": "5", "site": "8", "shift": "8"}
OUTPUTS = st.sampled_from(["csv", "jsonl", "parquet"])
SEEDED = settings(max_examples=60, derandomize=True, deadline=None, database=None)


@pytest.fixture(scope="module")
def model(by_columns):
    return fairjax.load_model(by_columns)


def predicted(model, source, ending, rows):
    """The written table, or the message of a refusal."""
    out = source.with_name(f"out.{ending}")
    with mock.patch.object(content, "PIECE_ROWS", rows):
        try:
            predict_file(model, str(source), None, out, False, None, None)
        except InputError as error:
            return str(error)
    if ending == "parquet":
        table = pq.read_table(out)
        return pd.DataFrame(table.to_pylist(), dtype=object).assign(types=str(table.schema.types))
    if ending == "csv":
        return pd.read_csv(out, dtype=str, na_filter=False).assign(returns=out.read_bytes().count(b"\r"))
    return pd.DataFrame(list(map(json.loads, out.read_bytes().splitlines())), dtype=object)


def assert_same_in_pieces(model, source, ending, rows):
    whole, cut = (predicted(model, source, ending, size) for size in (10**6, rows))
    assert type(whole) is type(cut), (whole, cut)
    if isinstance(whole, pd.DataFrame):
        numbers = list(whole.filter(like="probability_"))
        np.testing.assert_allclose(cut[numbers].astype(float), whole[numbers].astype(float), atol=1e-5)
        assert repr(cut.drop(columns=numbers).to_dict("list")) == repr(
            whole.drop(columns=numbers).to_dict("list")
        )
    return cut


NUMBERS = st.sampled_from(["2", "2.000", "0,5", "1.234,5", "1,234"])
NOTES = st.sampled_from(
    ["x", "", '"quoted"', '"two\nlines"', '"a\rb"', "=1", "c:\\d", '"a\\"b"', '"Hi" he said']
)


@SEEDED
@given(
    rows=st.lists(st.tuples(NUMBERS, NOTES, st.sampled_from(["z", ""])), min_size=2, max_size=5),
    blanks=st.integers(0, 3),
    separator=st.sampled_from(";\t"),
    row_names=st.booleans(),
    ending=OUTPUTS,
    size=st.integers(1, 3),
)
def test_any_delimited_file(model, tmp_path_factory, rows, blanks, separator, row_names, ending, size):
    header = ["a", *NEEDED, "note"]
    lines = [[f'"{name}"' for name in (*header, "more")] if row_names else [*header, ""]]
    for number, row in enumerate(rows):
        cells = [row[0], *NEEDED.values(), *row[1:]]
        lines.append([f'"{number}"', *cells] if row_names else cells)
    lines[2:2] = [[""] * len(lines[1])] * blanks
    source = tmp_path_factory.mktemp("delimited") / "in.txt"
    source.write_text("".join(separator.join(line) + "\n" for line in lines), newline="")
    assert_same_in_pieces(model, source, ending, size)


VALUES = st.recursive(
    st.sampled_from([None, True, 1, 2**62, 10**30, 0.5, "a", "=b\r"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from("pq"), inner, max_size=2),
    max_leaves=3,
)


@SEEDED
@given(
    rows=st.lists(st.dictionaries(st.sampled_from(["meta", "prediction"]), VALUES), min_size=2, max_size=4),
    ending=OUTPUTS,
    size=st.integers(1, 2),
)
def test_any_json_lines(model, tmp_path_factory, rows, ending, size):
    source = tmp_path_factory.mktemp("lines") / "in.jsonl"
    source.write_text("".join(json.dumps({"a": 1} | NEEDED | row) + "\n" for row in rows))
    found = assert_same_in_pieces(model, source, ending, size)
    assert len(found) == len(rows)
    if ending == "jsonl":
        for row, written in zip(rows, found.to_dict("records"), strict=True):
            assert all(written[key] == row[key] for key in row)


@pytest.mark.parametrize("ending", ["csv", "jsonl", "parquet"])
def test_a_parquet_file_whose_columns_start_empty(model, ending, tmp_path):
    midnight = datetime.datetime(2031, 5, 6)
    late = {
        "day": [None, None, midnight.date()],
        "seen": [True, False, None],
        "when": [midnight, None, midnight.replace(hour=7)],
        "took": [datetime.timedelta(1), None, datetime.timedelta(1, 5)],
        "raw": [None, None, b"\xff"],
    }
    table = pd.DataFrame({"a": 1.0} | NEEDED | late, pd.RangeIndex(10, 16, 2, name="id"))
    table.to_parquet(tmp_path / "in.parquet")
    found = assert_same_in_pieces(model, tmp_path / "in.parquet", ending, 1)
    assert list(map(int, found["id"])) == [10, 12, 14] and str(found["day"][2]) == "2031-05-06"


def test_the_whole_column_settles_the_decimal_mark(model, tmp_path):
    table = pd.DataFrame({"a": ["0,5", "0,5", "1.000"]} | NEEDED)
    table.to_csv(tmp_path / "in.csv", sep=";", index=False)
    found = predicted(model, tmp_path / "in.csv", "jsonl", 2).filter(like="probability_").astype(float)
    np.testing.assert_allclose(found, model.predict_proba(table.assign(a=[0.5, 0.5, 1000])), atol=1e-5)


def test_late_keys_keep_their_values(model, tmp_path):
    rows = [{"meta": {"p": 1}}, {"meta": {"p": 0.5, "q": "late"}, "prediction": "mine"}]
    (tmp_path / "in.jsonl").write_text("".join(json.dumps({"a": 1} | NEEDED | row) + "\n" for row in rows))
    found = predicted(model, tmp_path / "in.jsonl", "parquet", 1)
    assert found["meta"].tolist() == [{"p": 1, "q": None}, {"p": 0.5, "q": "late"}]
    assert found["prediction"].tolist() == [None, "mine"] and "fairjax_prediction" in found


def test_a_record_with_a_key_for_each_row_is_written_as_json(model, tmp_path):
    rows = [
        {"a": 1, "meta": {f"key{n}": n for n in range(start, start + 600)}} | NEEDED for start in (0, 600)
    ]
    (tmp_path / "in.jsonl").write_text("\n".join(map(json.dumps, rows)))
    found = predicted(model, tmp_path / "in.jsonl", "parquet", 1)
    assert list(map(json.loads, found["meta"])) == [row["meta"] for row in rows]


def test_the_output_replaces_nothing_that_is_read(by_columns, tmp_path):
    folder, source = shutil.copytree(by_columns, tmp_path / "model"), tmp_path / "in.csv"
    TABLE[:3].to_csv(source)
    (tmp_path / "link.csv").symlink_to(source)
    for out in (
        tmp_path / "new/../in.csv",
        tmp_path / "link.csv",
        folder / "README.md",
        folder / "weights/arrays.npz",
    ):
        before = out.resolve().read_bytes()
        assert "would overwrite the input" in run_cli("predict", folder, source, "--out", out).err
        assert out.resolve().read_bytes() == before
    for _ in range(2):
        assert run_cli("predict", folder, source, "--out", folder / "mine.csv").status == 0


@pytest.mark.parametrize("mode", [0o600, 0o640])
def test_a_replaced_file_keeps_its_mode_and_is_private_meanwhile(mode, tmp_path):
    (path := tmp_path / "out.csv").touch()
    path.chmod(mode)
    with files.atomic(path) as scratch:
        scratch.write_text("rows")
        assert scratch.stat().st_mode & 0o777 == 0o600
    assert path.stat().st_mode & 0o777 == mode and path.read_text() == "rows"


WRITER = """
import pathlib, sys
from fairjax.system.files import atomic
with atomic(pathlib.Path(sys.argv[1])) as scratch:
    scratch.write_text("rows")
    print(scratch.name, flush=True)
    sys.stdin.read()
"""


def test_the_next_write_removes_what_a_killed_one_left(tmp_path):
    def writer(name):
        command = [sys.executable, "-c", WRITER, tmp_path / name]
        return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)

    with writer("killed.csv") as killed, writer("alive.csv") as alive:
        left, in_use = (tmp_path / one.stdout.readline().strip() for one in (killed, alive))
        killed.kill()
        killed.wait()
        old, recent = tmp_path / ".partial-0123abcd-old.csv", tmp_path / ".partial-0123abcd-another-host.csv"
        old.touch(), recent.touch(), os.utime(old, (0, 0))
        assert left.exists()
        files.write_json(tmp_path / "next.json", {})
        assert set(tmp_path.glob(".partial-*")) == {in_use, recent}


def test_a_terminated_predict_leaves_nothing(by_columns, tmp_path, monkeypatch):
    TABLE[:3].to_csv(source := tmp_path / "in.csv")
    monkeypatch.setattr(fairjax.Model, "predict_proba", lambda *_, **__: signal.raise_signal(signal.SIGTERM))
    assert run_cli("predict", by_columns, source, "--out", tmp_path / "out.csv").status == 143
    assert list(tmp_path.iterdir()) == [source]

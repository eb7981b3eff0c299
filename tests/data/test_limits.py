"""Small files that would take memory without bound."""

import gzip
import json
import zipfile

import pandas as pd
import pytest

import fairjax
from fairjax import InputError
from fairjax.data.readers import content
from fairjax.data.tables import read_table
from fairjax.intake import matrices as memory
from tests import forms
from tests.helpers import reviews

TABLE = reviews(60)


@pytest.mark.parametrize("form", [*forms.CONTAINERS, "index.parquet", "plain.feather", "array.json"])
def test_only_the_wanted_columns_are_read_but_a_slip_shows_them_all(form, tmp_path):
    path = forms.save(TABLE, tmp_path, form)
    table = read_table(path, ["TEXT", ["gender"]], only_wanted=True)
    assert table.to_dict("list") == TABLE[["text", "gender"]].to_dict("list")
    with pytest.raises(InputError, match="Did you mean 'label'"):
        fairjax.load(path, label="lable", group="gender", columns="a")
    with pytest.raises(InputError, match=r"The columns are .*gender"):
        fairjax.load(path, columns="a")


def test_a_key_of_its_own_in_each_row_is_not_read_or_else_refused(tmp_path):
    rows = ({"y": n % 2, "guess": n % 3 % 2, "g": n % 5, f"key{n}": 1} for n in range(12_000))
    (path := tmp_path / "keys.jsonl").write_text("\n".join(map(json.dumps, rows)))
    assert fairjax.audit(path, label="y", prediction="guess", group="g")["accuracy"] == 0.5
    with pytest.raises(InputError, match="over 10,000 different keys"):
        read_table(path)


def nested(levels):
    return '{"text": "a", "tree": ' + "[" * (levels - 1) + "]" * (levels - 1) + "}\n"


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: nested(101), "over 100 levels"),
        (lambda: nested(100_000), "over 100 levels"),
        (lambda: "a," * 100_000 + "a\n", "over 100,000 columns"),
        (lambda: "a,b\n" + "," * 20_000_001, "over 20,000,000 characters in a line"),
    ],
)
def test_a_file_past_a_limit_is_refused(make, words, tmp_path):
    (tmp_path / "t").write_text(make())
    with pytest.raises(InputError, match=words):
        read_table(tmp_path / "t")


def test_nesting_up_to_the_limit_is_read(tmp_path):
    (tmp_path / "t").write_text(nested(100) + json.dumps({"text": "[" * 500, "tree": [[1]] * 500}))
    assert read_table(tmp_path / "t")["text"].tolist() == ["a", "[" * 500]


@pytest.mark.parametrize("kind", ["gzip", "zip", "workbook", "arrow"])
def test_a_file_that_unpacks_too_far_is_refused(kind, tmp_path, monkeypatch):
    monkeypatch.setattr(content, "MOST_UNPACKED", 10**6)
    filler, path = b"1,2\n" * 10**6, tmp_path / "t"
    if kind in ("gzip", "arrow"):
        path.write_bytes(gzip.compress(filler if kind == "gzip" else b"ARROW1" + filler))
    else:
        path.write_bytes(forms.workbook(data=[["a"], [1]]) if kind == "workbook" else b"")
        with zipfile.ZipFile(path, "a", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr("filler", filler)
    with pytest.raises(InputError, match="unpacks to over 1 MB and over 100 times its size"):
        read_table(path)


def test_ordinary_rows_may_unpack_to_any_size(tmp_path, monkeypatch):
    monkeypatch.setattr(content, "MOST_UNPACKED", 100)
    assert len(read_table(forms.save(TABLE, tmp_path, "packed.csv.xz"))) == 60


def test_a_table_that_fills_the_memory_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(memory, "SMALL_BYTES", 0)
    monkeypatch.setattr("fairjax.system.hardware.free_host_bytes", lambda: 3 * 10**6)
    pd.DataFrame({"text": ["x" * 100] * 50_000}).to_parquet(tmp_path / "t.parquet")
    with pytest.raises(InputError, match="does not fit in memory: its first 20,000 rows"):
        read_table(tmp_path / "t.parquet")

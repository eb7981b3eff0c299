import gzip
import json
import os
import pickle
import threading

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fairjax
from fairjax import InputError
from fairjax.data.tables import read_table, write_table
from fairjax.intake.names import find_column
from fairjax.intake.numbers import parse_numbers
from tests import forms
from tests.helpers import reviews, run_cli

TABLE = reviews(12)
TABLE.loc[:3, "text"] = ['"Très bien", she said; 5 €', "two\nlines, a\ttab", "NA", "it’s naïve | 007"]


def read(tmp_path, content, wanted=(), name="t.csv"):
    (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return read_table(tmp_path / name, wanted)


@pytest.mark.parametrize("wanted", [(), ("text", "label")], ids=["unaided", "with names"])
@pytest.mark.parametrize("form", forms.FORMS)
def test_every_form_gives_the_clean_table(form, wanted, tmp_path):
    table = read_table(forms.save(TABLE, tmp_path, form), wanted)
    for name in ("text", "label", "gender"):
        assert find_column(table, name).tolist() == TABLE[name].tolist()
    np.testing.assert_array_equal(parse_numbers(find_column(table, "a")), TABLE["a"])


CELLS = st.text(st.sampled_from(list("ab1 ,;|\t\n\r\"'\\é字😀")), min_size=1, max_size=8)
# A line of nothing but separators is an empty row, as spreadsheets write them.
CELLS = CELLS.filter(lambda cell: cell.strip(" ,;|\t\n\r"))


@settings(max_examples=200, derandomize=True, deadline=None, database=None)
@given(
    rows=st.lists(st.tuples(CELLS, CELLS, CELLS), min_size=1, max_size=6),
    width=st.integers(1, 3),
    separator=st.sampled_from(",;\t|"),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
)
def test_any_cells_survive_any_separator(rows, width, separator, encoding, tmp_path_factory):
    table = pd.DataFrame(rows, columns=["x", "y", "z"]).iloc[:, :width]
    text = forms.delimited(table, sep=separator, lineterminator="\r\n")
    found = read(tmp_path_factory.getbasetemp(), text.encode(encoding), list(table))
    assert found.to_dict("list") == table.to_dict("list")


@pytest.mark.parametrize(
    ("encoding", "text"),
    [
        ("cp1252", "Café"),
        ("cp1252", "She said it wasn’t fair, and I don’t think it is. " * 30),
        ("cp1252", "Le film était très agréable, mais la fin m'a déçu à cause du rôle."),
        ("cp1252", "£5 in São Tomé – schön"),
        ("cp1252", "El niño está aquí, très naïve, größer. " * 40),
        ("cp1252", "It’s “fine” – really… " * 80),
        ("cp1251", "Очень хороший фильм"),
        ("cp932", "とても良い映画でした。俳優の演技が素晴らしく、また見たいと思います。"),
        ("gb18030", "这是一部非常好的电影"),
        ("cp1250", "Świetny film, bardzo się podobał. Książka też była dobra. " * 30),
        ("mac-roman", "Un café très agréable à côté de la fenêtre. " * 30),
    ],
    ids=lambda value: value[:6],
)
def test_a_code_page_is_recognised_and_announced(encoding, text, tmp_path, capsys):
    table = read(tmp_path, f'text,label\nplain,a\n"{text}",b\n'.encode(encoding))
    assert table["text"].tolist() == ["plain", text]
    assert "is not UTF-8" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("encoding", "text"),
    [("cp1252", "très à côté"), ("cp1252", "è così"), ("cp1250", "żona"), ("koi8-r", "да")],
)
def test_a_guess_at_a_few_bytes_is_announced_and_can_be_overruled(encoding, text, tmp_path, capsys):
    guessed = read(tmp_path, f"text,label\n{text},b\n".encode(encoding))["text"][0]
    said = capsys.readouterr().err
    assert "was read as" in said and guessed in said and "--encoding" in said
    assert read_table(tmp_path / "t.csv", encoding=encoding)["text"].tolist() == [text]
    assert not capsys.readouterr().err


def test_an_encoding_that_does_not_fit_is_refused(tmp_path):
    assert list(read(tmp_path, "text,label\nZoë,b\n".encode("utf-8-sig"))) == ["text", "label"]
    assert list(read_table(tmp_path / "t.csv", encoding="utf-8")) == ["text", "label"]
    for encoding, message in [("ascii", "Line 1 .* is not ascii"), ("latin-99", "Unknown encoding")]:
        with pytest.raises(InputError, match=message):
            read_table(tmp_path / "t.csv", encoding=encoding)
    (tmp_path / "t.csv").write_bytes("text\nété\n".encode() * 5000 + b"caf\xe9 noir\n")
    with pytest.raises(InputError, match=r"Line 10,001 .* is not utf-8 text. Name its --encoding"):
        read_table(tmp_path / "t.csv", encoding="utf-8")


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_accents_far_down_and_a_header_like_a_file_signature_are_read(encoding, tmp_path):
    content = "BMI,text\n" + "21,a plain line of text\n" * 20_000 + "23,It’s a naïve café owner\n"
    assert read(tmp_path, content.encode(encoding))["text"].iloc[-1] == "It’s a naïve café owner"


@pytest.mark.parametrize("separator", ",;\t")
@pytest.mark.parametrize("doubled", [False, True], ids=["as R writes", "as databases write"])
def test_backslashes_stay_where_they_also_escape_quotes(separator, doubled, tmp_path):
    texts = ['a 5" disk', "D:\\temp\\new", "¯\\_(ツ)_/¯", "\\\\host\\share", '$\\alpha$, "so" what']
    written = [text.replace("\\", "\\\\") if doubled else text for text in texts]
    lines = [f'"{text}"{separator}x\n' for text in (one.replace('"', '\\"') for one in written)]
    assert read(tmp_path, f"text{separator}label\n" + "".join(lines), ["text"])["text"].tolist() == texts


def test_a_cell_too_many_in_every_row_is_not_taken_for_row_names(tmp_path):
    with pytest.raises(InputError, match="has 4 cells, but the header has 3"):
        read(tmp_path, "id,label,score\n1,pos,0,5\n2,neg,0,25\n", ["label"])


def test_one_record_of_json_lines_is_a_row_though_it_holds_lists(tmp_path):
    assert read(tmp_path, '{"vector": [1, 2]}\n', name="t.jsonl")["vector"].tolist() == [[1, 2]]


def test_a_tsv_file_may_ignore_quoting(tmp_path):
    for texts in (['"Great', "plain", 'he said hi"'], ['"Great" film', 'a 5" disk']):
        table = read(tmp_path, "text\tlabel\n" + "".join(f"{text}\tpos\n" for text in texts))
        assert table["text"].tolist() == texts
        named = "text\tlabel\n" + "".join(f"{row}\t{text}\tpos\n" for row, text in enumerate(texts, 1))
        assert read(tmp_path, named, ["text"])["text"].tolist() == texts


def test_one_column_keeps_its_commas_and_its_empty_cells(tmp_path):
    assert read(tmp_path, 'text\na, b\n""\nc, d\n\n', ["text"])["text"].tolist() == ["a, b", "", "c, d"]


def test_names_find_the_header_below_a_full_row(tmp_path, capsys):
    table = read(tmp_path, "input,output\ntext,label\ngood,pos\n", ["text", "label"])
    assert table.to_dict("records") == [{"text": "good", "label": "pos"}]
    assert "header of" in capsys.readouterr().err


def test_a_delimiter_overrules_the_detected_one(tmp_path):
    assert list(read(tmp_path, "a,b~c\n1,2~3\n")) == ["a", "b~c"]
    assert read_table(tmp_path / "t.csv", delimiter="~").to_dict("records") == [{"a,b": "1,2", "c": "3"}]
    (tmp_path / "t.csv").write_text(forms.delimited(reviews(60), sep="^"))
    assert (
        len(fairjax.load(tmp_path / "t.csv", label="label", group="gender", columns="a", delimiter="^").y)
        == 60
    )
    (tmp_path / "t.csv").write_text(forms.delimited(reviews(60).assign(guess="pos"), sep="\t"))
    flags = ["--label", "label", "--prediction", "guess", "--group", "gender", "--json", "--delimiter"]
    for typed in ("tab", "\\t", "\t"):
        assert json.loads(run_cli("audit", tmp_path / "t.csv", *flags, typed).out)["rows"] == 60
    assert "takes one character" in run_cli("audit", tmp_path / "t.csv", *flags, "::").err


def test_a_pipe_is_read_once(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_bytes, args=[gzip.compress(forms.delimited(TABLE).encode())]).start()
    assert read_table(pipe)["text"].tolist() == TABLE["text"].tolist()


def test_a_sheet_that_is_passed_over_is_named(tmp_path, capsys):
    book = forms.workbook(train=forms.cells(TABLE[:4]), test=forms.cells(TABLE))
    assert len(read(tmp_path, book, ["text"], "t.xlsx")) == 4
    assert "and not 'test'" in capsys.readouterr().err


def test_json_keeps_long_ids_and_survives_half_an_emoji(tmp_path):
    table = read(tmp_path, '{"id": 9007199254740993, "text": "cut \\ud83d"}\n{"text": "a\u2028b"}\n')
    assert table["id"][0] == 9007199254740993
    assert table["text"].tolist() == ["cut \ufffd", "a\u2028b"]


REFUSED = {
    "is empty": "\n\n",
    "Row 2 .* has 3 cells, but the header has 2": "text,label\ngood,pos\nwell, fine,pos\nbad,neg\n",
    "Line 3 .* quote that is not closed": 'text,label\ngood,pos\n"bad,neg\nfine,pos\n',
    "Line 2 .* over 1,000,000 characters": f"text,label\n{'x' * 1_000_001},pos\n",
    "Line 2 .* is not JSON": '{"text": "a"}\n{"text": \n',
    "Row 2 .* not a JSON object": '{"text": "a"}\n[1]\n',
    "is a pickle": pickle.dumps(TABLE),
    "holds 2 files": forms.zipped(a="x", b="y"),
    "damaged or incomplete .EOFError": gzip.compress(b"text\n" * 99)[:-12],
    "damaged or incomplete .Arrow": TABLE.to_parquet()[:-20],
    "damaged or incomplete .BadZip": forms.workbook(data=[["text"]])[:-99],
}


@pytest.mark.parametrize("message", REFUSED)
def test_a_broken_file_is_refused_with_the_cause(message, tmp_path):
    with pytest.raises(InputError, match=message):
        read(tmp_path, REFUSED[message], ["text", "label"])


def test_a_long_cell_under_the_limit_is_read(tmp_path):
    assert len(read(tmp_path, f"text,label\n{'x' * 999_999},pos\n")["text"][0]) == 999_999


def test_a_wrong_path_or_name_gets_a_hint(tmp_path):
    read(tmp_path, "text,Text\na,b\n", name="reviews.csv")
    for source, hint in [
        (tmp_path / "review.csv", "Did you mean .*reviews.csv"),
        (tmp_path, "is a folder"),
        ("The film was good. " * 30, "put it in a list"),
    ]:
        with pytest.raises(InputError, match=hint):
            read_table(source)
    table = read_table(tmp_path / "reviews.csv")
    assert find_column(table, "Text")[0] == "b"
    for name, hint in [("TEXT", "2 columns are called"), ("txt", "Did you mean 'text'")]:
        with pytest.raises(InputError, match=hint):
            find_column(table, name)


@pytest.mark.parametrize(
    ("separator", "cells", "numbers"),
    [
        (",", ["1,234.5", "12", "−3e2"], [1234.5, 12, -300]),
        (",", ["1.234", "987"], [1.234, 987]),
        (",", ["0,125", "1,234"], [0.125, 1.234]),
        (",", ["1,234,567", "1,234"], [1234567, 1234]),
        (";", ["1.234,5", "1.000", "1\u00a0234,5"], [1234.5, 1000, 1234.5]),
        (";", ["1,234", "987"], [1.234, 987]),
        (";", ["1.234", "5.678"], [1.234, 5.678]),
        (",", ["TRUE", "false"], [1, 0]),
        (",", ["1,234", "987"], None),
        (";", ["1.234", "987"], None),
    ],
)
def test_numbers_are_read_as_written_or_called_ambiguous(separator, cells, numbers, tmp_path):
    column = find_column(
        read(tmp_path, forms.delimited(pd.DataFrame({"a": cells, "b": 0}), sep=separator)), "a"
    )
    if numbers is None:
        with pytest.raises(InputError, match=r"row 1 has .* decimals or for thousands"):
            parse_numbers(column)
    else:
        assert parse_numbers(column).tolist() == numbers


@settings(max_examples=300, derandomize=True, deadline=None, database=None)
@given(st.lists(st.sampled_from([*"0017.e+-_ xd", "E", "inf", "nan"]), max_size=5).map("".join))
def test_a_cell_is_the_same_number_among_numbers_and_among_words(cell):
    alone, beside = (parse_numbers(pd.Series([cell, other]))[0] for other in ("1", "word"))
    np.testing.assert_equal(alone, beside)


def test_a_spreadsheet_runs_nothing_that_we_write(tmp_path):
    formulas = ["=1+1", "+A1", "-2+3", "@SUM(A1)", " =1", "\t=1", "-1+cmd|' /C calc'!A0"]
    harmless = ["-1", "+1", "-0.5", "-1e-3", "-", "a=b", "<script>", "50%_&", "$x$", "../x", "a\r=1"]
    table = pd.DataFrame({"=name": formulas + harmless, "n": -1.5})
    write_table(table, tmp_path / "t.csv")
    written = pd.read_csv(tmp_path / "t.csv", dtype=str)
    assert written["'=name"].tolist() == [f"'{formula}" for formula in formulas] + harmless
    assert set(written["n"]) == {"-1.5"}
    write_table(pd.DataFrame({"n": ["-1", "-inf"]}), tmp_path / "t.csv")
    assert (tmp_path / "t.csv").read_text().split() == ["n", "-1", "'-inf"]


@pytest.mark.parametrize("name", ["t.csv", "t.tsv", "t.csv.gz", "t.csv.xz", "t.jsonl", "t.parquet"])
def test_the_name_of_the_output_chooses_its_format(name, tmp_path):
    write_table(TABLE, tmp_path / name)
    readers = {"t.tsv": pd.read_table, "t.jsonl": lambda path: pd.read_json(path, lines=True)}
    found = (readers | {"t.parquet": pd.read_parquet}).get(name, pd.read_csv)(tmp_path / name)
    pd.testing.assert_frame_equal(found.fillna("NA"), TABLE)

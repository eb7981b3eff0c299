"""One table, saved in the ways that people and their programs save tables."""

import bz2
import csv
import gzip
import io
import json
import lzma
import zipfile

import openpyxl
import pyarrow as pa


def delimited(table, **options):
    return table.to_csv(**{"index": False, "lineterminator": "\n"} | options)


def workbook(**sheets):
    book, buffer = openpyxl.Workbook(), io.BytesIO()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        sheet.sheet_state = "hidden" if title == "hidden" else "visible"
        for row in rows:
            sheet.append(row)
    book.save(buffer)
    return buffer.getvalue()


def cells(table):
    return [list(table.columns), *table.astype(object).where(table.notna(), None).to_numpy().tolist()]


def zipped(**members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def json_lines(table):
    return table.to_json(orient="records", lines=True, force_ascii=False)


def _in_halves(table, between):
    return delimited(table[:5]) + between + delimited(table[5:], header=False)


def as_r_writes(table, separator):
    """`write.table`: each row begins with its name, which has no title, and a quote is written \\"."""
    options = {"quoting": csv.QUOTE_NONNUMERIC, "doublequote": False, "escapechar": "\\"}
    named = table.set_axis([str(row + 1) for row in range(len(table))])
    return delimited(named, sep=separator, index=True, index_label=False, **options)


def arrow(table, writer):
    buffer, columns = io.BytesIO(), pa.table(table)
    with writer(buffer, columns.schema) as file:
        file.write(columns)
    return buffer.getvalue()


CONTAINERS = {
    "plain.csv": delimited,
    "plain.tsv": lambda t: delimited(t, sep="\t"),
    "plain.jsonl": json_lines,
    "plain.parquet": lambda t: t.to_parquet(),
    "plain.xlsx": lambda t: workbook(data=cells(t)),
}
FORMS = CONTAINERS | {
    "packed.csv.gz": lambda t: gzip.compress(delimited(t).encode()),
    "packed.tsv.gz": lambda t: gzip.compress(delimited(t, sep="\t").encode()),
    "packed.jsonl.gz": lambda t: gzip.compress(json_lines(t).encode()),
    "packed.csv.bz2": lambda t: bz2.compress(delimited(t).encode()),
    "quickly.csv.bz2": lambda t: bz2.compress(delimited(t).encode(), 1),
    "packed.csv.xz": lambda t: lzma.compress(delimited(t).encode()),
    "packed.csv.zst": lambda t: pa.compress(delimited(t).encode(), "zstd", asbytes=True),
    "not-packed.csv.gz": delimited,
    "packed-all-the-same.csv": lambda t: gzip.compress(delimited(t).encode()),
    "packed.parquet.gz": lambda t: gzip.compress(t.to_parquet()),
    "packed.xlsx.zip": lambda t: zipped(**{"t.xlsx": workbook(data=cells(t))}),
    "packed.parquet.zip": lambda t: zipped(**{"t.parquet": t.to_parquet()}),
    "packed.zip": lambda t: zipped(**{"t.csv": delimited(t), "__MACOSX/._t.csv": "x"}),
    "semicolons.csv": lambda t: delimited(t, sep=";", decimal=","),
    "decimal-commas.csv": lambda t: delimited(t, decimal=",", float_format="%.4f"),
    "pipes.txt": lambda t: delimited(t, sep="|"),
    "tabs.CSV": lambda t: delimited(t, sep="\t"),
    "declared.csv": lambda t: "sep=;\r\n" + delimited(t, sep=";"),
    "mark.csv": lambda t: delimited(t).encode("utf-8-sig"),
    "mark.jsonl": lambda t: json_lines(t).encode("utf-8-sig"),
    "utf-16.txt": lambda t: delimited(t, sep="\t", lineterminator="\r\n").encode("utf-16"),
    "utf-16-no-mark.csv": lambda t: delimited(t).encode("utf-16-le"),
    "windows-1252.csv": lambda t: delimited(t, sep=";", decimal=",", lineterminator="\r\n").encode("cp1252"),
    "crlf.csv": lambda t: delimited(t, lineterminator="\r\n"),
    "cr.csv": lambda t: delimited(t, lineterminator="\r", quoting=csv.QUOTE_NONNUMERIC),
    "all-quoted.csv": lambda t: delimited(t, quoting=csv.QUOTE_ALL),
    "backslashes.csv": lambda t: delimited(t, quoting=csv.QUOTE_ALL, doublequote=False, escapechar="\\"),
    "spaced.csv": lambda t: delimited(t, sep="\a", quoting=csv.QUOTE_NONNUMERIC).replace("\a", ", "),
    "blank-rows.csv": lambda t: "\n" + _in_halves(t, "\n  \n,,,\n") + ",,,\n\n",
    "joined.csv": lambda t: _in_halves(t, delimited(t[:0])),
    "title.csv": lambda t: "Reviews, spring\n\n" + delimited(t),
    "details.csv": lambda t: "Export;;;\nBy;A. Person;;\n;;;\n" + delimited(t, sep=";", decimal=","),
    "names.csv": lambda t: delimited(t.rename(columns=lambda name: f" {name.upper()} ")),
    "index.csv": lambda t: delimited(t, index=True),
    "trailing.csv": lambda t: delimited(t.assign(**{"": ""})),
    "array.json": lambda t: t.to_json(orient="records", indent=1),
    "pandas.json": lambda t: t.to_json(),
    "split.json": lambda t: t.to_json(orient="split"),
    "table.json": lambda t: t.to_json(orient="table"),
    "columns.json": lambda t: json.dumps(t.to_dict("list"), indent=1),
    "r.txt": lambda t: as_r_writes(t, " "),
    "r.tsv": lambda t: as_r_writes(t, "\t"),
    "plain.feather": lambda t: arrow(t, pa.ipc.new_file),
    "stream.arrow": lambda t: arrow(t, pa.ipc.new_stream),
    "index-and-column.parquet": lambda t: t.set_index(t.columns[0], drop=False).to_parquet(),
    "index.parquet": lambda t: t.set_index(t.columns[0]).to_parquet(),
    "categories.parquet": lambda t: t.astype({"label": "category", "gender": "category"}).to_parquet(),
    "title.xlsx": lambda t: workbook(data=[["Reviews"], [], *([None, *row] for row in cells(t))]),
    "sheets.xlsx": lambda t: workbook(notes=[["Read me"]], hidden=cells(t[:3]), data=cells(t), empty=[]),
    "workbook.csv": lambda t: workbook(data=cells(t)),
}


def save(table, folder, form):
    content = FORMS[form](table)
    (folder / form).write_bytes(content.encode() if isinstance(content, str) else content)
    return folder / form

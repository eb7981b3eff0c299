"""The commands that train nothing: they use a saved model or an encoder, or audit."""

import json
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

from typer import Option

import fairjax
from fairjax.cli import options
from fairjax.system.errors import InputError, listing

TABLES = {".csv", ".tsv", ".jsonl", ".parquet"}


def predict(
    model: options.Model,
    data: options.Data,
    out: Annotated[Path, Option(help="The file to write: .csv, .tsv, .jsonl or .parquet.")],
    features: options.Features = None,
    allow_pickle: options.AllowPickle = False,
    encoding: options.Encoding = None,
    delimiter: options.Delimiter = None,
    code: options.Code = None,
) -> None:
    """Write the table's columns, then a prediction and each class's probability."""
    from fairjax.api.predicting import predict_file
    from fairjax.data.tables import output_format
    from fairjax.system.progress import say

    output_format(out)
    _check_output(out, data, model, features)
    classifier = fairjax.load_model(model, code=options.imported(code))
    with _ending_cleanly():
        rows = predict_file(classifier, data, features, out, allow_pickle, encoding, delimiter)
    say(f"Wrote {rows:,} predictions to {out}")


def export(
    model: options.Model,
    out: Annotated[Path, Option(help="A new folder.")],
    code: options.Code = None,
) -> None:
    """Write a saved model as ONNX, with its tokenizer and class names, for a service without JAX."""
    difference = fairjax.export(fairjax.load_model(model, code=options.imported(code)), out)
    print(f"Wrote {out}. On made-up rows, ONNX Runtime and predict agree to {difference:.0e}.")


def embed(
    data: options.Data,
    out: Annotated[Path, Option(help="The .npy file to write.")],
    text: options.Text = None,
    encoder: options.Encoder = None,
    pooling: options.Pooling = None,
    max_length: options.MaxLength = None,
    prefix: options.Prefix = None,
    encoder_precision: options.EncoderPrecision = "float32",
    allow_pickle: options.AllowPickle = False,
    encoding: options.Encoding = None,
    delimiter: options.Delimiter = None,
) -> None:
    """Write one vector per text, for use with --features."""
    import numpy as np

    from fairjax.data.sources import open_source
    from fairjax.intake.cells import texts_of
    from fairjax.intake.containers import text_columns
    from fairjax.intake.names import file_columns
    from fairjax.system.files import atomic
    from fairjax.system.progress import say

    _check_output(out, data, encoder)
    source = open_source(data, [text], allow_pickle, encoding, delimiter, only_wanted=True)
    if not (names := text or source.defaults.get("text")):
        raise InputError(
            f"Name the texts with --text. The columns are {listing(file_columns(source.table), 20)}."
        )
    if not len(source.table):
        raise InputError("There are no rows to embed.")
    texts = {column.name: texts_of(column) for column in text_columns(source.table, names)}
    vectors = options.call(fairjax.embed, locals())
    with atomic(out) as scratch, scratch.open("wb") as file:
        np.save(file, vectors)
    say(f"Wrote {vectors.shape[0]:,} vectors of width {vectors.shape[1]} to {out}")


def _check_output(out: Path, data: str, *others: str | Path | None) -> None:
    """Refuse an output that would replace anything that the command reads."""
    from fairjax.data.sources import source_files

    target = out.resolve()  # new/../in.csv does not exist, and yet it is in.csv
    if (out.exists() or target.exists()) and not target.is_file():
        raise InputError(f"--out must name an ordinary file, but {out} is a folder, a pipe or a device.")
    if not target.exists():
        return
    paths = [Path(path).expanduser() for path in others if path]
    read = [*source_files(data), *paths]
    for folder in filter(Path.is_dir, paths):
        # A model has no tables of its own, so one beside its model.json is an earlier output.
        earlier = folder.glob("*") if (folder / "model.json").exists() else ()
        read += set(folder.rglob("*")) - {file for file in earlier if TABLES.intersection(file.suffixes)}
    if any(map(target.samefile, filter(Path.exists, read))):
        raise InputError(f"--out would overwrite the input {out}. Choose another file.")


@contextmanager
def _ending_cleanly() -> Iterator[None]:
    """Clean up on `kill`. Python's default would leave the unfinished output behind."""
    previous = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous)


MET, BROKEN, UNDECIDED = 0, 1, 2


def audit(
    data: options.Data,
    label: Annotated[list[str] | None, Option(help=options.LABEL)] = None,
    prediction: Annotated[
        list[str] | None, Option(help="The column of predicted classes, or one for each label.")
    ] = None,
    score: Annotated[
        list[str] | None,
        Option(help="The column of scores. For more classes or labels, repeat it as NAME=COLUMN."),
    ] = None,
    text: Annotated[str | None, Option(help="The column of texts, for --model and --slices.")] = None,
    model: options.Asked = None,
    swap: Annotated[
        str | None,
        Option(help="Ask --model again with these terms swapped: a file of pairs, he:she,... or gender."),
    ] = None,
    slices: Annotated[
        bool,
        Option("--slices", help="Search the texts and the other columns for the rows that are served worst."),
    ] = False,
    examples: Annotated[int, Option(help="How many texts to quote for the flips and for each slice.")] = 0,
    encoder: Annotated[
        str | None, Option(help="Embeds the texts for the slices' clusters, or none.", show_default="MiniLM")
    ] = None,
    max_length: Annotated[
        int | None, Option(help="Tokens that --model reads.", show_default="all it can")
    ] = None,
    threshold: options.Threshold = None,
    at: Annotated[
        str | None, Option(help="Set the threshold on these rows: fpr=0.05, recall=0.9 or precision=0.9.")
    ] = None,
    score_of: Annotated[
        str | None, Option(help="The class that a high score stands for.", show_default="1 or true")
    ] = None,
    group: options.Group = None,
    identity: options.Identity = None,
    weight: options.Weight = None,
    baseline: Annotated[
        list[str] | None, Option(help="Another model's predictions or scores, to compare with.")
    ] = None,
    baseline_threshold: Annotated[
        float | None, Option(help="The baseline's own threshold.", show_default="the model's")
    ] = None,
    limit: Annotated[
        list[str] | None,
        Option(
            help="The worst value allowed: gap=0.05 is a ceiling, and auc=0.9 a floor. Repeat it for more. "
            "Exits with 0 if all are met, 1 if one is broken, and 2 for anything else."
        ),
    ] = None,
    out: Annotated[Path | None, Option(help="A folder for report.html and audit.json.")] = None,
    positive: options.Positive = None,
    split_by: Annotated[
        str | None, Option(help="A column, such as the author, whose rows are not independent.")
    ] = None,
    missing: Annotated[
        str, Option(help="Rows with an empty cell: error, drop, or keep those that lack only the group.")
    ] = "error",
    allow_pickle: options.AllowPickle = False,
    encoding: options.Encoding = None,
    delimiter: options.Delimiter = None,
    as_json: Annotated[bool, Option("--json", help="Print one JSON object.")] = False,
) -> int:
    """Measure the fairness of any model, from its predictions, its scores or the model itself."""
    found = options.call(fairjax.audit, locals(), threshold=options.one_or_each(threshold))
    from rich.console import Console

    from fairjax.reporting.audit import limit_line, render

    if as_json:
        print(json.dumps(found, indent=1, allow_nan=False), flush=True)
    else:
        with (console := Console()).capture() as captured:  # rich would exit with 1 on a closed pipe
            console.print(render(found))
        print(captured.get(), end="", flush=True)
    closing = [] if out is None else [f"Report: {out / 'report.html'}"]
    for line in (*closing, *map(limit_line, found["limits"])):
        print(line, file=sys.stderr if as_json else sys.stdout, flush=True)
    met = {check["met"] for check in found["limits"]}
    return UNDECIDED if None in met else BROKEN if False in met else MET

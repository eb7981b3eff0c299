"""The commands that train nothing: they use a saved model or an encoder, or audit."""

import json
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import fairjax
from fairjax.cli.flags import POINTS, call, positional, takes
from fairjax.cli.user_code import imported
from fairjax.system.errors import InputError, listing

TABLES = {".csv", ".tsv", ".jsonl", ".parquet"}
SAVED = positional(Path, "A saved model, or a result folder for its recommended one.")


@takes(
    "model data out features allow_pickle encoding delimiter code",
    model=SAVED,
    out="The file to write: .csv, .tsv, .jsonl or .parquet.",
)
def predict(
    model: Path, data: str, out: Path, features: Path | None, code: list[str] | None, **given: Any
) -> None:
    """Write the table's columns, then a prediction and each class's probability."""
    from fairjax.api.predicting import predict_file
    from fairjax.data.tables import output_format
    from fairjax.system.progress import say

    output_format(out)
    _check_output(out, data, model, features)
    classifier = fairjax.load_model(model, code=imported(code))
    with _ending_cleanly():
        rows = predict_file(classifier, data, features, out, **given)
    say(f"Wrote {rows:,} predictions to {out}")


@takes("model out code", model=SAVED, out="A new folder.")
def export(model: Path, out: Path, code: list[str] | None) -> None:
    """Write a saved model as ONNX, with its tokenizer and class names, for a service without JAX."""
    difference = fairjax.export(fairjax.load_model(model, code=imported(code)), out)
    print(f"Wrote {out}. On made-up rows, ONNX Runtime and predict agree to {difference:.0e}.")


@takes(
    "data out text encoder pooling max_length prefix encoder_precision allow_pickle encoding delimiter",
    out="The .npy file to write.",
    encoder_precision={"default": "float32"},
)
def embed(data: str, out: Path, text: Any, **given: Any) -> None:
    """Write one vector per text, for use with --features."""
    import numpy as np

    from fairjax.data.sources import open_source
    from fairjax.intake.cells import texts_of
    from fairjax.intake.containers import text_columns
    from fairjax.intake.names import file_columns
    from fairjax.system.files import atomic
    from fairjax.system.progress import say

    _check_output(out, data, given["encoder"])
    source = call(open_source, given, data=data, wanted=[text], only_wanted=True)
    if not (names := text or source.defaults.get("text")):
        raise InputError(
            f"Name the texts with --text. The columns are {listing(file_columns(source.table), 20)}."
        )
    if not len(source.table):
        raise InputError("There are no rows to embed.")
    texts = {column.name: texts_of(column) for column in text_columns(source.table, names)}
    vectors = call(fairjax.embed, given, texts=texts)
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


@takes(
    """data label prediction score text model swap slices examples encoder max_length threshold at score_of
    group identity weight baseline baseline_threshold limit out positive split_by missing allow_pickle
    encoding delimiter as_json""",
    text={"kind": str, "help": "The column of texts, for --model and --slices.", "convert": None},
    swap={
        "help": "Ask --model again with these terms swapped: a file of pairs, he:she,... or gender.",
        "shown": False,
    },
    encoder={"help": "Embeds the texts for the slices' clusters, or none.", "shown": "MiniLM"},
    max_length={"help": "Tokens that --model reads.", "shown": "all it can"},
    at=f"Set the threshold on these rows: {POINTS}.",
    baseline={
        "kind": list[str],
        "help": "Another model's predictions or scores, to compare with.",
        "shown": False,
    },
    out={"help": "A folder for report.html and audit.json.", "default": None},
    split_by="A column, such as the author, whose rows are not independent.",
    missing="Rows with an empty cell: error, drop, or keep those that lack only the group.",
)
def audit(out: Path | None, as_json: bool, **given: Any) -> int:
    """Measure the fairness of any model, from its predictions, its scores or the model itself."""
    found = call(fairjax.audit, given, out=out)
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

"""The commands that use a saved model or an encoder, and train nothing."""

import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

from typer import Option

import fairjax
from fairjax.cli import options, own_code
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
    code: own_code.Code = None,
) -> None:
    """Write the table's columns, then a prediction and each class's probability."""
    from fairjax.api.predicting import predict_file
    from fairjax.data.tables import output_format
    from fairjax.system.progress import say

    output_format(out)
    _check_output(out, data, model, features)
    classifier = fairjax.load_model(model, code=own_code.imported(code))
    with _ending_cleanly():
        rows = predict_file(classifier, data, features, out, allow_pickle, encoding, delimiter)
    say(f"Wrote {rows:,} predictions to {out}")


def export(
    model: options.Model,
    out: Annotated[Path, Option(help="A new folder.")],
    code: own_code.Code = None,
) -> None:
    """Write a saved model as ONNX, with its tokenizer and class names, for a service without JAX."""
    difference = fairjax.export(fairjax.load_model(model, code=own_code.imported(code)), out)
    print(f"Wrote {out}. On made-up rows, ONNX Runtime and predict agree to {difference:.0e}.")


def embed(
    data: options.Data,
    out: Annotated[Path, Option(help="The .npy file to write.")],
    text: Annotated[str | None, Option(help="The column of texts.")] = None,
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
    from fairjax.intake.names import file_columns, find_column
    from fairjax.system.files import atomic
    from fairjax.system.progress import say

    _check_output(out, data, encoder)
    source = open_source(data, [text], allow_pickle, encoding, delimiter, only_wanted=True)
    if not (text := text or source.defaults.get("text")):
        raise InputError(
            f"Name the texts with --text. The columns are {listing(file_columns(source.table), 20)}."
        )
    if not (texts := texts_of(find_column(source.table, text))):
        raise InputError("There are no rows to embed.")
    vectors = fairjax.embed(
        texts,
        encoder,
        pooling=pooling,
        max_length=max_length,
        prefix=prefix,
        encoder_precision=encoder_precision,
    )
    with atomic(out) as scratch, scratch.open("wb") as file:
        np.save(file, vectors)
    say(f"Wrote {vectors.shape[0]:,} vectors of width {vectors.shape[1]} to {out}")


def _check_output(out: Path, data: str, *others: str | Path | None) -> None:
    """The finished file replaces whatever is there, which must be nothing that the command reads."""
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
    """Python's default on `kill` skips all clean-up, which would leave the unfinished output behind."""
    previous = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous)

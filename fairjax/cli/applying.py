"""The commands that use a saved model or an encoder, and train nothing."""

from pathlib import Path
from typing import Annotated

from typer import Option

import fairjax
from fairjax.cli import options, own_code
from fairjax.system.errors import InputError, listing


def predict(
    model: options.Model,
    data: options.Data,
    out: Annotated[Path, Option(help="The file to write: .csv, .tsv, .jsonl or .parquet.")],
    features: options.Features = None,
    allow_pickle: options.AllowPickle = False,
    encoding: options.Encoding = None,
    code: own_code.Code = None,
) -> None:
    """Write the table's columns, then a prediction and each class's probability."""
    from fairjax.api.predicting import predict_file
    from fairjax.data.tables import output_format
    from fairjax.system.progress import say

    _check_output(out, data, features)
    output_format(out)
    classifier = fairjax.load_model(model, code=own_code.imported(code))
    rows = predict_file(classifier, data, features, out, allow_pickle, encoding)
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
) -> None:
    """Write one vector per text, for use with --features."""
    import numpy as np

    from fairjax.data.sources import open_source
    from fairjax.intake.cells import texts_of
    from fairjax.intake.names import find_column
    from fairjax.system.files import atomic
    from fairjax.system.progress import say

    _check_output(out, data)
    source = open_source(data, [text], allow_pickle, encoding)
    if not (text := text or source.defaults.get("text")):
        raise InputError(f"Name the texts with --text. The columns are {listing(source.table.columns, 20)}.")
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


def _check_output(out: Path, *inputs: str | Path | None) -> None:
    from fairjax.data.shards import shard_files

    if out.exists() and not out.is_file():  # the finished file takes the place of whatever is there
        raise InputError(f"--out must name an ordinary file, but {out} is a folder, a pipe or a device.")
    paths = [Path(path).expanduser() for path in inputs if path]
    if out.exists() and any(map(out.samefile, filter(Path.exists, [*paths, *shard_files(paths[0])]))):
        raise InputError(f"--out would overwrite the input {out}. Choose another file.")

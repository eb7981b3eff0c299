"""The commands that turn a table into one new file."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import fairjax
from fairjax.cli import options, own_code
from fairjax.system.errors import InputError, listing


def predict(
    model: Annotated[Path, Argument(help="A saved model: DIR/models/METHOD.", show_default=False)],
    data: options.Data,
    out: Annotated[Path, Option(help="The file to write: .csv, .tsv, .jsonl or .parquet.")],
    features: options.Features = None,
    allow_pickle: options.AllowPickle = False,
    encoding: options.Encoding = None,
    code: own_code.Code = None,
) -> None:
    """Write the table's columns, then a prediction and each class's probability."""
    import pandas as pd

    from fairjax.data.tables import output_format, write_table
    from fairjax.intake.names import column_key
    from fairjax.system.progress import say

    _check_output(out, data, features)
    output_format(out)
    classifier = fairjax.load_model(model, code=own_code.imported(code))
    table, matrix = classifier._open(data, features, allow_pickle, encoding)
    probabilities = classifier.predict_proba(table, features=matrix)
    added = pd.DataFrame(probabilities, table.index, [f"probability_{label}" for label in classifier.classes])
    added.insert(0, "prediction", classifier.labels(probabilities))
    present = set(map(column_key, table.columns))
    while taken := [name for name in added.columns if column_key(name) in present]:
        say(f"The input has a column {taken[0]!r}, so the new columns begin with 'fairjax_'.")
        added = added.add_prefix("fairjax_")
    write_table(pd.concat([table, added], axis=1), out)
    say(f"Wrote {len(table):,} predictions to {out}")


def embed(
    data: options.Data,
    out: Annotated[Path, Option(help="The .npy file to write.")],
    text: Annotated[str | None, Option(help="The column of texts.")] = None,
    encoder: options.Encoder = None,
    pooling: options.Pooling = "mean",
    max_length: options.MaxLength = 256,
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
    from fairjax.text.finding import DEFAULT_ENCODER

    _check_output(out, data)
    source = open_source(data, [text], allow_pickle, encoding)
    if not (text := text or source.defaults.get("text")):
        raise InputError(f"Name the texts with --text. The columns are {listing(source.table.columns, 20)}.")
    if not (texts := texts_of(find_column(source.table, text))):
        raise InputError("There are no rows to embed.")
    vectors = fairjax.embed(texts, encoder or DEFAULT_ENCODER, pooling=pooling, max_length=max_length)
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

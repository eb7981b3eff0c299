"""`fairjax.load`: a table, or arrays, to a `Dataset`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from fairjax.data.assembly import assemble
from fairjax.data.dataset import Dataset
from fairjax.data.request import Request


def load(
    data: Any = None,
    *,
    label: Any = None,
    group: Any = None,
    identity: Any = None,
    sample_weight: Any = None,
    text: Any = None,
    features: Any = None,
    columns: Sequence[str] | None = None,
    split: Any = None,
    split_by: Any = None,
    folds: int | None = None,
    positive: Any = None,
    score_of: Any = None,
    missing: str | None = None,
    encoder: str | Path | None = None,
    pooling: str | None = None,
    max_length: int | None = None,
    prefix: str | None = None,
    finetune: bool = False,
    allow_pickle: bool = False,
    encoding: str | None = None,
    delimiter: str | None = None,
    title: str | None = None,
) -> Dataset:
    """Check the data and divide it. Texts are embedded later, when training needs them.

    Args:
        data: A file, a folder or pattern of shards, a DataFrame, or a data set's name or folder, which
            supplies the columns' names: `bios`, `moji`, `moji-paper`, `trustpilot`, `civil-comments`
            or `tfds:NAME`. Without it, pass arrays in place of the names.
        label: The classes.
        group: The protected attribute. A list of columns stands for their intersections.
        identity: Columns of 0 and 1 that may overlap: their names, a table or a matrix. With them,
            `group` may be left out.
        sample_weight: How much each row counts, in training and in every figure.
        text, features, columns: The model's input; give one. `features` is a matrix, an .npy file,
            or a column of vectors.
        split: Says train, dev or test for each row. Without it the rows are divided 65/10/25.
        split_by: Rows with the same value, such as an author's, stay in the same part.
        folds: Test every row once, in this many folds.
        positive: The advantaged class.
        score_of: The class that a high score stands for. With 0/1 or true/false labels it is 1 or true.
        missing: For rows with an empty cell: `error` (the default), `drop`, or `keep`, which drops
            them unless they lack only the group. Such rows count for the task, but not for fairness.
        encoder, pooling, max_length, prefix: How texts become features.
        finetune: Train the encoder too.
        allow_pickle: Open a folder of Bios pickles. A pickle can run any code.
        encoding: That of a text file, such as `cp1250`. Without it, it is detected.
        delimiter: The character between the cells of a text file. Without it, it is detected.
        title: The data's name in reports.
    """
    request = Request(
        label=label,
        group=group,
        identity=identity,
        weight=sample_weight,
        text=text,
        features=features,
        columns=columns,
        split=split,
        split_by=split_by,
        folds=folds,
        positive=positive,
        score_of=score_of,
        missing=missing,
        encoder=encoder,
        pooling=pooling,
        max_length=max_length,
        prefix=prefix,
        finetune=finetune,
    )
    return assemble(data, request, allow_pickle, encoding, delimiter, title)[0]

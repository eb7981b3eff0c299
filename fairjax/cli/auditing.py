"""The command that scores predictions from any model."""

import json
from typing import Annotated

from typer import Option

import fairjax
from fairjax.cli import options


def audit(
    data: options.Data,
    label: Annotated[str, Option(help="The column of true classes.")],
    prediction: Annotated[str, Option(help="The column of predicted classes.")],
    group: Annotated[list[str], Option(help="The protected attribute. Repeat it to intersect.")],
    positive: Annotated[str | None, Option(help="The advantaged class.")] = None,
    split_by: Annotated[
        str | None, Option(help="A column, such as the author, whose rows are not independent.")
    ] = None,
    missing: Annotated[str, Option(help="Rows with an empty cell: error or drop.")] = "error",
    allow_pickle: options.AllowPickle = False,
    encoding: options.Encoding = None,
    as_json: Annotated[bool, Option("--json", help="Print one JSON object.")] = False,
) -> None:
    """Measure the fairness of predictions from any model."""
    from rich.console import Console

    from fairjax.reporting.audit import render

    found = fairjax.audit(
        data,
        label=label,
        prediction=prediction,
        group=group,
        positive=positive,
        split_by=split_by,
        missing=missing,
        allow_pickle=allow_pickle,
        encoding=encoding,
    )
    if as_json:
        print(json.dumps(found, indent=1, allow_nan=False))
    else:
        Console().print(render(found))

"""The command that judges predictions or scores from any model."""

import json
import sys
from pathlib import Path
from typing import Annotated

from typer import Option

import fairjax
from fairjax.cli import options

MET, BROKEN, UNDECIDED = 0, 1, 2


def audit(
    data: options.Data,
    label: Annotated[str, Option(help="The column of true classes.")],
    prediction: Annotated[str | None, Option(help="The column of predicted classes.")] = None,
    score: Annotated[
        list[str] | None,
        Option(help="The column of scores. With more than two classes, repeat it as CLASS=COLUMN."),
    ] = None,
    threshold: Annotated[float | None, Option(help="A score at or above it is flagged.")] = None,
    at: Annotated[str | None, Option(help="Set the threshold on these rows: fpr=0.05 or recall=0.9.")] = None,
    score_of: Annotated[
        str | None, Option(help="The class that a high score stands for.", show_default="1 or true")
    ] = None,
    group: Annotated[
        list[str] | None, Option(help="The protected attribute. Repeat it to intersect.")
    ] = None,
    identity: Annotated[
        list[str] | None, Option(help="A column of 0 and 1. Repeat it: identities may overlap.")
    ] = None,
    weight: Annotated[str | None, Option(help="The column that says how much each row counts.")] = None,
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
    positive: Annotated[str | None, Option(help="The advantaged class.")] = None,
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
    """Measure the fairness of predictions or scores from any model."""
    from rich.console import Console

    from fairjax.reporting.audit import render
    from fairjax.reporting.audit_texts import limit_line

    found = fairjax.audit(
        data,
        label=label,
        prediction=prediction,
        score=score or None,
        threshold=threshold,
        at=at,
        score_of=score_of,
        group=group or None,
        identity=identity or None,
        weight=weight,
        baseline=baseline or None,
        baseline_threshold=baseline_threshold,
        limit=limit,
        out=out,
        positive=positive,
        split_by=split_by,
        missing=missing,
        allow_pickle=allow_pickle,
        encoding=encoding,
        delimiter=delimiter,
    )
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

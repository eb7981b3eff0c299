"""The commands that make or remake a result folder."""

import shlex
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

import fairjax
from fairjax.cli import options
from fairjax.system.errors import InputError

if TYPE_CHECKING:
    from fairjax.api.results import Results


def demo(out: Annotated[Path, Option(help="The result folder.")] = Path("runs/demo")) -> None:
    """Run a whole comparison on generated data, with nothing to download."""
    results = fairjax.compare(
        fairjax.generate(train=10_000, dev=4_000, test=10_000),
        ["standard", "rw-eo", "ds-eo", "gate", "gate+rw-eo"],
        settings={"lr": 1e-3, "width": 64, "batch_size": 256},
        seeds=3,
        out=out,
        command=_command(),
    )
    _show(results)
    print("The data is generated, not real. The best fair classifier for it has 75.8% accuracy and GAP 0.")


def compare(
    data: options.Data,
    out: Annotated[Path, Option(help="The result folder. The same command carries on in it.")],
    label: Annotated[str | None, Option(help="The column of classes.")] = None,
    group: Annotated[
        list[str] | None, Option(help="The protected attribute. Repeat it to intersect.")
    ] = None,
    text: Annotated[str | None, Option(help="The column of texts.")] = None,
    encoder: options.Encoder = None,
    pooling: options.Pooling = "mean",
    max_length: options.MaxLength = 256,
    finetune: Annotated[bool, Option("--finetune", help="Train the encoder too.")] = False,
    features: options.Features = None,
    columns: Annotated[str | None, Option(help="Columns to use as features: A,B,...")] = None,
    split: Annotated[str | None, Option(help="A column that says train, dev or test.")] = None,
    split_by: Annotated[
        str | None, Option(help="A column, such as the author, whose rows stay together.")
    ] = None,
    folds: Annotated[int | None, Option(help="Test every row once, in this many folds.")] = None,
    positive: Annotated[str | None, Option(help="The advantaged class.")] = None,
    missing: Annotated[
        str | None, Option(help="Rows with an empty cell: error, drop or keep.", show_default="error")
    ] = None,
    allow_pickle: options.AllowPickle = False,
    methods: Annotated[str | None, Option(help="Such as standard,rw-eo,gate+rw-eo.")] = None,
    settings: Annotated[
        list[str] | None, Option("--set", help="Replace an axis: KEY=V1,V2 or METHOD:KEY=V1,V2. Repeatable.")
    ] = None,
    search: Annotated[int | None, Option(help="Random settings per method, in place of the grid.")] = None,
    seeds: Annotated[int, Option(help="Runs per setting.")] = 5,
    select: Annotated[str, Option(help=options.SELECT)] = "constrained",
    metric: Annotated[str, Option(help=options.METRIC)] = "gap",
    tolerance: Annotated[float, Option(help=options.TOLERANCE)] = 0.02,
    slots: Annotated[
        int | None, Option(help="Runs stacked on each device.", show_default="what fits")
    ] = None,
    distributed: Annotated[
        bool,
        Option(
            "--distributed",
            help="Share the runs among the processes of a SLURM job, an MPI job or a TPU pod.",
        ),
    ] = False,
) -> None:
    """Train debiasing methods over seeds and settings, and say which is fairest at what cost."""
    from fairjax.catalog.plan import check_size, plan_methods
    from fairjax.engine import hosts
    from fairjax.store.folder import Store

    if distributed:
        hosts.connect()
    # Loading may download, so the mistakes that need no data are caught first.
    axes = dict(map(_parse_setting, settings or ()))
    check_size(plan_methods(methods, axes, finetune), search, seeds, folds or 1)
    Store(out).check_usable()
    dataset = fairjax.load(
        data,
        label=label,
        group=group or None,
        text=text,
        features=features,
        columns=columns,
        split=split,
        split_by=split_by,
        folds=folds,
        positive=positive,
        missing=missing,
        encoder=encoder,
        pooling=pooling,
        max_length=max_length,
        finetune=finetune,
        allow_pickle=allow_pickle,
    )
    results = fairjax.compare(
        dataset,
        methods,
        settings=axes,
        search=search,
        seeds=seeds,
        select=select,
        metric=metric,
        tolerance=tolerance,
        out=out,
        slots=slots,
        command=_command(),
    )
    if hosts.is_leader():
        _show(results)


def report(
    folder: Annotated[Path, Argument(help="A result folder.", show_default=False)],
    select: Annotated[str | None, Option(help=options.SELECT)] = None,
    metric: Annotated[str | None, Option(help=options.METRIC)] = None,
    tolerance: Annotated[float | None, Option(help=options.TOLERANCE)] = None,
) -> None:
    """Select again under another rule, and rewrite the views, without training."""
    _show(fairjax.report(folder, select=select, metric=metric, tolerance=tolerance))


def _parse_setting(text: str) -> tuple[str, list[str]]:
    key, equals, values = text.partition("=")
    if not equals:
        raise InputError(f"--set takes KEY=V1,V2 or METHOD:KEY=V1,V2, not {text!r}.")
    return key, values.split(",")


def _command() -> str:
    return shlex.join(["fairjax", *sys.argv[1:]])


def _show(results: "Results") -> None:
    from rich.console import Console

    from fairjax.reporting.terminal import render

    Console().print(render(results._comparison))
    print(f"Open {results.folder / 'report.html'}. The tables, plots and models are beside it.")

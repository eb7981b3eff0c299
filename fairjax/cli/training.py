"""The commands that make or remake a result folder."""

import shlex
import sys
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import fairjax
from fairjax.cli import options
from fairjax.system.errors import InputError


def demo(out: Annotated[Path, Option(help="The result folder.")] = Path("runs/demo")) -> None:
    """Run the default comparison on generated data, with nothing to download."""
    data = fairjax.generate(train=10_000, dev=4_000, test=10_000)
    _show(fairjax.compare(data, seeds=3, out=out, command=_command()))
    print("The data is generated, not real. The best fair classifier for it has 75.8% accuracy and GAP 0.")


def compare(
    data: options.Data,
    out: options.Out,
    label: Annotated[list[str] | None, Option(help=options.LABEL)] = None,
    group: options.Group = None,
    identity: options.Identity = None,
    weight: options.Weight = None,
    text: options.Text = None,
    encoder: options.Encoder = None,
    pooling: options.Pooling = None,
    max_length: options.MaxLength = None,
    prefix: options.Prefix = None,
    encoder_precision: options.EncoderPrecision = "auto",
    finetune: Annotated[bool, Option("--finetune", help="Train the encoder too.")] = False,
    features: options.Features = None,
    columns: options.Columns = None,
    split: options.Split = None,
    split_by: options.SplitBy = None,
    folds: options.Folds = None,
    positive: options.Positive = None,
    score_of: options.ScoreOf = None,
    missing: options.Missing = None,
    allow_pickle: options.AllowPickle = False,
    encoding: options.Encoding = None,
    delimiter: options.Delimiter = None,
    methods: Annotated[
        list[str] | None, Option(help="Such as standard,rw-eo,gate+rw-eo. Repeatable.")
    ] = None,
    settings: Annotated[
        list[str] | None, Option("--set", help="Replace an axis: KEY=V1,V2 or METHOD:KEY=V1,V2. Repeatable.")
    ] = None,
    search: Annotated[int | None, Option(help="Random settings per method, in place of the grid.")] = None,
    seeds: Annotated[str, Option(help="Runs per setting, or a list of seeds: 13,42.")] = "5",
    select: Annotated[str, Option(help=options.SELECT)] = "constrained",
    metric: options.Metric = None,
    tolerance: Annotated[float, Option(help=options.TOLERANCE)] = 0.02,
    performance: Annotated[
        str | None, Option(help=options.PERFORMANCE, show_default="accuracy, or balanced for a rare class")
    ] = None,
    at: options.At = None,
    max_gap: options.MaxGap = None,
    blind: options.Blind = None,
    baseline: Annotated[str, Option(help="The method that the paired changes are taken from.")] = "standard",
    test: Annotated[bool, Option(help=options.TEST)] = True,
    swap: Annotated[
        str | None,
        Option(
            help="Terms that should not decide: a file of pairs, he:she,..., gender or none.",
            show_default="gender, where its terms are common and tied to the group",
        ),
    ] = None,
    code: options.Code = None,
    retrain: options.Retrain = False,
    slots: options.Slots = None,
    distributed: options.Distributed = False,
) -> None:
    """Train debiasing methods over seeds and settings, and say which is fairest at what cost."""
    from fairjax.catalog.defaults import default_methods
    from fairjax.catalog.plan import check_size, plan_methods, seeds_of
    from fairjax.store.folder import Store
    from fairjax.train import hosts

    if distributed:
        hosts.connect()
    # Loading may download, so the mistakes that need no data are caught first.
    axes, runs = _parse_settings(settings or []), _parse_seeds(seeds)
    chosen, metrics = options.for_compare(list(dict.fromkeys(_items(methods))) if methods else None, code)
    rows = chosen or default_methods(bool(group or not identity), bool(identity), has_terms=False)
    check_size(plan_methods(rows, axes, finetune), search, len(seeds_of(runs)), folds or 1)
    Store(out).check_usable()
    given = locals() | {"columns": _columns(columns), "text": options.one_or_each(text)}
    given["data"] = options.call(fairjax.load, given)
    results = options.call(
        fairjax.compare, given, methods=chosen, settings=axes, seeds=runs, command=_command()
    )
    if hosts.is_leader():
        _show(results)


def study(
    file: Annotated[
        Path, Argument(help="A TOML file of data sets, methods and settings.", show_default=False)
    ],
    out: Annotated[Path | None, Option(help="The study's folder.", show_default="the file's `out`")] = None,
    test: Annotated[bool | None, Option(help=options.TEST, show_default="the file's `test`")] = None,
    baseline: options.Baseline = None,
    retrain: options.Retrain = False,
    slots: options.Slots = None,
    distributed: options.Distributed = False,
) -> None:
    """Compare methods on several data sets, and write a paper's table with mean ranks."""
    from fairjax.cli.study_file import read_study
    from fairjax.train import hosts

    if distributed:
        hosts.connect()
    flags = {"out": out, "test": test, "baseline": baseline, "retrain": retrain or None, "slots": slots}
    arguments = read_study(file, {name: value for name, value in flags.items() if value is not None})
    results = fairjax.study(**arguments, command=_command())
    if hosts.is_leader():
        _show(results)


def repair(
    data: options.Data,
    label: Annotated[list[str], Option(help=options.LABEL)],
    out: options.Out,
    score: Annotated[
        list[str] | None,
        Option(help="The column of your model's scores: one, or one for each class or label."),
    ] = None,
    model: options.Asked = None,
    threshold: options.Threshold = None,
    score_of: options.ScoreOf = None,
    group: options.Group = None,
    identity: options.Identity = None,
    weight: options.Weight = None,
    text: options.Text = None,
    encoder: options.Encoder = None,
    pooling: options.Pooling = None,
    max_length: options.MaxLength = None,
    prefix: options.Prefix = None,
    features: options.Features = None,
    columns: options.Columns = None,
    split: options.Split = None,
    split_by: options.SplitBy = None,
    folds: options.Folds = None,
    positive: options.Positive = None,
    missing: options.Missing = None,
    encoding: options.Encoding = None,
    delimiter: options.Delimiter = None,
    metric: options.Metric = None,
    tolerance: Annotated[float, Option(help=options.TOLERANCE)] = 0.01,
    performance: Annotated[str, Option(help=options.PERFORMANCE)] = "accuracy",
    at: options.At = None,
    max_gap: options.MaxGap = None,
    blind: options.Blind = None,
) -> None:
    """Make the decisions of a model that is in use fairer, from its scores and without retraining it."""
    given = locals() | {"columns": _columns(columns), "threshold": options.one_or_each(threshold)}
    given["text"] = options.one_or_each(text)
    _show(options.call(fairjax.repair, given, command=_command()))


def report(
    folder: Annotated[Path, Argument(help="A result folder.", show_default=False)],
    select: Annotated[str | None, Option(help=options.SELECT)] = None,
    metric: Annotated[str | None, Option(help=options.METRIC)] = None,
    tolerance: Annotated[float | None, Option(help=options.TOLERANCE)] = None,
    performance: Annotated[str | None, Option(help=options.PERFORMANCE)] = None,
    at: Annotated[
        str | None, Option(help="The operating point: fpr=0.05, recall=0.9, precision=0.9 or none.")
    ] = None,
    max_gap: Annotated[str | None, Option(help="The limit on --metric, as a fraction, or none.")] = None,
    blind: options.Blind = None,
    baseline: options.Baseline = None,
    code: options.Code = None,
    out: Annotated[
        Path | None, Option(help="A new folder for a copy of the report and the models, without the rows.")
    ] = None,
) -> None:
    """Write the report and the models again, under another rule if you give one, without training."""
    from fairjax.metrics.operating import parse_share

    keeps_text = max_gap is None or max_gap.strip().lower() == "none"
    limit = max_gap if keeps_text else parse_share(str(max_gap), "--max-gap", float("inf"))
    _show(options.call(fairjax.report, locals(), max_gap=limit, code=options.imported(code)), out)


def _items(lists: list[str]) -> list[str]:
    return [item for one in lists for item in one.split(",")]


def _columns(lists: list[str] | None) -> list[str] | None:
    return list(dict.fromkeys(filter(None, _items(lists)))) if lists else None


def _parse_settings(texts: list[str]) -> dict[str, list[Any]]:
    axes: dict[str, list[Any]] = {}
    for text in texts:
        key, equals, values = text.partition("=")
        if not equals:
            raise InputError(f"--set takes KEY=V1,V2 or METHOD:KEY=V1,V2, not {text!r}.")
        axes[key] = options.with_functions(values.split(","))
    return axes


def _parse_seeds(text: str) -> int | list[int]:
    """Parse `--seeds`. A comma makes it a list, so `13,` is that one seed."""
    try:
        return [int(seed) for seed in text.removesuffix(",").split(",")] if "," in text else int(text)
    except ValueError:
        raise InputError(f"--seeds is a count, such as 5, or a list, such as 13,42, not {text!r}.") from None


def _command() -> str:
    return shlex.join(["fairjax", *sys.argv[1:]])


def _show(results: Any, folder: Path | None = None) -> None:
    from rich.console import Console

    from fairjax.reporting import study as several
    from fairjax.reporting import terminal

    page = (folder or results.folder) / "report.html"
    is_one = isinstance(results, fairjax.Results)
    shown = terminal.render(results._comparison, page) if is_one else several.render(results._record, page)
    Console().print(shown, crop=False)

"""The commands that make or remake a result folder."""

import shlex
import sys
from pathlib import Path
from typing import Any

import fairjax
from fairjax.cli import user_code
from fairjax.cli.flags import REQUIRED, call, takes
from fairjax.system.errors import InputError

DATA = """group identity weight text encoder pooling max_length prefix features columns split split_by folds
    positive score_of missing encoding delimiter"""
RULE = "metric tolerance performance at max_gap blind"


@takes("out", out={"help": "The result folder.", "default": Path("runs/demo")})
def demo(out: Path) -> None:
    """Run the default comparison on generated data, with nothing to download."""
    data = fairjax.generate(train=10_000, dev=4_000, test=10_000)
    _show(fairjax.compare(data, seeds=3, out=out, command=_command()))
    print("The data is generated, not real. The best fair classifier for it has 75.8% accuracy and GAP 0.")


@takes(
    f"""data out label {DATA} allow_pickle encoder_precision finetune methods settings search seeds select
    {RULE} baseline test swap code retrain slots distributed"""
)
def compare(methods: list[str] | None, settings: list[str] | None, distributed: bool, **given: Any) -> None:
    """Train debiasing methods over seeds and settings, and say which is fairest at what cost."""
    from fairjax.catalog.defaults import default_methods
    from fairjax.catalog.plan import check_size, plan_methods, seeds_of
    from fairjax.store.folder import Store
    from fairjax.train import hosts

    if distributed:
        hosts.connect()
    # Loading may download, so the mistakes that need no data are caught first.
    axes, (chosen, metrics) = _axes(settings or []), user_code.for_compare(methods, given["code"])
    has_identities = bool(given["identity"])
    names = chosen or default_methods(
        bool(given["group"]) or not has_identities, has_identities, has_terms=False
    )
    rows = plan_methods(names, axes, given["finetune"])
    check_size(rows, given["search"], len(seeds_of(given["seeds"])), given["folds"] or 1)
    Store(given["out"]).check_usable()
    given["data"] = call(fairjax.load, given)
    _show(call(fairjax.compare, given, methods=chosen, settings=axes, metrics=metrics, command=_command()))


@takes(
    "file out test baseline retrain slots distributed",
    out={"help": "The study's folder.", "default": None, "shown": "the file's `out`"},
    test={"default": None, "shown": "the file's `test`"},
)
def study(file: Path, retrain: bool, distributed: bool, **given: Any) -> None:
    """Compare methods on several data sets, and write a paper's table with mean ranks."""
    from fairjax.cli.study_file import read_study
    from fairjax.train import hosts

    if distributed:
        hosts.connect()
    flags = {name: one for name, one in (given | {"retrain": retrain or None}).items() if one is not None}
    _show(fairjax.study(**read_study(file, flags), command=_command()))


@takes(
    f"data label out score model threshold {DATA} {RULE}",
    label={"default": REQUIRED},
    score="The column of your model's scores: one, or one for each class or label.",
    tolerance={"shown": "0.01"},
    performance={"shown": "accuracy"},
    blind={"shown": "if there is such a repair"},
)
def repair(**given: Any) -> None:
    """Make the decisions of a model that is in use fairer, from its scores and without retraining it."""
    _show(call(fairjax.repair, given, command=_command()))


@takes(
    f"folder select {RULE} baseline code out",
    **{
        name: {"shown": "as it was"}
        for name in ("select", "metric", "tolerance", "performance", "blind", "baseline")
    },
    at="The operating point: fpr=0.05, recall=0.9, precision=0.9 or none.",
    max_gap={"kind": str, "help": "The limit on --metric, as a fraction, or none."},
    out={"help": "A new folder for a copy of the report and the models, without the rows.", "default": None},
)
def report(max_gap: Any, code: list[str] | None, **given: Any) -> None:
    """Write the report and the models again, under another rule if you give one, without training."""
    from fairjax.api.planning import says_none
    from fairjax.metrics.operating import parse_share

    if max_gap is not None and not says_none(max_gap):
        max_gap = parse_share(max_gap, "--max-gap", float("inf"))
    _show(call(fairjax.report, given, max_gap=max_gap, code=user_code.imported(code)), given["out"])


def _axes(settings: list[str]) -> dict[str, list[Any]]:
    axes: dict[str, list[Any]] = {}
    for text in settings:
        key, equals, values = text.partition("=")
        if not equals:
            raise InputError(f"--set takes KEY=V1,V2 or METHOD:KEY=V1,V2, not {text!r}.")
        axes[key] = user_code.with_functions(values.split(","))
    return axes


def _command() -> str:
    return shlex.join(["fairjax", *sys.argv[1:]])


def _show(results: Any, folder: Path | None = None) -> None:
    from rich.console import Console

    from fairjax.reporting import study as several
    from fairjax.reporting import terminal
    from fairjax.train import hosts

    if not hosts.is_leader():
        return
    page = (folder or results.folder) / "report.html"
    is_one = isinstance(results, fairjax.Results)
    shown = terminal.render(results._card, page) if is_one else several.render(results._record, page)
    Console().print(shown, crop=False)

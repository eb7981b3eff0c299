"""What the scripts share: the arguments that name the data, and the way tables are printed."""

import argparse
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import fairjax

GENERATED = "generated"
NEEDS_GROUP = "* needs the group at prediction."
# The papers' replications stop as the papers did, whatever the default is.
PAPERS_PATIENCE = {"patience": 10}

# These go to `fairjax.load` under the same names.
DATA_FLAGS: dict[str, dict[str, Any]] = {
    "label": {"help": "the column of classes"},
    "group": {"help": "the protected attribute; repeat it to intersect", "action": "append"},
    "text": {"help": "the column of texts"},
    "features": {"help": "an .npy matrix with a row for each row of the table"},
    "encoder": {"help": "a Hub name or a folder"},
    "split": {"help": "a column that says train, dev or test"},
    "split_by": {"help": "a column, such as the author, whose rows stay together"},
    "folds": {"help": "test every row once, in this many folds", "type": int},
    "positive": {"help": "the advantaged class"},
    "missing": {"help": "rows with an empty cell: error, drop or keep"},
}


def parser(description: str | None, out: str) -> argparse.ArgumentParser:
    """The arguments of every script. `out` is the default result folder."""
    made = argparse.ArgumentParser(description=description)
    made.add_argument(
        "data", nargs="?", help=f"a table, a data set's name, or {GENERATED!r}; by default the paper's data"
    )
    for name, options in DATA_FLAGS.items():
        made.add_argument(f"--{name.replace('_', '-')}", **options)
    made.add_argument("--rows", type=int, default=20_000, help="training rows of the generated data")
    made.add_argument("--seeds", type=int, default=5, help="runs per setting")
    made.add_argument(
        "--set",
        dest="settings",
        action="append",
        default=[],
        metavar="[METHOD:]KEY=V1,V2",
        help="replace a setting, as in `fairjax compare`",
    )
    made.add_argument("--out", type=Path, default=Path(out), help="the result folder; its runs are reused")
    return made


def load(arguments: argparse.Namespace, default: str | None = None, **options: Any) -> fairjax.Dataset:
    """The data that the arguments name, or else `default`. `options` fill in for flags not given."""
    source = arguments.data or default
    if source == GENERATED:
        return fairjax.generate(train=arguments.rows)
    given = {name: value for name in DATA_FLAGS if (value := getattr(arguments, name)) is not None}
    return fairjax.load(source, **options | given)


def settings(arguments: argparse.Namespace) -> dict[str, list[str]]:
    """The `--set` flags, as `fairjax.compare` takes them."""
    pairs = [text.partition("=") for text in arguments.settings]
    for key, equals, _ in pairs:
        if not equals:
            raise fairjax.InputError(f"--set takes KEY=V1,V2 or METHOD:KEY=V1,V2, not {key!r}.")
    return {key: values.split(",") for key, _, values in pairs}


def percent(mean: float, std: float = np.nan, digits: int = 1) -> str:
    """A fraction in percent, with its standard deviation if it has one.

    >>> percent(0.823, 0.004)
    '82.3 ± 0.4'
    """
    if np.isnan(mean):
        return "n/a"
    return f"{100 * mean:.{digits}f}" + ("" if np.isnan(std) else f" ± {100 * std:.{digits}f}")


def interval(row: Mapping[str, Any], figure: str, sign: str = "") -> str:
    """A figure of summary.csv in percent, with its limits. `sign` is `+` for a change."""
    middle, low, high = (f"{100 * row[figure + end]:{sign}.1f}" for end in ("", "_low", "_high"))
    return "" if np.isnan(row[figure]) else f"{middle} [{low}, {high}]".replace("-", "−")


def method_name(name: str, needs_group: bool) -> str:
    """Ours are set as code, and other libraries' by their titles."""
    return (name if " " in name else f"`{name}`") + " *" * bool(needs_group)


def markdown(rows: Iterable[Mapping[str, object]]) -> str:
    """A table that reads well in a terminal, and can be pasted into a page."""
    table = pd.DataFrame(list(rows), dtype=object).fillna("")
    lines = [list(table.columns), *([str(cell) for cell in row] for row in table.to_numpy())]
    widths = [max(3, *map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)


def show(title: str, rows: Iterable[Mapping[str, object]], notes: Sequence[str] = ()) -> None:
    print(f"\n{title}\n\n{markdown(rows)}\n", *notes, sep="\n", flush=True)


def run(main: Callable[[], None]) -> None:
    """Run a script. As on the command line, a user's mistake gives one message and status 2."""
    try:
        main()
    except fairjax.InputError as mistake:
        print(f"error: {mistake}", file=sys.stderr)
        sys.exit(2)

"""Every flag, once. A command names those that it takes, and passes them on to `api/` by those names."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import wraps
from pathlib import Path
from typing import Annotated, Any, TypeVar

from typer import Argument, Option

from fairjax.system.errors import InputError

T = TypeVar("T")
REQUIRED = inspect.Parameter.empty


@dataclass(frozen=True)
class Flag:
    kind: Any
    help: str
    default: Any = None
    shown: str | bool = True
    """The default in words, where its value would not tell."""
    convert: Callable[[Any], Any] | None = None
    """Turns what was typed into what `api/` takes."""
    spelling: str = ""
    is_positional: bool = False

    def parameter(self, name: str) -> inspect.Parameter:
        """Return the parameter from which Typer makes it. A switch that is off by default has no --no-."""
        spelling = self.spelling or (f"--{name.replace('_', '-')}" if self.default is False else "")
        declared = Option(*filter(None, [spelling]), help=self.help, show_default=self.shown)
        annotation = Annotated[self.kind, Argument(help=self.help) if self.is_positional else declared]  # type: ignore[name-defined]
        return inspect.Parameter(
            name, inspect.Parameter.KEYWORD_ONLY, default=self.default, annotation=annotation
        )


def positional(kind: type, help: str) -> Flag:
    return Flag(kind, help, REQUIRED, is_positional=True)


def takes(names: str, **changed: Any) -> Callable[[Callable[..., T]], Callable[..., T]]:
    """Give a command these flags. A keyword has one's other help, its other fields, or another flag."""
    flags = {name: FLAGS[name] for name in names.split()}
    for name, change in changed.items():
        change = {"help": change} if isinstance(change, str) else change
        flags[name] = change if isinstance(change, Flag) else replace(flags[name], **change)

    def decorate(command: Callable[..., T]) -> Callable[..., T]:
        @wraps(command)
        def converting(**given: Any) -> T:
            for name, flag in flags.items():
                if flag.convert and given[name] is not None:
                    given[name] = flag.convert(given[name])
            return command(**given)

        signature = inspect.Signature([flag.parameter(name) for name, flag in flags.items()])
        vars(converting)["__signature__"], converting.__annotations__ = signature, {}
        return converting

    return decorate


def call(function: Callable[..., T], given: Mapping[str, Any], **others: Any) -> T:
    """Call a function with those of a command's flags that it takes. Those left out get its defaults."""
    given = {"sample_weight": given.get("weight"), **given, **others}
    taken = inspect.signature(function).parameters
    return function(**{name: one for name, one in given.items() if name in taken and one is not None})


def one_or_each(values: list[T]) -> T | list[T] | None:
    """Return the value of a flag that is repeated only for several labels, or for sentence pairs."""
    return values[0] if len(values) == 1 else values or None


def _names(lists: list[str]) -> list[str]:
    return list(dict.fromkeys(name for one in lists for name in one.split(",")))


def _columns(lists: list[str]) -> list[str] | None:
    """An empty value, as from a shell's unset variable, counts as left out."""
    return list(filter(None, _names(lists))) or None


def _seeds(text: str) -> int | list[int]:
    """A comma makes it a list, so `13,` is that one seed."""
    try:
        return [int(seed) for seed in text.removesuffix(",").split(",")] if "," in text else int(text)
    except ValueError:
        raise InputError(f"--seeds is a count, such as 5, or a list, such as 13,42, not {text!r}.") from None


POINTS = "fpr=0.05, recall=0.9 or precision=0.9"
FLAGS = {
    "data": positional(
        str,
        "A CSV, TSV, JSON, Parquet, Arrow or Excel file; a folder or quoted pattern of shards; or bios, "
        "moji, moji-paper, trustpilot, civil-comments or tfds:NAME; or a folder with a copy of one of those.",
    ),
    "file": positional(Path, "A TOML file of data sets, methods and settings."),
    "folder": positional(Path, "A result folder."),
    "out": Flag(Path, "The result folder. The same command carries on in it.", REQUIRED),
    # Reading a file.
    "allow_pickle": Flag(bool, "Open a folder of Bios pickles. A pickle can run any code.", False),
    "encoding": Flag(str, "A text file's encoding, such as utf-8 or cp1250.", shown="detected"),
    "delimiter": Flag(str, "The character between a text file's cells, or the word tab.", shown="detected"),
    "missing": Flag(str, "Rows with an empty cell: error, drop or keep.", shown="error"),
    # Its columns.
    "label": Flag(
        list[str], "The column of true classes. For several labels, repeat it, or name a column of lists."
    ),
    "group": Flag(list[str], "The protected attribute. Repeat it to intersect."),
    "identity": Flag(list[str], "A 0/1 column. Identities may overlap. Repeatable."),
    "weight": Flag(str, "A column that says how much each row counts."),
    "text": Flag(list[str], "The column of texts. Repeat it for sentence pairs.", convert=one_or_each),
    "features": Flag(Path, "An .npy matrix with a row for each row of the table, or a column of vectors."),
    "columns": Flag(list[str], "Columns to use as features: A,B,... Repeatable.", convert=_columns),
    "split": Flag(str, "A column that says train, dev or test."),
    "split_by": Flag(str, "A column, such as the author, whose rows stay together."),
    "folds": Flag(int, "Test every row once, in this many folds."),
    "positive": Flag(str, "The advantaged class."),
    "score_of": Flag(str, "The class that a high score and --at stand for.", shown="1 or true"),
    # The encoder.
    "encoder": Flag(
        str,
        "A pretrained transformer: a folder, or a Hub NAME or NAME@REVISION.",
        shown="MiniLM; the multilingual one to train on other languages",
    ),
    "pooling": Flag(
        str,
        "mean, cls, last, or model for the publisher's with its scaling to length 1.",
        shown="the publisher's, or mean",
    ),
    "max_length": Flag(int, "Tokens kept of each text.", shown="the publisher's, or 256"),
    "prefix": Flag(str, "Put before every text, such as E5's 'query: '.", shown="the publisher's"),
    "encoder_precision": Flag(
        str, "Of the encoder's products: float32, bfloat16, or auto for the faster one here.", "auto"
    ),
    "finetune": Flag(bool, "Train the encoder too.", False),
    # Training.
    "methods": Flag(list[str], "Such as standard,rw-eo,gate+rw-eo. Repeatable.", convert=_names),
    "settings": Flag(
        list[str], "Replace an axis: KEY=V1,V2 or METHOD:KEY=V1,V2. Repeatable.", spelling="--set"
    ),
    "search": Flag(int, "Random settings per method, in place of the grid."),
    "seeds": Flag(str, "Runs per setting, or a list of seeds: 13,42.", "5", convert=_seeds),
    "swap": Flag(
        str,
        "Terms that should not decide: a file of pairs, he:she,..., gender or none.",
        shown="gender, where its terms are common and tied to the group",
    ),
    "code": Flag(list[str], "Your own module, method, step or metric, as package.module:Name. Repeatable."),
    "test": Flag(bool, "With --no-test, no test metric is computed, and the tables show dev.", True),
    "retrain": Flag(bool, "Train every run again, even if the folder has it.", False),
    "slots": Flag(int, "Runs stacked on each device.", shown="what fits"),
    "distributed": Flag(
        bool, "Share the runs among the processes of a SLURM job, an MPI job or a TPU pod.", False
    ),
    # The selection rule.
    "select": Flag(
        str,
        "The rule that selects on dev: constrained, paper, dto (the least raw DTO) or accuracy.",
        shown="constrained",
    ),
    "metric": Flag(
        str,
        "What the rule makes fair: gap, another that `fairjax metrics` lists, or a function from --code.",
        shown="gap, or worst_identity_recall with no group",
    ),
    "tolerance": Flag(float, "The performance that may be given up, as a fraction.", shown="0.02"),
    "performance": Flag(
        str,
        "What must be kept: accuracy, or another that `fairjax metrics` lists.",
        shown="accuracy, or balanced for a rare class",
    ),
    "at": Flag(str, f"Every model's operating point, set on dev: {POINTS}."),
    "max_gap": Flag(float, "Ask for the best performance with a --metric of at most this fraction."),
    "blind": Flag(
        bool, "Recommend only a model that needs no group at prediction.", shown="if you name no methods"
    ),
    "baseline": Flag(str, "The method that the paired changes are taken from.", shown="standard"),
    # A user's own model.
    "prediction": Flag(list[str], "The column of predicted classes, or one for each label."),
    "score": Flag(list[str], "The column of scores. For more classes or labels, repeat it as NAME=COLUMN."),
    "model": Flag(
        str, "A model to ask about --text: a sequence classifier's Hub name or folder, or a fairjax model."
    ),
    "threshold": Flag(
        list[float],
        "A score at or above it is flagged. Several labels may have one each.",
        convert=one_or_each,
    ),
    "baseline_threshold": Flag(float, "The baseline's own threshold.", shown="the model's"),
    "slices": Flag(bool, "Search the texts and the other columns for the rows that are served worst.", False),
    "examples": Flag(int, "How many texts to quote for the flips and for each slice.", 0),
    "limit": Flag(
        list[str],
        "The worst value allowed: gap=0.05 is a ceiling, and auc=0.9 a floor. Repeat it for more. Exits with "
        "0 if all are met, 1 if one is broken, and 2 for anything else.",
    ),
    "as_json": Flag(bool, "Print one JSON object.", False, spelling="--json"),
}

"""Arguments that several commands take, and `--code` for a user's parts and metrics."""

import inspect
import pkgutil
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Annotated, Any, TypeVar

from typer import Argument, Option

from fairjax.system.errors import InputError, blaming

T = TypeVar("T")

Data = Annotated[
    str,
    Argument(
        help="A CSV, TSV, JSON, Parquet, Arrow or Excel file; a folder or quoted pattern of shards; or bios, "
        "moji, moji-paper, trustpilot, civil-comments or tfds:NAME; or a folder with a copy of one of those.",
        show_default=False,
    ),
]
AllowPickle = Annotated[
    bool, Option("--allow-pickle", help="Open a folder of Bios pickles. A pickle can run any code.")
]
Encoding = Annotated[
    str | None, Option(help="A text file's encoding, such as utf-8 or cp1250.", show_default="detected")
]
Delimiter = Annotated[
    str | None,
    Option(help="The character between a text file's cells, or the word tab.", show_default="detected"),
]
Features = Annotated[
    Path | None, Option(help="An .npy matrix with a row for each row of the table, or a column of vectors.")
]
Encoder = Annotated[
    str | None,
    Option(
        help="A pretrained transformer: a folder, or a Hub NAME or NAME@REVISION.",
        show_default="MiniLM; the multilingual one to train on other languages",
    ),
]
Pooling = Annotated[
    str | None,
    Option(
        help="mean, cls, last, or model for the publisher's with its scaling to length 1.",
        show_default="the publisher's, or mean",
    ),
]
MaxLength = Annotated[
    int | None, Option(help="Tokens kept of each text.", show_default="the publisher's, or 256")
]
Prefix = Annotated[
    str | None, Option(help="Put before every text, such as E5's 'query: '.", show_default="the publisher's")
]
EncoderPrecision = Annotated[
    str, Option(help="Of the encoder's products: float32, bfloat16, or auto for the faster one here.")
]
Model = Annotated[
    Path, Argument(help="A saved model, or a result folder for its recommended one.", show_default=False)
]
Out = Annotated[Path, Option(help="The result folder. The same command carries on in it.")]
LABEL = "The column of true classes. For several labels, repeat it, or name a column of lists."
Threshold = Annotated[
    list[float] | None, Option(help="A score at or above it is flagged. Several labels may have one each.")
]
Asked = Annotated[
    str | None,
    Option(
        "--model",
        help="A model to ask about --text: a sequence classifier's Hub name or folder, or a fairjax model.",
    ),
]
Text = Annotated[list[str] | None, Option(help="The column of texts. Repeat it for sentence pairs.")]
Group = Annotated[list[str] | None, Option(help="The protected attribute. Repeat it to intersect.")]
Columns = Annotated[list[str] | None, Option(help="Columns to use as features: A,B,... Repeatable.")]
Split = Annotated[str | None, Option(help="A column that says train, dev or test.")]
SplitBy = Annotated[str | None, Option(help="A column, such as the author, whose rows stay together.")]
Folds = Annotated[int | None, Option(help="Test every row once, in this many folds.")]
Positive = Annotated[str | None, Option(help="The advantaged class.")]
Missing = Annotated[
    str | None, Option(help="Rows with an empty cell: error, drop or keep.", show_default="error")
]
Identity = Annotated[list[str] | None, Option(help="A 0/1 column. Identities may overlap. Repeatable.")]
Weight = Annotated[str | None, Option(help="A column that says how much each row counts.")]
ScoreOf = Annotated[
    str | None, Option(help="The class that a high score and --at stand for.", show_default="1 or true")
]
At = Annotated[
    str | None,
    Option(help="Every model's operating point, set on dev: fpr=0.05, recall=0.9 or precision=0.9."),
]
MaxGap = Annotated[
    float | None, Option(help="Ask for the best performance with a --metric of at most this fraction.")
]
Blind = Annotated[
    bool | None,
    Option(
        help="Recommend only a model that needs no group at prediction.",
        show_default="if you name no methods",
    ),
]

Retrain = Annotated[bool, Option("--retrain", help="Train every run again, even if the folder has it.")]
Slots = Annotated[int | None, Option(help="Runs stacked on each device.", show_default="what fits")]
Distributed = Annotated[
    bool,
    Option(
        "--distributed", help="Share the runs among the processes of a SLURM job, an MPI job or a TPU pod."
    ),
]
Baseline = Annotated[
    str | None, Option(help="The method that the paired changes are taken from.", show_default="standard")
]
TEST = "With --no-test, no test metric is computed, and the tables show dev."
SELECT = "The rule that selects on dev: constrained, paper, dto (the least raw DTO) or accuracy."
METRIC = "What the rule makes fair: gap, another that `fairjax metrics` lists, or a function from --code."
TOLERANCE = "The performance that may be given up, as a fraction."
PERFORMANCE = "What must be kept: accuracy, or another that `fairjax metrics` lists."
Metric = Annotated[
    str | None, Option(help=METRIC, show_default="gap, or worst_identity_recall with no group")
]


Code = Annotated[
    list[str] | None,
    Option(
        help="Your own module, method, step or metric, as package.module:Name. Repeatable.",
        show_default=False,
    ),
]


def call(function: Callable[..., T], options: Mapping[str, Any], **others: Any) -> T:
    """Call a function with those of a command's options that it takes, so that none is named twice."""
    given = {name: None if isinstance(one, list) and not one else one for name, one in options.items()}
    given |= {"sample_weight": given.get("weight"), **others}
    return function(**{name: given[name] for name in inspect.signature(function).parameters if name in given})


def one_or_each(values: list[T] | None) -> T | list[T] | None:
    """Return the value of a flag that is repeated only for several labels."""
    return (values[0] if len(values) == 1 else values) if values else None


def imported(names: list[str] | None, folder: Path = Path()) -> list[Any]:
    """Import what `--code` names, also from the folder. A function goes by the name given here."""
    if names and str(folder.absolute()) not in sys.path:
        sys.path.insert(0, str(folder.absolute()))
    found = []
    for name in names or ():
        if ":" not in name or name.partition(":")[0].endswith(".py"):
            raise InputError(
                f"--code takes package.module:Name, such as ideas:Bottleneck for ideas.py, not {name!r}."
            )
        with blaming(f"Importing {name}"):
            item = pkgutil.resolve_name(name)
        is_function = callable(item) and not isinstance(item, type) and hasattr(item, "__name__")
        found.append({name.partition(":")[2]: item} if is_function else item)
    return found


def with_functions(values: Any, folder: Path = Path()) -> Any:
    """Return a setting's values, with the function for each that is written as package.module:name."""
    if isinstance(values, list):
        return [with_functions(one, folder) for one in values]
    if not isinstance(values, str) or ":" not in values:
        return values
    [found] = imported([values], folder)
    return next(iter(found.values())) if isinstance(found, Mapping) else found


def for_compare(
    methods: list[str] | Mapping[str, str] | None, names: list[str] | None, folder: Path = Path()
) -> tuple[Any, dict[str, Any]]:
    """Return the methods and the metrics. A part goes by its name in `--code`, or by its `name`."""
    import flax.linen as nn

    import fairjax
    from fairjax.model.body import is_module_class
    from fairjax.parts.settings import Combination, Part

    parts: dict[str, Combination] = {}
    metrics: dict[str, Any] = {}
    sums = methods if isinstance(methods, Mapping) else {method.strip(): method for method in methods or ()}
    terms = {name: [term.strip() for term in method.split("+")] for name, method in sums.items()}
    wanted = {term for summed in terms.values() for term in summed}
    for name, item in zip(names or (), imported(names, folder), strict=True):
        if isinstance(item, Mapping):
            if used := item.keys() & wanted:
                raise InputError(
                    f"{min(used)} is a plain function, and so a metric. For a method, name the result of "
                    "fairjax.penalty, fairjax.objective or fairjax.optimizer."
                )
            metrics |= item
            continue
        if isinstance(item, type) and issubclass(item, Part):
            with blaming(f"Making {name} without arguments"):
                item = item()
        elif isinstance(item, nn.Module) or is_module_class(item):
            item = fairjax.module(item)
        part = Combination.of(item)
        spellings = {name.partition(":")[2], part.name}
        if not spellings & wanted:
            raise InputError(
                f"--code {name} is in none of the methods. Add it, as in --methods rw-eo+{part.name}."
            )
        parts |= dict.fromkeys(spellings, part)
    if not parts or not methods:
        return methods, metrics
    joined = {name: Combination.of(*map(parts.get, summed, summed)) for name, summed in terms.items()}
    return joined, metrics

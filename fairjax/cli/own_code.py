"""`--code`: a user's own parts and metrics on the command line."""

import os
import pkgutil
import sys
from collections.abc import Mapping
from typing import Annotated, Any

from typer import Option

from fairjax.system.errors import InputError, blaming

Code = Annotated[
    list[str] | None,
    Option(
        help="Your own module, method, step or metric, as package.module:Name. Repeatable.",
        show_default=False,
    ),
]


def imported(names: list[str] | None) -> list[Any]:
    """As with `python -m`, a module may lie in the current folder. A function goes by the name given here."""
    if names and os.getcwd() not in sys.path:  # noqa: PTH109
        sys.path.insert(0, os.getcwd())  # noqa: PTH109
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


def for_compare(methods: list[str] | None, names: list[str] | None) -> tuple[Any, dict[str, Any]]:
    """The methods, in which a part goes by its name in `--code` or by its own; and the metrics."""
    import flax.linen as nn

    import fairjax
    from fairjax.core.parts import Combination, Part

    parts: dict[str, Combination] = {}
    metrics: dict[str, Any] = {}
    wanted = {term.strip() for method in methods or () for term in method.split("+")}
    for name, item in zip(names or (), imported(names), strict=True):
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
        elif isinstance(item, nn.Module) or (isinstance(item, type) and issubclass(item, nn.Module)):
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
    terms = {method.strip(): [term.strip() for term in method.split("+")] for method in methods}
    return {
        name: Combination.of(*(parts.get(term, term) for term in own)) for name, own in terms.items()
    }, metrics

"""Importing the user's parts, metrics and functions that `--code` and `--set` name."""

import pkgutil
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from fairjax.system.errors import InputError, blaming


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

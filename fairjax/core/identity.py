"""Describing a method as JSON, its user's code included, so that an edited objective is trained again."""

import sys
from argparse import Namespace
from collections.abc import Mapping
from functools import partial
from types import CodeType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from fairjax.core.method import Method
from fairjax.core.recipe import Finetune, Gate, Recipe, Training
from fairjax.system.files import digest


def describe(value: Any, within: frozenset[int] = frozenset()) -> Any:
    """`within` holds the enclosing objects, to stop at a cycle."""
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if id(value) in within:
        return "cycle"
    inner = partial(describe, within=within | {id(value)})
    if isinstance(value, Mapping):
        return [[str(key), inner(value[key])] for key in sorted(value, key=str)]
    if isinstance(value, tuple | list):
        return [inner(item) for item in value]
    if isinstance(value, set | frozenset):
        return sorted(map(repr, value))
    if isinstance(value, type | FunctionType):
        if value.__module__.startswith("fairjax."):
            return None  # our own code may move between releases without making stored runs stale
        return inner(_contents(value)) if _is_users(value) else value.__qualname__
    if hasattr(value, "__array__"):
        array = np.asarray(value)
        return digest(array.astype(str) if array.dtype == object else array)
    return inner(_contents(value))


def _is_users(code: type | FunctionType) -> bool:
    path = getattr(sys.modules.get(code.__module__), "__file__", None) or ""
    return "site-packages" not in path and code.__module__.partition(".")[0] not in sys.stdlib_module_names


def _contents(value: Any) -> Any:
    """What decides an object's behaviour."""
    match value:
        case CodeType():
            return [value.co_code.hex(), value.co_names, value.co_consts]
        case FunctionType():
            used = {name: value.__globals__.get(name) for name in _names(value.__code__)}
            captured = [cell.cell_contents for cell in value.__closure__ or ()]
            return [value.__code__, value.__defaults__, value.__kwdefaults__, used, captured]
        case type():
            own = {name: member for name, member in vars(value).items() if not name.startswith("__")}
            return [own, vars(value).get("__call__"), value.__bases__]
        case MethodType():
            return [value.__func__, value.__self__]
        case partial():
            return [value.func, value.args, value.keywords]
        case property():
            return value.fget
        case ModuleType():
            return value.__name__
    if isinstance(value, SimpleNamespace | Namespace) or _is_users(type(value)):
        return [type(value), getattr(value, "__dict__", None)]
    return getattr(value, "__wrapped__", type(value))


def _names(code: CodeType) -> list[str]:
    inner = [name for const in code.co_consts if isinstance(const, CodeType) for name in _names(const)]
    return [*code.co_names, *inner]


def fingerprint(recipe: Recipe) -> str:
    trained = [part for part in recipe.parts if isinstance(part, Training | Gate | Finetune | Method)]
    return digest([[part.name, describe([type(part), part.values()])] for part in trained])


def run_key(data: str, recipe: Recipe, seed: int, fold: int) -> str:
    return digest(data, fingerprint(recipe), seed, fold)

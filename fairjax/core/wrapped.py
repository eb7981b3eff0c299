"""A user's function or class as a part, whose arguments are its settings."""

import inspect
import math
import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any, Self, TypeVar

from flax import struct

from fairjax.core.parts import Combination, Part, Setting, Value, as_axis, as_plain, is_plain, kind_of
from fairjax.system.errors import InputError, unknown

W = TypeVar("W", bound="Wrapped")
EMPTY = inspect.Parameter.empty


class Wrapped(Part):
    function: Callable[..., Any] = struct.field(pytree_node=False)
    """With the arguments that are neither settings nor plain tuples already bound."""
    label: str = struct.field(pytree_node=False)
    numbers: dict[str, float] = struct.field(default_factory=dict)
    """The traced arguments."""
    constants: tuple[tuple[str, Any], ...] = struct.field(pytree_node=False, default=())
    """The static ones. A float that was never given stays among them, so the code may branch on it."""
    kinds: tuple[tuple[str, type], ...] = struct.field(pytree_node=False, default=())

    name = property(lambda self: self.label)

    def settings(self) -> dict[str, Setting]:
        return dict.fromkeys(self.numbers, Setting()) | {name: Setting(kind) for name, kind in self.kinds}

    def values(self) -> dict[str, Any]:
        return dict(self.constants) | self.numbers

    def with_values(self, values: Mapping[str, Any]) -> Self:
        traced = {name: value for name, value in values.items() if self.settings()[name].kind is float}
        numbers = self.numbers | traced
        constants = {
            name: value for name, value in (self.values() | dict(values)).items() if name not in numbers
        }
        return self.replace(numbers=numbers, constants=tuple(sorted(constants.items())))

    def untraced(self) -> Self:
        """For code that needs its floats as plain numbers. Each value is then compiled on its own."""
        return self.replace(numbers={}, constants=tuple(sorted(self.values().items())))


def first_usable(trial: Callable[[W], object], *parts: W) -> W:
    """The first that passes the trial. If none does, the real use of the first shows the error."""
    for part in parts:
        with suppress(Exception):
            trial(part)
            return part
    return parts[0]


def wrap(
    kind: type[Wrapped],
    function: Callable[..., Any],
    name: str,
    parameters: Iterable[inspect.Parameter],
    given: Mapping[str, Any],
    unannotated: type | None = None,
    **fields: Any,
) -> Combination:
    """The part, with the grid of the arguments that were given as lists.

    `parameters` are those that the user may give. One without an annotation is of the type
    `unannotated`, or else of its values' type.
    """
    parameters = list(parameters)
    named = {one.name: one for one in parameters if one.kind not in (one.VAR_KEYWORD, one.VAR_POSITIONAL)}
    if not any(one.kind == one.VAR_KEYWORD for one in parameters):
        for key in given.keys() - named.keys():
            raise unknown(f"argument of {name}", key, named)
    for key in named.keys() - given.keys():
        if named[key].default is EMPTY:
            raise InputError(
                f"{name} takes {key!r}. Give it a value or a list of them, as in {key}=[0.1, 1]."
            )

    kinds, constants, bound = {}, {}, {}
    defaults = {key: one.default for key, one in named.items() if _is_settable(one.default)}
    for key, value in (defaults | dict(given)).items():
        if setting_kind := _setting_kind(
            key, value, named[key].annotation if key in named else EMPTY, unannotated
        ):
            kinds[key], constants[key] = setting_kind, as_plain(as_axis(value)[0])
        elif is_plain(value):
            constants[key] = as_plain(value)
        else:
            bound[key] = value
    part = kind(
        partial(function, **bound) if bound else function,
        name,
        constants=tuple(sorted(constants.items())),
        kinds=tuple(kinds.items()),
        **fields,
    )
    axes = {key: value for key, value in given.items() if key in kinds}
    first = {key: part.settings()[key].parse(key, constants[key]) for key in axes}
    return part.with_values(first).over(**axes)


def _is_settable(default: Any) -> bool:
    return isinstance(default, Value) and (isinstance(default, str) or math.isfinite(default))


def _setting_kind(key: str, value: Any, annotation: Any, unannotated: type | None) -> type | None:
    """None for an argument that is no setting, such as a function, or a tuple where one is expected."""
    if callable(value) or isinstance(value, Mapping) or getattr(value, "ndim", 0) > 1:
        return None
    several = "array" if hasattr(value, "shape") and value.ndim else "tuple|sequence|list|iterable"
    if not unannotated and re.search(several, str(annotation), re.IGNORECASE):
        return None
    if isinstance(value, tuple) and not (unannotated or kind_of(annotation)):
        return None
    values = [one.item() if getattr(one, "ndim", None) == 0 else one for one in as_axis(value)]
    if not values:
        raise InputError(f"{key} has no values.")
    if all(isinstance(one, Value) for one in values):
        found = {type(one) for one in values}
        widest = next(
            (kind for kind in (str, float, int) if any(issubclass(one, kind) for one in found - {bool})), bool
        )
        return kind_of(annotation) or (unannotated if unannotated and widest is not bool else widest)
    if isinstance(value, list):
        raise InputError(
            f"Only numbers, strings and booleans can be swept, but {key} lists other things. Make a part "
            "for each, or give them as a tuple if they are one argument."
        )
    return None


def function_name(function: Callable[..., Any], otherwise: str) -> str:
    return getattr(function, "__name__", "").strip("<>") or otherwise

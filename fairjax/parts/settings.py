"""The parts that a recipe is made of: pytrees whose fields are settings, and which join with `+`."""

import dataclasses
import inspect
import math
import re
import typing
from collections.abc import Callable, Hashable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, Self, get_args, get_origin, get_type_hints

import numpy as np
from flax import linen as nn
from flax import struct

from fairjax.system.errors import InputError, unknown

Value = bool | int | float | str


@dataclass(frozen=True)
class Space:
    """A range for `--search` to draw from. Without a search, it stands for its ends and its middle."""

    low: float
    high: float
    log: bool = False

    def __post_init__(self) -> None:
        if not self.low <= self.high or (self.log and self.low <= 0):
            raise InputError(f"{self} must run from low to high, and on a log scale begin above 0.")

    def grid(self, whole: bool) -> tuple[float, ...]:
        """Return its ends and its middle."""
        middle = math.sqrt(self.low * self.high) if self.log else (self.low + self.high) / 2
        values = self.low, middle, self.high
        return tuple(round(one) if whole else float(f"{one:.6g}") for one in values)

    def draw(self, rng: np.random.Generator, whole: bool) -> float:
        low, high = (self.low - 0.499, self.high + 0.499) if whole else (self.low, self.high)
        value = math.exp(rng.uniform(math.log(low), math.log(high))) if self.log else rng.uniform(low, high)
        return round(value) if whole else float(f"{value:.3g}")


class NamedFunction(str):
    """A function as the value of a setting. Tables and files take it for its name."""

    function: Callable[..., Any]

    @staticmethod
    def of(function: Callable[..., Any]) -> "NamedFunction":
        named = NamedFunction(
            getattr(getattr(function, "func", function), "__name__", "function").strip("<>")
        )
        named.function = function
        return named


@dataclass(frozen=True)
class Setting:
    """What a field accepts."""

    kind: type = float
    low: float = -math.inf
    high: float = math.inf
    choices: tuple[str, ...] = ()
    search: Space | None = None
    help: str = ""
    implied: Value | None = None
    acts_if: tuple[str, Callable[[Any], bool]] | None = None
    takes_function: bool = False

    def parse(self, key: str, given: object) -> Value:
        """Check a value from Python or from the command line."""
        if self.takes_function and (callable(given) or isinstance(given, NamedFunction)):
            return given if isinstance(given, NamedFunction) else NamedFunction.of(given)
        text = str(given).strip()
        if self.kind is bool:
            if text.lower() not in ("true", "false"):
                raise InputError(f"{key} must be true or false, not {text!r}.")
            return text.lower() == "true"
        if self.kind is str:
            if self.choices and text not in self.choices:
                raise unknown(f"value of {key}", text, self.choices)
            return text
        try:
            number = float(text)
        except ValueError:
            number = math.nan
        if not math.isfinite(number) or (self.kind is int and not number.is_integer()):
            wanted = "a whole number" if self.kind is int else "a number"
            raise InputError(f"{key} must be {wanted}, not {text!r}.")
        if not self.low <= number <= self.high:
            bound = f"at least {self.low:g}" if number < self.low else f"at most {self.high:g}"
            raise InputError(f"{key} must be {bound}, not {text}.")
        return self.kind(number)


def setting(
    default: Value,
    help: str = "",
    *,
    low: float = -math.inf,
    high: float = math.inf,
    choices: tuple[str, ...] = (),
    search: Space | None = None,
    implied: Value | None = None,
    acts_if: tuple[str, Callable[[Any], bool]] | None = None,
    takes_function: bool = False,
) -> Any:
    """Declare a field that `--set` can change.

    A float is traced, so that all of its values share one compiled program. A whole number, a
    string or a boolean is static: it may set a shape or choose a branch.

    `implied` is for a field that joins a part after results were stored: the value at which the part works
    as it did without the field. Those results then stay valid, whatever the default is.

    `acts_if` is another setting's key and a test of its value. While that fails, this field has no effect,
    and a user who sets it is told so.

    With `takes_function`, a user may give a function in place of a choice. The field is then a string with
    the attribute `function`.
    """
    return _field(
        default, Setting(type(default), low, high, choices, search, help, implied, acts_if, takes_function)
    )


def _field(default: Any, described: Setting) -> Any:
    traced = issubclass(described.kind, float)
    return struct.field(traced, default=default, metadata={"setting": described})


def _declared(default: Any, annotation: Any) -> Any:
    """Return the field that an annotation calls for, or None to leave it a traced pytree."""
    kind, origins = kind_of(annotation), origins_in(annotation)
    if isinstance(default, dataclasses.Field):
        described = default.metadata.get("setting")
        if described and described.kind is int and kind is float:
            return _field(1.0 * default.default, dataclasses.replace(described, kind=float))  # type: ignore[operator]
        return None
    if kind or (get_origin(annotation) is Literal and isinstance(default, str)):
        return _field(default, Setting(kind or str))
    if ClassVar in origins or has_kind(origins, Mapping):
        return None
    is_static = callable(default) or Callable in origins or has_kind(origins, nn.Module)
    return struct.field(False, default=default) if is_static or {int, str, bool} & origins else None


def as_axis(values: object) -> tuple[Any, ...]:
    """Return one value, or several, as a tuple."""
    is_single = isinstance(values, str) or getattr(values, "shape", None) == ()
    several = isinstance(values, Iterable) and not is_single
    return tuple(values) if several else (values,)  # type: ignore[arg-type]


class Joinable:
    """Joins with `+`, also to a method's name: `"rw-eo" + mine`."""

    def __add__(self, other: "Joinable | str") -> "Combination":
        return Combination.of(self, other)

    def __radd__(self, other: str) -> "Combination":
        return Combination.of(other, self)


class Part(struct.PyTreeNode, Joinable):
    """A model option, an optimiser, a training method or a post-hoc step.

    A user's field may take the name of one of its members, so the library reads those through `member`.
    """

    name: ClassVar[str] = ""
    """The prefix of its settings, as in `adv.strength`. Defaults to the class's name."""
    role: ClassVar[str] = ""
    """A job that only one part of a recipe can do, worded to follow "both"."""
    excludes: ClassVar[Mapping[str, str]] = {}
    """Names of parts that it makes no sense with, each with the reason."""
    rank = 0  # an annotation would put a user's field of this name before the others
    """Parts apply in order of rank and then of name, however they were typed."""

    version = 0
    """Raised with any change to what the part trains or fits. Its stored results are then made again."""

    def __init_subclass__(cls, **kwargs: Any) -> None:
        for field, annotation in inspect.get_annotations(cls).items():
            if declared := _declared(vars(cls).get(field, dataclasses.MISSING), resolved(annotation, cls)):
                setattr(cls, field, declared)
        super().__init_subclass__(**kwargs)
        if "name" not in vars(cls) and not isinstance(cls.name, property):
            cls.name = hyphenated(cls.__name__)

    def settings(self) -> dict[str, Setting]:
        """Return the fields that can be set from outside."""
        return {
            field.name: field.metadata.get("setting", Setting())
            for field in dataclasses.fields(self)
            if "setting" in field.metadata or field.metadata.get("pytree_node", True)
        }

    def values(self) -> dict[str, Any]:
        """Return each field's value."""
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}

    def with_values(self, values: Mapping[str, Any]) -> Self:
        """Return a copy with these settings."""
        return dataclasses.replace(self, **values)

    def key(self, field: str) -> str:
        """Return a field's name in `--set` and in the tables."""
        return f"{self.name}.{field}" if self.name else field

    def over(self, **axes: object) -> "Combination":
        """Return this part with a grid of its own: `Mine().over(strength=[0.1, 1])`."""
        for field in axes.keys() - settings_of(self).keys():
            raise unknown(f"setting of {self.name}", field, settings_of(self))
        return Combination((self,), {key_of(self, field): as_axis(values) for field, values in axes.items()})


def member(part: Part, name: str) -> Any:
    """Return a part's method or class attribute, also where a field has taken its name."""
    for owner in type(part).__mro__:
        fields = dataclasses.fields(owner) if dataclasses.is_dataclass(owner) else ()
        if name in vars(owner) and all(field.name != name for field in fields):
            found = vars(owner)[name]
            return found.__get__(part) if hasattr(found, "__get__") else found
    raise AttributeError(name)


def key_of(part: Part, field: str) -> str:
    return Part.key(part, field)


def settings_of(part: Part) -> dict[str, Setting]:
    return member(part, "settings")()


def values_of(part: Part) -> dict[str, Any]:
    return member(part, "values")()


def plain_values(part: Part) -> dict[str, Any]:
    """Return those of its values that JSON can hold."""
    return {field: as_plain(value) for field, value in values_of(part).items() if is_plain(value)}


def implied_values(part: Part) -> dict[str, Any]:
    """Return what a stored description of the part means by leaving a setting out."""
    return {field: one.implied for field, one in settings_of(part).items() if one.implied is not None}


def stated_values(part: Part) -> dict[str, Any]:
    """Return the plain values that a run's key and a stored plan spell out."""
    implied = implied_values(part).items()
    return {field: value for field, value in plain_values(part).items() if (field, value) not in implied}


def is_plain(value: Any) -> bool:
    several = isinstance(value, list | tuple)
    return all(map(is_plain, value)) if several else isinstance(value, Value | np.number | np.bool_ | None)


def as_plain(value: Any) -> Any:
    """Convert a value to Python's numbers and tuples, since a static argument must be hashable."""
    if isinstance(value, list | tuple):
        return tuple(map(as_plain, value))
    return value.item() if isinstance(value, np.generic) else value


def overrides(part: Part, base: type, hook: str) -> bool:
    return getattr(type(part), hook, None) is not getattr(base, hook) and callable(getattr(part, hook))


def hyphenated(class_name: str) -> str:
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "-", class_name).lower()


def resolved(annotation: Any, owner: Any) -> Any:
    """Evaluate an annotation that is a string in its owner's module. One that cannot be is left as it is."""
    scope = getattr(owner, "__globals__", None) or getattr(inspect.getmodule(owner), "__dict__", {})
    with suppress(NameError, AttributeError, SyntaxError, TypeError):
        hinted = type("Hinted", (), {"__annotations__": {"only": annotation}})
        return get_type_hints(hinted, vars(typing) | scope)["only"]
    return annotation


def origins_in(annotation: Any) -> set[Any]:
    """Return every type that an annotation names: `tuple[int, ...]` has `tuple` and `int`."""
    inner = (origins_in(one) for one in get_args(annotation) if isinstance(one, Hashable))
    return {get_origin(annotation) or annotation}.union(*inner)


def has_kind(origins: set[Any], kind: Any) -> bool:
    return any(isinstance(one, type) and issubclass(one, kind) for one in origins)


def kind_of(annotation: Any) -> type | None:
    """Return the type of setting that an annotation such as `int` or `int | None` declares, if any."""
    return next((kind for kind in (bool, int, float, str) if annotation in (kind, kind | None)), None)


@dataclass(frozen=True)
class Combination(Joinable):
    """Parts, or the catalogue's names for them, and the grid that they bring."""

    terms: tuple[Part | str, ...] = ()
    grid: Mapping[str, tuple[Any, ...]] = dataclasses.field(default_factory=dict)

    @staticmethod
    def of(*items: object) -> "Combination":
        terms: list[Part | str] = []
        grid: dict[str, tuple[Any, ...]] = {}
        for item in items:
            if isinstance(item, Combination):
                terms += item.terms
                grid |= item.grid
            elif isinstance(item, Part):
                terms.append(item)
            elif isinstance(item, str):
                terms += [token.strip() for token in item.split("+")]
            else:
                raise InputError(
                    f"{item!r} is not a method. Pass a name, an instance of a fairjax.Method or "
                    "fairjax.PostHoc, a function wrapped in fairjax.penalty, fairjax.objective or "
                    "fairjax.optimizer, or a Flax module wrapped in fairjax.module."
                )
        return Combination(tuple(terms), grid)

    @property
    def parts(self) -> list[Part]:
        return [term for term in self.terms if isinstance(term, Part)]

    @property
    def name(self) -> str:
        return "+".join(term if isinstance(term, str) else term.name for term in self.terms)


@dataclass(frozen=True)
class Entry:
    """What the catalogue says of a method. A module lists its own in `ENTRIES`, by name."""

    method: Part | Combination
    """Its parts, with its default grid: `Mine().over(strength=(0.1, 1))`."""
    summary: str
    citation: str
    needs_group: bool = False
    """At prediction."""
    uses_groups: bool = False
    """Whether it cannot work without disjoint groups, and so not on identities alone."""
    trains_on_groups: bool = True
    """Whether it cannot work unless training rows have groups or identities."""
    effect: str = ""
    """What it does in a layperson's words, as a clause after its name. The report falls back on `summary`."""

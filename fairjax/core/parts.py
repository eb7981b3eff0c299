"""The parts that a recipe is made of: pytrees whose fields are settings, and which join with `+`."""

import dataclasses
import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from flax import struct

from fairjax.system.errors import InputError, unknown

Value = bool | int | float | str


@dataclass(frozen=True)
class Space:
    """A range for `--search` to draw from."""

    low: float
    high: float
    log: bool = False

    def draw(self, rng: np.random.Generator, whole: bool) -> float:
        low, high = (self.low - 0.499, self.high + 0.499) if whole else (self.low, self.high)
        value = math.exp(rng.uniform(math.log(low), math.log(high))) if self.log else rng.uniform(low, high)
        return round(value) if whole else float(f"{value:.3g}")


@dataclass(frozen=True)
class Setting:
    """What a field accepts."""

    kind: type = float
    low: float = -math.inf
    high: float = math.inf
    choices: tuple[str, ...] = ()
    search: Space | None = None
    help: str = ""

    def parse(self, key: str, given: object) -> Value:
        """Check a value from Python or from the command line."""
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
            raise InputError(f"{key} must be a {'whole ' * (self.kind is int)}number, not {text!r}.")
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
) -> Any:
    """Declare a field that `--set` can change.

    A float is traced, so that all of its values share one compiled program. A whole number, a
    string or a boolean is static: it may set a shape or choose a branch.
    """
    described = Setting(type(default), low, high, choices, search, help)
    return struct.field(isinstance(default, float), default=default, metadata={"setting": described})


def as_axis(values: object) -> tuple[Any, ...]:
    """One value, or several, as a tuple."""
    return tuple(values) if isinstance(values, Iterable) and not isinstance(values, str) else (values,)


class Joinable:
    """Joins with `+`, also to a method's name: `"rw-eo" + mine`."""

    def __add__(self, other: "Joinable | str") -> "Combination":
        return Combination.of(self, other)

    def __radd__(self, other: str) -> "Combination":
        return Combination.of(other, self)


class Part(struct.PyTreeNode, Joinable):
    """A model option, a training method or a post-hoc step."""

    name: ClassVar[str] = ""
    """The prefix of its settings, as in `adv.strength`. Defaults to the class's name."""
    role: ClassVar[str] = ""
    """A job that only one part of a recipe can do, worded to follow "both"."""
    excludes: ClassVar[Mapping[str, str]] = {}
    """Names of parts that it makes no sense with, each with the reason."""
    rank: ClassVar[int] = 0
    """Parts apply in order of rank and then of name, however they were typed."""

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if "name" not in vars(cls):
            cls.name = re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "-", cls.__name__).lower()

    def settings(self) -> dict[str, Setting]:
        """The fields that can be set from outside. A plain field with a float default is one."""
        return {
            field.name: field.metadata.get("setting", Setting())
            for field in dataclasses.fields(self)
            if "setting" in field.metadata or field.metadata.get("pytree_node", True)
        }

    def values(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}

    def with_values(self, values: Mapping[str, Any]) -> Self:
        return self.replace(**values)

    def key(self, field: str) -> str:
        return f"{self.name}.{field}" if self.name else field

    def over(self, **axes: object) -> "Combination":
        """This part with a grid of its own: `Mine().over(strength=[0.1, 1])`."""
        for field in axes.keys() - self.settings().keys():
            raise unknown(f"setting of {self.name}", field, self.settings())
        return Combination((self,), {self.key(field): as_axis(values) for field, values in axes.items()})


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
                    f"{item!r} is not a method. Pass a name, an instance of a fairjax.Method, "
                    "or a function wrapped in fairjax.penalty or fairjax.objective."
                )
        return Combination(tuple(terms), grid)

    @property
    def name(self) -> str:
        return "+".join(term if isinstance(term, str) else term.name for term in self.terms)

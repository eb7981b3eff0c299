"""A researcher's plain function as a method."""

import inspect
from collections.abc import Callable, Mapping
from numbers import Real
from typing import Any, Self

import jax.numpy as jnp
from flax import struct

from fairjax.core.method import Batch, Method, Output, Scalar, Step
from fairjax.core.parts import Combination, Setting, as_axis
from fairjax.system.errors import InputError, unknown

Loss = Callable[..., Any]


class Function(Method):
    function: Loss = struct.field(pytree_node=False)
    label: str = struct.field(pytree_node=False)
    replaces_loss: bool = struct.field(pytree_node=False)
    numbers: dict[str, float]

    name = property(lambda self: self.label)
    role = property(lambda self: "replace the task loss" * self.replaces_loss)

    def settings(self) -> dict[str, Setting]:
        return dict.fromkeys(self.numbers, Setting())

    def values(self) -> dict[str, Any]:
        return {"the function": [self.function, self.replaces_loss], **self.numbers}

    def with_values(self, values: Mapping[str, Any]) -> Self:
        return self.replace(numbers={**self.numbers, **values})

    def _value(self, batch: Batch, output: Output) -> Scalar:
        value = jnp.asarray(self.function(batch, output, **self.numbers))
        if value.shape != ():
            raise InputError(
                f"{self.label} must return one number, not an array of shape {value.shape}. "
                "batch.mean(values) averages over the rows."
            )
        return value

    def task_loss(self, step: Step, batch: Batch, output: Output, loss: Scalar) -> Scalar:
        return self._value(batch, output) if self.replaces_loss else loss

    def penalty(self, step: Step, batch: Batch, output: Output) -> Scalar | float:
        return 0.0 if self.replaces_loss else self._value(batch, output)


def penalty(function: Loss, /, name: str | None = None, **numbers: Any) -> Combination:
    """A method that adds `function(batch, output, **numbers)` to the usual loss.

    Each of `numbers` is a value or a list of values to sweep. They are traced, so the whole grid
    is compiled once. Numeric arguments with a default can be swept too.
    """
    return _method(function, name, numbers, replaces_loss=False)


def objective(function: Loss, /, name: str | None = None, **numbers: Any) -> Combination:
    """Like `penalty`, but the function's value takes the place of the cross-entropy."""
    return _method(function, name, numbers, replaces_loss=True)


def _method(function: Loss, name: str | None, numbers: dict[str, Any], replaces_loss: bool) -> Combination:
    name = name or getattr(function, "__name__", "").strip("<>") or "custom"
    parameters = list(inspect.signature(function).parameters.values())
    named = {
        one.name: one.default
        for one in parameters[2:]
        if one.kind not in (one.VAR_KEYWORD, one.VAR_POSITIONAL)
    }
    if not any(one.kind == one.VAR_KEYWORD for one in parameters):
        for key in numbers.keys() - named.keys():
            raise unknown(f"argument of {name}", key, named)
    for key in named.keys() - numbers.keys():
        if named[key] is inspect.Parameter.empty:
            raise InputError(
                f"{name} takes {key!r}. Give it a value or a list of them, as in {key}=[0.1, 1]."
            )
    defaults = {
        key: value for key, value in named.items() if isinstance(value, Real) and type(value) is not bool
    }
    first = {
        key: Setting().parse(key, next(iter(as_axis(axis)), "")) for key, axis in (defaults | numbers).items()
    }
    return Function(function, name, replaces_loss, first).over(**numbers)  # type: ignore[arg-type]

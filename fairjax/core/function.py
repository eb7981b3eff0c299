"""A researcher's plain function as a method."""

import inspect
import math
from collections.abc import Callable
from numbers import Real
from typing import Any

from flax import struct

from fairjax.core.batch import Batch, Output, Scalar
from fairjax.core.method import Method, Step, Term
from fairjax.core.parts import Combination
from fairjax.core.wrapped import EMPTY, Wrapped, function_name, wrap

Loss = Callable[..., Any]


class Function(Wrapped, Method):
    replaces_loss: bool = struct.field(pytree_node=False, default=False)
    takes_step: bool = struct.field(pytree_node=False, default=False)

    role = property(lambda self: "replace the task loss" * self.replaces_loss)

    def _value(self, step: Step, batch: Batch, output: Output) -> Term:
        return self.function(batch, output, **self.values(), **({"step": step} if self.takes_step else {}))

    def task_loss(self, step: Step, batch: Batch, output: Output, loss: Scalar) -> Term:
        return self._value(step, batch, output) if self.replaces_loss else loss

    def penalty(self, step: Step, batch: Batch, output: Output) -> Term:
        return 0.0 if self.replaces_loss else self._value(step, batch, output)


def penalty(function: Loss, /, name: str | None = None, **numbers: Any) -> Combination:
    """A method that adds `function(batch, output, **numbers)` to the usual loss.

    Each of `numbers` is a value or a list of values to sweep. They are traced, so the whole grid is
    compiled once; one that the function annotates as `int` takes whole numbers, as plain integers.
    Arguments with a default can be swept too. An argument `step` that is given no number gets the `Step`.
    The function returns its term, or `(term, {"name": figure})` to log figures in `Results.history`.

    >>> def small_logits(batch, output, strength):
    ...     return strength * batch.mean((output.logits**2).sum(axis=1))
    >>> ("rw-eo" + penalty(small_logits, strength=[0.01, 0.1])).name
    'rw-eo+small_logits'
    """
    return _method(function, name, numbers, replaces_loss=False)


def objective(function: Loss, /, name: str | None = None, **numbers: Any) -> Combination:
    """Like `penalty`, but the function's value takes the place of the cross-entropy."""
    return _method(function, name, numbers, replaces_loss=True)


def _method(function: Loss, name: str | None, numbers: dict[str, Any], replaces_loss: bool) -> Combination:
    parameters = dict(list(inspect.signature(function).parameters.items())[2:])
    takes_step = "step" in parameters and "step" not in numbers and parameters["step"].default is EMPTY
    if takes_step:
        del parameters["step"]
    name = name or function_name(function, "custom")
    # A number is traced even where it is left at its default. Any other default is the function's own affair.
    defaults = {
        key: one.default
        for key, one in parameters.items()
        if type(one.default) is not bool and isinstance(one.default, Real) and math.isfinite(one.default)
    }
    own = [one for key, one in parameters.items() if key in defaults | numbers or one.default is EMPTY]
    fields = {"replaces_loss": replaces_loss, "takes_step": takes_step}
    swept = wrap(Function, function, name, own, numbers, float, **fields)
    (part,) = swept.parts
    numbers = {key: part.settings()[key].parse(key, part.values()[key]) for key in defaults}
    return Combination((part.with_values(numbers),), swept.grid)

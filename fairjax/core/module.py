"""A user's Flax module as the model's encoder."""

import dataclasses
import inspect
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import flax.linen as nn
import jax
import jax.numpy as jnp
from flax.traverse_util import flatten_dict

from fairjax.core.parts import Combination, hyphenated
from fairjax.core.wrapped import Wrapped, first_usable, wrap
from fairjax.system.errors import InputError, blaming

FLAX_FIELDS = ("parent", "name")
# An unlikely width for a hidden layer, so that a transposed result shows.
TRIAL_ROWS = 7


@dataclass(frozen=True)
class Body:
    """What a network knows of a user's module. All but `code` and `revision` is saved with the weights."""

    name: str
    class_name: str
    constants: tuple[tuple[str, Any], ...]
    width: int
    code: Callable[..., nn.Module] | None = None
    revision: str | None = None

    def build(self, numbers: Mapping[str, Any]) -> nn.Module:
        assert self.code, "a network is given its code before it runs"
        return self.code(**dict(self.constants), **numbers, parent=None)


class Module(Wrapped):
    role: ClassVar[str] = "are the model's encoder"

    def usable(self, n_inputs: int) -> Self:
        """Itself, or with plain numbers if its code branches on them, as Flax's dropout does."""
        return first_usable(lambda part: part.body(n_inputs), self, self.untraced())

    def body(self, n_inputs: int) -> Body:
        """Try the module on abstract inputs, which shows its width and its mistakes."""
        body = Body(self.label, class_of(self.function).__name__, self.constants, 0, self.function)

        def trial(numbers: dict[str, Any]) -> Any:
            module, x, key = (
                body.build(numbers),
                jnp.zeros((TRIAL_ROWS, n_inputs), jnp.float32),
                jax.random.key(0),
            )
            variables = module.init({"params": key, "dropout": key}, x, True)
            in_training = module.apply(variables, x, True, rngs={"dropout": key}, mutable=True)[0]
            return in_training, module.apply(variables, x, False), variables

        with blaming(f"The module {self.label}, called as module(x, train) on {n_inputs} features,"):
            *results, variables = jax.eval_shape(trial, self.numbers)
        for result in results:
            _check_result(self.label, result)
        if results[0].shape != results[1].shape:
            raise InputError(
                f"The module {self.label} returns {results[0].shape[1]} numbers per row in training, but "
                f"{results[1].shape[1]} in prediction."
            )
        for path in flatten_dict(variables):
            if dotted := [name for name in path if "." in name]:
                raise InputError(f"The module {self.label} has a name with a dot, {dotted[0]!r}. Rename it.")
        return dataclasses.replace(body, width=results[0].shape[1])


def _check_result(name: str, result: Any) -> None:
    expected = f"The module {name} must return hidden vectors: one array of floats, of shape [rows, width]."
    if not isinstance(result, jax.ShapeDtypeStruct):
        raise InputError(
            f"{expected} It returns {type(result).__name__}. To add a term to the loss, use "
            'self.sow("losses", name, term).'
        )
    if result.ndim != 2 or result.shape[0] != TRIAL_ROWS or not jnp.issubdtype(result.dtype, jnp.floating):
        raise InputError(
            f"{expected} For {TRIAL_ROWS} rows it returns {result.dtype} of shape {result.shape}."
        )


def without_padding(valid: jax.Array) -> AbstractContextManager[Any]:
    """Within this context, Flax's BatchNorm takes its statistics from the `valid` rows alone."""

    def intercept(call: Callable[..., Any], args: Any, kwargs: dict[str, Any], context: Any) -> Any:
        if isinstance(context.module, nn.BatchNorm) and context.method_name == "__call__":
            x = args[0] if args else kwargs["x"]
            if x.ndim > 1 and x.shape[0] == len(valid):
                rows, own = valid.reshape(-1, *[1] * (x.ndim - 1)), kwargs.get("mask")
                kwargs = kwargs | {"mask": jnp.broadcast_to(rows if own is None else rows & own, x.shape)}
        return call(*args, **kwargs)

    return nn.intercept_methods(intercept)


def class_of(code: Any) -> Any:
    """The class behind a `functools.partial`."""
    return getattr(code, "func", code)


def module(
    definition: type[nn.Module] | nn.Module, /, name: str | None = None, **arguments: Any
) -> Combination:
    """A part that puts a linen module in place of the MLP. The head, and the dropout before it, stay ours.

    The module maps `(x, train)` to hidden vectors. In training it may draw from the `"dropout"` stream and
    update collections such as `batch_stats`. What it sows in `"losses"` is added to the loss: a number,
    or one for each row, which are averaged. Under `gate` it is copied for each group.

    Each of `arguments` is a field's value, or a list of values to sweep. Floats are traced.

    >>> class Narrow(nn.Module):
    ...     size: int
    ...     @nn.compact
    ...     def __call__(self, x, train):
    ...         return nn.relu(nn.Dense(self.size)(x))
    >>> module(Narrow, size=[8, 32]).grid
    {'narrow.size': (8, 32)}
    """
    if isinstance(definition, nn.Module):
        fields = (field.name for field in dataclasses.fields(definition) if field.name not in FLAX_FIELDS)
        own = {field: getattr(definition, field) for field in fields}
        return module(type(definition), name, **own | arguments)
    kind = class_of(definition)
    if not (isinstance(kind, type) and issubclass(kind, nn.Module)):
        raise InputError(f"fairjax.module takes a subclass of flax.linen.Module, not {definition!r}.")
    parameters = [
        one for key, one in inspect.signature(definition).parameters.items() if key not in FLAX_FIELDS
    ]
    return wrap(Module, definition, name or hyphenated(kind.__name__), parameters, arguments)

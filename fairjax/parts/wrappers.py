"""A user's loss, Flax module or optax optimiser as a part, whose arguments are its settings."""

import dataclasses
import inspect
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from numbers import Real
from typing import Any, ClassVar, Self, TypeVar

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax
from flax import struct
from flax.traverse_util import flatten_dict

from fairjax.model.batch import Batch, Output, Scalar
from fairjax.model.body import SUPPLIED, Body, call, class_of, is_module_class, is_nnx, names_group
from fairjax.parts.method import Method, Step, Term
from fairjax.parts.settings import (
    Combination,
    NamedFunction,
    Part,
    Setting,
    Space,
    Value,
    as_axis,
    as_plain,
    hyphenated,
    is_plain,
    kind_of,
    origins_in,
    resolved,
)
from fairjax.system.errors import InputError, blaming, unknown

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
        """Return the part with static floats, for code that branches on them. Each value is compiled."""
        return self.replace(numbers={}, constants=tuple(sorted(self.values().items())))


def is_user_part(part: Part) -> bool:
    """Return whether a part runs a user's code, if only as the value of a setting."""
    if isinstance(part, Wrapped) or not type(part).__module__.startswith("fairjax."):
        return True
    return any(isinstance(value, NamedFunction) for value in vars(part).values())


def first_usable(trial: Callable[[W], object], *parts: W) -> W:
    """Return the first that passes the trial. If none does, the real use of the first shows the error."""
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
    """Return the part, with the grid of the arguments that were given as lists.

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
        annotation = resolved(named[key].annotation, class_of(function)) if key in named else EMPTY
        if isinstance(value, Space):
            kinds[key] = kind_of(annotation) or float
            constants[key] = value.grid(whole=kinds[key] is int)[0]
        elif setting_kind := _setting_kind(key, value, annotation, unannotated):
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
    """Return an argument's type of setting, or None if it is no setting, such as a function."""
    if callable(value) or isinstance(value, Mapping) or getattr(value, "ndim", 0) > 1:
        return None
    takes_several = bool({tuple, list, Sequence, Iterable} & origins_in(annotation))
    if getattr(value, "ndim", 0):  # each library has its own type of array
        takes_several = "array" in str(annotation).lower()
    if takes_several and not unannotated:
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


Loss = Callable[..., Any]


class Function(Wrapped, Method):
    replaces_loss: bool = struct.field(pytree_node=False, default=False)
    takes_step: bool = struct.field(pytree_node=False, default=False)

    role = property(lambda self: "replace the task loss" if self.replaces_loss else "")

    def _value(self, step: Step, batch: Batch, output: Output) -> Term:
        return self.function(batch, output, **self.values(), **({"step": step} if self.takes_step else {}))

    def task_loss(self, step: Step, batch: Batch, output: Output, loss: Scalar) -> Term:
        return self._value(step, batch, output) if self.replaces_loss else loss

    def penalty(self, step: Step, batch: Batch, output: Output) -> Term:
        return 0.0 if self.replaces_loss else self._value(step, batch, output)


def penalty(function: Loss, /, name: str | None = None, **numbers: Any) -> Combination:
    """Make a method that adds `function(batch, output, **numbers)` to the usual loss.

    Each of `numbers` is a value, a list of values to sweep, or a `Space` to search. They are traced, so the
    whole grid is compiled once; one that the function annotates as `int` takes whole numbers, as plain
    integers.
    Arguments with a default can be swept too. An argument `step` that is given no number gets the `Step`.
    The function returns its term, or `(term, {"name": value})` to log numbers or arrays in `Results.history`.

    >>> def small_logits(batch, output, strength):
    ...     return strength * batch.mean((output.logits**2).sum(axis=1))
    >>> ("rw-eo" + penalty(small_logits, strength=[0.01, 0.1])).name
    'rw-eo+small_logits'
    """
    return _loss_method(function, name, numbers, replaces_loss=False)


def objective(function: Loss, /, name: str | None = None, **numbers: Any) -> Combination:
    """Make a method as `penalty` does, but the function's value replaces the cross-entropy."""
    return _loss_method(function, name, numbers, replaces_loss=True)


def _loss_method(
    function: Loss, name: str | None, numbers: dict[str, Any], replaces_loss: bool
) -> Combination:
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
    settable = [one for key, one in parameters.items() if key in defaults | numbers or one.default is EMPTY]
    fields = {"replaces_loss": replaces_loss, "takes_step": takes_step}
    swept = wrap(Function, function, name, settable, numbers, float, **fields)
    (part,) = swept.parts
    numbers = {key: part.settings()[key].parse(key, part.values()[key]) for key in defaults}
    return Combination((part.with_values(numbers),), swept.grid)


FLAX_FIELDS = ("parent", "name")
# An unlikely width for a hidden layer, so that a transposed result shows.
TRIAL_ROWS = 7


class Module(Wrapped):
    role: ClassVar[str] = "are the model's encoder"

    @property
    def reads_group(self) -> bool:
        return names_group(class_of(self.function))

    @property
    def excludes(self) -> Mapping[str, str]:  # type: ignore[override]
        reason = f"the module {self.label} reads the group itself"
        return dict.fromkeys(("gate", "cells"), reason) if self.reads_group else {}

    def usable(self, n_inputs: int, n_groups: int) -> Self:
        """Return the part, with static floats if its code branches on them, as Flax's dropout does."""
        return first_usable(lambda part: part.body(n_inputs, n_groups), self, self.untraced())

    def body(self, n_inputs: int, n_groups: int) -> Body:
        """Try the module on abstract inputs, which shows its width and its mistakes."""
        body = Body(
            self.label, class_of(self.function).__name__, self.constants, 0, self.reads_group, self.function
        )

        def trial(numbers: dict[str, Any]) -> Any:
            module = body.build(numbers)
            rows = [jnp.zeros((TRIAL_ROWS, width), jnp.float32) for width in (n_inputs, n_groups)]
            key = jax.random.key(0)
            variables = nn.init(call, module)({"params": key, "dropout": key}, *rows, True)
            in_training = nn.apply(call, module, mutable=True)(variables, *rows, True, rngs={"dropout": key})[
                0
            ]
            return in_training, nn.apply(call, module)(variables, *rows, False), variables

        arguments = "x, group, train" if self.reads_group else "x, train"
        with blaming(f"The module {self.label}, called as module({arguments}) on {n_inputs} features,"):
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


def module(definition: type | nn.Module, /, name: str | None = None, **arguments: Any) -> Combination:
    """Make a part that puts a Flax module in place of the MLP. The head and its dropout stay.

    The module maps `(x, train)` to hidden vectors. In training it may draw from the `"dropout"` stream and
    update collections such as `batch_stats`. What it sows in `"losses"` is added to the loss: a number,
    or one for each row, which are averaged. What else it sows is in a penalty's `output.sown`. Under `gate`
    it is copied for each group. If it names an argument `group`, it gets each row's, one-hot.

    An NNX class is made as `Class(width of x, rngs=rngs, **arguments)`, with `n_groups` too if it names that.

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
        given = {field: getattr(definition, field) for field in fields}
        return module(type(definition), name, **given | arguments)
    kind = class_of(definition)
    if not is_module_class(kind):
        raise InputError(
            f"fairjax.module takes a subclass of flax.linen.Module or flax.nnx.Module, not {definition!r}."
        )
    parameters = list(inspect.signature(kind.__init__ if is_nnx(kind) else definition).parameters.values())
    supplied = (*SUPPLIED, *(one.name for one in parameters[:2])) if is_nnx(kind) else FLAX_FIELDS
    parameters = [one for one in parameters if one.name not in supplied]
    return wrap(Module, definition, name or hyphenated(kind.__name__), parameters, arguments)


RATE_NAMES = ("lr", "learning_rate")


class Optimizer(Wrapped):
    role: ClassVar[str] = "optimise the classifier"

    rate_name: str | None = struct.field(pytree_node=False, default=None)
    """The argument that takes the setting `lr`."""
    takes_steps: bool = struct.field(pytree_node=False, default=False)

    def build(self, lr: Any, steps: int | None) -> optax.GradientTransformationExtraArgs:
        """Build the optimiser. This runs under a trace, since its numbers are leaves and it cannot be one."""
        supplied = {self.rate_name: lr} if self.rate_name else {}
        with blaming(f"The optimiser {self.label}"):
            made = self.function(**supplied | ({"steps": steps} if self.takes_steps else {}) | self.values())
        return transformation(made, f"The optimiser {self.label}")

    def usable(self, lr: float, steps: int) -> Self:
        """Return the part, with static floats if its code branches on them, as some optax schedules do."""

        def one_update(part: Optimizer, lr: Any) -> Any:
            made, params = part.build(lr, steps), {"head": {"kernel": jnp.ones((1, 1))}}
            return made.update(params, made.init(params), params, value=0.0)

        plain = self.replace(
            numbers=self.numbers | ({self.rate_name: lr} if self.rate_name else {})
        ).untraced()
        return first_usable(
            lambda part: jax.eval_shape(lambda *both: one_update(*both), part, lr), self, plain
        )


def _is_transformation(made: Any) -> bool:
    return hasattr(made, "init") and hasattr(made, "update")


def transformation(made: Any, culprit: str) -> optax.GradientTransformationExtraArgs:
    """Check an optimiser, which may be a wrapper that only looks like one, such as `optax.MultiSteps`."""
    if not _is_transformation(made):
        raise InputError(
            f"{culprit} must return an optax optimiser, such as optax.sgd(lr), not {type(made).__name__}."
        )
    return optax.with_extra_args_support(made)


def optimizer(
    function: Callable[..., optax.GradientTransformation] | optax.GradientTransformation,
    /,
    name: str | None = None,
    **arguments: Any,
) -> Combination:
    """Make a part that trains the classifier with the optax optimiser that `function` returns.

    An argument called `lr` or `learning_rate` gets the setting `lr`. One called `steps` gets the most
    steps that the run can take, as a plain integer. The others are `arguments`: a value or a list to
    sweep, with floats traced. The learning rate is then not halved on a plateau, and a fine-tuned
    transformer keeps its own AdamW.

    >>> def cosine(lr, steps, momentum):
    ...     return optax.sgd(optax.cosine_decay_schedule(lr, steps), momentum)
    >>> optimizer(cosine, momentum=[0.0, 0.9]).grid
    {'cosine.momentum': (0.0, 0.9)}
    """
    if _is_transformation(function):
        return optimizer(lambda: function, name, **arguments)
    if not callable(function):
        raise InputError("fairjax.optimizer takes a function, such as lambda lr: optax.sgd(lr).")
    parameters = dict(inspect.signature(function).parameters)
    rate_name = next((one for one in RATE_NAMES if one in parameters), None)
    for supplied in {rate_name, "steps"} & arguments.keys():
        setting = "epochs" if supplied == "steps" else "lr"
        raise InputError(
            f"fairjax gives the optimiser its {supplied}. Change it with settings={{{setting!r}: ...}}."
        )
    settable = [one for key, one in parameters.items() if key not in (rate_name, "steps")]
    name = name or function_name(function, "optimizer").replace("lambda", "optimizer")
    fields: dict[str, Any] = {"rate_name": rate_name, "takes_steps": "steps" in parameters}
    return wrap(Optimizer, function, name, settable, arguments, **fields)

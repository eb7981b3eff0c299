"""A user's Flax module, linen or NNX, in the place of the MLP."""

import inspect
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

# An NNX module is told its input's width under the first of its arguments, and these by name.
SUPPLIED = ("rngs", "n_groups")


def class_of(code: Any) -> Any:
    """Return the class behind a `functools.partial`."""
    return getattr(code, "func", code)


def is_nnx(kind: Any) -> bool:
    """Return whether a class is an NNX module, without the time that importing NNX takes."""
    return any(base.__module__ == "flax.nnx.module" for base in getattr(kind, "__mro__", ()))


def is_module_class(kind: Any) -> bool:
    return isinstance(kind, type) and (issubclass(kind, nn.Module) or is_nnx(kind))


def names_group(kind: Any) -> bool:
    return "group" in inspect.signature(kind.__call__).parameters


def call(module: Any, x: Any, group: Any, train: bool) -> Any:
    """Call a module with the groups if it names `group`, and with `train` as its first other argument."""
    parameters = list(inspect.signature(module.__call__).parameters.values())[1:]
    named = {one.name: group for one in parameters if one.name == "group"}
    if other := next((one for one in parameters if one.name != "group"), None):
        if other.kind in (other.POSITIONAL_ONLY, other.VAR_POSITIONAL):
            return module(x, train, **named)
        named[other.name] = train
    return module(x, **named)


@dataclass(frozen=True)
class Body:
    """What a network knows of a user's module. All but `code` and `revision` is saved with the weights."""

    name: str
    class_name: str
    constants: tuple[tuple[str, Any], ...]
    width: int
    reads_group: bool = False
    code: Callable[..., Any] | None = None
    revision: str | None = None

    def build(self, numbers: Mapping[str, Any]) -> nn.Module:
        assert self.code, "a network is given its code before it runs"
        arguments = dict(self.constants) | dict(numbers)
        if is_nnx(class_of(self.code)):
            return FromNnx(self.code, tuple(arguments.items()), parent=None)
        return self.code(**arguments, parent=None)


class FromNnx(nn.Module):
    """Runs an NNX module, with its parameters and its other variables in linen's collections."""

    definition: Callable[..., Any]
    arguments: tuple[tuple[str, Any], ...]

    @nn.compact
    def __call__(self, x: Any, train: bool, group: Any = None) -> Any:
        from flax import nnx

        # A new module is made for each trace. The compiler drops its draws once they are overwritten.
        stream = "params" if self.is_initializing() else "dropout"
        rngs = nnx.Rngs(self.make_rng(stream) if self.has_rng(stream) else 0)
        supplied = {"rngs": rngs, "n_groups": 1 if group is None else group.shape[1]}
        named = inspect.signature(class_of(self.definition).__init__).parameters
        given = {name: one for name, one in supplied.items() if name in named}
        module = self.definition(x.shape[1], **given, **dict(self.arguments))

        def variables() -> dict[str, Any]:
            state = nnx.to_flat_state(nnx.state(module, nnx.Not(nnx.RngState)))
            return {"/".join(map(str, path)): one for path, one in state if isinstance(one, nnx.Variable)}

        held = {}
        for name, variable in variables().items():
            collection = "params" if isinstance(variable, nnx.Param) else "batch_stats"
            held[name] = self.variable(collection, name, variable.get_value)
            variable.set_value(held[name].value)
        module.train() if train else module.eval()
        hidden = call(module, x, group, train)
        for name, variable in variables().items():
            if name not in held:
                is_loss = type(variable).__name__ == "Loss"
                for value in jax.tree.leaves(variable.get_value()):
                    self.sow("losses" if is_loss else "intermediates", name.replace("/", "_"), value)
            elif train and not (isinstance(variable, nnx.Param) or self.is_initializing()):
                held[name].value = variable.get_value()
        return hidden


def without_padding(valid: jax.Array) -> AbstractContextManager[Any]:
    """Make Flax's BatchNorm take its statistics from the `valid` rows alone, within this context."""

    def intercept(call: Callable[..., Any], args: Any, kwargs: dict[str, Any], context: Any) -> Any:
        if isinstance(context.module, nn.BatchNorm) and context.method_name == "__call__":
            x = args[0] if args else kwargs["x"]
            if x.ndim > 1 and x.shape[0] == len(valid):
                rows, given = valid.reshape(-1, *[1] * (x.ndim - 1)), kwargs.get("mask")
                kwargs = kwargs | {"mask": jnp.broadcast_to(rows if given is None else rows & given, x.shape)}
        return call(*args, **kwargs)

    return nn.intercept_methods(intercept)

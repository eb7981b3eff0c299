"""A user's optax optimiser as a part."""

import inspect
from collections.abc import Callable
from typing import Any, ClassVar, Self

import jax
import jax.numpy as jnp
import optax
from flax import struct

from fairjax.core.parts import Combination
from fairjax.core.wrapped import Wrapped, first_usable, function_name, wrap
from fairjax.system.errors import InputError, blaming

RATE_NAMES = ("lr", "learning_rate")


class Optimizer(Wrapped):
    role: ClassVar[str] = "optimise the classifier"

    rate_name: str | None = struct.field(pytree_node=False, default=None)
    """The argument that takes the setting `lr`."""
    takes_steps: bool = struct.field(pytree_node=False, default=False)

    def build(self, lr: Any, steps: int | None) -> optax.GradientTransformationExtraArgs:
        """Called under a trace, since an optimiser cannot be a leaf, and its numbers are."""
        supplied = {self.rate_name: lr} if self.rate_name else {}
        with blaming(f"The optimiser {self.label}"):
            made = self.function(**supplied | ({"steps": steps} if self.takes_steps else {}) | self.values())
        return transformation(made, f"The optimiser {self.label}")

    def usable(self, lr: float, steps: int) -> Self:
        """Itself, or with plain numbers if its code branches on them, as some optax schedules do."""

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
    """Also from a wrapper that only looks like one, such as `optax.MultiSteps`."""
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
    """A part that trains the classifier with the optax optimiser that `function` returns.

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
    own = [one for key, one in parameters.items() if key not in (rate_name, "steps")]
    name = name or function_name(function, "optimizer").replace("lambda", "optimizer")
    fields: dict[str, Any] = {"rate_name": rate_name, "takes_steps": "steps" in parameters}
    return wrap(Optimizer, function, name, own, arguments, **fields)

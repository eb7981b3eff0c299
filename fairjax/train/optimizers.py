"""Every update of weights: the classifier's, a transformer's, and a method's own."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array
from optax.contrib import schedule_free_eval_params

from fairjax.model.batch import PyTree, Scalar
from fairjax.model.network import trained
from fairjax.parts.method import Method
from fairjax.parts.settings import overrides
from fairjax.parts.wrappers import transformation
from fairjax.system.compiled import under_revision
from fairjax.system.errors import blaming
from fairjax.train.state import TrainState


def _for_classifier(state: TrainState, lr_scale: Scalar | float) -> optax.GradientTransformation:
    if state.optimizer:
        return state.optimizer.build(state.training.lr, state.optimizer_steps)
    return optax.adam(state.training.lr * lr_scale)


def _for_transformer(state: TrainState, lr_scale: Scalar | float) -> optax.GradientTransformation:
    finetune = state.finetune
    warm = jnp.minimum((state.count + 1) / jnp.maximum(finetune.warmup * state.steps_per_epoch, 1), 1)
    return optax.adamw(finetune.lr * lr_scale * warm, weight_decay=finetune.weight_decay, mask=_matrices)


def _for_method(method: Method, state: TrainState, lr_scale: Scalar | float) -> optax.GradientTransformation:
    custom = method.own_optimizer() if overrides(method, Method, "own_optimizer") else None
    if custom is None:
        return _for_classifier(state, lr_scale)
    return transformation(custom, f"own_optimizer of {method.name}")


def _matrices(params: PyTree) -> PyTree:
    return jax.tree.map(lambda leaf: leaf.ndim > 1, params)


def _split(params: PyTree) -> tuple[PyTree, PyTree]:
    """Split off the transformer's. `optax.partition` would add a key that a user's tree of labels lacks."""
    classifier = trained(params)
    return classifier, classifier.pop("transformer", None)


def _blame(state: TrainState) -> str:
    return f"The optimiser {state.optimizer.name if state.optimizer else 'of a method'}"


def evaluation_params(state: TrainState) -> PyTree:
    """Return the parameters to predict with, which differ if schedule-free (Defazio et al. 2024)."""
    return _if_schedule_free(state, schedule_free_eval_params)


def training_params(state: TrainState) -> PyTree:
    """Undo `evaluation_params`."""
    return _if_schedule_free(
        state, lambda found, x: (found.b1 * x + (1 - found.b1) * found.z).astype(x.dtype)
    )


def _if_schedule_free(state: TrainState, convert: Callable[[Any, Array], Array]) -> PyTree:
    def is_schedule_free(node: PyTree) -> bool:
        return isinstance(node, optax.contrib.ScheduleFreeState)

    def is_masked(node: PyTree) -> bool:  # another optimiser of a partition has this parameter
        return isinstance(node, optax.MaskedNode)

    def converted(found: Any, z: Array, leaf: Array) -> Array:
        return leaf if is_masked(z) else convert(found._replace(z=z), leaf)

    classifier, _ = _split(state.params)
    for found in filter(is_schedule_free, jax.tree.leaves(state.opt_state[0], is_leaf=is_schedule_free)):
        classifier = jax.tree.map(partial(converted, found), found.z, classifier, is_leaf=is_masked)
    return state.params | classifier


def initial_params(state: TrainState, numbers: dict[str, Array], frozen: PyTree) -> tuple[PyTree, PyTree]:
    """Return the model's initial parameters and its `opt_state`."""
    with under_revision(state.revision):
        params = state.params or state.network.init(state.key("weights"), frozen, numbers)
        classifier, transformer = _split(params)
        with blaming(_blame(state)):
            first, second = _for_classifier(state, 1.0), _for_transformer(state, 1.0)
            return params, (first.init(classifier), second.init(transformer))


def method_opt_states(state: TrainState) -> tuple[PyTree, ...]:
    """Return the initial `opt_state` of each method's own parameters."""
    with under_revision(state.revision), blaming(_blame(state)):
        return tuple(
            None if method_params is None else _for_method(method, state, 1.0).init(method_params)
            for method, method_params in zip(state.methods, state.own_params, strict=True)
        )


def descend(
    state: TrainState, gradient: PyTree, own_gradients: list[PyTree], loss: Scalar, lr_scale: Scalar
) -> TrainState:
    def update(
        optimizer: optax.GradientTransformation, gradient: PyTree, opt_state: PyTree, params: PyTree
    ) -> PyTree:
        if params is None:
            return None, opt_state
        with blaming(_blame(state)):
            change, opt_state = optax.with_extra_args_support(optimizer).update(
                gradient, opt_state, params, value=loss
            )
            return optax.apply_updates(params, change), opt_state

    if state.training.schedule == "cosine":
        lr_scale *= (1 + jnp.cos(jnp.pi * jnp.minimum(state.count / state.last_step, 1))) / 2
    (classifier, transformer), gradients = _split(state.params), _split(gradient)
    moved, first = update(_for_classifier(state, lr_scale), gradients[0], state.opt_state[0], classifier)
    # Apart from the optimiser, so that the setting acts with a user's too.
    decay = state.training.lr * lr_scale * state.training.weight_decay
    params = jax.tree.map(lambda new, old: new - decay * old if old.ndim > 1 else new, moved, classifier)
    tuned, second = update(_for_transformer(state, lr_scale), gradients[1], state.opt_state[1], transformer)

    def of_method(method: Method, gradient: PyTree, opt_state: PyTree, own: PyTree) -> PyTree:
        return (
            (None, None)
            if own is None
            else update(_for_method(method, state, lr_scale), gradient, opt_state, own)
        )

    updated = list(map(of_method, state.methods, own_gradients, state.method_opt_states, state.own_params))
    return state.replace(
        params=state.params | params | ({"transformer": tuned} if tuned else {}),
        opt_state=(first, second),
        own_params=tuple(method_params for method_params, _ in updated),
        method_opt_states=tuple(opt_state for _, opt_state in updated),
    )

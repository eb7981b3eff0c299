"""One run's training as pure functions: a batch, a forward pass, a step, and a block of steps."""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import replace
from functools import partial

import jax
import jax.numpy as jnp
from flax.traverse_util import flatten_dict
from jaxtyping import Array, Int, PRNGKeyArray

from fairjax import losses
from fairjax.model.batch import Batch, Output, PyTree, Scalar
from fairjax.model.body import without_padding
from fairjax.model.network import Network, trained
from fairjax.nn import gate_mix
from fairjax.parts.method import Method, Step
from fairjax.parts.settings import overrides
from fairjax.system.compiled import under_revision
from fairjax.system.errors import InputError
from fairjax.train import checks
from fairjax.train.optimizers import descend, evaluation_params
from fairjax.train.state import Data, Info, TrainState

Index = Int[Array, " rows"]
"""Positions in the data set, padded with -1."""


def _labels(network: Network, data: Data, weight: Array, index: Index) -> Batch:
    valid, index = index >= 0, jnp.maximum(index, 0)
    g = data.g[index]
    return Batch(
        x=None,
        y=jax.nn.one_hot(data.y[index], network.n_classes, dtype=jnp.float32),
        g=gate_mix(g, network.n_groups),
        weight=weight[index] * valid,
        valid=valid,
        group_known=(g >= 0) & (g < network.n_groups) & valid,
        index=index,
    )


def _with_repeats(index: Index) -> Index:
    """Replace a batch's padding by its rows in turn, for a user's module that pools over the batch."""
    valid = index >= 0
    turn = (jnp.cumsum(~valid) - 1) % jnp.maximum(valid.sum(), 1)
    return jnp.where(valid, index, index[jnp.argsort(~valid)[turn]])


def fetch(
    data: Data,
    state: TrainState,
    params: PyTree,
    index: Index,
    swapped: bool = False,
    *,
    key: PRNGKeyArray | None = None,
) -> Batch:
    network, source = state.network, data.swapped if swapped else data.x
    if source is None:
        raise InputError("There are no swapped texts. Train with compare, and give it --swap.")
    rows = jnp.maximum(_with_repeats(index) if network.body else index, 0)
    x = source[rows] if data.tokens is None else source[rows][:, : data.tokens]
    if data.begun is not None and not swapped:
        x = data.begun.take(rows, x.shape[1])
    return _labels(network, data, state.weight, index).replace(x=network.stem(params, data.frozen, x, key))


def _guarded_fetch(
    data: Data, state: TrainState, params: PyTree, index: Index, swapped: bool = False
) -> Batch:
    """`fetch` for a user's code. Any row but a training row is padding, and holds nothing of its own."""
    valid = (index >= 0) & data.trains_on(index)
    batch = fetch(data, state, params, jnp.where(valid, index, data.is_train.argmax()), swapped)
    return batch.replace(valid=valid, weight=batch.weight * valid, group_known=batch.group_known & valid)


def run_model(
    data: Data, state: TrainState, params: PyTree, batch: Batch, key: PRNGKeyArray | None
) -> tuple[Output, dict[str, PyTree]]:
    network, training = state.network, state.training
    features = network.features(params, data.frozen, batch.x, key)
    with without_padding(batch.valid) if network.body and key is not None else nullcontext():
        params = state.params | params
        return network.classify(params, features, batch.g, training.dropout, key, training.input_dropout)


def with_weights(step: Step, data: Data, state: TrainState, weights: PyTree) -> Step:
    """Return the step with everything in it that depends on the model's parameters."""

    def apply(batch: Batch, key: PRNGKeyArray | None = None, params: PyTree = None) -> Output:
        return run_model(data, state, weights if params is None else params, batch, key)[0]

    fetch_rows = partial(_guarded_fetch if state.revision else fetch, data, state, weights)
    return replace(step, params=weights, fetch=fetch_rows, apply=apply)


def steps_of(data: Data, state: TrainState, purpose: str = "") -> list[Step]:
    def step_of(method: Method, method_state: PyTree, own_params: PyTree) -> Step:
        key = jax.random.fold_in(state.key(method.name + purpose), state.count)
        step = Step(method_state, key, count=state.count, own_params=own_params)
        return with_weights(step, data, state, trained(state.params))

    return list(map(step_of, state.methods, state.method_states, state.own_params))


def forward(data: Data, state: TrainState, chunks: Int[Array, "chunks rows"]) -> tuple[Batch, Output]:
    """Return labels and outputs of many rows, without dropout, computed a chunk at a time."""

    params = evaluation_params(state)

    def one_chunk(index: Index) -> Output:
        return run_model(data, state, params, fetch(data, state, params, index), None)[0].replace(sown=None)

    output = jax.tree.map(jnp.concatenate, jax.lax.map(one_chunk, chunks))
    return _labels(state.network, data, state.weight, chunks.ravel()), output


def end_epoch(data: Data, dev_chunks: Array, state: TrainState, train_chunks: Array) -> tuple[PyTree, ...]:
    """Return the methods' states after an epoch."""
    if not any(method.uses_epochs for method in state.methods):
        return state.method_states
    with under_revision(state.revision):
        train = forward(data, state, train_chunks)
        weight = jnp.ones_like(state.weight) if data.dev_weight is None else data.dev_weight
        dev = forward(data, state.replace(weight=weight), dev_chunks)
        is_dev = jnp.zeros(len(weight) + 1, bool).at[dev_chunks].set(True)[:-1]  # padding marks the last
        data = data.replace(is_train=data.is_train | is_dev)  # this hook may fetch dev rows too
        return tuple(
            checks.like(method.end_epoch(step, train, dev), step.state, f"end_epoch of {method.name}")
            for method, step in zip(state.methods, steps_of(data, state, " epoch"), strict=True)
        )


def train_step(data: Data, state: TrainState, index: Index, lr_scale: Scalar) -> tuple[TrainState, Info]:
    """Update the model, and every method's state and parameters, on one batch."""
    with under_revision(state.revision):
        strays: dict[str, Array] = {}
        methods, steps, valid = state.methods, steps_of(data, state), index >= 0
        for method, step in zip(methods, steps, strict=True):
            sampled = method.sample(step, jnp.maximum(index, 0))
            index = jnp.where(valid, checks.per_row(method, "sample", sampled, len(index)), -1)
            if overrides(method, Method, "sample"):
                strays[method.name] = jnp.any(valid & ~data.trains_on(index))
        steps = [
            replace(step, variables=m.variables(step, index)) for m, step in zip(methods, steps, strict=True)
        ]

        # A tap is a factor of 1 on all that a method gets from the model, so its gradient blames that method.
        inputs = [(step.variables, step.own_params, jnp.float32(1)) for step in steps]
        differentiate = jax.grad(partial(_loss, data, state, steps, index), argnums=(0, 1), has_aux=True)
        (gradient, own_gradients), (info, batch, output, collections) = differentiate(
            trained(state.params), inputs
        )

        method_states, to_own_params, logs, gradients = [], [], dict(info.logs), {}
        for method, step, (to_variables, to_own, to_tap) in zip(methods, steps, own_gradients, strict=True):
            if step.own_params is not None and overrides(method, Method, "own_loss"):
                own_loss = jax.value_and_grad(partial(_own_loss, method, step, batch, output))
                logs[f"{method.name}.own_loss"], to_own = own_loss(step.own_params)
            method_states.append(method.update(step, batch, output, to_variables))
            to_own_params.append(to_own)
            gradients[method.name] = to_tap

        new = descend(state, gradient, to_own_params, info.loss, lr_scale)
        if collections:
            buffers = new.params["buffers"] | {"collections": collections}
            new = new.replace(params=new.params | {"buffers": buffers})
        new = new.replace(method_states=tuple(method_states), count=state.count + 1)
        info = jax.tree.map(jnp.float32, info.replace(logs=logs, gradients=gradients, strays=strays))
        return new, info


def looped_step(data: Data, state: TrainState, index: Index, lr_scale: Scalar) -> tuple[TrainState, Info]:
    """Run `train_step` for a loop, whose state must keep its form and its types."""
    new, info = train_step(data, state, index, lr_scale)
    each = zip(state.methods, new.method_states, state.method_states, strict=True)
    checked = tuple(checks.like(now, old, f"update of {method.name}") for method, now, old in each)
    new = new.replace(method_states=checked)
    return jax.tree.map(lambda leaf, old: leaf.astype(old.dtype), new, state), info


def _loss(
    data: Data,
    state: TrainState,
    steps: list[Step],
    index: Index,
    params: PyTree,
    inputs: list[tuple[PyTree, PyTree, Scalar]],
) -> tuple[Scalar, tuple[Info, Batch, Output, PyTree]]:
    def tapped(tree: PyTree, tap: Scalar) -> PyTree:
        return jax.tree.map(lambda leaf: leaf * tap.astype(leaf.dtype), tree)

    hooks = []
    for method, step, (variables, own_params, tap) in zip(state.methods, steps, inputs, strict=True):
        step = replace(step, variables=variables, own_params=own_params)
        hooks.append((method, with_weights(step, data, state, tapped(params, tap)), tap))
    key = jax.random.fold_in(state.key("dropout"), state.count)
    batch = fetch(data, state, params, index, key=key)
    for method, step, _ in hooks:
        batch = checks.batch(method, method.transform(step, batch), batch)
    output, collections = run_model(data, state, params, batch, key)
    collections = dict(collections)
    terms = _sown_terms(state.network, collections.pop("losses", {}), batch)
    if output.cells is not None:
        # With the task loss, this is the cross-entropy over the cells. A row of unknown group has none.
        cells = batch.cells if data.shares is None else batch.y[:, :, None] * data.shares[batch.index, None]
        terms["cells"] = -batch.mean(jnp.sum(cells * jax.nn.log_softmax(output.cells), axis=(1, 2)))
    logs: dict[str, Scalar] = {}

    weighed = batch
    for method, step, tap in hooks:
        weight = method.weigh(step, weighed, tapped(output, tap))
        weight = checks.per_row(method, "weigh", weight, len(batch.valid), ((),))
        weighed = weighed.replace(weight=weight * batch.valid)
    task = losses.weighted_cross_entropy(output.logits, weighed.y, weighed.weight, weighed.valid)
    for method, step, tap in hooks:
        result = method.task_loss(step, weighed, tapped(output, tap), task)
        task, new_logs = checks.term_and_logs(method, result)
        logs |= new_logs
    for method, step, tap in hooks:
        result = method.penalty(step, batch, tapped(output, tap))
        if not (isinstance(result, float) and result == 0):
            terms[method.name], new_logs = checks.term_and_logs(method, result)
            logs |= new_logs
    if "task" in terms:
        raise InputError(
            "The name task is that of the cross-entropy in the history. Give the method another."
        )
    loss = task + sum(terms.values())
    return loss, (Info(loss, {"task": task} | terms, logs, {}), batch, output, collections)


def _sown_terms(network: Network, sown: PyTree, batch: Batch) -> dict[str, Scalar]:
    """Return the losses that a module sowed. Under the gate, a group's copy counts for that group's rows."""
    terms: dict[str, Scalar] = {}
    for (_, *path), values in flatten_dict(sown).items():
        assert network.body
        copy = path.pop(0) if network.gate else "shared"
        share = 1.0 if copy == "shared" else batch.g[:, int(copy.removeprefix("group_"))]
        name = ".".join([network.body.name, *path])
        for value in jax.tree.leaves(values):
            if jnp.shape(value) not in ((), batch.valid.shape):
                raise InputError(
                    f"The module {network.body.name} sows the loss {path[-1]!r} in shape {jnp.shape(value)}. "
                    "Sow one number, or one for each row."
                )
            rows = jnp.broadcast_to(value, batch.valid.shape)
            terms[name] = terms.get(name, 0) + losses.weighted_mean(rows, share, batch.valid)
    return terms


def _own_loss(method: Method, step: Step, batch: Batch, output: Output, own_params: PyTree) -> Scalar:
    loss = method.own_loss(replace(step, own_params=own_params), batch, output)
    return checks.number(loss, f"own_loss of {method.name}")


def repeat_step(
    step: Callable[..., tuple[TrainState, Info]],
    data: Data,
    state: TrainState,
    order: Int[Array, "steps ... rows"],
    lr_scale: Array,
    n_steps: Array | None,
) -> tuple[TrainState, Info]:
    """Train on the batches of `order`, or the first `n_steps` of them, and return each one's info.

    With `n_steps`, one program serves any count. But an accelerator must then ask the host after
    every step whether to go on.
    """
    traced_once = jax.jit(lambda state, index: step(data, state, index, lr_scale), inline=True)
    if n_steps is None:
        return jax.lax.scan(traced_once, state, order)

    def one_step(number: Array, carried: tuple[TrainState, Info]) -> tuple[TrainState, Info]:
        state, info = traced_once(carried[0], order[number])
        return state, jax.tree.map(lambda all_, one: all_.at[number].set(one), carried[1], info)

    info = traced_once.eval_shape(state, order[0])[1]
    infos = jax.tree.map(lambda one: jnp.zeros((len(order), *one.shape), one.dtype), info)
    return jax.lax.fori_loop(0, n_steps, one_step, (state, infos))

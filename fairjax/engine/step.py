"""One run as pure functions: a training step, a block of steps, and a pass without training."""

import zlib
from dataclasses import replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import optax
from flax import struct
from jaxtyping import Array, Int, PRNGKeyArray

from fairjax.core.method import Batch, Method, Output, PyTree, Scalar, Step, cross_entropy
from fairjax.core.network import Network, group_mix
from fairjax.data.folds import Fold

Index = Int[Array, " rows"]
"""Positions in the data set, padded with -1."""

ADAM = optax.scale_by_adam()


class Data(struct.PyTreeNode):
    """What all runs share. It is put on the device once."""

    x: Any
    y: Any
    g: Any
    frozen: PyTree

    @staticmethod
    def of(fold: Fold) -> "Data":
        return Data(fold.x, fold.dataset.y, fold.dataset.g, fold.frozen)


class Rates(struct.PyTreeNode):
    """The optimiser's numbers. The last three matter under fine-tuning only."""

    lr: float
    dropout: float
    transformer_lr: float = 0.0
    weight_decay: float = 0.0
    warmup_steps: float = 0.0


class State(struct.PyTreeNode):
    """All that differs between the runs of one structure, so that `vmap` can stack them."""

    params: PyTree
    moments: PyTree
    method_states: tuple[PyTree, ...]
    count: Any
    """Steps taken."""
    loss_sum: Any
    """Since the epoch began."""
    methods: tuple[Method, ...]
    rates: Rates
    weight: Any
    """Of every row in the data set: 0 for those that this run does not train on."""
    seed: Any


def stream(seed: Array | int, name: str) -> PRNGKeyArray:
    """A key of its own for each name, so that adding a method changes no other's draws."""
    return jax.random.fold_in(jax.random.key(seed, impl="threefry2x32"), zlib.crc32(name.encode()))


def _labels(network: Network, data: Data, weight: Array, index: Index) -> Batch:
    valid, index = index >= 0, jnp.maximum(index, 0)
    g = data.g[index]
    return Batch(
        x=None,
        y=jax.nn.one_hot(data.y[index], network.n_classes),
        g=group_mix(g, network.n_groups),
        weight=weight[index] * valid,
        valid=valid,
        group_known=(g >= 0) & (g < network.n_groups) & valid,
        index=index,
    )


def _fetch(network: Network, data: Data, weight: Array, params: PyTree, index: Index) -> Batch:
    batch = _labels(network, data, weight, index)
    return batch.replace(x=network.stem(params, data.frozen, data.x[batch.index]))


def _views(state: State, purpose: str = "") -> list[Step]:
    return [
        Step(own, jax.random.fold_in(stream(state.seed, method.name + purpose), state.count))
        for method, own in zip(state.methods, state.method_states, strict=True)
    ]


def train_step(network: Network, data: Data, state: State, index: Index, lr_scale: Scalar) -> State:
    """One update of the model and of every method's state."""
    methods, views, valid = state.methods, _views(state), index >= 0
    for method, view in zip(methods, views, strict=True):
        index = jnp.where(valid, method.sample(view, jnp.maximum(index, 0)), -1)
    variables = [method.variables(view, index) for method, view in zip(methods, views, strict=True)]

    def total_loss(params: PyTree, variables: list[PyTree]) -> tuple[Scalar, tuple[Batch, Output]]:
        fetch = partial(_fetch, network, data, state.weight, params)
        hooks = [
            (method, replace(view, variables=own, fetch=fetch))
            for method, view, own in zip(methods, views, variables, strict=True)
        ]
        batch = fetch(index)
        for method, view in hooks:
            batch = method.transform(view, batch)
        key = jax.random.fold_in(stream(state.seed, "dropout"), state.count)
        output = network.apply(params, data.frozen, batch.x, batch.g, state.rates.dropout, key)
        weighed = batch
        for method, view in hooks:
            weighed = weighed.replace(weight=method.weigh(view, weighed, output) * batch.valid)
        loss = weighed.mean(cross_entropy(weighed, output))
        for method, view in hooks:
            loss = method.task_loss(view, weighed, output, loss)
        return loss + sum(method.penalty(view, batch, output) for method, view in hooks), (batch, output)

    differentiate = jax.value_and_grad(total_loss, argnums=(0, 1), has_aux=True)
    (loss, (batch, output)), (gradient, own_gradients) = differentiate(state.params, variables)
    direction, moments = ADAM.update(gradient, state.moments)
    return state.replace(
        params=_descend(state.params, direction, state.rates, state.count, lr_scale),
        moments=moments,
        method_states=tuple(
            method.update(replace(view, variables=own), batch, output, own_gradient)
            for method, view, own, own_gradient in zip(methods, views, variables, own_gradients, strict=True)
        ),
        count=state.count + 1,
        loss_sum=state.loss_sum + loss,
    )


def _descend(params: PyTree, direction: PyTree, rates: Rates, count: Array, lr_scale: Scalar) -> PyTree:
    """Adam for the classifier; AdamW with a warm-up, and no decay of vectors, for a transformer."""
    lr = rates.lr * lr_scale
    warm_lr = (
        rates.transformer_lr * lr_scale * jnp.minimum((count + 1) / jnp.maximum(rates.warmup_steps, 1), 1)
    )

    def adam(weights: Array, change: Array) -> Array:
        return weights - lr * change

    def adamw(weights: Array, change: Array) -> Array:
        return weights - warm_lr * (change + rates.weight_decay * weights * (weights.ndim > 1))

    return {
        name: jax.tree.map(adamw if name == "transformer" else adam, params[name], direction[name])
        for name in params
    }


def train_block(
    network: Network,
    data: Data,
    n_steps: Array,
    state: State,
    order: Int[Array, "steps rows"],
    lr_scale: Scalar,
) -> State:
    """The first `n_steps` batches of `order`. The count is traced, so one program serves any length."""
    return jax.lax.fori_loop(
        0, n_steps, lambda step, state: train_step(network, data, state, order[step], lr_scale), state
    )


def forward(
    network: Network, data: Data, params: PyTree, weight: Array, chunks: Int[Array, "chunks rows"]
) -> tuple[Batch, Output]:
    """Labels and outputs of many rows, without dropout, computed a chunk at a time."""

    def one_chunk(index: Index) -> Output:
        batch = _fetch(network, data, weight, params, index)
        return network.apply(params, data.frozen, batch.x, batch.g)

    output = jax.tree.map(jnp.concatenate, jax.lax.map(one_chunk, chunks))
    return _labels(network, data, weight, chunks.ravel()), output


def score_rows(network: Network, data: Data, chunks: Array, state: State) -> tuple[Array, Array, Scalar]:
    """Each row's prediction and loss, and the training loss summed since the epoch began."""
    batch, output = forward(network, data, state.params, state.weight, chunks)
    return output.logits.argmax(axis=-1), cross_entropy(batch, output), state.loss_sum


def end_epoch(network: Network, data: Data, dev_chunks: Array, state: State, train_chunks: Array) -> State:
    state = state.replace(loss_sum=jnp.zeros_like(state.loss_sum))
    if not any(method.uses_epochs for method in state.methods):
        return state
    train = forward(network, data, state.params, state.weight, train_chunks)
    dev = forward(network, data, state.params, jnp.ones_like(state.weight), dev_chunks)
    pairs = zip(state.methods, _views(state, " epoch"), strict=True)
    return state.replace(method_states=tuple(method.end_epoch(view, train, dev) for method, view in pairs))

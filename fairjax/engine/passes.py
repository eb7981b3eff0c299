"""Running a run's model on rows: the batch of some indexes, and passes without training."""

from contextlib import nullcontext
from dataclasses import replace
from functools import partial

import jax
import jax.numpy as jnp
from jaxtyping import Array, Int, PRNGKeyArray

from fairjax.core.batch import Batch, Output, PyTree
from fairjax.core.method import Step
from fairjax.core.module import without_padding
from fairjax.core.network import Network, trained
from fairjax.core.revisions import under_revision
from fairjax.engine import checks
from fairjax.engine.optimising import evaluation_params
from fairjax.engine.state import Data, State, stream
from fairjax.nn import gate_mix
from fairjax.system.errors import InputError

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
    """The batch's own rows in turn in place of its padding, for a user's module that pools over the batch."""
    valid = index >= 0
    turn = (jnp.cumsum(~valid) - 1) % jnp.maximum(valid.sum(), 1)
    return jnp.where(valid, index, index[jnp.argsort(~valid)[turn]])


def fetch(
    data: Data,
    state: State,
    params: PyTree,
    index: Index,
    swapped: bool = False,
    *,
    key: PRNGKeyArray | None = None,
) -> Batch:
    network, source = state.program.network, data.swapped if swapped else data.x
    if source is None:
        raise InputError("There are no swapped texts. Train with compare, and give it --swap.")
    rows = jnp.maximum(_with_repeats(index) if network.body else index, 0)
    x = source[rows] if data.tokens is None else source[rows][:, : data.tokens]
    if data.begun is not None and not swapped:
        x = data.begun.take(rows, x.shape[1])
    return _labels(network, data, state.weight, index).replace(x=network.stem(params, data.frozen, x, key))


def run_model(
    data: Data, state: State, params: PyTree, batch: Batch, key: PRNGKeyArray | None
) -> tuple[Output, dict[str, PyTree]]:
    network, rates = state.program.network, state.rates
    features = network.features(params, data.frozen, batch.x, key)
    with without_padding(batch.valid) if network.body and key is not None else nullcontext():
        params = state.params | params
        return network.classify(params, features, batch.g, rates.dropout, key, rates.input_dropout)


def with_weights(view: Step, data: Data, state: State, weights: PyTree) -> Step:
    """The view, with everything in it that depends on the model's weights."""

    def apply(batch: Batch, key: PRNGKeyArray | None = None, params: PyTree = None) -> Output:
        return run_model(data, state, weights if params is None else params, batch, key)[0]

    return replace(view, params=weights, fetch=partial(fetch, data, state, weights), apply=apply)


def views_of(data: Data, state: State, purpose: str = "") -> list[Step]:
    views = []
    for method, own, own_params in zip(state.methods, state.method_states, state.own_params, strict=True):
        key = jax.random.fold_in(stream(state.seed, method.name + purpose), state.count)
        view = Step(own, key, count=state.count, own_params=own_params)
        views.append(with_weights(view, data, state, trained(state.params)))
    return views


def forward(data: Data, state: State, chunks: Int[Array, "chunks rows"]) -> tuple[Batch, Output]:
    """Labels and outputs of many rows, without dropout, computed a chunk at a time."""

    params = evaluation_params(state)

    def one_chunk(index: Index) -> Output:
        return run_model(data, state, params, fetch(data, state, params, index), None)[0]

    output = jax.tree.map(jnp.concatenate, jax.lax.map(one_chunk, chunks))
    return _labels(state.program.network, data, state.weight, chunks.ravel()), output


def end_epoch(data: Data, dev_chunks: Array, state: State, train_chunks: Array) -> tuple[PyTree, ...]:
    """The methods' states after an epoch."""
    if not any(method.uses_epochs for method in state.methods):
        return state.method_states
    with under_revision(state.program.revision):
        train = forward(data, state, train_chunks)
        dev = forward(data, state.replace(weight=jnp.ones_like(state.weight)), dev_chunks)
        return tuple(
            checks.like(method.end_epoch(view, train, dev), view.state, f"end_epoch of {method.name}")
            for method, view in zip(state.methods, views_of(data, state, " epoch"), strict=True)
        )

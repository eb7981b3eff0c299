"""Faster ways to compute what `nn.Gated` does with the MLP.

Where each row has one group, the rows are sorted into tiles of one group each, so that a row passes through
its own encoder alone. Many groups' encoders are stacked, so that the program does not grow with them.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, PRNGKeyArray
from scipy.special import rel_entr

from fairjax.model.batch import PyTree
from fairjax.nn.layers import dropout_at, product
from fairjax.nn.mlp import ACTIVATIONS, MLP
from fairjax.system.arrays import namespace

MANY = 4
STACK = "groups"
OVERFLOW = 1e-18
# Sorting pays if the groups' encoders then see no more than this share of a batch, on average.
WORTHWHILE = 0.75


def stacked(encoder: PyTree) -> PyTree:
    """Stack the groups' weights. Biases stay flat, since weight decay takes two axes for a matrix."""
    if STACK in encoder:
        return encoder

    def stack(*leaves: Any) -> Any:
        xp = namespace(*leaves)
        return xp.stack(leaves) if leaves[0].ndim > 1 else xp.concatenate(leaves)

    copies = [encoder[f"group_{group}"] for group in range(len(encoder) - 1)]
    return {"shared": encoder["shared"], STACK: jax.tree.map(stack, *copies)}


def unstacked(encoder: PyTree) -> PyTree:
    """Unstack the weights, under the names that `nn.Gated` gives them."""
    layers = _by_group(encoder[STACK])
    count = len(layers["layer_0"]["kernel"])
    copies = {f"group_{n}": jax.tree.map(lambda leaf, n=n: np.array(leaf[n]), layers) for n in range(count)}
    return {"shared": encoder["shared"], **copies}


def _by_group(layers: PyTree) -> PyTree:
    return {
        name: one | {"bias": one["bias"].reshape(one["kernel"].shape[:2])} for name, one in layers.items()
    }


def gated(
    mlp: MLP,
    combine: str,
    encoder: PyTree,
    x: Float[Array, "rows inputs"],
    mix: Float[Array, "rows groups"],
    key: PRNGKeyArray | None,
    is_one_hot: bool,
    room: Sequence[int] = (),
) -> Float[Array, "rows hidden"]:
    def encode(layers: PyTree, number: Array | int, x: Array, rows: Int[Array, " rows"]) -> Array:
        """Encode some rows. `rows` are their places in the batch, which their dropout follows."""
        own_key = None if key is None else jax.random.fold_in(key, number)
        for site in range(mlp.depth):
            if site and own_key is not None:
                x = dropout_at(
                    x, mlp.dropout, own_key, site, rows[:, None] * mlp.width + jnp.arange(mlp.width)
                )
            layer = layers[f"layer_{site}"]
            # XLA transposes the second factor, so that should be the smaller one.
            if len(x) < mlp.width:
                x = product(layer["kernel"], x, mlp.precision).T
            else:
                x = product(x, layer["kernel"], mlp.precision)
            x = ACTIVATIONS[mlp.activation](x + layer["bias"])
        return x

    rows = jnp.arange(x.shape[0])
    shared = encode(encoder["shared"], 0, x, rows)
    if room:
        specific = _in_one_tile_each(encode, encoder, x, mix.astype(jnp.int32), room)
    elif is_one_hot:
        specific = _in_tiles(encode, _by_group(stacked(encoder)[STACK]), x, mix.astype(jnp.int32))
    else:
        layers = _by_group(stacked(encoder)[STACK])
        each = jax.vmap(encode, (0, 0, None, None))(layers, 1 + jnp.arange(mix.shape[1]), x, rows)
        specific = jnp.sum(mix.T[..., None] * each, axis=0)
    return shared + specific if combine == "sum" else jnp.concatenate([shared, specific], axis=-1)


def room_for(sizes: np.ndarray, batch_size: int) -> tuple[int, ...]:
    """Return the most rows that each group has in a shuffled batch, or nothing if tiles would save little.

    By Chernoff's bound, which holds without replacement too (Hoeffding 1963), a batch has more with a
    probability below `OVERFLOW`. Padding may count for any group.
    """
    padding = math.ceil(batch_size - sizes.sum() / math.ceil(sizes.sum() / batch_size))
    share, drawn = sizes[:, None] / sizes.sum(), np.arange(batch_size + 1) / batch_size
    exponent = batch_size * (rel_entr(drawn, share) + rel_entr(1 - drawn, 1 - share))
    most = np.sum((drawn <= share) | (exponent < -math.log(OVERFLOW)), axis=1) + padding
    room = np.minimum(most + -most % 8, batch_size)
    return tuple(room.tolist()) if room.mean() <= WORTHWHILE * batch_size else ()


def _in_one_tile_each(
    encode: Callable[..., Array],
    encoder: PyTree,
    x: Array,
    member: Int[Array, "rows groups"],
    room: Sequence[int],
) -> Array:
    ends = np.cumsum(room)
    place = jnp.sum(member * (ends - room + jnp.cumsum(member, axis=0) - 1), axis=1)
    rows = _rows_at(place, ends[-1])
    tiles = enumerate(jnp.split(rows, ends[:-1]))
    hidden = [encode(encoder[f"group_{n}"], 1 + n, x[tile], tile) for n, tile in tiles]
    return _unsorted(jnp.concatenate(hidden), place, rows)


@jax.custom_vjp
def _unsorted(hidden: Array, place: Array, rows: Array) -> Array:
    return hidden[place]


def _sorted_gradient(kept: tuple[Array, Array], gradient: Array) -> tuple[Array, None, None]:
    """Gather by the inverse order. Autodiff would scatter, which takes three kernels."""
    place, rows = kept
    return jnp.where((place[rows] == jnp.arange(len(rows)))[:, None], gradient[rows], 0), None, None


_unsorted.defvjp(lambda hidden, place, rows: (hidden[place], (place, rows)), _sorted_gradient)


def _rows_at(place: Int[Array, " rows"], length: int) -> Int[Array, " length"]:
    return jnp.zeros(length, jnp.int32).at[place].set(jnp.arange(len(place), dtype=jnp.int32))


def _in_tiles(
    encode: Callable[..., Array], layers: PyTree, x: Array, member: Int[Array, "rows groups"]
) -> Array:
    """Encode rows in tiles. A group's first reads its weights in place; further rows share spare ones."""
    n_rows, n_groups = member.shape
    size = min(max(2 * n_rows // n_groups, 16), n_rows)
    n_spare = (n_rows - 1) // size
    further = jnp.maximum(member.sum(axis=0) - 1, 0) // size
    ends, turn = jnp.cumsum(further), jnp.cumsum(member, axis=0) - 1
    tile = jnp.where(turn < size, jnp.arange(n_groups), n_groups + ends - further + turn // size - 1)
    place = jnp.sum(member * (tile * size + turn % size), axis=1)
    rows = _rows_at(place, (n_groups + n_spare) * size)
    first, spare = jnp.split(rows.reshape(-1, size), [n_groups])
    group = jnp.sum(jnp.arange(n_spare)[:, None] >= ends[:-1], axis=1)
    hidden = [
        jax.vmap(encode)(layers, 1 + jnp.arange(n_groups), x[first], first),
        jax.vmap(encode)(jax.tree.map(lambda leaf: leaf[group], layers), 1 + group, x[spare], spare),
    ]
    return _unsorted(jnp.concatenate(hidden).reshape(len(rows), -1), place, rows)

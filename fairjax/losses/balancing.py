"""The weights of balanced training (Han, Baldwin and Cohn 2022, section 2)."""

from typing import Any

import jax.numpy as jnp
from jax.typing import ArrayLike
from jaxtyping import Array, Float

from fairjax.losses.gaps import cell_members
from fairjax.system.arrays import namespace
from fairjax.system.errors import unknown

OBJECTIVES = ("bd", "cb", "jb", "eo", "skew")


def target_distribution(
    counts: Any, objective: str = "eo", positive: int | None = None, skew: ArrayLike = 0.5
) -> Any:
    """Return the share p of each class-by-group cell under an objective, from counts [classes, groups].

    With n rows, of which n_y are in class y, n_g in group g and n_yg in both, and G groups:

    | objective | p_yg |
    | --- | --- |
    | `bd` | n_yg / (G·n_g): groups are equally likely |
    | `cb` | (n_y / n) / G: groups are equally likely within each class |
    | `jb` | 1 / cells: cells are equally likely |
    | `eo` | as `cb` for the class `positive`, and n_yg / n for the others; without one, as `cb` |
    | `skew` | within each class, the largest group gets the share `skew` and the others split the rest |

    An empty cell gets no mass: its share goes to the cells that it would be balanced with. NumPy counts
    give a NumPy result in float64.

    >>> target_distribution([[400, 100], [100, 400]], "eo", positive=1).tolist()
    [[0.4, 0.1], [0.25, 0.25]]
    """
    if objective not in OBJECTIVES:
        raise unknown("objective", objective, OBJECTIVES)
    xp = namespace(counts, positive, skew)
    counts = xp.asarray(counts)

    def normalised(values: Any, axis: int | None = None) -> Any:
        total = values.sum(axis=axis, keepdims=True)
        return values / xp.where(total > 0, total, 1)

    filled = counts > 0
    if objective == "bd":
        return normalised(normalised(counts, axis=0))
    if objective == "jb":
        return normalised(filled)
    shares = normalised(filled, axis=1)
    if objective == "eo" and positive is not None:
        shares = xp.where(xp.arange(len(counts))[:, None] == positive, shares, normalised(counts, axis=1))
    if objective == "skew":
        largest = xp.arange(counts.shape[1]) == counts.argmax(axis=1, keepdims=True)
        skewed = skew * largest + (1 - skew) * normalised(filled & ~largest, axis=1)
        shares = xp.where(filled.sum(axis=1, keepdims=True) > 1, skewed, shares)
    return normalised(counts.sum(axis=1, keepdims=True)) * shares


def cell_weights(counts: Any, target: Any) -> Any:
    """Return the weights p_yg / (n_yg / n) that take rows with these counts to the distribution `target`."""
    xp = namespace(counts, target)
    counts = xp.asarray(counts)
    return target * counts.sum() / xp.where(counts > 0, counts, 1)


def balancing_weights(
    labels: ArrayLike,
    groups: ArrayLike,
    objective: str = "eo",
    *,
    n_classes: int | None = None,
    n_groups: int | None = None,
    positive: int | None = None,
    skew: ArrayLike = 0.5,
) -> Float[Array, " rows"]:
    """Return each row's weight under an objective of `target_distribution`. The weights average 1.

    A row of unknown group gets 1. Give all training rows at once, since the weights come from counts.

    Args:
        labels, groups: Codes, which need `n_classes` and `n_groups`, or distributions.
        objective, positive, skew: As for `target_distribution`.

    >>> y, g = jnp.array([0, 0, 0, 0, 0, 1, 1]), jnp.array([0, 0, 0, 0, 1, 0, 1])
    >>> [round(w, 3) for w in balancing_weights(y, g, "cb", n_classes=2, n_groups=2).tolist()]
    [0.625, 0.625, 0.625, 0.625, 2.5, 1.0, 1.0]
    """
    members = cell_members(labels, groups, n_classes=n_classes, n_groups=n_groups)
    counts = members.sum(axis=0)
    weights = cell_weights(counts, target_distribution(counts, objective, positive, skew))
    return jnp.where(members.any(axis=(1, 2)), jnp.sum(members * weights, axis=(1, 2)), 1)

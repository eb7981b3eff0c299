"""DMix's ratios and partners (Sawhney et al. 2022). NumPy arrays stay on the host."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike
from jaxtyping import Array

from fairjax.system.arrays import namespace
from fairjax.system.errors import InputError, unknown

AMONG = ("any", "same", "cross")
RULES = ("max", "quantile")


def centre_and_scale(x: Any) -> tuple[Any, Any]:
    """Return the rows' mean, and their RMS distance from it. DMix measures `(x − centre) / scale`.

    Unscaled BERT vectors lie so far out in the ball that all pairs are about equally distant.
    """
    centre = x.mean(axis=0)
    return centre, ((x - centre) ** 2).sum(axis=1).mean() ** 0.5


def ratio_matrix(distances: Any) -> Any:
    """Return M_ij = d_ij / max_k d_ik, the share of partner j in row i's mixture.

    >>> ratio_matrix(jnp.array([[0.0, 1.0, 4.0]])).tolist()
    [[0.0, 0.25, 1.0]]
    """
    return distances / namespace(distances).maximum(distances.max(axis=-1, keepdims=True), 1e-30)


def shifted_ratios(start: Array, offset: ArrayLike) -> Array:
    """Return the learnt ratios M₀ + tanh(offset)·M₀·(1 − M₀), which unlike free ones cannot run to 0 or 1."""
    return start + namespace(start, offset).tanh(offset) * start * (1 - start)


def allowed_pairs(groups: Any, among: str = "any", candidates: Any = None) -> Any:
    """Return the mask [rows, candidates] of the pairs whose groups let them mix.

    Args:
        groups: Each row's group code. An unknown group, -1, is neither the same as another nor different.
        among: `any` for all pairs, `same` for those within a group, or `cross` for those across groups.
        candidates: The candidates' group codes. By default a row's candidates are all the other rows.

    >>> allowed_pairs(jnp.array([0, 0, 1]), "same").astype(int).tolist()
    [[0, 1, 0], [1, 0, 0], [0, 0, 0]]
    """
    if among not in AMONG:
        raise unknown("choice of partners", among, AMONG)
    xp = namespace(groups, candidates)
    if candidates is None:
        return allowed_pairs(groups, among, groups) & ~xp.eye(len(groups), dtype=bool)
    group, other = xp.asarray(groups)[:, None], xp.asarray(candidates)
    if among == "any":
        return xp.ones((len(group), len(other)), bool)
    return (group == other if among == "same" else group != other) & (group >= 0) & (other >= 0)


def eligible_partners(distances: Any, threshold: ArrayLike, allowed: Any = None, rule: str = "max") -> Any:
    """Return the mask of S_i, the allowed candidates far enough from row i. Ratios can be the distances.

    Args:
        distances: [rows, candidates].
        threshold: A number in [0, 1], whose meaning depends on `rule`.
        allowed: A mask from `allowed_pairs`. For a square matrix it defaults to all but the diagonal.
        rule: `max` keeps the candidates with M_ij ≥ threshold. `quantile` drops that share of a row's
            allowed candidates, nearest first.

    >>> eligible_partners(jnp.array([[0.0, 1, 4], [1, 0, 3], [4, 3, 0]]), 0.5).astype(int).tolist()
    [[0, 0, 1], [0, 0, 1], [1, 1, 0]]
    """
    if rule not in RULES:
        raise unknown("rule", rule, RULES)
    xp = namespace(distances, threshold, allowed)
    if allowed is None:
        if distances.shape[0] != distances.shape[1]:
            raise InputError("The matrix is not square, so say which pairs are allowed.")
        allowed = ~xp.eye(len(distances), dtype=bool)
    if rule == "max":
        return allowed & (distances >= threshold * distances.max(axis=1, keepdims=True))
    counts = allowed.sum(axis=1, keepdims=True)
    exact = threshold * counts * 1.0  # a float, even for a whole threshold
    # A product that should be whole may be rounded to just below it.
    dropped = xp.minimum((exact * (1 + 4 * xp.finfo(exact.dtype).eps)).astype(int), xp.maximum(counts - 1, 0))
    ordered = xp.sort(xp.where(allowed, distances, xp.inf), axis=1)
    return allowed & (distances >= xp.take_along_axis(ordered, dropped, axis=1))


def sample_partners(key: Any, eligible: Any, draws: int = 1) -> tuple[Any, Any]:
    """Draw [rows, draws] eligible columns uniformly, and return them with whether each row has any.

    A row with none gets column 0, and should stay unmixed. `key` is a JAX key or a NumPy `Generator`.

    >>> columns, found = sample_partners(jax.random.key(0), jnp.array([[False, True], [False, False]]))
    >>> columns.tolist(), found.tolist()
    ([[1], [0]], [[True], [False]])
    """
    on_host = isinstance(key, np.random.Generator)
    xp: Any = namespace(eligible) if on_host else jnp
    n_rows, n_columns = eligible.shape
    passed = xp.cumsum(xp.asarray(eligible).ravel(), dtype=xp.int32)
    ends = passed.reshape(n_rows, n_columns)[:, -1:]
    counts = xp.diff(ends, axis=0, prepend=xp.int32(0))
    most, shape = xp.maximum(counts, 1), (n_rows, draws)
    if on_host:
        places = key.integers(np.asarray(most), size=shape)
    else:
        places = jax.random.randint(key, shape, 0, most, jnp.int32)
    columns = xp.searchsorted(passed, (ends - counts + places + 1).astype(xp.int32)) % n_columns
    drawn = xp.where(counts > 0, columns, 0), counts > 0
    return jax.device_get(drawn) if on_host else drawn

"""Converting labels and masks to the form that the losses use."""

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike
from jaxtyping import Array, Bool, Float

from fairjax.system.errors import InputError


def share_of(part: ArrayLike, whole: ArrayLike) -> Array:
    """Return `part / whole`, where a whole of 0 counts as 1. An empty cell then has a finite gradient.

    >>> share_of(jnp.array([1.0, 0.0]), jnp.array([4.0, 0.0])).tolist()
    [0.25, 0.0]
    """
    return jnp.divide(part, jnp.where(jnp.asarray(whole) > 0, whole, 1))


def distributions(
    labels: ArrayLike, size: int | None, name: str, n_rows: int | None = None
) -> Float[Array, "rows size"]:
    """Return labels as distributions, with NaN for too large a code. Shapes that would broadcast raise."""
    given = jnp.asarray(labels)
    are_codes = given.ndim == 1 and not jnp.issubdtype(given.dtype, jnp.floating)
    are_rows = given.ndim == 2 and given.shape[1] > 1 and size in (None, given.shape[1])
    if not (are_codes or are_rows) or n_rows not in (None, len(given)):
        rows = n_rows or "rows"
        raise InputError(
            f"{name} must be integer codes, [{rows}], or distributions, [{rows}, {size or 'values'}], "
            f"not {given.dtype} of shape {given.shape}."
        )
    if are_rows:
        return given.astype(jnp.promote_types(given.dtype, jnp.float32))
    if size is None:
        raise InputError(f"{name} are codes, so say how many there are with n_{name}=.")
    one_hot = jax.nn.one_hot(given.astype(jnp.int32), size, dtype=jnp.float32)
    return jnp.where(given[:, None] < size, one_hot, jnp.nan)


def labels_for(logits: Array, labels: ArrayLike, name: str = "labels") -> Float[Array, "rows classes"]:
    if jnp.ndim(logits) < 2 or logits.shape[-1] < 2:
        raise InputError(
            "logits must be of shape [rows, classes], with a column for each class, not "
            f"{jnp.shape(logits)}. Predicted classes can be given as one-hot rows."
        )
    return distributions(labels, logits.shape[-1], name, logits.shape[-2])


def per_row(values: ArrayLike, n_rows: int, name: str) -> Float[Array, " rows"]:
    """Broadcast a scalar or a vector to one value per row, and refuse any other shape."""
    if jnp.shape(values) not in ((), (n_rows,)):
        raise InputError(f"{name} must be one value per row, of shape ({n_rows},), not {jnp.shape(values)}.")
    return jnp.broadcast_to(values, (n_rows,))


def counted(where: ArrayLike | None, n_rows: int) -> Bool[Array, " rows"]:
    return per_row(True if where is None else where, n_rows, "where").astype(bool)

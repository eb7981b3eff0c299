"""What a user's hook returned, checked while it is traced. A wrong shape would often just broadcast."""

from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from fairjax.model.batch import Batch, PyTree, Rows, Scalar
from fairjax.parts.method import Method
from fairjax.system.errors import InputError

MOST_LOGGED = 1024
NUMERIC = jax.Array | np.ndarray | np.number | int | float


def _described(value: Any) -> str:
    return f"an array of shape {value.shape}" if hasattr(value, "shape") else type(value).__name__


def number(value: Any, culprit: str) -> Scalar:
    if not isinstance(value, NUMERIC) or jnp.ndim(value):
        raise InputError(
            f"{culprit} must return one number, not {_described(value)}. batch.mean(values) averages over "
            "the rows."
        )
    return jnp.asarray(value)


def term_and_logs(method: Method, result: Any) -> tuple[Scalar, dict[str, Scalar]]:
    has_logs = isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], Mapping)
    term, logs = result if has_logs else (result, {})
    return number(term, method.name), {
        f"{method.name}.{name}": _logged(value, f"For the logged value {name!r}, {method.name}")
        for name, value in logs.items()
    }


def _logged(value: Any, culprit: str) -> Array:
    if not isinstance(value, NUMERIC) or jnp.size(value) > MOST_LOGGED:
        raise InputError(
            f"{culprit} must return a number or an array of at most {MOST_LOGGED:,}, not {_described(value)}."
        )
    return jnp.asarray(value)


def per_row(
    method: Method, hook: str, value: Any, n_rows: int, shapes: tuple[tuple[int, ...], ...] = ()
) -> Array:
    if value is None or jnp.shape(value) not in ((n_rows,), *shapes):
        raise InputError(
            f"{hook} of {method.name} must return one value per row, ({n_rows},), not {_described(value)}."
        )
    return value


def batch(method: Method, new: Any, old: Batch) -> Batch:
    """Check a transformed batch. It may have more or fewer rows, if all its fields agree on how many."""
    if not isinstance(new, Batch):
        raise InputError(
            f"transform of {method.name} must return a Batch, such as batch.replace(x=...), not "
            f"{_described(new)}."
        )
    for name in ("x", "y", "g", "weight"):
        before, after = (jax.tree.leaves(getattr(one, name))[-1].shape for one in (old, new))
        if after and (after[0], after[1:][-1:]) != (len(new.valid), before[1:][-1:]):
            raise InputError(
                f"transform of {method.name} gives batch.{name} the shape {after}, where the model needs "
                f"{(len(new.valid), *before[1:])}."
            )
    return new


def like(new: PyTree, old: PyTree, culprit: str) -> PyTree:
    """Return the next state, in the types of the last: a loop's state cannot change its form."""
    form: Any = jax.tree.structure(old)
    if form != jax.tree.structure(new) or any(
        jnp.shape(a) != jnp.shape(b) for a, b in zip(jax.tree.leaves(new), jax.tree.leaves(old), strict=True)
    ):
        now, then = (jax.tree.map(lambda leaf: str(jnp.shape(leaf)), tree) for tree in (new, old))
        raise InputError(f"{culprit} must keep the form of its state, {then}, but gives {now}.")

    def cast(a: Any, b: Any) -> Array:
        if jnp.issubdtype(jnp.result_type(a), jnp.floating) and not jnp.issubdtype(b.dtype, jnp.floating):
            raise InputError(
                f"{culprit} gives floats for a state that began as {b.dtype}. Begin it as floats."
            )
        return jnp.asarray(a, b.dtype)

    return jax.tree.map(cast, new, old)


def training_rows(method: Method, rows: Any, train: np.ndarray) -> Rows:
    problem = None
    if not isinstance(rows, Rows):
        problem = f"must return Rows, such as rows.take(...), not {_described(rows)}"
    elif len(rows) == 0:
        problem = "left no training rows"
    elif np.shape(rows.weight) != rows.index.shape:
        problem = f"gives {len(rows):,} rows, but weights of shape {np.shape(rows.weight)}"
    elif not np.isfinite(rows.weight).all():
        problem = "gives weights that are not finite"
    elif not np.isin(rows.index, train).all():
        problem = "gives rows that are not training rows"
    if problem:
        raise InputError(f"select_rows of the method {method.name} {problem}.")
    return rows


def sampled_rows(strays: Mapping[str, Any]) -> None:
    """Raise an InputError for a method that `Info.strays` marks in any step."""
    for name in (name for name, strayed in strays.items() if strayed.any()):
        raise InputError(
            f"sample of {name} gives rows that are not training rows. Take them from rows.index."
        )


def arrays(method: Method, tree: PyTree) -> PyTree:
    """Return an initial state on the host, in the types that the device will use."""
    try:
        return jax.tree.map(lambda leaf: np.asarray(leaf, jax.dtypes.result_type(leaf)), tree)
    except TypeError as error:
        raise InputError(
            f"The state of {method.name} must be made of arrays and numbers ({error}). Keep anything else "
            "in a field, and a random key as jax.random.key_data(key)."
        ) from error

"""Rewriting a stacked training step so that a GPU transposes nothing large.

The runs of a stream share their batch, so one product serves all their first layers. Its result is
[runs, units, rows], where the code expects [runs, rows, units], and XLA would copy it, or the weights, in
every step. So the step's jaxpr is evaluated with the rows on the last axis of every activation. The values
are the same, and a user's module or penalty gains like ours.
"""

import math
import operator
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import cache, reduce
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.extend.core import Literal

ELEMENTWISE = """
    abs add add_any and convert_element_type div eq erf erfc exp expm1 ge gt integer_pow le log log1p logistic
    lt max min mul ne neg not one_minus_square or pow rsqrt select_n shift_right_logical sqrt square
    stop_gradient sub tanh xor
""".split()  # noqa: SIM905
# These primitives only wrap a jaxpr, which is in the named parameter. The step is already differentiated.
CALLS = {"jit": "jaxpr", "custom_jvp_call": "call_jaxpr", "custom_vjp_call": "call_jaxpr"}
# A product that sums so few terms, such as the gradient through a binary head, is fused into its reader.
FEW_TERMS = 2
# After more operations than this, an activation is stored, and not recomputed.
MOST_REPEATED = 64
Axes = Sequence[int]


class Stored(NamedTuple):
    """An array whose axes are in another order than the jaxpr's. `axes` has the jaxpr's number for each."""

    array: Any
    axes: tuple[int, ...]
    source: int = 0
    """The number of the latest product that it follows from, element by element."""
    again: Callable[[], Any] | None = None
    """Computes it a second time, if it follows from that product alone."""
    depth: int = 0
    """The longest chain of operations in `again`."""

    @staticmethod
    def plain(array: Any) -> "Stored":
        return Stored(array, tuple(range(np.ndim(array))))

    def places(self, axes: Axes) -> tuple[int, ...]:
        return tuple(map(self.axes.index, axes))

    def as_axes(self, axes: Axes, recomputed: bool = False) -> Any:
        """Return the array with these axes in this order. A scalar suits any."""
        array = self.again() if recomputed and self.again else self.array
        return array if self.axes in ((), tuple(axes)) else lax.transpose(array, self.places(axes))

    @property
    def value(self) -> Any:
        return self.as_axes(sorted(self.axes))


class Factor(NamedTuple):
    """One side of a product, as a stack of matrices."""

    matrices: Any
    summed: int
    """The axis that is summed over."""
    axes: list[int]
    """The axes of the result that the other one holds."""

    @staticmethod
    def of(one: Stored, summed: Axes, shared: Axes, first: int) -> "Factor":
        free = [axis for axis in one.axes if axis not in (*summed, *shared)]
        sums_first = one.places(summed)[:1] < one.places(free)[:1]
        groups = (shared, summed, free) if sums_first else (shared, free, summed)
        array = one.as_axes([axis for group in groups for axis in group])
        sizes = [math.prod(np.shape(one.array)[place] for place in one.places(group)) for group in groups]
        return Factor(
            lax.reshape(array, sizes), 1 if sums_first else 2, [first + sorted(free).index(n) for n in free]
        )


def rows_last(function: Callable[..., Any], rows: Collection[int], n_inputs: int) -> Callable[..., Any]:
    """Return the rewritten function.

    An axis is taken for rows if its size is among `rows`, unless the array has the inputs' width, and so is
    gathered row by row. A wrong guess costs only time.
    """

    def order(shape: Axes) -> tuple[int, ...]:
        return tuple(sorted(range(len(shape)), key=lambda n: shape[n] in rows and n_inputs not in shape))

    def rewritten(*arguments: Any) -> Any:
        program, shapes = jax.make_jaxpr(function, return_shape=True)(*arguments)
        results = _Evaluator(order, rows).run(program, list(map(Stored.plain, jax.tree.leaves(arguments))))
        return jax.tree.unflatten(jax.tree.structure(shapes), [one.value for one in results])

    return rewritten


@dataclass
class _Evaluator:
    order: Callable[[Axes], tuple[int, ...]]
    rows: Collection[int]
    products: int = 0

    def run(self, program: Any, arguments: list[Stored]) -> list[Stored]:
        known = dict(zip(program.jaxpr.constvars, map(Stored.plain, program.consts), strict=True))
        known |= zip(program.jaxpr.invars, arguments, strict=True)

        def read(variable: Any) -> Stored:
            return Stored.plain(variable.val) if isinstance(variable, Literal) else known[variable]

        for equation in program.jaxpr.eqns:
            with equation.ctx.manager:
                results = self._apply(equation, list(map(read, equation.invars)))
            known |= zip(equation.outvars, results, strict=True)
        return list(map(read, program.jaxpr.outvars))

    def _apply(self, equation: Any, operands: list[Stored]) -> list[Stored]:
        params, name = equation.params, equation.primitive.name

        def bind(arrays: Iterable[Any], **changes: Any) -> list[Any]:
            results = equation.primitive.bind(*arrays, **params | changes)
            return results if equation.primitive.multiple_results else [results]

        if name in CALLS:
            return self.run(params[CALLS[name]], operands)
        if name == "dot_general":
            return [self._product(params, operands, equation.outvars[0].aval)]
        if name in ELEMENTWISE:
            return [_elementwise(bind, operands, self.order(equation.outvars[0].aval.shape))]
        if name in ("concatenate", "split"):
            axes, key = self.order(equation.outvars[0].aval.shape), "axis" if name == "split" else "dimension"
            results = bind((one.as_axes(axes) for one in operands), **{key: axes.index(params[key])})
            return [Stored(one, axes, max(one.source for one in operands)) for one in results]
        if name == "transpose":
            return [operands[0]._replace(axes=tuple(map(params["permutation"].index, operands[0].axes)))]
        if name in ("reduce_sum", "reduce_max"):
            [one], [result] = operands, bind([operands[0].array], axes=operands[0].places(params["axes"]))
            kept = [axis for axis in one.axes if axis not in params["axes"]]
            return [Stored(result, tuple(map(sorted(kept).index, kept)))]
        return list(map(Stored.plain, bind(one.value for one in operands)))

    def _product(self, params: dict[str, Any], operands: list[Stored], result: Any) -> Stored:
        """Multiply stacks of matrices, with the factors in the order that needs no copy."""
        (summed, shared), order = params["dimension_numbers"], self.order(result.shape)
        left = Factor.of(operands[0], summed[0], shared[0], len(shared[0]))
        right = Factor.of(operands[1], summed[1], shared[1], len(shared[0]) + len(left.axes))
        # Stacked weights go first. Otherwise the order of the result decides.
        left, right = sorted((left, right), key=lambda one: (-len(one.axes), [*map(order.index, one.axes)]))
        axes = (*range(len(shared[0])), *left.axes, *right.axes)
        has_rows = any(size in self.rows for size in result.shape)
        self.products += has_rows

        def shaped(product: Any) -> Any:
            tall, wide = (math.prod(result.shape[axis] for axis in one.axes) for one in (left, right))
            return lax.reshape(product[:, :tall, :wide], [result.shape[axis] for axis in axes])

        if has_rows and 0 < left.matrices.shape[left.summed] <= FEW_TERMS:
            terms = (jnp.unstack(one.matrices.astype(result.dtype), axis=one.summed) for one in (left, right))
            product = reduce(operator.add, (a[:, :, None] * b[:, None] for a, b in zip(*terms, strict=True)))
            return Stored(shaped(product), axes, self.products)
        product = lax.dot_general(
            *_aligned(left.matrices, right.matrices),
            (([left.summed], [right.summed]), ([0], [0])),
            params["precision"],
            params["preferred_element_type"],
        )
        if not has_rows:
            return Stored(shaped(product), axes)
        # Behind a barrier, XLA neither writes out a bias for every row nor merges the two computations.
        product = lax.optimization_barrier(product)
        return Stored(
            shaped(product), axes, self.products, cache(lambda: shaped(lax.optimization_barrier(product)))
        )


def _aligned(left: Any, right: Any) -> tuple[Any, Any]:
    """Pad bfloat16 to the sizes that tensor cores need. XLA's own padding takes a kernel to remove."""

    def padded(matrices: Any) -> Any:
        return jnp.pad(matrices, [(0, 0), *((0, -size % 8) for size in matrices.shape[1:])])

    return (padded(left), padded(right)) if left.dtype == right.dtype == jnp.bfloat16 else (left, right)


def _elementwise(bind: Callable[..., list[Any]], operands: list[Stored], axes: tuple[int, ...]) -> Stored:
    """Apply an operation. An activation that meets a later gradient is recomputed, and need not be stored."""
    source = max(one.source for one in operands)
    [result] = bind(one.as_axes(axes, recomputed=one.source < source) for one in operands)
    is_mixed = any(one.source and (one.source < source or not one.again) for one in operands)
    if not source or is_mixed or (depth := 1 + max(one.depth for one in operands)) > MOST_REPEATED:
        return Stored(result, axes, source)
    again = cache(lambda: bind(one.as_axes(axes, True) for one in operands)[0])
    return Stored(result, axes, source, again, depth)

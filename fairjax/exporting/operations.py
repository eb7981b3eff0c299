"""JAX's operations as ONNX nodes, so that the export runs the very formulas that `predict` does.

jax2onnx fails on a transformer whose length varies. Only the operations that our models need are here.
"""

from collections.abc import Callable, Sequence
from functools import reduce
from itertools import pairwise
from string import ascii_lowercase
from typing import Any

import numpy as np
from jax.extend.core import Literal

from fairjax.exporting.graph import Graph, Unsupported

ELEMENTWISE = {
    **{name: name.capitalize() for name in ("abs", "add", "and", "cos", "div", "erf", "exp", "log")},
    **{name: name.capitalize() for name in ("max", "min", "mul", "neg", "not", "or", "pow", "sign", "sin")},
    **{name: name.capitalize() for name in ("sqrt", "sub", "tanh")},
    **{"eq": "Equal", "ge": "GreaterOrEqual", "gt": "Greater", "le": "LessOrEqual", "lt": "Less"},
    **{"logistic": "Sigmoid", "stop_gradient": "Identity", "copy": "Identity"},
}
REDUCTIONS = {"reduce_sum": "ReduceSum", "reduce_max": "ReduceMax", "reduce_min": "ReduceMin"}
# These primitives only wrap a jaxpr, which is in the named parameter.
CALLS = {"jit": "jaxpr", "custom_jvp_call": "call_jaxpr", "custom_vjp_call": "call_jaxpr"}


def translate(graph: Graph, program: Any, arguments: Sequence[Any]) -> list[Any]:
    """Add a closed jaxpr to the graph, and return its results."""
    known = dict(zip(program.jaxpr.constvars, program.consts, strict=True))
    known |= zip(program.jaxpr.invars, arguments, strict=True)

    def value(one: Any) -> Any:
        kind = one.aval.dtype
        return np.asarray(one.val, kind) if isinstance(one, Literal) else known[one]

    for equation in program.jaxpr.eqns:
        name, inputs = equation.primitive.name, list(map(value, equation.invars))
        if name in CALLS:
            results = translate(graph, equation.params[CALLS[name]], inputs)
        elif name in ELEMENTWISE:
            results = [graph.node(ELEMENTWISE[name], *inputs)]
        elif name in REDUCTIONS:
            axes = np.array(equation.params["axes"], np.int64)
            results = [graph.node(REDUCTIONS[name], *inputs, axes, keepdims=0, noop_with_empty_axes=1)]
        elif name in OTHERS:
            result = OTHERS[name](graph, equation, *inputs)
            results = result if equation.primitive.multiple_results else [result]
        else:
            raise Unsupported(f"the operation {name}")
        known |= zip(equation.outvars, results, strict=True)
    return list(map(value, program.jaxpr.outvars))


def _like(equation: Any, number: float) -> np.ndarray:
    return np.array(number, equation.invars[0].aval.dtype)


def _reshape(graph: Graph, equation: Any, x: Any, *_: Any) -> str:
    if equation.primitive.name == "reshape" and (order := equation.params.get("dimensions")):
        x = graph.node("Transpose", x, perm=order)
    return graph.node("Reshape", x, graph.shape(equation.outvars[0].aval.shape))


def _spread(graph: Graph, x: Any, axes: Sequence[int], shape: Sequence[Any]) -> Any:
    """Broadcast `x`, which has these `axes` of the result, to `shape`."""
    is_static = not isinstance(x, str) and all(isinstance(size, int) for size in shape)
    if is_static and np.size(x) == np.prod(shape):
        return np.reshape(x, shape)  # as a node that two norms share, ONNX Runtime's fusion would delete it
    if added := [axis for axis in range(len(shape)) if axis not in axes]:
        x = graph.node("Unsqueeze", x, added)
    return graph.node("Expand", x, graph.shape(shape))


def _size(graph: Graph, size: Any) -> str:
    return graph.node("Squeeze", graph.shape([size]))


def _iota(graph: Graph, equation: Any) -> str:
    shape, axis = equation.params["shape"], equation.params["dimension"]
    counts = graph.node("Range", 0, _size(graph, shape[axis]), 1)
    return _spread(graph, graph.cast(counts, equation.params["dtype"]), [axis], shape)


def _slice(graph: Graph, equation: Any, x: Any) -> str:
    starts, ends, strides = (equation.params[key] for key in ("start_indices", "limit_indices", "strides"))
    axes, steps = range(len(starts)), strides or [1] * len(starts)
    return graph.node("Slice", x, graph.shape(starts), graph.shape(ends), axes, steps)


def _dynamic_slice(graph: Graph, equation: Any, x: Any, *starts: Any) -> str:
    start = _stacked(graph, [graph.cast(start, np.int64) for start in starts], 0)
    end = graph.node("Add", start, graph.shape(equation.params["slice_sizes"]))
    return graph.node("Slice", x, start, end)


def _gather(graph: Graph, equation: Any, table: Any, index: Any) -> str:
    """Translate `table[index]`, or a slice, which JAX writes as a gather where a size varies."""
    numbers, (source, positions) = equation.params["dimension_numbers"], (one.aval for one in equation.invars)
    if positions.ndim == 1:
        axes, start = numbers.start_index_map, graph.cast(index, np.int64)
        end = graph.node("Add", start, graph.shape([equation.params["slice_sizes"][axis] for axis in axes]))
        return _reshape(graph, equation, graph.node("Slice", table, start, end, axes))
    offsets = tuple(range(positions.ndim - 1, positions.ndim + source.ndim - 2))
    found = numbers.start_index_map, numbers.collapsed_slice_dims, numbers.offset_dims
    if found != ((0,), (0,), offsets) or tuple(equation.params["slice_sizes"]) != (1, *source.shape[1:]):
        raise Unsupported("indexing other than table[rows]")
    return graph.node("Gather", table, graph.node("Squeeze", index, [-1]), axis=0)


def _dot(graph: Graph, equation: Any, left: Any, right: Any) -> str:
    summed, batched = equation.params["dimension_numbers"]
    ranks = [operand.aval.ndim for operand in equation.invars]
    free = [[axis for axis in range(ranks[n]) if axis not in (*summed[n], *batched[n])] for n in range(2)]
    if len(summed[0]) == len(free[0]) == len(free[1]) == 1:  # ONNX Runtime's Einsum is slow
        left = graph.node("Transpose", left, perm=[*batched[0], *free[0], *summed[0]])
        right = graph.node("Transpose", right, perm=[*batched[1], *summed[1], *free[1]])
        return graph.node("MatMul", left, right)
    first, second = ascii_lowercase[: ranks[0]], list(ascii_lowercase[ranks[0] : sum(ranks)])
    for ours, theirs in zip((*summed[0], *batched[0]), (*summed[1], *batched[1]), strict=True):
        second[theirs] = first[ours]
    result = [first[axis] for axis in (*batched[0], *free[0])] + [second[axis] for axis in free[1]]
    return graph.node("Einsum", left, right, equation=f"{first},{''.join(second)}->{''.join(result)}")


def _select(graph: Graph, equation: Any, which: Any, *cases: Any) -> str:
    if len(cases) != 2 or equation.invars[0].aval.dtype != bool:
        raise Unsupported("a choice among more than two cases")
    if equation.outvars[0].aval.dtype == bool:  # Where does not take booleans
        integers = [graph.cast(case, np.int32) for case in cases[::-1]]
        return graph.cast(graph.node("Where", which, *integers), bool)
    return graph.node("Where", which, *cases[::-1])


def _map(graph: Graph, equation: Any, *inputs: Any) -> list[str]:
    """Unroll the scan of `jax.lax.map`."""
    body, length = equation.params["jaxpr"], equation.params["length"]
    mapped = [var.aval.ndim > aval.ndim for var, aval in zip(equation.invars, body.in_avals, strict=True)]
    if any(var.aval.ndim == aval.ndim for var, aval in zip(equation.outvars, body.out_avals, strict=True)):
        raise Unsupported("a loop with a state")

    def item(x: Any, step: int) -> Any:
        return graph.node("Gather", x, step, axis=0) if isinstance(x, str) else np.asarray(x)[step]

    steps = [
        translate(graph, body, [item(x, n) if each else x for x, each in zip(inputs, mapped, strict=True)])
        for n in range(length)
    ]
    return [_stacked(graph, results, 0) for results in zip(*steps, strict=True)]


def _stacked(graph: Graph, values: Sequence[Any], axis: int) -> str:
    return graph.node("Concat", *(graph.node("Unsqueeze", one, [axis]) for one in values), axis=axis)


def _split(graph: Graph, equation: Any, x: Any) -> list[str]:
    ends, axis = np.cumsum([0, *equation.params["sizes"]]), [equation.params["axis"]]
    return [graph.node("Slice", x, [a], [b], axis) for a, b in pairwise(ends)]


def _asinh(graph: Graph, equation: Any, x: Any) -> str:
    """Translate `asinh`, which ONNX Runtime has for float32 alone."""
    largest = float(np.finfo(np.float32).max)
    clipped = graph.node("Clip", x, _like(equation, -largest), _like(equation, largest))
    return graph.cast(graph.node("Asinh", graph.cast(clipped, np.float32)), equation.outvars[0].aval.dtype)


def _power(graph: Graph, equation: Any, x: Any) -> str:
    power = equation.params.get("y", 2)
    if power < 1:
        return graph.node("Pow", x, _like(equation, power))
    return reduce(lambda product, _: graph.node("Mul", product, x), range(power - 1), x)


OTHERS: dict[str, Callable[..., Any]] = {
    "argmax": lambda g, e, x: g.cast(
        g.node("ArgMax", x, axis=e.params["axes"][0], keepdims=0), e.params["index_dtype"]
    ),
    "asinh": _asinh,
    "broadcast_in_dim": lambda g, e, x: _spread(g, x, e.params["broadcast_dimensions"], e.params["shape"]),
    "concatenate": lambda g, e, *xs: g.node("Concat", *xs, axis=e.params["dimension"]),
    "convert_element_type": lambda g, e, x: g.cast(x, e.params["new_dtype"]),
    "cumsum": lambda g, e, x: g.node("CumSum", x, e.params["axis"], reverse=int(e.params["reverse"])),
    "device_put": lambda g, e, *xs: xs,
    "dim_as_value": lambda g, e: g.cast(_size(g, e.params["dim"]), e.outvars[0].aval.dtype),
    "dot_general": _dot,
    "dynamic_slice": _dynamic_slice,
    "gather": _gather,
    "integer_pow": _power,
    "iota": _iota,
    "is_finite": lambda g, e, x: g.node("Less", g.node("Abs", x), _like(e, np.inf)),
    "log1p": lambda g, e, x: g.node("Log", g.node("Add", x, _like(e, 1))),
    "ne": lambda g, _, a, b: g.node("Not", g.node("Equal", a, b)),
    "reshape": _reshape,
    "rsqrt": lambda g, _, x: g.node("Reciprocal", g.node("Sqrt", x)),
    "scan": _map,
    "select_n": _select,
    "slice": _slice,
    "split": _split,
    "square": _power,
    "squeeze": _reshape,
    "stack": lambda g, e, *xs: _stacked(g, xs, e.params["axis"]),
    "transpose": lambda g, e, x: g.node("Transpose", x, perm=e.params["permutation"]),
    "unstack": lambda g, e, x: [g.node("Gather", x, n, axis=e.params["axis"]) for n in range(len(e.outvars))],
}

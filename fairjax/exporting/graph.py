"""An ONNX graph under construction. A value is a name in the graph, or an array that is known already."""

from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

OPSET, IR_VERSION = 18, 9


class Unsupported(Exception):
    """Its message names what ONNX is not given a form for."""


def element_type(dtype: Any) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


class Graph:
    def __init__(self) -> None:
        self.inputs: list[Any] = []
        self.nodes: list[Any] = []
        self.constants: list[Any] = []
        self._sizes: dict[str, str] = {}
        """By the name of a dimension that varies, its value."""

    def input(self, name: str, shape: Sequence[Any], dtype: Any) -> str:
        self.inputs.append(_declared(name, shape, dtype))
        for axis, size in enumerate(shape):
            if not isinstance(size, int) and str(size) not in self._sizes:
                self._sizes[str(size)] = self.node("Shape", name, start=axis, end=axis + 1)
        return name

    def node(self, kind: str, *inputs: Any, **attributes: Any) -> str:
        names = list(map(self._named, inputs))
        self.nodes.append(helper.make_node(kind, names, [name := f"v{len(self.nodes)}"], **attributes))
        return name

    def cast(self, value: Any, dtype: Any) -> str:
        """ONNX Runtime cannot compute in bfloat16 on a CPU, so that only rounds."""
        cast = self.node("Cast", value, to=element_type(dtype))
        return self.cast(cast, np.float32) if np.dtype(dtype).name == "bfloat16" else cast

    def shape(self, sizes: Sequence[Any]) -> Any:
        """Sizes as one vector. Each is a number, or a product such as `2*rows*tokens`."""
        if all(isinstance(size, int) for size in sizes):
            return np.array(sizes, np.int64)
        products = ([self._factor(one) for one in str(size).split("*")] for size in sizes)
        return self.node(
            "Concat", *(reduce(lambda a, b: self.node("Mul", a, b), one) for one in products), axis=0
        )

    def model(self, outputs: dict[str, tuple[Any, Any]]) -> onnx.ModelProto:
        """`outputs` maps each name to its value and its type in JAX."""
        last = [
            helper.make_node("Identity", [self._named(value)], [name]) for name, (value, _) in outputs.items()
        ]
        declared = [_declared(name, kind.shape, kind.dtype) for name, (_, kind) in outputs.items()]
        graph = helper.make_graph([*self.nodes, *last], "fairjax", self.inputs, declared, self.constants)
        opsets = [helper.make_opsetid("", OPSET)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=IR_VERSION, producer_name="fairjax")

    def _factor(self, text: str) -> Any:
        if not text.isdigit() and text not in self._sizes:
            raise Unsupported(f"a size of {text}")
        return self._sizes.get(text) or np.array([int(text)], np.int64)

    def _named(self, value: Any) -> str:
        if isinstance(value, str):
            return value
        array = np.asarray(value)
        array = array.astype(np.float32) if array.dtype.name == "bfloat16" else array
        self.constants.append(numpy_helper.from_array(array, name := f"c{len(self.constants)}"))
        return name


def _declared(name: str, shape: Sequence[Any], dtype: Any) -> Any:
    sizes = [size if isinstance(size, int) else str(size) for size in shape]
    return helper.make_tensor_value_info(name, element_type(dtype), sizes)

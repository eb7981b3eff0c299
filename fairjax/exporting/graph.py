"""An ONNX graph under construction. A value is a name in the graph, or numbers that are known already."""

from collections.abc import Sequence
from functools import partial, reduce
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from fairjax.system.files import digest

OPSET, IR_VERSION = 18, 9
# A protocol buffer ends at 2 GB, of which the nodes need a little.
LARGEST_INLINE = 2**31 - 2**26
# ONNX Runtime reads shapes and axes from the graph itself, and maps external weights by whole pages.
SMALLEST_EXTERNAL, ALIGNMENT = 1024, 2**16


class Unsupported(Exception):
    """A model cannot be exported. The message names the part that has no ONNX form."""


def element_type(dtype: Any) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


class Graph:
    """A graph that keeps equal constants and nodes once, so an ensemble shares its frozen encoder."""

    def __init__(self) -> None:
        self.inputs: list[Any] = []
        self._nodes: dict[bytes, Any] = {}
        """The nodes, keyed by what they compute."""
        self._constants: dict[str, np.ndarray] = {}
        self._sizes: dict[str, str] = {}
        """The value of each symbolic dimension, by its name."""

    def input(self, name: str, shape: Sequence[Any], dtype: Any) -> str:
        self.inputs.append(_declared(name, shape, dtype))
        for axis, size in enumerate(shape):
            if not isinstance(size, int) and str(size) not in self._sizes:
                self._sizes[str(size)] = self.node("Shape", name, start=axis, end=axis + 1)
        return name

    def node(self, kind: str, *inputs: Any, **attributes: Any) -> str:
        node = helper.make_node(kind, list(map(self._named, inputs)), [], **attributes)
        content = node.SerializeToString()
        node.output.append(f"v{len(self._nodes)}")
        return self._nodes.setdefault(content, node).output[0]

    def cast(self, value: Any, dtype: Any) -> str:
        """Cast a value. bfloat16 only rounds, because ONNX Runtime cannot compute in it on a CPU."""
        cast = self.node("Cast", value, to=element_type(dtype))
        return self.cast(cast, np.float32) if np.dtype(dtype).name == "bfloat16" else cast

    def shape(self, sizes: Sequence[Any]) -> Any:
        """Return the sizes as one vector. Each is a number, or a product such as `2*rows*tokens`."""
        if all(isinstance(size, int) for size in sizes):
            return np.array(sizes, np.int64)
        products = ([self._factor(one) for one in str(size).split("*")] for size in sizes)
        multiply = partial(self.node, "Mul")
        return self.node("Concat", *(reduce(multiply, factors) for factors in products), axis=0)

    def save(self, path: Path, outputs: dict[str, tuple[Any, Any]]) -> None:
        """Write the graph, given each output's value and JAX type. Weights past 2 GB go to `PATH.data`."""
        last = [
            helper.make_node("Identity", [self._named(value)], [name]) for name, (value, _) in outputs.items()
        ]
        declared = [_declared(name, kind.shape, kind.dtype) for name, (_, kind) in outputs.items()]
        fits = sum(array.nbytes for array in self._constants.values()) <= LARGEST_INLINE
        constants = [
            numpy_helper.from_array(array, name)
            if fits or array.nbytes < SMALLEST_EXTERNAL
            else _external(array, name, path.with_name(f"{path.name}.data"))
            for name, array in self._constants.items()
        ]
        graph = helper.make_graph([*self._nodes.values(), *last], "fairjax", self.inputs, declared, constants)
        opsets = [helper.make_opsetid("", OPSET)]
        model = helper.make_model(graph, opset_imports=opsets, ir_version=IR_VERSION, producer_name="fairjax")
        path.write_bytes(model.SerializeToString())

    def _factor(self, text: str) -> Any:
        if not text.isdigit() and text not in self._sizes:
            raise Unsupported(f"a size of {text}")
        return self._sizes.get(text) or np.array([int(text)], np.int64)

    def _named(self, value: Any) -> str:
        if isinstance(value, str):
            return value
        array = np.asarray(value)
        array = array.astype(np.float32) if array.dtype.name == "bfloat16" else array
        self._constants.setdefault(name := f"c{digest(array)}", array)
        return name


def _external(array: np.ndarray, name: str, path: Path) -> Any:
    """Append an array to a file. onnx's helper first puts it in a protocol buffer, which may not hold it."""
    with path.open("ab") as file:
        file.write(bytes(-file.tell() % ALIGNMENT))
        place = {"location": path.name, "offset": file.tell(), "length": array.nbytes}
        file.write(np.ascontiguousarray(array).data)
    tensor = onnx.TensorProto(name=name, dims=array.shape, data_type=element_type(array.dtype))
    tensor.data_location = onnx.TensorProto.EXTERNAL
    for key, value in place.items():
        tensor.external_data.add(key=key, value=str(value))
    return tensor


def _declared(name: str, shape: Sequence[Any], dtype: Any) -> Any:
    sizes = [size if isinstance(size, int) else str(size) for size in shape]
    return helper.make_tensor_value_info(name, element_type(dtype), sizes)

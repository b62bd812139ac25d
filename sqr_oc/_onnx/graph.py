"""Build an ONNX graph by writing arithmetic. All real numbers are doubles."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from onnx import ModelProto, TensorProto, helper, numpy_helper

DOUBLE, FLOAT, INT, TEXT = (
    TensorProto.DOUBLE,
    TensorProto.FLOAT,
    TensorProto.INT64,
    TensorProto.STRING,
)
_OPSETS, _IR_VERSION = {"": 19, "ai.onnx.ml": 4}, 9
_PREFIX = "sqr_oc/"


@dataclass
class Graph:
    """The nodes so far."""

    nodes: list[Any] = field(default_factory=list)
    constants: list[Any] = field(default_factory=list)
    inputs: list[Any] = field(default_factory=list)

    def input(self, name: str, kind: int) -> "Value":
        """A vector with one entry a row."""
        self.inputs.append(helper.make_tensor_value_info(name, kind, ["n"]))
        return Value(self, name)

    def constant(self, values: Any) -> "Value":
        """An array keeps its dtype. Python's numbers become doubles, and its lists int64."""
        dtype = {float: float, int: float, list: np.int64}.get(type(values))
        name = f"{_PREFIX}constant{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(np.asarray(values, dtype), name))
        return Value(self, name)

    def apply(self, operator: str, *operands: Any, **attributes: Any) -> "Value":
        """An operator's first output."""
        names = [(x if isinstance(x, Value) else self.constant(x)).name for x in operands]
        name = f"{_PREFIX}{operator}{len(self.nodes)}"
        outputs = [name, f"{name}/places"] if operator == "TopK" else [name]
        self.nodes.append(helper.make_node(operator, names, outputs, **attributes))
        return Value(self, name)

    def join(self, parts: list["Value"], axis: int = -1) -> "Value":
        """The parts side by side."""
        return self.apply("Concat", *parts, axis=axis)

    def finish(self, output: "Value", name: str, shape: list[Any]) -> ModelProto:
        """The model whose one output is this."""
        nodes = [*self.nodes, helper.make_node("Identity", [output.name], [name])]
        outputs = [helper.make_tensor_value_info(name, DOUBLE, shape)]
        graph = helper.make_graph(nodes, "sqr_oc", self.inputs, outputs, self.constants)
        opsets = [helper.make_opsetid(*pair) for pair in _OPSETS.items()]
        return helper.make_model(graph, opset_imports=opsets, ir_version=_IR_VERSION)


@dataclass
class Value:
    """A tensor in a graph. Calling it applies an operator to it."""

    graph: Graph
    name: str

    def __call__(self, operator: str, *others: Any, **attributes: Any) -> "Value":
        return self.graph.apply(operator, self, *others, **attributes)

    def __add__(self, other: Any) -> "Value":
        return self("Add", other)

    def __sub__(self, other: Any) -> "Value":
        return self("Sub", other)

    def __mul__(self, other: Any) -> "Value":
        return self("Mul", other)

    def __truediv__(self, other: Any) -> "Value":
        return self("Div", other)

    def __matmul__(self, matrix: np.ndarray) -> "Value":
        # float32 weights are saved as they are, and widened when the graph is loaded.
        return self("MatMul", self.graph.constant(matrix).cast(DOUBLE))

    def cast(self, kind: int) -> "Value":
        """In another type."""
        return self("Cast", to=kind)

    def pick(self, index: Any, axis: int = -1) -> "Value":
        """As `np.take`."""
        return self("Gather", np.asarray(index, np.int64), axis=axis)

    def look_up(self, table: np.ndarray) -> "Value":
        """`table[self]`."""
        return self.graph.apply("Gather", table, self)

    def where(self, chosen: Any, other: Any) -> "Value":
        """As `np.where(self, chosen, other)`."""
        return self("Where", chosen, other)

    def clip(self, low: Any, high: Any) -> "Value":
        """As in NumPy, for values with no NaN."""
        return self("Max", low)("Min", high)

    def total(self, axis: int, keep: bool = False) -> "Value":
        """The sum along an axis."""
        return self("ReduceSum", [axis], keepdims=int(keep))

    def sorted(self, count: int) -> "Value":
        """In order along the last axis, which has this length."""
        return self("TopK", [count], largest=0)

    def softplus(self) -> "Value":
        """ln(1 + exp(x))."""
        return self("Max", 0) + (self("Abs")("Neg")("Exp") + 1)("Log")

    def codes(self, keys: np.ndarray, values: np.ndarray, default: int) -> "Value":
        """Each entry's value if it is among the keys, as int64."""
        tensors = {
            "keys": keys,
            "values": values.astype(np.int64),
            "default": np.array([default], np.int64),
        }
        attributes = {
            f"{k}_tensor": numpy_helper.from_array(np.asarray(v)) for k, v in tensors.items()
        }
        return self("LabelEncoder", domain="ai.onnx.ml", **attributes)

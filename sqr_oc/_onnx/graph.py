"""An ONNX graph under construction."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from onnx import ModelProto, TensorProto, helper, numpy_helper

_OPSETS, _IR_VERSION = {"": 20, "ai.onnx.ml": 4}, 9
_PREFIX = "sqr_oc/"


@dataclass
class Graph:
    """The nodes so far. Tensors are known by their names."""

    nodes: list[Any] = field(default_factory=list)
    constants: list[Any] = field(default_factory=list)
    inputs: list[Any] = field(default_factory=list)
    # Each constant's name by its content, so that a table that is read often is stored once.
    _names: dict[tuple[Any, ...], str] = field(default_factory=dict)

    def input(self, name: str, text: bool) -> str:
        """A vector of strings or doubles, with one entry a row."""
        kind = TensorProto.STRING if text else TensorProto.DOUBLE
        self.inputs.append(helper.make_tensor_value_info(name, kind, ["n"]))
        return name

    def constant(self, values: np.ndarray) -> str:
        """The tensor that holds these values."""
        key = values.dtype.str, values.shape, values.tobytes()
        if key not in self._names:
            self._names[key] = f"{_PREFIX}constant{len(self.constants)}"
            self.constants.append(numpy_helper.from_array(values, self._names[key]))
        return self._names[key]

    def apply(self, operator: str, *operands: Any, **attributes: Any) -> str:
        """An operator's first output. An operand is a name, an array, or a list of int64."""
        names = [
            x if isinstance(x, str) else self.constant(np.asarray(x, getattr(x, "dtype", np.int64)))
            for x in operands
        ]
        name = f"{_PREFIX}{operator}{len(self.nodes)}"
        outputs = [name, f"{name}/places"] if operator == "TopK" else [name]
        self.nodes.append(helper.make_node(operator, names, outputs, **attributes))
        return name

    def cast(self, name: str, dtype: Any) -> str:
        """A tensor in another NumPy type."""
        return self.apply("Cast", name, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def finish(self, output: str, name: str, shape: list[Any]) -> ModelProto:
        """The model whose one output is this."""
        nodes = [*self.nodes, helper.make_node("Identity", [output], [name])]
        outputs = [helper.make_tensor_value_info(name, TensorProto.DOUBLE, shape)]
        graph = helper.make_graph(nodes, "sqr_oc", self.inputs, outputs, self.constants)
        opsets = [helper.make_opsetid(*pair) for pair in _OPSETS.items()]
        return helper.make_model(graph, opset_imports=opsets, ir_version=_IR_VERSION)

"""The graph's inputs, read into cells as `Columns.read` reads a table."""

from typing import Any

import numpy as np
from onnx import numpy_helper

from sqr_oc._data.cells import number_of
from sqr_oc._data.columns import Column, Columns
from sqr_oc._onnx.graph import Graph
from sqr_oc._onnx.tracing import N_EXAMPLES, Traced

_MISSING = -2


def cells_of(graph: Graph, columns: Columns) -> Any:
    """`(n, columns)`, from one input a column."""
    names = [column.name or f"x{j}" for j, column in enumerate(columns)]
    return np.stack([_read(graph, *pair) for pair in zip(names, columns, strict=True)], axis=1)


def _read(graph: Graph, name: str, column: Column) -> Any:
    labels = column.categories
    numbered = labels is None or (column.numbered and None not in map(number_of, labels))
    given: Any = Traced(graph, graph.input(name, text=not numbered), np.zeros(N_EXAMPLES))
    if labels is None:
        return given
    if numbered:
        codes = _codes(given, np.array(labels, float), np.arange(len(labels)))
        return np.where(np.isnan(given), np.nan, codes)
    known = {"": _MISSING} | column.positions
    codes = _codes(given, np.array([*known], object), np.array([*known.values()]))
    return np.where(codes == _MISSING, np.nan, codes)


def _codes(given: Traced, keys: np.ndarray, codes: np.ndarray) -> Any:
    """Each entry's code if it is among the keys, and else -1."""
    tables = {"keys": keys, "values": codes.astype(np.int64), "default": np.array([-1], np.int64)}
    attributes = {f"{name}_tensor": numpy_helper.from_array(v) for name, v in tables.items()}
    return given.then(
        "LabelEncoder", np.zeros(N_EXAMPLES, np.int64), domain="ai.onnx.ml", **attributes
    )

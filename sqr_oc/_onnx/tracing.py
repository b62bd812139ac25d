"""Run NumPy code on a stand-in for an array, and record what it does as ONNX operators.

Each stand-in carries the real result for a few example rows, which gives its shape and type.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from scipy.special import log_ndtr

from sqr_oc._onnx.graph import Graph
from sqr_oc.distributions._maps import PiecewiseLinear

N_EXAMPLES = 2  # more than 1, which code takes for a row that stands for all

_OPERATORS = {
    "absolute": "Abs",
    "add": "Add",
    "bitwise_and": "And",
    "bitwise_or": "Or",
    "divide": "Div",
    "equal": "Equal",
    "exp": "Exp",
    "greater": "Greater",
    "greater_equal": "GreaterOrEqual",
    "invert": "Not",
    "isnan": "IsNaN",
    "less": "Less",
    "less_equal": "LessOrEqual",
    "log": "Log",
    "matmul": "MatMul",
    "maximum": "Max",
    "minimum": "Min",
    "multiply": "Mul",
    "negative": "Neg",
    "power": "Pow",
    "sign": "Sign",
    "sin": "Sin",
    "sqrt": "Sqrt",
    "subtract": "Sub",
}

# ONNX has no normal distribution in doubles, so it and its inverse go by a table of log odds.
_PROBITS = np.linspace(-9, 9, 9001)
_LOG_ODDS = log_ndtr(_PROBITS) - log_ndtr(-_PROBITS)


def _ndtr(z: Any) -> Any:
    return 1 / (1 + np.exp(-PiecewiseLinear(_PROBITS, _LOG_ODDS[None]).forward(z.clip(-9, 9))))


def _remainder(x: "Traced", period: float) -> Any:
    rest: Any = x.then("Mod", np.fmod(x.example, period), np.float64(period), fmod=1)
    return np.where(rest < 0, rest + period, rest)


_COMPOSED: dict[str, Callable[..., Any]] = {
    "cos": lambda x: np.sin(x + np.pi / 2),
    "expm1": lambda x: np.exp(x) - 1,
    "floor": lambda x: x - x % 1,
    "log1p": lambda x: np.log(x + 1),
    "ndtr": _ndtr,
    "ndtri": lambda p: PiecewiseLinear(_LOG_ODDS, _PROBITS[None]).forward(np.log(p / (1 - p))),
    "not_equal": lambda x, y: ~np.equal(x, y),
    "remainder": _remainder,
    "square": lambda x: x * x,
}


@dataclass(eq=False)
class Traced(NDArrayOperatorsMixin):
    """A tensor in a graph. An operation "in place" gives a new one."""

    graph: Graph
    name: str
    example: np.ndarray

    def then(self, operator: str, example: Any, *others: Any, **attributes: Any) -> "Traced":
        """An operator's result on this tensor and the others."""
        name = self.graph.apply(operator, self.name, *others, **attributes)
        return Traced(self.graph, name, np.asarray(example))

    def __array_ufunc__(self, ufunc: Any, method: str, *operands: Any, **_: Any) -> Any:
        if ufunc.__name__ in _COMPOSED:
            return _COMPOSED[ufunc.__name__](*operands)
        if method != "__call__" or ufunc.__name__ not in _OPERATORS:
            raise NotImplementedError(f"a part that uses {ufunc.__name__}")
        with np.errstate(all="ignore"):
            example = ufunc(*map(_example, operands))
        return self.combine(_OPERATORS[ufunc.__name__], example, operands)

    def __array_function__(self, function: Any, _: Any, args: Any, kwargs: Any) -> Any:
        if function not in _FUNCTIONS:
            raise NotImplementedError(f"a part that uses {function.__name__}")
        return _FUNCTIONS[function](*args, **kwargs)

    def combine(self, operator: str, example: Any, operands: Any, **attributes: Any) -> "Traced":
        """An operator's result on operands that are first given one type."""
        dtype = example.dtype
        if dtype.kind == "b":
            dtype = np.result_type(*map(_example, operands))
        names = [self.name_of(operand, dtype) for operand in operands]
        return Traced(self.graph, self.graph.apply(operator, *names, **attributes), example)

    def name_of(self, operand: Any, dtype: Any) -> str:
        """Any operand in this graph and type. float32 weights are widened when it is loaded."""
        if isinstance(operand, Traced):
            return operand.astype(dtype).name
        if getattr(operand, "dtype", None) == np.float32 != dtype:
            return self.graph.cast(self.graph.constant(np.asarray(operand)), dtype)
        return self.graph.constant(np.asarray(operand, dtype))

    @property
    def shape(self) -> tuple[int, ...]:
        """With the number of example rows along the axis of rows."""
        return self.example.shape

    @property
    def dtype(self) -> np.dtype:
        """As in NumPy."""
        return self.example.dtype

    @property
    def T(self) -> "Traced":
        """As in NumPy."""
        return self.then("Transpose", self.example.T)

    def __len__(self) -> int:
        return len(self.example)

    def __iter__(self) -> Iterator["Traced"]:
        return (self[i] for i in range(len(self)))

    def __getitem__(self, index: Any) -> "Traced":
        entries, found, axis = index if isinstance(index, tuple) else (index,), self, 0
        for entry in entries:
            if entry is Ellipsis:
                axis += self.example.ndim - sum(one is not None for one in entries) + 1
            elif entry is None:
                found = found.then("Unsqueeze", np.expand_dims(found.example, axis), [axis])
                axis += 1
            else:
                everything = np.arange(found.shape[axis], dtype=np.int64)
                places = everything[entry]
                if not (isinstance(entry, slice) and np.array_equal(places, everything)):
                    example = found.example.take(places, axis)
                    found = found.then("Gather", example, places, axis=axis)
                axis += places.ndim
        return found

    def any(self) -> bool:
        """A graph cannot skip the work for rows that it has not seen."""
        return True

    def astype(self, dtype: Any, copy: bool = True) -> "Traced":
        """As in NumPy."""
        if self.dtype == dtype:
            return self
        with np.errstate(all="ignore"):
            return Traced(self.graph, self.graph.cast(self.name, dtype), self.example.astype(dtype))

    def reshape(self, *shape: int) -> "Traced":
        """As in NumPy, if the first axis is the rows' and stays so."""
        example = self.example.reshape(shape)
        return self.then("Reshape", example, [0, *example.shape[1:]])

    def clip(self, min: Any = None, max: Any = None) -> Any:
        """As in NumPy, for values with no NaN."""
        found: Any = self
        found = found if min is None else np.maximum(found, min)
        return found if max is None else np.minimum(found, max)

    def sum(self, axis: int, keepdims: bool = False) -> "Traced":
        """As in NumPy."""
        example = self.example.sum(axis, keepdims=keepdims)
        return self.astype(example.dtype).then("ReduceSum", example, [axis], keepdims=int(keepdims))

    def max(self, axis: int, keepdims: bool = False) -> "Traced":
        """As in NumPy."""
        example = self.example.max(axis, keepdims=keepdims)
        return self.then("ReduceMax", example, [axis], keepdims=int(keepdims))

    def mean(self, axis: int, keepdims: bool = False) -> Any:
        """As in NumPy."""
        return self.sum(axis, keepdims) / self.shape[axis]

    def var(self, axis: int) -> Any:
        """As in NumPy."""
        return np.square(self - self.mean(axis, keepdims=True)).mean(axis)

    def std(self, axis: int) -> Any:
        """As in NumPy."""
        return np.sqrt(self.var(axis))

    def look_up(self, table: np.ndarray) -> "Traced":
        """`table[self]`."""
        name = self.graph.apply("Gather", np.asarray(table), self.astype(np.int64).name)
        return Traced(self.graph, name, table.take(self.example, axis=0, mode="clip"))


def _example(operand: Any) -> Any:
    return operand.example if isinstance(operand, Traced) else operand


def _first_traced(operands: Any) -> Traced:
    return next(operand for operand in operands if isinstance(operand, Traced))


def _where(condition: Any, chosen: Any, other: Any) -> Traced:
    one = _first_traced([condition, chosen, other])
    example = np.where(*map(_example, (condition, chosen, other)))
    names = [one.name_of(operand, example.dtype) for operand in (chosen, other)]
    name = one.graph.apply("Where", one.name_of(condition, bool), *names)
    return Traced(one.graph, name, example)


def _concatenate(parts: Any, axis: int = 0) -> Traced:
    example = np.concatenate(list(map(_example, parts)), axis)
    return _first_traced(parts).combine("Concat", example, parts, axis=axis)


def _stack(parts: Any, axis: int = 0) -> Traced:
    index = (..., None) if axis == -1 else (*[slice(None)] * axis, None)
    return _concatenate([part[index] for part in parts], axis)


def _split(x: Traced, sections: Any, axis: int) -> list[Traced]:
    before = [slice(None)] * axis
    return [x[(*before, places)] for places in np.split(np.arange(x.shape[axis]), sections)]


def _sort(x: Traced) -> Traced:
    return x.then("TopK", np.sort(x.example), [x.shape[-1]], largest=0)


def _take_along_axis(table: Traced, index: Traced, axis: int) -> Traced:
    example = np.take_along_axis(table.example, index.example, axis)
    return table.then("GatherElements", example, index.astype(np.int64).name, axis=axis)


def _searchsorted(points: np.ndarray, x: Traced, side: str = "left") -> Any:
    """By bisection, in a table that NaN pads to a power of two."""
    depth = max(len(points).bit_length(), 1)
    table = np.r_[-np.inf, points, [np.nan] * (2**depth - len(points))]
    passed: Any = np.less if side == "left" else np.less_equal
    count = np.isnan(x).astype(np.int64) * 0
    for stride in (2 ** np.arange(depth)[::-1]).tolist():
        count = count + passed((count + stride).look_up(table), x).astype(np.int64) * stride
    return count


_FUNCTIONS: dict[Any, Callable[..., Any]] = {
    np.clip: lambda x, low, high, out=None: np.minimum(np.maximum(x, low), high),
    np.concatenate: _concatenate,
    np.hstack: lambda parts: _concatenate(parts, 1),
    np.searchsorted: _searchsorted,
    np.sort: _sort,
    np.split: _split,
    np.stack: _stack,
    np.take_along_axis: _take_along_axis,
    np.where: _where,
    np.zeros_like: lambda x: np.isnan(x).astype(float) * 0.0,
}

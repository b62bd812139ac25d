"""The layers that all exported networks share."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sqr_oc._persistence import saved_as
from sqr_oc._support.arrays import is_traced


@saved_as("dense", keeps="aggregates")
@dataclass
class Dense:
    """A linear layer for each ensemble member."""

    weight: np.ndarray  # (members, inputs, outputs)
    bias: np.ndarray  # (members, 1, outputs)

    def members(self, which: slice) -> "Dense":
        """The layers of some members."""
        return Dense(self.weight[which].copy(), self.bias[which].copy())

    def __call__(self, x: np.ndarray) -> np.ndarray:
        """`(members, n, outputs)`, from `(n, inputs)` or `(members, n, inputs)`."""
        result = x @ (self.weight if x.dtype == np.float32 or is_traced(x) else self._double)
        result += self.bias
        return result

    @cached_property
    def _double(self) -> np.ndarray:
        return self.weight.astype(float, copy=False)


def activate(x: np.ndarray) -> np.ndarray:
    """Hard swish, in place. It is nearly as smooth as SiLU and needs no exponential."""
    gate = x * (1 / 6)
    gate += 0.5
    x *= np.clip(gate, 0, 1, out=gate)
    return x


def softplus(x: np.ndarray) -> np.ndarray:
    """ln(1 + exp(x)), several times faster than `np.logaddexp`."""
    return np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x)))


def sine(x: np.ndarray) -> np.ndarray:
    """In place. In float64 NumPy vectorises the tangent but not the sine, which is slower."""
    if x.dtype == np.float32 or is_traced(x):
        return np.sin(x, out=x)
    tangent = np.tan(np.multiply(x, 0.5, out=x), out=x)
    return np.divide(tangent, 0.5 + 0.5 * np.square(tangent), out=x)


def softmax(x: np.ndarray) -> np.ndarray:
    """Along the last axis."""
    powers = np.exp(x - x.max(axis=-1, keepdims=True))
    return powers / powers.sum(axis=-1, keepdims=True)

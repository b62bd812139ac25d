"""The part of a network that reads the columns under `monotonic_cst`."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from sqr_oc._sqr.numpy_monotone import MonotoneSubnetwork
from sqr_oc._torch.context import to_array
from sqr_oc._torch.linear import Linear

_UNITS = 16


class MonotoneModule(nn.Module):
    """The torch twin of `MonotoneSubnetwork`, which has the formula."""

    inputs: Tensor
    signs: Tensor
    curvatures: Tensor

    def __init__(
        self, signs: np.ndarray, width: int, n_knots: int, factory: dict[str, Any]
    ) -> None:
        super().__init__()
        inputs, device = np.flatnonzero(signs), factory["device"]
        n_terms = _UNITS + len(inputs)
        self.rising = Linear(len(inputs), _UNITS, gain=len(inputs) ** 0.5, **factory)
        self.context = Linear(width, _UNITS + n_terms, gain=0.3, **factory)
        self.output = Linear(n_terms, 1 + n_knots, gain=0.1, **factory).weight
        self.register_buffer("inputs", torch.tensor(inputs, device=device))
        for name, values in [("signs", signs[inputs]), ("curvatures", np.resize([1, -1], _UNITS))]:
            self.register_buffer(name, torch.tensor(values, dtype=torch.float32, device=device))

    def forward(self, features: Tensor, hidden: Tensor) -> Tensor:
        """What to add to the quantiles at the knots."""
        x = features.index_select(-1, self.inputs) * self.signs
        shift, gain = self.context(hidden).split([_UNITS, _UNITS + len(self.inputs)], dim=-1)
        shift = shift + 2 * self.rising.bias
        units = F.softplus(self.curvatures * (x @ self._rising() + shift)) - F.softplus(
            self.curvatures * shift
        )
        terms = torch.cat([self.curvatures * units, x.expand(len(units), -1, -1)], dim=-1)
        return (terms * F.softplus(gain)) @ self._output()

    def export(self) -> MonotoneSubnetwork:
        """The same function in NumPy."""
        with torch.no_grad():
            bias = self.context.bias.clone()
            bias[..., :_UNITS] += 2 * self.rising.bias
            parts = (self.signs, self._rising(), self.context.weight, bias, self._output())
            signs, rising, context, biases, output = map(to_array, parts)
            raw = list(map(to_array, self.parameters()))
        return MonotoneSubnetwork(
            self.inputs.cpu().numpy(), signs, rising, context, biases, output, raw
        )

    def _rising(self) -> Tensor:
        return F.softplus(2 * self.rising.weight - 1)

    def _output(self) -> Tensor:
        """All knots share one weight, so that a row's quantiles move together unless told apart."""
        shared, own = self.output[..., :1], self.output[..., 1:]
        return F.softplus(3 * shared + own / 2 - 4)

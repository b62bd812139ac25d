"""A network whose every quantile rises, or falls, with some columns."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from sqr_oc._persistence import saved_as
from sqr_oc._sqr.numpy_networks import Network
from sqr_oc._support.layers import softplus

# A straight line carried on past the last knot could turn against the constraint. Two more knots,
# further out than any level reaches, make the tails move with the knots inside them.
_OUTERMOST = 1e4


@saved_as("monotone_stream", keeps="aggregates")
@dataclass
class MonotoneSubnetwork:
    """Adds sum_t gain_t(h) * term_t(x, h) * output_tk to the quantile at knot k.

    x are the constrained features, turned to rise, and h a hidden layer that never sees them. A
    term is one of x, or a convex or concave rising unit of x, and is 0 where x is. All weights on
    the way from x are positive.
    """

    inputs: np.ndarray
    signs: np.ndarray
    rising: np.ndarray  # this and those below have a leading axis of members
    context: np.ndarray
    bias: np.ndarray
    output: np.ndarray
    raw: list[np.ndarray]  # kept so that training can resume

    def __call__(self, features: np.ndarray, hidden: np.ndarray) -> np.ndarray:
        x, n_units = features[:, self.inputs] * self.signs, self.rising.shape[2]
        shift, gain = np.split(hidden @ self.context + self.bias, [n_units], axis=2)
        curvatures = np.resize([1, -1], n_units)
        units = curvatures * (
            softplus(curvatures * (x @ self.rising + shift)) - softplus(curvatures * shift)
        )
        terms = np.concatenate([units, x * np.ones((len(units), 1, 1))], axis=2)
        return (terms * softplus(gain)) @ self.output

    def members(self, which: slice) -> "MonotoneSubnetwork":
        """The subnetworks of some members."""
        own = {name: getattr(self, name)[which] for name in ("rising", "context", "bias", "output")}
        return replace(self, raw=[part[which] for part in self.raw], **own)


@saved_as("constrained_network", keeps="aggregates")
@dataclass
class ConstrainedNetwork:
    """A network of the free columns plus a monotone subnetwork. Sorting knots keeps it monotone."""

    free: Network
    monotone: MonotoneSubnetwork
    layer: int  # the hidden layer that the subnetwork reads

    @property
    def knots(self) -> np.ndarray:
        """The network's, and one far out on each side."""
        return np.r_[-_OUTERMOST, self.free.knots, _OUTERMOST]

    @property
    def n_members(self) -> int:
        """The size of the ensemble."""
        return self.free.n_members

    @property
    def row_cost(self) -> int:
        """About how many numbers a row needs at once."""
        return self.free.row_cost

    def members(self, which: slice) -> Self:
        """The ensemble of some members."""
        return replace(self, free=self.free.members(which), monotone=self.monotone.members(which))

    def member_values(self, features: np.ndarray) -> np.ndarray:
        """Each member's quantiles, `(members, n, knots)`."""
        return self._joined(self.free.member_values(features), self._added(features))

    def values(self, features: np.ndarray) -> np.ndarray:
        """The ensemble's quantiles, `(n, knots)`."""
        return self._joined(self.free.values(features), self._added(features).mean(axis=0))

    def _added(self, features: np.ndarray) -> np.ndarray:
        return self.monotone(features, self.free.hidden(features)[self.layer])

    def _joined(self, free: np.ndarray, added: np.ndarray) -> np.ndarray:
        knots, values = self.free.knots, np.sort(free + added)
        reach = (_OUTERMOST - knots[-1]) / (knots[1] - knots[0])
        low = values[..., :1] - reach * (free[..., 1:2] - free[..., :1])
        high = values[..., -1:] + reach * (free[..., -1:] - free[..., -2:-1])
        return np.concatenate([low, values, high], axis=-1)


def free_part(model: Any) -> Network:
    """The network itself, without any monotone subnetwork."""
    return model.free if isinstance(model, ConstrainedNetwork) else model

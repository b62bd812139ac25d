"""The mean and standard deviation of a chain of maps applied to a standard normal."""

from contextvars import copy_context

import numpy as np

from sqr_oc.distributions._chain import Chain
from sqr_oc.distributions._maps import RAISE_ON_OVERFLOW
from sqr_oc.exceptions import UndefinedValueError

_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(6)
# A log-normal's variance comes from probits near twice its sigma, so reach far. Where the chain is
# undefined or overflows out there, a shorter reach leaves out less than a millionth of the mass.
_REACHES = (16, 8, 5)
_OUTER_SHARE = 0.01


def moment(chain: Chain, n_rows: int, order: int) -> np.ndarray:
    """Each row's mean (order 1) or standard deviation (order 2)."""
    for reach in _REACHES[:-1]:
        try:
            return copy_context().run(_without_overflow, chain, n_rows, order, reach)
        except (OverflowError, UndefinedValueError):
            if n_rows > 1 and reach == _REACHES[0]:
                # Only the rows that need it get a shorter reach, whatever the batch.
                half = n_rows // 2
                first = moment(chain.select(slice(half)), half, order)
                return np.r_[first, moment(chain.select(slice(half, None)), n_rows - half, order)]
    return _integrate(chain, n_rows, order, _REACHES[-1])


def _without_overflow(chain: Chain, n_rows: int, order: int, reach: int) -> np.ndarray:
    RAISE_ON_OVERFLOW.set(True)
    return _integrate(chain, n_rows, order, reach)


def _integrate(chain: Chain, n_rows: int, order: int, reach: int) -> np.ndarray:
    """Gauss-Legendre on panels that end at every kink, which is exact to about ten digits."""
    whole = np.broadcast_to(np.arange(-reach, reach + 1.0), (n_rows, 2 * reach + 1))
    edges = np.sort(np.hstack([whole, chain.row_kinks(n_rows).clip(-reach, reach)]))
    half_width = np.diff(edges)[:, :, None] / 2
    z = (edges[:, :-1, None] + half_width * (1 + _NODES)).reshape(n_rows, -1)
    mass = (half_width * _WEIGHTS).reshape(n_rows, -1) * np.exp(-z * z / 2)
    mass /= mass.sum(axis=1, keepdims=True)

    median, y = chain.forward(np.zeros((1, 1))), chain.forward(z)
    overflows = np.isinf(y).any(axis=1)
    with np.errstate(invalid="ignore", over="ignore"):
        y = y - median
        unit = np.abs(y).max(axis=1, keepdims=True) + np.finfo(float).tiny
        y /= unit
        mean = (mass * y).sum(axis=1, keepdims=True)
        terms = mass * np.abs(y - mean) ** order
        total = terms.sum(axis=1, keepdims=True)
        # An atom can leave all of a vanishing spread in the far tail, where it does no harm.
        heavy = (terms * (np.abs(z) > reach - 1)).sum(axis=1) > _OUTER_SHARE * total[:, 0]
        heavy &= (y * (np.abs(z) < reach - 2)).any(axis=1) & (total[:, 0] > 0)
        result = median + unit * mean if order == 1 else unit * np.sqrt(total)
    if (heavy & ~overflows).any():
        raise UndefinedValueError(
            f"The {'mean' if order == 1 else 'standard deviation'} is undefined: the target's "
            "transformer gives some rows too heavy a tail. Use the median, or set target_bounds."
        )
    return np.where(overflows, np.inf, result[:, 0])

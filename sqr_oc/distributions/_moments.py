"""Expectations under a chain of maps applied to a standard normal."""

from collections.abc import Callable
from contextvars import copy_context

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtr

from sqr_oc._support.chunks import chunks
from sqr_oc.distributions._chain import Chain
from sqr_oc.distributions._maps import RAISE_ON_OVERFLOW, side_by_side
from sqr_oc.exceptions import UndefinedValueError

_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(6)
# A log-normal's variance comes from probits near twice its sigma, so reach far. Where the chain is
# undefined or overflows out there, a shorter reach leaves out less than a millionth of the mass.
_REACHES = (16, 8, 5)
_OUTER_SHARE = 0.01


def moment(chain: Chain, above: np.ndarray, order: int) -> np.ndarray:
    """Each row's mean (order 1) or standard deviation (order 2) `above` a probit."""
    if order == 1 and chain.is_piecewise_linear:
        return _mean_of_lines(chain, above)
    for reach in _REACHES[:-1]:
        try:
            return copy_context().run(_without_overflow, chain, above, order, reach)
        except (OverflowError, UndefinedValueError):
            if len(above) > 1 and reach == _REACHES[0]:
                # Only the rows that need it get a shorter reach, whatever the batch.
                halves = slice(len(above) // 2), slice(len(above) // 2, None)
                return np.concatenate([moment(chain.select(h), above[h], order) for h in halves])
    return _integrate(chain, above, order, _REACHES[-1])


def expectation(chain: Chain, n_rows: int, f: Callable[[np.ndarray], ArrayLike]) -> np.ndarray:
    """Each row's mean of f. All rows reach f together, so it may hold a setting for each."""
    # The panels are narrow, since f may have kinks and jumps of its own.
    panels = np.r_[-6, -5, np.linspace(-4, 4, 81), 5, 6]
    edges, total, mass = _edges(chain, n_rows, panels), np.zeros(n_rows), np.zeros(n_rows)
    for part in chunks(edges.shape[1] - 1, n_rows, least=1):
        z, weights = _nodes(edges[:, part.start : part.stop + 1])
        total += (np.asarray(f(chain.forward(z)), float) * weights).sum(axis=1)
        mass += weights.sum(axis=1)
    return total / mass


def _mean_of_lines(chain: Chain, above: np.ndarray) -> np.ndarray:
    """A straight piece's mean is its value at the mean of its probits, so this is exact."""
    edges = _edges(chain, len(above), np.array([-1.0, 0.0, 1.0]) * _REACHES[0])
    edges = np.maximum(edges, above[:, None])
    mass = np.abs(np.diff(ndtr(-np.abs(edges))))
    z = np.diff(np.exp(np.square(edges) / -2)) / (-np.sqrt(2 * np.pi) * mass - 1e-300)
    y = chain.forward(z.clip(edges[:, :-1], edges[:, 1:]))
    # Taken from the likeliest piece's value, the mean of a constant has no rounding.
    usual = np.take_along_axis(y, mass.argmax(axis=1)[:, None], axis=1)
    return usual[:, 0] + np.einsum("nk,nk->n", mass, y - usual) / mass.sum(axis=1)


def _without_overflow(chain: Chain, above: np.ndarray, order: int, reach: int) -> np.ndarray:
    RAISE_ON_OVERFLOW.set(True)
    return _integrate(chain, above, order, reach)


def _edges(chain: Chain, n_rows: int, panels: np.ndarray) -> np.ndarray:
    """The ends of these panels, cut again at each of a row's kinks."""
    kinks = chain.kinks().clip(panels[0], panels[-1])
    edges = np.sort(side_by_side([np.broadcast_to(panels, (n_rows, len(panels))), kinks]))
    # Repeated ends go last, where those that every row has can be dropped.
    repeated = np.diff(edges, prepend=-np.inf) == 0
    return np.sort(np.where(repeated, panels[-1], edges))[:, : (~repeated).sum(axis=1).max()]


def _nodes(edges: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Gauss-Legendre's probits on each panel, and their weights under the normal curve."""
    half_width = np.diff(edges)[:, :, None] / 2
    z = (edges[:, :-1, None] + half_width * (1 + _NODES)).reshape(len(edges), -1)
    return z, (half_width * _WEIGHTS).reshape(z.shape) * np.exp(-z * z / 2)


def _integrate(chain: Chain, above: np.ndarray, order: int, reach: int) -> np.ndarray:
    """On panels that end at every kink, this is exact to about ten digits."""
    edges = _edges(chain, len(above), np.arange(-reach, reach + 1.0))
    z, mass = _nodes(np.maximum(edges, above[:, None].clip(max=reach - 0.1)))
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

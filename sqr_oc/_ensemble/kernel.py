"""A kernel with a learned metric, fitted by leave-one-out cross-validation.

With u = x W, and r = |u - u'|:

    k(x, x') = rough * exp(-r) + smooth * (1 + r + r^2 / 3) * exp(-r) + linear * u . u' + 1

The first two terms are Matern kernels, of orders 1/2 and 5/2. W = G (I + A). G adds up a column's
value and quantile bins, with a positive gain for each, and so learns a monotone transform of that
column. A mixes the columns.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import lapack

from sqr_oc._defaults import KERNEL_PRIORS, KERNEL_RATES
from sqr_oc._features.encoder import Encoder

_SOFTENING = 5e-5  # added to r^2, so that the rough term has a slope at 0
_DEGREES = 4.0  # of the Student's t by which errors are scored, so that outliers cannot rule
_JITTER = 1e-4  # of the kernel's variance: the least noise that float32 can factorise beside it
_POOL = 10_000  # rows among which a batch of neighbours is sought
# The logarithms of the rough, smooth, linear and noise variances at the start.
_START = np.array([-1.5, 0.0, -3.6, -2.0])


class Kernel(NamedTuple):
    """The formula above, and the variance of the noise."""

    metric: np.ndarray  # W: (inputs, dimensions)
    rough: float
    smooth: float
    linear: float
    noise: float


def squared_distances(U: Any, V: np.ndarray) -> Any:
    """`(len(U), len(V))`, plus `_SOFTENING`."""
    # With the squared lengths as two more columns, one product gives the whole sum.
    lengths, ones = np.square(U).sum(axis=1, keepdims=True), np.ones((len(V), 1), V.dtype)
    right = np.hstack([-2 * V, ones, np.square(V).sum(axis=1, keepdims=True) + _SOFTENING])
    squares = np.hstack([U, lengths, 0 * U[:, :1] + 1]) @ right.T
    return np.clip(squares, _SOFTENING, np.inf, out=squares)


def materns(squares: Any, roughness: float) -> Any:
    """The two Matern terms over `smooth`, with `roughness` = rough / smooth. In place."""
    r = np.sqrt(squares)
    squares *= 1 / 3
    squares += r
    squares += 1 + roughness
    squares *= np.exp(np.negative(r, out=r), out=r)
    return squares


@dataclass
class KernelFamily:
    """The kernels over some features, each given by one flat vector of parameters."""

    inputs: np.ndarray  # the features
    dimensions: np.ndarray  # that each of them adds to
    columns: np.ndarray  # behind each of them, numbered from 0
    gains: np.ndarray  # at the start

    @classmethod
    def of(cls, encoder: Encoder) -> "KernelFamily":
        """Those over an encoder's features."""
        plain = encoder.distinct
        bins = np.flatnonzero((encoder.kinds == "bin") & ~encoder.idle)
        # The values come first among the features, in the order of their columns.
        values = encoder.owners[plain[encoder.kinds[plain] == "value"]]
        dimensions = np.r_[np.arange(len(plain)), values.searchsorted(encoder.owners[bins])]
        columns = np.unique(encoder.gates[plain], return_inverse=True)[1]
        n_bins = np.bincount(dimensions)[dimensions] - 1
        gains = np.where(n_bins > 0, 0.5, 1.0)
        gains[len(plain) :] = 2.5 / n_bins[len(plain) :]
        gains *= 2 / np.sqrt(columns.max(initial=0) + 1)
        return cls(np.r_[plain, bins], dimensions, columns[dimensions], gains)

    @property
    def width(self) -> int:
        """The number of dimensions."""
        return int(self.dimensions.max(initial=-1)) + 1

    @property
    def sizes(self) -> list[int]:
        """Those of the parameters' groups, in the order of `KERNEL_PRIORS`."""
        return [len(_START), 1, self.columns.max() + 1, len(self.inputs), self.width**2]

    def kernel(self, parameters: np.ndarray) -> Kernel:
        """The kernel at these parameters, which are all 0 at the start."""
        variances, gains, mixing = self._unpacked(parameters)
        rough, smooth, linear, noise = variances.tolist()
        noise += _JITTER * (1 + rough + smooth)
        return Kernel(gains[:, None] * mixing[self.dimensions], rough, smooth, linear, noise)

    def fit(
        self, X: np.ndarray, Y: np.ndarray, n_steps: int, size: int, rng: np.random.Generator
    ) -> np.ndarray:
        """The parameters after Adam's steps, each on `size` rows that lie near one another."""
        rates = np.array(KERNEL_RATES) * [1, 1, 1, 1, min(1, np.sqrt(8 / self.width))]
        priors, rates = np.repeat(KERNEL_PRIORS, self.sizes), np.repeat(rates, self.sizes)
        parameters, first, second = np.zeros((3, len(rates)))
        X, Y, batch = X.astype(np.float32), Y.astype(np.float32), np.arange(len(X))
        for step in range(1, n_steps + 1):
            if len(X) > size:
                if step % 5 == 1:
                    pool = rng.permutation(len(X))[:_POOL]
                    U = X[pool] @ self.kernel(parameters).metric.astype(np.float32)
                    lengths = np.square(U).sum(axis=1)
                batch = pool[np.argpartition(lengths / 2 - U @ rng.choice(U), size)[:size]]
            gradient = self.gradient(parameters, X[batch], Y[batch]) / len(batch)
            gradient += parameters / (priors**2 * len(X))
            first += 0.2 * (gradient - first)
            second += 0.05 * (gradient**2 - second)
            direction = first / (1 - 0.8**step) / (np.sqrt(second / (1 - 0.95**step)) + 1e-8)
            parameters -= min(1, 2 * (1 - (step - 1) / n_steps)) * rates * direction
        return parameters

    def gradient(self, parameters: np.ndarray, X: np.ndarray, Y: np.ndarray) -> np.ndarray:
        """That of the rows' negative log density, each predicted from the others.

        See Rasmussen and Williams (2006), section 5.4.2.
        """
        metric, rough, smooth, linear, noise = self.kernel(parameters)
        X = X - X.mean(axis=0)
        U = X @ metric.astype(X.dtype)
        squares = squared_distances(U, U)
        np.fill_diagonal(squares, _SOFTENING)
        r, products = np.sqrt(squares), U @ U.T
        decay = np.exp(-np.minimum(r, 30))  # smaller numbers would be slow denormals
        once = (1 + r) * decay
        curved = once + squares * decay / 3
        covariance = rough * decay + smooth * curved + linear * products + 1
        covariance.flat[:: len(X) + 1] += noise
        by_entry = _leave_one_out_gradient(covariance, Y)

        by_variance = [np.vdot(by_entry, term) for term in (decay, curved, products)]
        by_variance = np.r_[by_variance, by_entry.trace()] + _JITTER * by_entry.trace() * _RAISING
        pull = by_entry * (2 * rough * decay / r + 2 * smooth / 3 * once)
        np.fill_diagonal(pull, 0)
        by_metric = X.T @ ((pull + 2 * linear * by_entry) @ U - pull.sum(axis=1)[:, None] * U)
        variances, gains, _ = self._unpacked(parameters)
        by_gain, by_mixing = (by_metric * metric).sum(axis=1), np.zeros((self.width,) * 2)
        np.add.at(by_mixing, self.dimensions, gains[:, None] * by_metric)
        by_column = np.bincount(self.columns, by_gain)
        return np.r_[by_variance * variances, by_gain.sum(), by_column, by_gain, by_mixing.ravel()]

    def _unpacked(self, parameters: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        variances, overall, columns, own, mixing = np.split(parameters, np.cumsum(self.sizes)[:-1])
        gains = self.gains * np.exp(overall + columns[self.columns] + own)
        return (
            np.exp(_START + variances),
            gains,
            np.eye(self.width) + mixing.reshape(self.width, -1),
        )


_RAISING = np.array([1, 1, 0, 0])  # the variances that raise the least noise


def _leave_one_out_gradient(covariance: np.ndarray, Y: np.ndarray) -> np.ndarray:
    """In each entry of the covariance. It is 0 if rounding leaves that without a factor."""
    potrf, trtri = lapack.get_lapack_funcs(("potrf", "trtri"), (covariance,))
    root, failed = potrf(covariance.T, lower=True, overwrite_a=True)
    if failed:
        return np.zeros_like(covariance)
    root = trtri(root, lower=True, overwrite_c=True)[0]
    inverse = root.T @ root
    weights, precisions = inverse @ Y, inverse.diagonal()[:, None]
    squares = np.square(weights).mean(axis=1, keepdims=True) / precisions
    trust = (_DEGREES + 1) / (_DEGREES + squares)
    half = inverse * np.sqrt((1 + trust * squares) / (2 * precisions))
    cross = inverse @ (trust * weights / precisions) / (2 * Y.shape[1])
    return half.T @ half - np.c_[cross, weights] @ np.c_[weights, cross].T

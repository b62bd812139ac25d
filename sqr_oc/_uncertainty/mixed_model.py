"""The parts of a linear mixed model: fixed effects, variance components, and random effects.

For the rows of one cluster, y = fixed(x) + B u + noise, where the coefficients u of the basis B are
normal, with one variance for each block of B's columns. See Sigrist (2022) for the same around
boosted trees.
"""

from dataclasses import dataclass
from itertools import product
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse
from scipy.linalg import cho_factor, cho_solve
from scipy.special import softmax

from sqr_oc._persistence import saved_as
from sqr_oc._support.chunks import by_chunks
from sqr_oc._support.masking import coarse

FOLDS = 5
_UNITS = 64
# For each row: on the features that enter straight, and on the bins and random features.
_PENALTIES = [*product((1e-3, 2e-2, 0.4), (1e-3, 1e-2, 0.1, 3.0))]
_ITERATIONS, _LEAST_NOISE = 30, 1e-4


@saved_as("random_features", keeps="aggregates")
@dataclass
class RandomFeatures:
    """A constant, some features, and smooth random functions of them, as in kernel ridge."""

    inputs: np.ndarray
    centre: np.ndarray
    directions: np.ndarray  # (inputs, units)
    offsets: np.ndarray

    @classmethod
    def draw(
        cls, features: np.ndarray, inputs: np.ndarray, mixed: np.ndarray, rng: np.random.Generator
    ) -> Self:
        """`mixed` flags the inputs that the random functions read."""
        centre, shape = features[:, inputs].mean(axis=0), (len(inputs), _UNITS)
        read = rng.random(shape) < max(0.3, 2 / max(int(mixed.sum()), 1))
        directions = rng.standard_normal(shape) * read * mixed[:, None]
        directions /= coarse(((features[:, inputs] - centre) @ directions).std(axis=0) + 1e-6)
        return cls(inputs, centre, directions, rng.uniform(-1.5, 1.5, _UNITS))

    def design(self, features: Any) -> Any:
        """`(n, 1 + inputs + units)`."""
        X = features[:, self.inputs] - self.centre
        units = X @ self.directions + self.offsets
        ones = np.zeros_like(features[:, :1]) + 1
        return np.hstack([ones, X, units / np.sqrt(4 + 4 * units * units)])


class Ridge(NamedTuple):
    """A ridge regression."""

    coefficients: np.ndarray  # (FOLDS + 1, columns, outputs): without each fold, and then with all
    covariance: np.ndarray  # of the last, over the noise variance


def ridge_by_folds(
    design: np.ndarray,
    curved: np.ndarray,
    y: np.ndarray,
    weights: np.ndarray,
    folds: np.ndarray,
    n_clusters: int,
) -> Ridge:
    """The first column is a constant, and `curved` flags those with the second penalty.

    The penalties are averaged by their held-out error, as if each cluster were one observation.
    """
    flags = [folds == i for i in range(FOLDS)]
    parts = [(X := design[own], X.T * weights[own], y[own]) for own in flags]
    grams = np.array([*(weighted @ X for X, weighted, _ in parts), np.zeros((len(curved),) * 2)])
    products = np.array([*(weighted @ z for _, weighted, z in parts), 0 * design[:1].T @ y[:1]])
    grams, products = grams.sum(axis=0) - grams, products.sum(axis=0) - products
    fits, losses, precisions = [], [], []
    for first, second in _PENALTIES:
        penalty = np.diag(np.r_[1e-6, np.where(curved, second, first)[1:]] * weights.sum())
        precisions.append(grams[-1] + penalty)
        pairs = zip(grams, products, strict=True)
        fits.append([_solved(A + penalty, b) for A, b in pairs])
        errors = (np.square(z - X @ fit) for (X, _, z), fit in zip(parts, fits[-1], strict=False))
        losses.append(sum(weights[flags[i]] @ one.sum(axis=1) for i, one in enumerate(errors)))
    shares = softmax(-n_clusters / 2 * np.log(np.add(losses, 1e-300)))
    covariances = shares[shares > 0.01], np.linalg.inv(np.array(precisions)[shares > 0.01])
    return Ridge(np.tensordot(shares, fits, 1), np.tensordot(*covariances, 1))


def _solved(A: np.ndarray, b: np.ndarray) -> np.ndarray:
    """For a positive definite A, which this overwrites."""
    factor = cho_factor(A.T, lower=True, overwrite_a=True, check_finite=False)
    return cho_solve(factor, b, check_finite=False)


class Components(NamedTuple):
    """The variances of a mixed model."""

    variances: np.ndarray  # the multiple of each kernel
    noise: float
    freedom: np.ndarray  # each kernel's effective number of parameters, over all clusters
    log_likelihood: float


def variance_components(kernels: np.ndarray, y: np.ndarray, present: np.ndarray) -> Components:
    """By maximum marginal likelihood, with the fixed-point iteration of MacKay (1992).

    `kernels` is `(components, clusters, rows, rows)`, y is `(clusters, rows, outputs)`, and
    `present` flags the rows that are no padding. The outputs share the variances.
    """
    flat, (_, length, n_outputs) = kernels.reshape(len(kernels), -1), y.shape
    total = np.square(y).sum() / present.sum() / n_outputs + 1e-12
    sizes = np.einsum("kgii->k", kernels) / present.sum() + 1e-12
    variances, noise = 0.7 * total / len(sizes) / sizes, 0.3 * total
    for _ in range(_ITERATIONS):
        covariance = (variances @ flat).reshape(kernels.shape[1:]) + noise * np.eye(length)
        inverse = np.linalg.inv(covariance)
        weighted = inverse @ y
        squares = weighted @ weighted.swapaxes(1, 2) / n_outputs
        seen, expected = np.maximum([flat @ squares.ravel(), flat @ inverse.ravel()], 1e-300)
        variances = variances * seen / expected
        noise *= np.einsum("gii->", squares) / np.einsum("gii,gi->", inverse, present)
        noise = max(noise, _LEAST_NOISE * total)
    likelihood = -(np.vdot(y, weighted) / n_outputs + np.linalg.slogdet(covariance)[1].sum()) / 2
    return Components(variances, float(noise), variances * expected, float(likelihood))


def kernels_of(basis: np.ndarray, blocks: np.ndarray) -> np.ndarray:
    """For each block of a basis's columns, the covariance that unit coefficients give its rows."""
    parts = (basis[..., blocks == block] for block in range(blocks.max(initial=-1) + 1))
    found = [part @ part.swapaxes(-1, -2) for part in parts]
    return np.reshape(found, (-1, *basis.shape[:-1], basis.shape[-2]))


class Posterior(NamedTuple):
    """Each cluster's best linear unbiased predictor."""

    means: np.ndarray  # (clusters, columns, outputs)
    covariances: np.ndarray  # (clusters, columns, columns), over the noise variance

    @classmethod
    def of(
        cls, basis: np.ndarray, y: np.ndarray, clusters: sparse.csr_array, ratios: np.ndarray
    ) -> Self:
        """`clusters` has the rows' weights in each, and `ratios` each column's prior / noise."""
        grams = np.stack([clusters @ (basis * column[:, None]) for column in basis.T], axis=1)
        products = np.stack([clusters @ (y * column[:, None]) for column in basis.T], axis=1)
        covariances = np.linalg.inv(grams + np.diag(1 / (ratios + 1e-12)))
        return cls(covariances @ products, covariances)

    def leverages(self, basis: np.ndarray, which: np.ndarray) -> np.ndarray:
        """The posterior variance at each row, which is in cluster `which`, over the noise's."""
        return by_chunks(
            lambda rows: np.einsum(
                "ni,nij,nj->n",
                basis[rows],
                self.covariances[which[rows]],
                basis[rows],
                optimize=True,
            ),
            len(basis),
            basis.shape[1] ** 2,
        )


def combined(basis: Any, coefficients: Any) -> Any:
    """`(n, outputs)`, from each row's basis and its cluster's coefficients."""
    return (basis[:, :, None] * coefficients).sum(axis=1)

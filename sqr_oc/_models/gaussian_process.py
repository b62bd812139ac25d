"""Bayesian members for small tables: a linear model, and a Gaussian process that stores no row."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import cho_factor, cho_solve, lapack, solve_triangular
from scipy.optimize import minimize

from sqr_oc._features.rows import Rows
from sqr_oc._models.trial import Candidate, Member, Trial, values_of
from sqr_oc._persistence import saved_as
from sqr_oc._support.chunks import sample_rows
from sqr_oc._support.masking import secret_rng, stand_ins

_MOST_FEATURES, _FITTED_ROWS, _POINTS, _ITERATIONS = 150, 200, 192, 25
# Normal priors, as (mean, standard deviation), on the logarithms of the kernel's linear variance,
# smooth variance, noise variance and overall inverse length. Set on the small tuning tables.
_PRIORS = np.array([(0.0, 1.5), (0.0, 2.5), (-2.0, 2.0), (-0.7, 1.0)])
# Exact weights give the targets of known rows, so they get this share of a draw from the posterior.
_DRAWN = 0.25
_JITTER = 1e-14  # of a matrix's trace: more than rounding can take off an eigenvalue


class Kernel(NamedTuple):
    """linear * (u . v) + smooth * Matern(|u - v|), where u and v are features times `scales`.

    A constant of 1 is added for the unknown mean.
    """

    linear: float
    smooth: float
    noise: float
    scales: np.ndarray


@saved_as("gaussian_process", keeps="masked")
@dataclass
class Posterior:
    """The posterior at inducing points that are random draws, and no rows (FITC)."""

    inputs: np.ndarray  # the features that it reads
    centre: np.ndarray
    scales: np.ndarray
    noise: float  # a variance
    points: np.ndarray
    weights: np.ndarray  # (basis, 1): from the basis to the mean
    factor: np.ndarray  # (basis, basis): to the root of the mean's variance
    knots: np.ndarray

    @property
    def row_cost(self) -> int:
        """About how many numbers a row needs at once."""
        return len(self.weights)

    def basis(self, features: np.ndarray) -> Any:
        """Each row's scaled features, a constant, and its kernel with each inducing point."""
        U = (features[:, self.inputs] - self.centre) * self.scales
        near = [_matern(_distances(U, self.points))] if len(self.points) else []
        return np.hstack([U, np.zeros_like(U[:, :1]) + 1, *near])

    def values(self, features: np.ndarray) -> np.ndarray:
        """The quantiles at the knots."""
        basis = self.basis(features)
        doubt = np.square(basis @ self.factor).sum(axis=1, keepdims=True)
        return basis @ self.weights + np.sqrt(doubt + self.noise) * self.knots


@dataclass(frozen=True)
class GaussianProcess(Member):
    """Each split finds its own hyperparameters, and the model of all rows takes their mean."""

    spread: float = 1.0  # of the prior on how much the columns' log relevances differ

    name = "gaussian_process"
    is_smooth = True

    def supports(self, trial: Trial) -> bool:
        return super().supports(trial) and 0 < len(_inputs(trial.rows)) <= _MOST_FEATURES

    def propose(self, trial: Trial) -> Candidate:
        rows, inputs, found = trial.rows, _inputs(trial.rows), []
        features, y = rows.features(slice(None)), rows.targets().middle[:, 0].clip(-6, 6)
        X = features[:, inputs] - features[:, inputs].mean(axis=0)
        columns = np.unique(rows.encoder.gates[inputs], return_inverse=True)[1]

        def posterior(train: np.ndarray, logs: np.ndarray, masked: bool = False) -> Posterior:
            kernel = _kernel(logs, columns, self.is_smooth)
            given = features[train], y[train], rows.weights[train]
            return _conditioned(kernel, inputs, *given, trial, masked)

        def judged(train: np.ndarray, held: Rows) -> np.ndarray:
            own = np.flatnonzero(train)
            own = own[sample_rows(len(own), _FITTED_ROWS, trial.rng)]
            found.append(self._hyperparameters(X[own], y[own], columns))
            return values_of(posterior(train, found[-1]), held)

        held_out = (judged(train, held) for train, held in trial.tests)
        learned, masked = trial.splits.learned, trial.fewest_rows > 1
        return Candidate(held_out, lambda: posterior(learned, np.mean(found, axis=0), masked))

    def _hyperparameters(self, X: np.ndarray, y: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Their logarithms, at the mode of the marginal likelihood times the priors."""
        means, deviations = np.r_[_PRIORS, [(0, self.spread)] * (columns.max() + 1)].T

        def loss(z: np.ndarray) -> tuple[float, np.ndarray]:
            kernel = _kernel(means + deviations * z, columns, self.is_smooth)
            value, by_variance, by_scale = _negative_log_evidence(kernel, X, y)
            slopes = np.r_[by_variance, by_scale.sum(), np.bincount(columns, by_scale)]
            return value + z @ z / 2, deviations * slopes + z

        options = {"maxiter": _ITERATIONS, "ftol": 1e-4}
        bounds = [(-3.5, 3.5)] * len(means)
        found = minimize(loss, 0 * means, jac=True, bounds=bounds, options=options)
        return means + deviations * found.x


@dataclass(frozen=True)
class BayesianLinear(GaussianProcess):
    """The same without the smooth part: ridge regression with a relevance for each column."""

    name = "linear"
    is_smooth = False


def _inputs(rows: Rows) -> np.ndarray:
    """No bins, and a label's mean only where it has no indicator."""
    encoder = rows.encoder
    shown = [0 < one.n_categories == len(one.indicators) for one in encoder.columns]
    repeated = (encoder.kinds == "mean") & np.array([*shown, False])[encoder.owners]
    return np.flatnonzero(encoder.unbinned & ~repeated)


def _kernel(logs: np.ndarray, columns: np.ndarray, is_smooth: bool) -> Kernel:
    linear, smooth, noise, scale = np.exp(logs[:4])
    scales = scale * np.exp(logs[4:])[columns] / np.sqrt(columns.max() + 1)
    return Kernel(linear, smooth * is_smooth, noise, scales)


def _distances(U: Any, V: np.ndarray) -> Any:
    """Times the root of 5, as Matern's kernel takes them."""
    squares = np.square(U).sum(axis=1, keepdims=True) + np.square(V).sum(axis=1) - 2 * U @ V.T
    return np.sqrt(5 * np.maximum(squares, 0.0))


def _matern(r: Any) -> Any:
    return (1 + r + r * r / 3) * np.exp(-r)


def _negative_log_evidence(
    kernel: Kernel, X: np.ndarray, y: np.ndarray
) -> tuple[float, np.ndarray, np.ndarray]:
    """With its slopes in the log variances and log scales (Rasmussen and Williams, eq. 5.9)."""
    U = X * kernel.scales
    straight = kernel.linear * U @ U.T
    r = _distances(U, U) if kernel.smooth else np.zeros((1, 1))
    decay = kernel.smooth * np.exp(-r)
    curved = (1 + r + r * r / 3) * decay
    jitter = _JITTER * (1 + straight.trace() + kernel.smooth * np.square(U).sum())
    factor = cho_factor(
        1 + straight + curved + (kernel.noise + jitter) * np.eye(len(y)), lower=True
    )
    alpha, inverse = cho_solve(factor, y), np.tril(lapack.dpotri(*factor)[0])
    W = (inverse + np.tril(inverse, -1).T - np.outer(alpha, alpha)) / 2
    by_variance = np.array([np.vdot(W, straight), np.sum(W * curved), kernel.noise * W.trace()])
    G = W * (5 / 3 * (1 + r) * decay)
    by_scale = 2 * np.sum(U * ((kernel.linear * W + G) @ U), axis=0) - 2 * G.sum(axis=0) @ U**2
    return y @ alpha / 2 + np.log(factor[0].diagonal()).sum(), by_variance, by_scale


def _conditioned(
    kernel: Kernel,
    inputs: np.ndarray,
    features: np.ndarray,
    y: np.ndarray,
    weights: np.ndarray,
    trial: Trial,
    masked: bool,
) -> Posterior:
    """Bayesian linear regression on the basis, whitened so that its prior is the kernel's.

    If `masked`, the points and the variance come from stand-ins for the rows.
    """
    width, others = len(inputs), features
    if masked:
        made = stand_ins(features[:, inputs], least=2 * (_POINTS + width)).reshape(-1, width)
        others = np.zeros((len(made), features.shape[1]))
        others[:, inputs] = made
    centre = others[:, inputs].mean(axis=0)
    U = (others[:, inputs] - centre) * kernel.scales
    covariance = U.T @ U / len(U)
    root = np.linalg.cholesky(covariance + np.diag(0.1 * covariance.diagonal() + 1e-12))
    points = trial.rng.standard_normal((_POINTS * bool(kernel.smooth), width)) @ root.T
    whitener = np.diag(np.r_[[np.sqrt(kernel.linear)] * width, 1.0, np.zeros(len(points))])
    if len(points):
        near = np.linalg.cholesky(_matern(_distances(points, points)) + 1e-7 * np.eye(_POINTS))
        inverse = solve_triangular(near, np.eye(_POINTS), lower=True)
        whitener[width + 1 :, width + 1 :] = np.sqrt(kernel.smooth) * inverse.T
    found = Posterior(inputs, centre, kernel.scales, float(kernel.noise), points, y, y, trial.knots)

    def conditioned(rows: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
        B = found.basis(rows) @ whitener
        # What the inducing points miss of the process counts as noise.
        missed = (kernel.smooth - np.square(B[:, width + 1 :]).sum(axis=1)).clip(min=0)
        weighted = B.T * (weights / (kernel.noise + missed))
        gram = weighted @ B
        root = np.linalg.cholesky(gram + (1 + _JITTER * gram.trace()) * np.eye(len(gram)))
        return root, weighted, float(missed.mean())

    precision, weighted, missed = conditioned(features, weights)
    mean = cho_solve((precision, True), weighted @ y)
    if masked:
        if len(y) < 2 * len(mean):
            draw = secret_rng(np.c_[y, features]).standard_normal(len(mean))
            mean += _DRAWN * solve_triangular(precision.T, draw)
        k = len(others) // len(y)
        precision = conditioned(others, np.repeat(weights / k, k))[0]
    found.factor = solve_triangular(precision, whitener.T, lower=True).T
    found.weights, found.noise = whitener @ mean[:, None], found.noise + missed
    return found

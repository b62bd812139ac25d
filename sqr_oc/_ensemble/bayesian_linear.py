"""Bayesian linear regression with a relevance for each column, for small tables.

The networks learn a transformed y from numbers whose extremes are pulled in. A sum of skewed
amounts is linear only without both, so this member is fitted each way. The held-out error chooses.

It may also choose a quadratic response surface (Box and Wilson, 1951), which says what lies between
the levels of a designed experiment.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.linalg import cho_solve, solve_triangular
from scipy.optimize import minimize

from sqr_oc._data.scaling import unsoften
from sqr_oc._defaults import NOISE_PRIOR, RELEVANCE_PRIOR, SIGNAL_PRIOR
from sqr_oc._ensemble.protocol import Candidate, CrossValidation, Member, values_of
from sqr_oc._persistence import saved_as
from sqr_oc._support.masking import secret_rng, stand_ins
from sqr_oc.distributions._maps import Map, PiecewiseLinear

_MOST_FEATURES, _MOST_CURVED, _ITERATIONS = 150, 10, 25
# The products are of values held within the reach, and each kind has about this size in all.
_SIZE, _REACH = 0.5, 2.0
_CURVED_ERROR = 0.85  # of a line's, under which they are kept. A lesser gain is mostly chance.
# Exact weights give the targets of known rows, so they get this share of a draw from the posterior.
_DRAWN = 0.25
_JITTER = 1e-14  # of a matrix's trace: more than rounding can take off an eigenvalue


@saved_as("linear_posterior", keeps="masked")
@dataclass
class LinearPosterior:
    """A normal predictive distribution, on the coded scale or in the standardised units of y."""

    inputs: np.ndarray  # the features that it reads
    pairs: np.ndarray  # (2, products): places among those
    coder: PiecewiseLinear | None  # from those units to the coded scale
    knots: np.ndarray
    weights: np.ndarray  # (terms, 1): from the design to the mean
    factor: np.ndarray  # (terms, terms): to the root of the mean's variance
    noise: float  # a variance

    row_cost = 1

    def values(self, features: np.ndarray) -> np.ndarray:
        """The quantiles at the knots."""
        design = _design(features[:, self.inputs], self.pairs, self.coder)
        variance = np.square(design @ self.factor).sum(axis=1, keepdims=True) + self.noise
        found = design @ self.weights + np.sqrt(variance) * self.knots
        return self.coder.forward(found).clip(-8, 8) if self.coder else found


@dataclass(frozen=True)
class BayesianLinear(Member):
    """Each split finds its own variances, and the model of all rows takes their geometric mean."""

    name = "linear"

    def supports(self, cv: CrossValidation) -> bool:
        return super().supports(cv) and 0 < len(cv.rows.encoder.distinct) <= _MOST_FEATURES

    def propose(self, cv: CrossValidation) -> Candidate:
        encoder = cv.rows.encoder
        X = cv.rows.features(slice(None))[:, encoder.distinct]
        y, decode = cv.y[:, 0].clip(-6, 6), cv.rows.codings[0].decode
        scales: list[tuple[np.ndarray, Any]] = [(y, None)]
        is_transformed = isinstance(decode, PiecewiseLinear) and not cv.rows.by_likelihood[0]
        if is_transformed or (unsoften(X) != X).any():
            scales.append(_in_units(y, decode))

        def error(candidate: Candidate) -> float:
            medians = np.concatenate([*candidate.held_out])[:, len(cv.knots) // 2]
            return float(cv.stacker.weights @ np.abs(medians - cv.observed))

        lines = [_candidate(cv, X, np.empty((2, 0), int), *scale) for scale in scales]
        line, scale = min(zip(lines, scales, strict=True), key=lambda pair: error(pair[0]))
        numbers = np.flatnonzero(encoder.kinds[encoder.distinct] == "value")
        if not 0 < len(numbers) <= _MOST_CURVED:
            return line
        surface = _candidate(cv, X, numbers[np.array(np.triu_indices(len(numbers)))], *scale)
        return surface if error(surface) < _CURVED_ERROR * error(line) else line


def _in_units(coded: np.ndarray, decode: Map) -> tuple[np.ndarray, PiecewiseLinear]:
    """The standardised y, and the map from there to the coded scale."""
    places = np.linspace(-6, 6, 97)
    y, marks = (decode.forward(v[None])[0] for v in (coded, places))
    centre, scale = np.mean(marks[40:57]), np.ptp(marks[32:65]) / 4 or 1.0
    marks, which = np.unique((marks - centre) / scale, return_inverse=True)
    middles = np.bincount(which, places) / np.bincount(which)
    return (y - centre) / scale, PiecewiseLinear(marks, middles[None])


def _design(X: Any, pairs: np.ndarray, coder: PiecewiseLinear | None) -> Any:
    """The features, any products, and a constant."""
    parts = [unsoften(X) if coder else X]
    if pairs.size:
        squared = pairs[0] == pairs[1]
        sizes = _SIZE / np.sqrt(np.where(squared, squared.sum(), len(squared) - squared.sum()))
        held = np.clip(X, -_REACH, _REACH)
        parts.append(held[:, pairs[0]] * held[:, pairs[1]] * sizes)
    return np.hstack([*parts, np.zeros_like(X[:, :1]) + 1])


def _candidate(
    cv: CrossValidation, X: np.ndarray, pairs: np.ndarray, y: np.ndarray, coder: Any
) -> Candidate:
    encoder, weights = cv.rows.encoder, cv.rows.weights
    design, gates = _design(X, pairs, coder), encoder.gates[encoder.distinct]
    columns = np.unique(np.r_[gates, -1 - (pairs[0] == pairs[1])], return_inverse=True)[1]

    def posterior(train: np.ndarray, logs: np.ndarray, masked: bool = False) -> LinearPosterior:
        noise, variances = _variances(logs, columns)
        weighted = design[train].T * weights[train] / noise
        root = _root(weighted @ design[train], variances)
        mean = cho_solve((root, True), weighted @ y[train])
        if masked:  # the variance comes from stand-ins, as its matrix would give the rows
            if train.sum() < 2 * len(mean):
                draw = secret_rng(np.c_[y, X]).standard_normal(len(mean))
                mean += _DRAWN * solve_triangular(root.T, draw)
            others = stand_ins(X[train], least=200 + 2 * len(mean))
            shares = np.repeat(weights[train], others.shape[1]) / others.shape[1] / noise
            others = _design(others.reshape(len(shares), -1), pairs, coder)
            root = _root(others.T * shares @ others, variances)
        factor = solve_triangular(root, np.eye(len(root)), lower=True).T
        fitted = mean[:, None], factor, noise
        return LinearPosterior(encoder.distinct, pairs, coder, cv.knots, *fitted)

    logs = [_likeliest(design[train], y[train], columns) for train, _ in cv.tests]
    tests = zip(cv.tests, logs, strict=True)
    held_out = [np.concatenate([values_of(posterior(a, own), b) for (a, b), own in tests])]
    learned, masked = cv.splits.learned, cv.fewest_rows > 1
    return Candidate(held_out, lambda: posterior(learned, np.mean(logs, axis=0), masked))


def _variances(logs: np.ndarray, columns: np.ndarray) -> tuple[float, np.ndarray]:
    """The noise's, and the prior's for each weight. The constant's is vague."""
    shares = np.exp(logs[1] + logs[2:]) / (len(logs) - 2)
    return float(np.exp(logs[0])), np.r_[shares[columns], 4.0]


def _root(gram: np.ndarray, variances: np.ndarray) -> np.ndarray:
    """The Cholesky factor of the posterior's precision."""
    return np.linalg.cholesky(gram + np.diag(1 / variances + _JITTER * gram.trace()))


def _likeliest(design: np.ndarray, y: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """The log variances at the mode of the marginal likelihood times their priors."""
    means, deviations = np.array(
        [NOISE_PRIOR, SIGNAL_PRIOR, *[RELEVANCE_PRIOR] * (columns.max() + 1)]
    ).T

    def loss(z: np.ndarray) -> tuple[float, np.ndarray]:
        variances = _variances(means + deviations * z, columns)
        value, by_noise, by_weight = negative_log_evidence(design, y, *variances)
        by_column = np.bincount(columns, by_weight[:-1])
        return value + z @ z / 2, deviations * np.r_[by_noise, by_column.sum(), by_column] + z

    options = {"maxiter": _ITERATIONS, "ftol": 1e-4}
    found = minimize(loss, 0 * means, jac=True, bounds=[(-4, 4)] * len(means), options=options)
    return means + deviations * found.x


def negative_log_evidence(
    design: np.ndarray, y: np.ndarray, noise: float, variances: np.ndarray
) -> tuple[float, float, np.ndarray]:
    """Up to a constant, with its slopes in the log variances (Bishop, 2006, section 3.5)."""
    root = _root(design.T @ design / noise, variances)
    covariance = cho_solve((root, True), np.eye(len(root)), check_finite=False)
    mean = covariance @ (y @ design) / noise
    misfit, sizes = np.square(y - design @ mean).sum() / noise, mean**2 / variances
    determined = 1 - covariance.diagonal() / variances
    logs = np.log(root.diagonal() ** 2 * variances).sum() + len(y) * np.log(noise)
    by_noise = (len(y) - determined.sum() - misfit) / 2
    return (misfit + sizes.sum() + logs) / 2, by_noise, (determined - sizes) / 2

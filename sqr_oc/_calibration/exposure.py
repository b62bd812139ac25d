"""From a log rate to the distribution of a total over a row's own exposure.

Events come at a steady rate, so the part of the variance that they cause grows with the exposure.
What the model does not know of a row's rate gives a part that grows with its square.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.optimize import brentq, minimize, minimize_scalar
from scipy.special import ndtri
from scipy.stats import nbinom

from sqr_oc._calibration.held_out import OutOfFold
from sqr_oc._calibration.protocol import Query, Step, Uncalibrated
from sqr_oc._persistence import saved_as
from sqr_oc._targets.families import LOG_LIMIT, are_counts
from sqr_oc.distributions._chain import Chain
from sqr_oc.distributions._maps import PiecewiseLinear
from sqr_oc.distributions._pareto import SPAN, Excesses
from sqr_oc.distributions._totals import Hurdle, NegativeBinomial, exp_mean

_KNOTS = np.array([-1.0, 0.0, 1.0])
_MOST_ERROR = 2.0  # in the standard deviation of a log rate
_WIDEST = 1.5  # a variance beyond which, around one mean, a 90% interval would narrow again
_FEWEST_FOR_TAIL, _TAIL_START = 50, 1.28


@saved_as("log_normal_rate", keeps="aggregates")
@dataclass
class LogNormalRate(Step):
    """Gives the log of the mean rate, and one standard deviation of the log rate to each side."""

    corrects = False

    @classmethod
    def fit(cls, held: OutOfFold, uncalibrated: Uncalibrated) -> Self:
        return cls()

    def apply(self, uncalibrated: Uncalibrated, query: Query) -> Uncalibrated:
        """Variance between groups raises the mean rate. Epistemic variance does not."""
        variance, epistemic = query.effect.variance, query.effect.epistemic
        logs = uncalibrated.quantiles.values + np.minimum(variance, _MOST_ERROR**2) / 2
        return Uncalibrated.of(
            _KNOTS, logs + np.sqrt(variance + np.minimum(epistemic, _WIDEST) + 1e-12) * _KNOTS
        )


@saved_as("counts", keeps="aggregates")
@dataclass
class Counts(Step):
    """A negative binomial whose variance is mean * (1 + clumping + unknown * mean)."""

    rate: float  # at a log rate of 0
    clumping: float
    unknown: float

    corrects = False

    @classmethod
    def fit(cls, held: OutOfFold, uncalibrated: Uncalibrated) -> Self | None:
        if not are_counts(held.y_at(slice(None))):
            return None
        rate, means, weights = _balanced(held, uncalibrated)

        def loss(logs: np.ndarray) -> float:
            size = means / (np.exp(logs[0]) + np.exp(logs[1]) * means)
            return -np.average(nbinom.logpmf(held.y, size, size / (size + means)), weights=weights)

        found = minimize(loss, [-2.0, -2.0], method="Nelder-Mead", bounds=[(-9, 12), (-12, 5)])
        return cls(rate, *np.exp(found.x).tolist())

    def apply(self, uncalibrated: Uncalibrated, query: Query) -> Uncalibrated:
        means, epistemic = _means(self.rate, uncalibrated, query)
        usual = self.clumping + self.unknown * means
        excess = usual + epistemic * means
        stretch = np.sqrt((1 + excess) / (1 + usual))
        return Uncalibrated(Chain((NegativeBinomial(means, means / excess),)), stretch)


@saved_as("amounts", keeps="aggregates")
@dataclass
class Amounts(Step):
    """A compound Poisson's chance of zero, and the held-out rows' own shape above it.

    The shape is narrowed for a row that expects more events than those did.
    """

    rate: float
    events: float  # for each unit of exposure at a log rate of 0, or infinity if y is never 0
    elasticity: float  # of the events to the rate. The rest of the rate is their size.
    typical: float  # of `_sizes`
    unknown: float  # the share of a typical row's variance in logs that no exposure averages out
    shape: PiecewiseLinear

    corrects = False

    @classmethod
    def fit(cls, held: OutOfFold, uncalibrated: Uncalibrated) -> Self | None:
        if are_counts(held.y_at(slice(None))):
            return None
        (rate, means, weights), positive = _balanced(held, uncalibrated), held.y > 0
        if not positive.any():
            raise ValueError("No held-out row has y above 0. Fit on more rows.")
        exposures = _exposures(held.query)[:, 0]
        relative = means / exposures / rate
        events, elasticity = _frequency(positive, exposures, relative, weights)
        chances, sizes = _sizes(events, exposures, relative**elasticity)
        logs, weights = np.log((held.y * chances / means)[positive]), weights[positive]
        typical = float(np.median(sizes[positive]))
        centred, ratios = logs - np.median(logs), typical / sizes[positive]

        def loss(unknown: float) -> float:
            powers = _powers(unknown, ratios)
            return np.log(weights @ np.abs(centred / powers) + 1e-300) + np.log(powers).mean()

        unknown = float(minimize_scalar(loss, bounds=(0.01, 1), method="bounded").x)
        shape = _shape(centred / _powers(unknown, ratios), weights / weights.mean())
        return cls(rate, events, elasticity, typical, unknown, shape)

    def apply(self, uncalibrated: Uncalibrated, query: Query) -> Uncalibrated:
        (means, epistemic), exposures = _means(self.rate, uncalibrated, query), _exposures(query)
        relative = (means / exposures / self.rate) ** self.elasticity
        chances, sizes = _sizes(self.events, exposures, relative)
        usual = _powers(self.unknown, self.typical / sizes)
        spread = np.ptp(self.shape.forward(np.array([[-1.0, 1.0]]))) / 2
        powers = np.sqrt(usual**2 + np.log1p(epistemic) / spread**2)
        scales = means / chances / exp_mean(self.shape, powers)
        return Uncalibrated(Chain((Hurdle(chances, scales, powers, self.shape),)), powers / usual)


RATE_STEPS: list[type[Step]] = [LogNormalRate, Counts, Amounts]


def _exposures(query: Query) -> np.ndarray:
    return np.asarray(query.inputs.cells[:, query.encoder.columns.exposure], float)[:, None]


def _means(rate: float, uncalibrated: Uncalibrated, query: Query) -> tuple[np.ndarray, np.ndarray]:
    """Each row's mean, and the squared coefficient of variation of its rate."""
    _, logs, high = np.hsplit(uncalibrated.quantiles.values, 3)
    epistemic = np.expm1(np.minimum(high - logs, _MOST_ERROR) ** 2)
    return rate * np.exp(logs.clip(-LOG_LIMIT, LOG_LIMIT)) * _exposures(query), epistemic


def _balanced(held: OutOfFold, uncalibrated: Uncalibrated) -> tuple[float, np.ndarray, np.ndarray]:
    """The rate at which the held-out means add up to y, those means, and the user's weights."""
    relative = _means(1.0, uncalibrated, held.query)[0][:, 0]
    weights = held.weights / _exposures(held.query)[:, 0]
    rate = float(weights @ held.y / (weights @ relative)) or held.target.ties.centre
    return rate, rate * relative, weights / weights.mean()


def _frequency(
    positive: np.ndarray, exposures: np.ndarray, relative: np.ndarray, weights: np.ndarray
) -> tuple[float, float]:
    """The events and elasticity under which these rows' zeros are likeliest."""
    if positive.all():
        return np.inf, 0.0

    def fit(elasticity: float) -> tuple[float, float, float]:
        load = exposures * relative**elasticity
        ends = np.log([1e-12 / load.max(), 50 / load.min()])
        log = brentq(lambda t: weights @ (positive + np.expm1(-np.exp(t) * load)), *ends)
        expected = np.exp(log) * load
        loss = weights @ np.where(positive, -np.log(-np.expm1(-expected)), expected)
        return float(loss), float(np.exp(log)), elasticity

    return min(map(fit, (0.0, 0.25, 0.5, 0.75, 1.0)))[1:]


def _sizes(events: float, exposures: Any, relative: Any) -> tuple[np.ndarray, np.ndarray]:
    """The chance of any event, and in proportion to how many there are if so."""
    if np.isinf(events):
        return np.ones(exposures.shape), exposures
    expected = events * exposures * relative
    return -np.expm1(-expected), expected / -np.expm1(-expected)


def _powers(unknown: float, ratios: np.ndarray) -> np.ndarray:
    return np.sqrt(unknown + (1 - unknown) * ratios).clip(max=3)


def _shape(logs: np.ndarray, weights: np.ndarray) -> PiecewiseLinear:
    """The quantile function of these logarithms, with a generalised Pareto tail to the amounts."""
    order = np.argsort(logs)
    probits = ndtri((np.cumsum(weights[order]) - weights[order] / 2) / weights.sum())
    knots = np.linspace(max(probits[0], -2.4), min(probits[-1], _TAIL_START), 10)
    if len(logs) < _FEWEST_FOR_TAIL:
        spread = max(logs.std(), 1e-3) if len(logs) > 2 else 1.0
        return PiecewiseLinear(_KNOTS, spread * _KNOTS[None])
    values = np.interp(knots, probits, logs[order]) + 1e-6 * knots
    threshold, inner = np.exp([values[-1], np.interp(knots[-1] - SPAN, knots, values)])
    beyond, span = logs > values[-1], threshold - inner
    excesses = Excesses((np.exp(logs[beyond]) - threshold) / span, weights[beyond])
    curve = excesses.curve(float(knots[-1]), len(logs))
    tail = np.log(threshold + span * curve.values[0])
    return PiecewiseLinear(np.r_[knots[:-1], curve.knots], np.r_[values[:-1], tail][None])

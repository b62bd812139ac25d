"""The distribution of excesses over a high threshold, by extreme value theory.

Excesses follow a generalised Pareto distribution (Pickands, 1975), whose survival function is
(1 + shape * x / scale) ** (-1 / shape). Its parameters get a posterior on a grid, and the tail is
the posterior predictive, so it is heavier where the data say little.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import log_ndtr, logsumexp, ndtri, softmax

from sqr_oc.distributions._maps import PiecewiseLinear

# An excess is measured in the distance that the quantiles rise over this many probits below it.
SPAN = 0.7
# The grid misses 0, where the formula has a limit. From a shape of 1 the mean would be infinite.
_SHAPES = np.linspace(-0.975, 0.875, 38)[:, None]
# The prior of the shape. At these depths a normal tail has -0.15, and a log-normal one up to 0.8.
_USUAL_SHAPE, _LIGHTER, _HEAVIER = -0.1, 0.25, 0.3
# The prior of the log scale, in spans: exact for normal and exponential tails to within 0.1.
_USUAL_LOG_SCALE, _LOG_SCALE_A_SHAPE, _LOG_SCALE_DOUBT = -0.25, 0.7, 0.3
_LOG_SCALES = np.r_[np.linspace(-9, -2, 8), np.linspace(-1.5, 1.5, 31), np.linspace(2, 12, 21)]
# The share of excesses that may be outliers, and then lie anywhere within 20 orders of e.
_OUTLYING = 0.002 / 20
# The curve's knots, in probits past the threshold. They are closest where the mass is.
_STEPS = np.r_[np.arange(0, 0.6, 0.1), np.arange(0.6, 2.3, 0.2), 2.4, 2.7, 3, 3.4, 3.8, 4.3, 5, 6]
# The fastest that the curve's slope grows with the probit: that of a log-normal with this sigma.
# Against 2.5, known tails are passed at most 4% more often, and real claims' are a fifth nearer.
_MOST_GROWTH = 1.75
# The Pareto tail is followed until this many rows are left beyond it.
_LAST_ROWS = 5.0
# Where the sample lies surely this many times further out than the model, the sample alone counts.
_REFUTED = 5.0


class Excesses(NamedTuple):
    """Distances past a threshold, in spans, and how many independent rows each is worth."""

    values: np.ndarray
    weights: np.ndarray

    def log_evidence(self) -> float:
        """The log marginal likelihood."""
        return float(logsumexp(self._log_posterior()))

    def curve(self, start: float, n_rows: float) -> PiecewiseLinear:
        """The excess at each probit from `start`, the threshold's, in a sample of `n_rows`."""
        probits = start + _STEPS
        survival = np.exp(log_ndtr(-probits) - log_ndtr(-start))
        model = self._predictive(survival)

        # Where the sample runs out, the curve goes on as a log-normal's would, at the growth that
        # it had until then. All moments then exist, and one uncertain shape does not decide them.
        reach = max(-ndtri(min(_LAST_ROWS / n_rows, 0.5)), start + 1)
        last = int(probits.searchsorted(reach)) - 1
        log_slopes = np.log(np.diff(model) / np.diff(probits))
        middles = (probits[1:] + probits[:-1]) / 2
        growth = (log_slopes[last] - log_slopes[0]) / (middles[last] - middles[0])
        beyond = np.clip(growth, 0, _MOST_GROWTH) * (middles[last:] - middles[last])
        log_slopes[last:] = log_slopes[last] + beyond
        rises = np.exp(log_slopes) * np.diff(probits)
        curve = self._near_sample(rises, survival)
        return PiecewiseLinear(probits, self._near_top_mean(curve, survival)[None])

    def _log_posterior(self) -> np.ndarray:
        """`(shapes, scales)`, up to a constant."""
        moved = _SHAPES - _USUAL_SHAPE
        prior = -np.square(moved / np.where(moved < 0, _LIGHTER, _HEAVIER)) / 2
        off = (_LOG_SCALES - _USUAL_LOG_SCALE - _LOG_SCALE_A_SHAPE * _SHAPES) / _LOG_SCALE_DOUBT
        prior = prior - 2.5 * np.log1p(off**2 / 4) + np.log(np.gradient(_LOG_SCALES))  # t(4)
        scales = np.exp(_LOG_SCALES)[:, None]
        density = _power(self.values / scales, _SHAPES[..., None], -1) / scales
        return prior + np.log(density + _OUTLYING / (self.values + 1)) @ self.weights

    def _predictive(self, survival: np.ndarray) -> np.ndarray:
        """The posterior predictive excess that is passed with each of these chances."""
        posterior = softmax(self._log_posterior())
        shape, scale = np.nonzero(posterior > 1e-6 * posterior.max())
        scales = np.exp(_LOG_SCALES[scale])
        grid = np.average(scales, weights=posterior[shape, scale]) * np.geomspace(1e-4, 1e8, 300)
        passed = posterior[shape, scale] @ _power(grid / scales[:, None], _SHAPES[shape], 0)
        found = np.exp(np.interp(-np.log(survival), -np.log(passed + 1e-300), np.log(grid)))
        return np.r_[0, found[1:]] + 1e-6 * found[1] * _STEPS

    def _near_sample(self, rises: np.ndarray, survival: np.ndarray) -> np.ndarray:
        """The curve that rises so, held within one standard error of the sample's own quantiles.

        This follows what no Pareto tail can, such as a second mode or a share of outlying values.
        """
        order = np.argsort(-self.values)
        ordered, n_above = self.values[order], np.cumsum(self.weights[order])
        expected = survival * self.weights.sum()
        error = np.sqrt(expected * (1 - survival)) + 1
        lowest = np.r_[ordered, 0][n_above.searchsorted(expected + error)]
        highest = np.r_[np.inf, ordered][n_above.searchsorted(expected - error, "right")]
        middle = np.r_[ordered, 0][n_above.searchsorted(expected)]
        model, curve = np.cumsum(rises), [0.0]
        for i, rise in enumerate(rises):
            # Where the sample has run out, the curve goes on from where that left it.
            shrunk = rise * min(1, curve[-1] / model[i - 1]) if i else rise
            wanted = model[i] if expected[i] > error[i] else curve[-1] + shrunk
            held = np.clip(wanted, lowest[i + 1], highest[i + 1])
            if held > _REFUTED * wanted:
                held = middle[i + 1]
            curve.append(max(held, curve[-1] + 0.05 * shrunk))
        return np.array(curve)

    def _near_top_mean(self, curve: np.ndarray, survival: np.ndarray) -> np.ndarray:
        """Lighten the far part if the sample's largest values fall short of the mean that it gives.

        Amounts often end before a Pareto tail would. The model and the sample count equally.
        """
        first = int(np.argmax(survival * self.weights.sum() <= 2 * _LAST_ROWS))
        rises = np.maximum(curve - curve[first], 0)
        expected = self.weights.sum() * (-np.diff(survival) @ (rises[1:] + rises[:-1]) / 2)
        observed = self.weights @ np.maximum(self.values - curve[first], 0)
        margin = _LAST_ROWS * rises[min(first + 1, len(curve) - 1)]
        return curve - rises * (1 - min(1, np.sqrt((observed + margin) / (expected + margin))))


def _power(x: np.ndarray, shape: np.ndarray, extra: int) -> np.ndarray:
    """(1 + shape * x) ** (extra - 1 / shape), and 0 past the end of a short tail."""
    return np.exp((extra - 1 / shape) * np.log(np.maximum(1 + shape * x, 1e-300)))

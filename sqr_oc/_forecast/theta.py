"""A classical forecast and its rivals. Each comes from the window that ends at its origin."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sqr_oc._forecast import smoothing
from sqr_oc._forecast.history import History
from sqr_oc._forecast.smoothing import by_phase, count_of, mean_of, slope_of
from sqr_oc._persistence import saved_as
from sqr_oc._support.chunks import chunks

_RECENT = 4  # values that are features in their own right
# A long season has few turns, in which slow noise passes for a pattern.
_WARY = 6
_ROUNDING = 0.3  # about the standard deviation of rounding to a whole number


class Features(NamedTuple):
    """The regressor learns (y - base) / scale from X. The scale is 0 if a window shows none."""

    X: np.ndarray
    base: np.ndarray
    scale: np.ndarray


@saved_as("theta_features", keeps="nothing")
@dataclass
class ThetaFeatures:
    """Scale-free features, so that one model serves series of all sizes."""

    width: int  # of the window
    season: int
    cycles: list[int]  # the lengths of the cycles whose last values are features
    varying: list[int]  # the covariates that are numbers and change within a series
    whole: bool  # whether y is a count
    longer: list[int]  # further seasons, which the base follows too

    def of_windows(
        self, y: np.ndarray, past: np.ndarray, i: np.ndarray, h: np.ndarray, ahead: np.ndarray
    ) -> Features:
        """Row k lies `h[k]` steps after window `i[k]`."""
        scale, size = self._scale(y), mean_of(np.abs(y))
        unit = np.where(scale > 0, scale, 1.0)
        adjusted, factors, terms, strength = _seasonally_adjusted(y, self.season)
        factor, term = (part[i, (h - 1) % self.season] for part in (factors, terms))
        for season in self.longer:
            adjusted, factors, terms, _ = _seasonally_adjusted(adjusted, season, _WARY)
            term = term + factor * terms[i, (h - 1) % season]
            factor = factor * factors[i, (h - 1) % season]

        # The base is the Theta method (Hyndman and Billah, 2003): smoothing, with half the slope.
        slope = slope_of(adjusted, self.width)
        simple = smoothing.exponential_smoothing(adjusted, slope / 2)
        level = simple.blended(simple.levels)
        centre = level[i] + slope[i] / 2 * h
        base = centre * factor + term

        holt = smoothing.damped_trend(adjusted, slope)
        reach = smoothing.DAMPING * (1 - smoothing.DAMPING**h) / (1 - smoothing.DAMPING)
        recent = max(self.season, _RECENT)
        rivals = [
            holt.blended(holt.levels)[i] + holt.blended(holt.trends)[i] * reach - centre,
            *(slope_of(adjusted, m)[i] * h for m in (recent / 2, 1.5 * recent, self.width)),
            *(simple.levels[:, [2, 4, 6, 8]] - level[:, None])[i].T,
            *np.nan_to_num(adjusted[:, -_RECENT:] - level[:, None])[i].T,
        ]
        moves = [one * factor for one in rivals]
        if self.season > 1:
            moves.append(base - centre)
        for period in self.cycles:
            moves += _same_phase(y, period, i, h, base)
        changes = np.abs(np.diff(adjusted))
        moves += _effects(adjusted, past[..., self.varying], i, ahead[:, self.varying], factor)

        fading = np.exp(-np.arange(y.shape[1])[::-1] / (2 * recent))
        sizes = [
            simple.error,
            mean_of(changes, fading[1:] ** 2),
            mean_of(changes),
            size,
            np.abs(level),
        ]
        traits = [
            *(np.log(one / unit + 0.05) for one in sizes),
            strength,
            simple.blended(smoothing.ALPHAS),
            np.log(count_of(y)),
            mean_of(np.where(np.isnan(y), np.nan, y == 0), fading),
            np.tanh(5 * mean_of(np.sign(np.diff(adjusted)), fading[1:]) / 3),
            self.whole * _ROUNDING / unit,
        ]
        known = past[..., self.varying]
        departures = ahead[:, self.varying] - mean_of(known, fading[:, None])[i]
        X = np.column_stack(
            [
                ahead,
                departures
                / (
                    np.sqrt(mean_of((known - mean_of(known)[:, None]) ** 2))[i]
                    + np.abs(departures)
                    + 1e-300
                ),
                np.log(h),
                np.arcsinh(base / unit[i]),
                np.arcsinh(np.column_stack(moves) / (unit[i] * np.sqrt(h))[:, None] * 2),
                np.column_stack(traits)[i],
            ]
        )
        return Features(X, base, scale[i])

    def _scale(self, y: np.ndarray) -> np.ndarray:
        """The seasonal naive error. The naive error, and then the size, help a short series."""
        scale = 0.1 * mean_of(np.abs(y))
        for lag in sorted({1, self.season}):
            errors = np.abs(y[:, lag:] - y[:, :-lag])
            prior = 1 / (1 + count_of(errors)) ** 2
            scale = prior * scale + (1 - prior) * mean_of(errors)
        return np.hypot(scale, _ROUNDING * self.whole)


def by_windows(
    features_of: Callable[..., Features],
    history: History,
    width: int,
    origins: np.ndarray,
    leads: np.ndarray,
    covariates: np.ndarray,
) -> Features:
    """What a function like `ThetaFeatures.of_windows` gives, with each window read once."""
    distinct, which = np.unique(origins, return_inverse=True)
    order, parts = np.argsort(which, kind="stable"), []
    for some in chunks(len(distinct), width * (1 + covariates.shape[1]) // 4):
        rows = order[slice(*which[order].searchsorted([some.start, some.stop]))]
        windows = history.windows(distinct[some], width)
        parts.append(features_of(*windows, which[rows] - some.start, leads[rows], covariates[rows]))
    return Features(*(np.concatenate(part)[np.argsort(order)] for part in zip(*parts, strict=True)))


def _seasonally_adjusted(y: np.ndarray, season: int, power: int = 1) -> tuple[np.ndarray, ...]:
    """y less its season, each phase's factor and term, and the season's strength.

    The season multiplies a window that is above zero, and is added to any other. Its indices are
    shrunk by this power of its strength.
    """
    positive = (np.nanmin(y, axis=1) > 0)[:, None]
    logs = np.log(y, out=y.copy(), where=positive)
    indices, strength = smoothing.seasonal_indices(logs, season)
    indices *= strength[:, None] ** (power - 1)
    factors, terms = np.exp(indices * positive), indices * ~positive
    phases = np.arange(-y.shape[1], 0) % season
    return (y - terms[:, phases]) / factors[:, phases], factors, terms, strength


def _same_phase(
    y: np.ndarray, period: int, i: np.ndarray, h: np.ndarray, base: np.ndarray
) -> list[np.ndarray]:
    """Less the base: the seasonal naive forecast, the same with growth, and a mean of cycles."""
    cycles = by_phase(y, period)
    levels = mean_of(cycles, axis=2)
    shapes = mean_of(cycles - levels[..., None], 0.6 ** np.arange(cycles.shape[1])[:, None])
    growth = mean_of((y[:, period:] - y[:, :-period])[:, -max(period // 3, 2) :])
    phase = (h - 1) % period
    last = cycles[i, 0, phase]
    forecasts = last, last + growth[i] * np.ceil(h / period), levels[i, 0] + shapes[i, phase]
    return [np.nan_to_num(one - base) for one in forecasts]


def _effects(
    y: np.ndarray, past: np.ndarray, i: np.ndarray, ahead: np.ndarray, factor: np.ndarray
) -> list[np.ndarray]:
    """What each covariate would add, by the regression of the window's changes on its own."""
    dx, dy = np.diff(past, axis=1), np.diff(y)[..., None]
    moved = np.sum(np.abs(dx) > 0, axis=1)
    slopes = mean_of(dx * dy) / (mean_of(dx * dx) + 1e-300) * moved / (moved + 2)
    usual = mean_of(past, 0.8 ** np.arange(y.shape[1])[::-1, None])
    return [*(np.nan_to_num(slopes[i] * (ahead - usual[i])).T * factor)]

"""The steps by which the models of format 3 widen unusual rows. They are applied, never fitted."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from sqr_oc._calibration.held_out import OutOfFold
from sqr_oc._calibration.protocol import Query, Step, Uncalibrated
from sqr_oc._data.labels import as_labels
from sqr_oc._data.scaling import LINEAR_REACH
from sqr_oc._features.categories import slots_of, unlearned_shares
from sqr_oc._persistence import saved_as
from sqr_oc._support.arrays import take
from sqr_oc._support.chunks import by_chunks
from sqr_oc._uncertainty.imputation import conditional_covariance_times
from sqr_oc._uncertainty.protocol import Effect

_RATE, _MOST = 0.1, 9.0
_FOLLOWED, _FURTHEST, _GROWTH = 0.5, 20.0, 1.0
_LAGS = np.array([0, 1 / 128, 1 / 32, 1 / 8, 1 / 2])


@dataclass
class Retired(Step):
    """A step that no new model gets."""

    @classmethod
    def fit(cls, held: OutOfFold, uncalibrated: Uncalibrated) -> None:
        return None

    def prepare(self, cells: Any) -> Any:
        """The cells that the model should read in place of these."""
        return cells


def widened(
    uncalibrated: Uncalibrated, variance: Any = 0.0, shift: Any = 0.0, factor: Any = 1.0
) -> Uncalibrated:
    """Scale each row's spread, add a normal error's variance, and move it. Each is `(n, 1)`."""
    knots, effect = uncalibrated.quantiles.knots, Effect(variance=variance)
    wider = uncalibrated.widened(
        lambda rows: np.sqrt(effect.take(rows).variance) * knots, factor, whole=True
    )
    return Uncalibrated(Uncalibrated.of(knots, wider.quantiles.values + shift).chain, wider.stretch)


@saved_as("column_moments", keeps="rows")
@dataclass
class ColumnMoments:
    """Some columns of numbers as a multivariate normal."""

    columns: np.ndarray
    centre: np.ndarray
    scale: np.ndarray
    precision: np.ndarray  # of the standardised values

    def standardised(self, cells: Any) -> Any:
        """NaN stays NaN."""
        x, reach = cells[:, self.columns], 1e6 * self.scale
        return (np.clip(x, self.centre - reach, self.centre + reach) - self.centre) / self.scale


@saved_as("noisy_kinds", keeps="rows")
@dataclass
class NoisyKinds(Retired):
    """Scales the spread of the rows that have some value in some column."""

    columns: np.ndarray
    values: np.ndarray
    log_factors: np.ndarray

    def apply(self, uncalibrated: Uncalibrated, query: Query) -> Uncalibrated:
        x = query.inputs.cells[:, self.columns]
        flags = (np.where(np.isnan(x), -np.inf, as_labels(x)) == self.values).astype(float)
        return widened(uncalibrated, factor=np.exp(flags @ self.log_factors[:, None]))


@saved_as("certificate_doubt", keeps="rows")
@dataclass
class CertificateDoubt(Retired):
    """Multiplies the variance by 1 + rate * (score / limit - 1), where the score is higher."""

    moments: ColumnMoments
    limit: float

    def apply(self, uncalibrated: Uncalibrated, query: Query) -> Uncalibrated:
        cells, width = query.inputs.cells, len(self.moments.columns)
        scores = by_chunks(lambda rows: _scores(self.moments, cells[rows]), len(cells), width)
        excess = np.maximum(scores / self.limit - 1, 0)
        if not excess.any():
            return uncalibrated
        return widened(uncalibrated, factor=np.sqrt(np.minimum(1 + _RATE * excess, _MOST)))


def _scores(moments: ColumnMoments, cells: Any) -> Any:
    """`(n, 1)`. A row with a missing number is left to the step for those."""
    z = np.clip(moments.standardised(cells), -LINEAR_REACH, LINEAR_REACH)
    scores = (z @ moments.precision * z).sum(axis=1, keepdims=True)
    return np.where(np.isnan(scores), 0.0, scores)


@saved_as("missing_numbers", keeps="rows")
@dataclass
class MissingNumbers(Retired):
    """Each array has an entry for each column of `moments`."""

    moments: ColumnMoments
    complete: np.ndarray  # flags those that the model has never had to do without
    shifts: np.ndarray  # the mean loss of the centre, with that cell alone missing
    slopes: np.ndarray  # that would give the variance of that loss

    def prepare(self, cells: Any) -> Any:
        moments = self.moments
        missing = np.isnan(cells[:, moments.columns])
        if not (missing & self.complete).any():
            return cells
        z = np.clip(moments.standardised(cells), -LINEAR_REACH, LINEAR_REACH)
        pull = -np.where(missing, 0.0, z) @ moments.precision
        guesses = moments.centre + moments.scale * conditional_covariance_times(
            self.moments.precision, missing, pull
        )
        places = np.zeros(cells.shape[1], int)
        places[moments.columns] = np.arange(len(moments.columns))
        filled = np.isin(np.arange(len(places)), moments.columns[self.complete])
        return np.where(np.isnan(cells) & filled, guesses[:, places], cells)

    def apply(self, uncalibrated: Uncalibrated, query: Query) -> Uncalibrated:
        cells = query.inputs.cells
        found = by_chunks(lambda rows: self._effect(cells[rows]), len(cells), len(self.slopes))
        return widened(uncalibrated, found[:, :1], found[:, 1:]) if found.any() else uncalibrated

    def _effect(self, cells: Any) -> Any:
        """`(n, 2)`: the added variance, and the shift."""
        missing = np.isnan(cells[:, self.moments.columns])
        if not (missing & self.complete).any():
            return np.zeros((len(missing), 2))
        flags = missing.astype(float)
        # Columns that stand in for one another are a greater loss together than apart.
        together = (
            conditional_covariance_times(self.moments.precision, missing, flags * self.slopes)
            @ self.slopes
        )
        apart = flags @ (np.square(self.slopes) / np.diag(self.moments.precision))
        return np.stack([np.maximum(together, apart), flags @ self.shifts], axis=1)


@saved_as("unknown_labels", keeps="rows")
@dataclass
class UnknownLabels(Retired):
    """Adds the variance between a column's labels, as far as a row's own was not learned."""

    columns: np.ndarray
    shifts: np.ndarray  # to the average label's centre
    variances: np.ndarray  # for an unknown label
    rare_variances: np.ndarray  # times the square of a known label's `unlearned_share`

    def apply(self, uncalibrated: Uncalibrated, query: Query) -> Uncalibrated:
        variance: Any = 0.0
        shift: Any = 0.0
        for i, j in enumerate(self.columns.tolist()):
            codes, column = query.inputs.cells[:, [j]], query.encoder.columns[j]
            unknown = (codes < 0 if column.has_missing else ~(codes >= 0)).astype(float)
            variance, shift = (
                variance + self.variances[i] * unknown,
                shift + self.shifts[i] * unknown,
            )
            if (shares := unlearned_shares(query.encoder.parts, j)) is not None:
                slots, known = slots_of(column, codes)
                variance = variance + self.rare_variances[i] * known * take(
                    np.square(shares), slots
                )
        return widened(uncalibrated, variance, shift) if variance.any() else uncalibrated


@saved_as("extrapolation", keeps="rows")
@dataclass
class Extrapolation(Retired):
    """Each array has an entry for each end of each column."""

    columns: np.ndarray
    ends: np.ndarray
    units: np.ndarray  # the range, negative at a lower end
    slopes: np.ndarray  # outwards
    doubts: np.ndarray  # the standard deviation of each slope
    rates: np.ndarray  # (lags - 1, ends): how fast the variogram rises after each of `_LAGS`

    def apply(self, uncalibrated: Uncalibrated, query: Query) -> Uncalibrated:
        cells = query.inputs.cells
        found = by_chunks(lambda rows: self._effect(cells[rows]), len(cells), len(self.ends))
        if not found.any():
            return uncalibrated
        return widened(uncalibrated, found[:, :1], found[:, 1:2], 1 + _GROWTH * found[:, 2:])

    def _effect(self, cells: Any) -> Any:
        """`(n, 3)`: the added variance, the shift, and the distance that matters."""
        x = cells[:, self.columns]
        with np.errstate(over="ignore"):
            distance = (x - self.ends) / self.units
        outside = distance > 0
        if not outside.any():
            return np.zeros((len(x), 3))
        distance = np.minimum(np.where(outside, distance, 0.0), _FURTHEST)
        variance = np.square(distance) @ np.square(self.doubts)
        # The last stretch goes on to a whole range.
        for lag, length, rates in zip(_LAGS, np.diff([*_LAGS[:-1], 1]), self.rates, strict=False):
            variance = variance + np.clip(distance - lag, 0, length) @ rates
        near = np.minimum(distance, _FOLLOWED)
        return np.stack([variance, near @ self.slopes, near @ self._shares], axis=1)

    @cached_property
    def _shares(self) -> np.ndarray:
        """Each end's doubt over the largest, so that a column with no effect adds no noise."""
        return self.doubts / max(self.doubts.max(), 0.5)


@saved_as("horizon", keeps="rows")
@dataclass
class Horizon(Retired):
    """Moves a row's quantiles by a drift, and spreads them as a random walk would.

    A row's lead is its time since `end`, in units of the longest lead that was held out.
    """

    end: float
    unit: float
    drift: float = 0.0
    walk: float = 0.0
    doubt: float = 0.0  # the standard deviation of the drift

    linked = True

    def apply(self, uncalibrated: Uncalibrated, query: Query) -> Uncalibrated:
        """An unknown time counts as far."""
        leads = (query.inputs.cells[:, query.encoder.columns.time] - self.end) / self.unit
        return self._at(np.where(np.isnan(leads), 1.0, leads), uncalibrated)

    def _at(self, leads: Any, uncalibrated: Uncalibrated) -> Uncalibrated:
        lead = leads.clip(0, 1e6)[:, None]
        return widened(
            uncalibrated, lead * self.walk**2 + np.square(lead * self.doubt), self.drift * lead
        )


@saved_as("log_rate", keeps="rows")
@dataclass
class LogRate(Retired):
    """Gives the log rate a distribution, all but sure as yet, for the next steps to widen."""

    def apply(self, uncalibrated: Uncalibrated, query: Query) -> Uncalibrated:
        knots = np.array([-1.0, 0.0, 1.0])
        return Uncalibrated.of(knots, uncalibrated.quantiles.values + 1e-6 * knots)

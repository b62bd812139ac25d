"""How errors grow with the time since the last training row, under a declared `time_column`."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy.optimize import minimize

from sqr_oc._calibration.held_out import Held
from sqr_oc._calibration.protocol import Draft, Query, Step
from sqr_oc._persistence import saved_as

# How far a drift is off, as a share of itself. Chosen on the ordered tuning tables.
_DOUBT = 0.5


@saved_as("horizon")
@dataclass
class Horizon(Step):
    """Moves a row's quantiles by a drift, and spreads them as a random walk would.

    A row's lead is its time since `end`, in units of the longest lead that was held out.
    """

    end: float
    unit: float
    drift: float = 0.0
    walk: float = 0.0
    doubt: float = 0.0  # the standard deviation of the drift

    linked = True

    @classmethod
    def fit(cls, held: Held, draft: Draft) -> Self | None:
        """The drift and walk that give the held-out rows the least loss."""
        times = held.splits.dependence.times
        if times is None or not len(held) or (leads := _leads(held)).max() <= 0:
            return None
        end, unit, before = float(times.max()), float(leads.max()), abs(held.loss(draft)) + 1e-12
        knots, values = draft.quantiles.knots, draft.quantiles.values
        middle = len(knots) // 2
        size = np.mean(values[:, middle + 1] - values[:, middle - 1]) / (2 * knots[middle + 1])

        def make(parameters: np.ndarray) -> Any:
            return cls(end, unit, float(size * parameters[0]), float(size * abs(parameters[1])))

        def loss(parameters: np.ndarray) -> float:
            return held.loss(make(parameters)._at(leads / unit, draft)) / before

        simplex = [[0, 0.5], [0.5, 0.5], [0, 1.5]]
        options = {"initial_simplex": simplex, "xatol": 0.02, "fatol": 1e-4}
        best = make(minimize(loss, simplex[0], method="Nelder-Mead", options=options).x)
        return replace(best, doubt=_DOUBT * abs(best.drift))

    def apply(self, draft: Draft, query: Query) -> Draft:
        """An unknown time counts as far."""
        leads = (query.inputs.cells[:, query.encoder.columns.time] - self.end) / self.unit
        return self._at(np.where(np.isnan(leads), 1.0, leads), draft)

    def apply_held_out(self, draft: Draft, held: Held) -> Draft:
        """These rows chose the drift, so their errors cannot show its doubt."""
        return replace(self, doubt=0.0)._at(_leads(held) / self.unit, draft)

    def _at(self, leads: Any, draft: Draft) -> Draft:
        lead = leads.clip(0, 1e6)[:, None]
        return draft.widened(lead * self.walk**2 + np.square(lead * self.doubt), self.drift * lead)


def _leads(held: Held) -> np.ndarray:
    times: Any = held.splits.dependence.times
    return np.concatenate(
        [times[rows] - times[train].max() for train, rows in held.splits.held_out]
    )

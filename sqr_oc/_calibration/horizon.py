"""How errors grow with the time since the last training row."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import minimize

# How far a drift is off, as a share of itself. Chosen on the ordered tuning tables.
_DOUBT = 0.5


@dataclass
class Horizon:
    """Moves a row's quantiles by a drift, and spreads them as a random walk would.

    A row's lead is its time since `end`, in units of the longest lead that was held out.
    """

    end: float
    unit: float
    drift: float = 0.0
    walk: float = 0.0
    doubt: float = 0.0  # the standard deviation of the drift

    @classmethod
    def fit(
        cls,
        end: float,
        leads: np.ndarray,
        knots: np.ndarray,
        values: np.ndarray,
        loss_of: Callable[[np.ndarray], float],
    ) -> "Horizon":
        """The drift and walk that give held-out rows, `leads` after training, the least loss."""
        unit, middle, before = float(leads.max()), len(knots) // 2, abs(loss_of(values)) + 1e-12
        size = np.mean(values[:, middle + 1] - values[:, middle - 1]) / (2 * knots[middle + 1])

        def make(parameters: np.ndarray) -> Horizon:
            return cls(end, unit, float(size * parameters[0]), float(size * abs(parameters[1])))

        def loss(parameters: np.ndarray) -> float:
            return loss_of(make(parameters).apply(end + leads, knots, values)) / before

        simplex = [[0, 0.5], [0.5, 0.5], [0, 1.5]]
        options = {"initial_simplex": simplex, "xatol": 0.02, "fatol": 1e-4}
        return make(minimize(loss, simplex[0], method="Nelder-Mead", options=options).x)

    def doubted(self) -> "Horizon":
        """For new rows. The held-out rows chose the drift, so their errors cannot show its own."""
        return replace(self, doubt=_DOUBT * abs(self.drift))

    def apply(self, times: np.ndarray, knots: np.ndarray, values: np.ndarray) -> np.ndarray:
        """The quantiles at the knots, for rows at these times. An unknown time counts as far."""
        lead = np.nan_to_num((times - self.end) / self.unit, nan=1).clip(0, 1e6)[:, None]
        median = values[:, [len(knots) // 2]]
        spread = np.sqrt(
            (values - median) ** 2 + (lead * self.walk**2 + (lead * self.doubt) ** 2) * knots**2
        )
        return median + self.drift * lead + np.sign(knots) * spread

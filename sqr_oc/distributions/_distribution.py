"""The one object that every prediction comes from."""

import math
import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import log_ndtr, ndtr, ndtri

from sqr_oc._inputs.chunks import by_chunks
from sqr_oc._inputs.vectors import interval_levels, read_levels
from sqr_oc.distributions._chain import Chain
from sqr_oc.distributions._maps import Side
from sqr_oc.distributions._moments import moment
from sqr_oc.exceptions import CalibrationWarning


@dataclass(frozen=True, repr=False, eq=False)
class PredictiveDistribution:
    """One distribution of y for each of n rows, with SciPy's method names.

    Get one from `predict_distribution`; the constructor is not public. Each row's y is a
    non-decreasing function of a standard normal score, so its quantiles cannot cross.
    """

    _n_rows: int
    _model: Chain  # from a score to the target in the units that the network was fitted on
    _output: Chain  # from there to the user's units: bounds and transformers
    _typical: float  # a value in the midst of the training targets
    _atoms: np.ndarray  # the tied values, which can have a probability of their own
    _n_calibration: int | None = None

    def __len__(self) -> int:
        return self._n_rows

    def __repr__(self) -> str:
        return f"PredictiveDistribution(n_rows={self._n_rows})"

    def ppf(self, q: ArrayLike) -> np.ndarray:
        """Quantiles: `(n,)` for one level, and `(n, k)` for a sequence, in the order given."""
        levels = read_levels(q)
        self._warn_if_unsupported(min(levels.min(), 1 - levels.max()))
        values = self._at_scores(ndtri(levels).reshape(1, -1))
        return values if levels.ndim else values[:, 0]

    def median(self) -> np.ndarray:
        """The median of each row, `(n,)`."""
        return self.ppf(0.5)

    def interval(self, confidence: float = 0.95) -> np.ndarray:
        """The closed central interval of each row, `(n, 2)`."""
        return self.ppf(interval_levels(confidence))

    def cdf(self, y: ArrayLike) -> np.ndarray:
        """P(Y <= y), `(n,)`, for one value a row or one for all rows."""
        return ndtr(self._scores(y, "right"))

    def logpdf(self, y: ArrayLike) -> np.ndarray:
        """The log density at one value a row, `(n,)`. At a tied value, its log probability."""
        left, right = self._scores(y, "left"), self._scores(y, "right")
        possible = np.isfinite(right)
        z = np.where(possible, right, 0)
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            density = -(z * z + math.log(2 * math.pi)) / 2 - self._chain.log_slope(z[:, None])[:, 0]
            near, far = log_ndtr(np.where(left > 0, [-left, -right], [right, left]))
            mass = near + np.log(-np.expm1(far - near))
            return np.where(right - left > 1e-12, mass, np.where(possible, density, -np.inf))

    def mean(self) -> np.ndarray:
        """The mean of each row, `(n,)`, in the target's original units."""
        return self._moment(1)

    def std(self) -> np.ndarray:
        """The standard deviation of each row, `(n,)`."""
        return self._moment(2)

    def rvs(self, size: int | None = None, random_state: Any = None) -> np.ndarray:
        """Random draws: `(n,)`, or `(n, size)` if a size is given."""
        if not isinstance(random_state, np.random.RandomState):
            random_state = np.random.default_rng(random_state)
        shape = (self._n_rows, 1 if size is None else size)
        draws = self._chain.forward(random_state.standard_normal(shape))
        return draws[:, 0] if size is None else draws

    @property
    def _chain(self) -> Chain:
        return Chain(self._model.maps + self._output.maps)

    def _at_scores(self, z: np.ndarray) -> np.ndarray:
        chain = self._chain
        return by_chunks(lambda rows: chain.select(rows).forward(z), self._n_rows, 4 * z.size)

    def _scores(self, y: ArrayLike, side: Side) -> np.ndarray:
        values = np.asarray(y, float)
        if values.shape not in [(), (self._n_rows,)] or np.isnan(values).any():
            raise ValueError(
                f"y must be one number, or one for each of the {self._n_rows} rows, with no NaN; "
                f"its shape is {values.shape}."
            )
        return self._chain.inverse(np.broadcast_to(values, self._n_rows)[:, None], side)[:, 0]

    def _moment(self, order: int) -> np.ndarray:
        chain = self._chain
        return by_chunks(
            lambda rows: moment(chain.select(rows), rows.stop - rows.start, order),
            self._n_rows,
            width=1000,
        )

    def _warn_if_unsupported(self, tail: float) -> None:
        needed = math.ceil(min(1 / tail, 1e18) * (1 - 1e-9)) - 1
        if self._n_calibration is not None and self._n_calibration < needed:
            warnings.warn(
                f"A level {tail:.3g} from the end needs {needed} calibration rows, but the model "
                f"has {self._n_calibration}, so the answer is extrapolated and unproved. "
                "Call conformalize with more rows, or ask for a less extreme level.",
                CalibrationWarning,
                stacklevel=3,
            )

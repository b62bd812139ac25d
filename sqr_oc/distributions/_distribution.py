"""The one object that every prediction comes from."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import log_ndtr, ndtr, ndtri

from sqr_oc._support.chunks import by_chunks
from sqr_oc._support.saving import upgraded
from sqr_oc._support.vectors import interval_levels, read_levels
from sqr_oc.distributions._chain import Chain
from sqr_oc.distributions._evidence import Evidence
from sqr_oc.distributions._maps import Side
from sqr_oc.distributions._moments import moment


@dataclass(frozen=True, repr=False, eq=False)
class PredictiveDistribution:
    """One distribution of y for each of n rows, with SciPy's method names.

    Get one from `predict_distribution`; the constructor is not public. Each row's y is a
    non-decreasing function of a standard normal variable, so its quantiles cannot cross.

    Examples
    --------
    >>> import numpy as np
    >>> from sqr_oc import SQRRegressor
    >>> rng = np.random.default_rng(0)
    >>> X = rng.uniform(0, 10, (500, 1))
    >>> y = 20 + X[:, 0] + rng.normal(size=500)
    >>> model = SQRRegressor(n_members=1, max_iter=30, random_state=0).fit(X, y)
    >>> law = model.predict_distribution([[2], [8]])
    >>> law.mean().round(), law.cdf(25).round(1)
    (array([22., 28.]), array([1., 0.]))
    """

    _n_rows: int
    _model: Chain  # from a probit to the target in the units that the network was fitted on
    _output: Chain  # from there to the user's units: bounds and transformers
    _typical: float  # a value in the midst of the training targets
    _atoms: np.ndarray  # the tied values, which can have a probability of their own
    _evidence: Evidence = field(default_factory=Evidence)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(upgraded(type(self), state))

    def __len__(self) -> int:
        return self._n_rows

    def __repr__(self) -> str:
        return f"PredictiveDistribution(n_rows={self._n_rows})"

    def ppf(self, q: ArrayLike) -> np.ndarray:
        """The quantiles at the levels q.

        Returns
        -------
        ndarray
            `(n,)` for one level, and `(n, k)` for a sequence, in the order given.
        """
        levels = read_levels(q)
        self._evidence.check(levels)
        values = self._at_probits(ndtri(levels).reshape(1, -1))
        return values if levels.ndim else values[:, 0]

    def median(self) -> np.ndarray:
        """The median of each row.

        Returns
        -------
        ndarray of shape (n,)
            In the units of y.
        """
        return self.ppf(0.5)

    def interval(self, confidence: float = 0.95) -> np.ndarray:
        """The closed central interval of each row.

        Returns
        -------
        ndarray of shape (n, 2)
            The lower and upper ends.
        """
        return self.ppf(interval_levels(confidence))

    def cdf(self, y: ArrayLike) -> np.ndarray:
        """P(Y <= y), for one value a row or one for all rows.

        Returns
        -------
        ndarray of shape (n,)
            Probabilities.
        """
        return ndtr(self._probits(y, "right"))

    def logpdf(self, y: ArrayLike) -> np.ndarray:
        """The log density at one value a row. At a tied value, its log probability.

        Returns
        -------
        ndarray of shape (n,)
            -inf at an impossible value.
        """
        left, right = self._probits(y, "left"), self._probits(y, "right")
        possible = np.isfinite(right)
        z = np.where(possible, right, 0)
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            density = -(z * z + math.log(2 * math.pi)) / 2 - self._chain.log_slope(z[:, None])[:, 0]
            near, far = log_ndtr(np.where(left > 0, [-left, -right], [right, left]))
            mass = near + np.log(-np.expm1(far - near))
            return np.where(right - left > 1e-12, mass, np.where(possible, density, -np.inf))

    def mean(self) -> np.ndarray:
        """The mean of each row, in the target's original units.

        Returns
        -------
        ndarray of shape (n,)
            In the units of y.
        """
        return self._moment(1)

    def std(self) -> np.ndarray:
        """The standard deviation of each row.

        Returns
        -------
        ndarray of shape (n,)
            In the units of y.
        """
        return self._moment(2)

    def rvs(self, size: int | None = None, random_state: Any = None) -> np.ndarray:
        """Random draws.

        Returns
        -------
        ndarray
            `(n,)`, or `(n, size)` if a size is given.
        """
        if not isinstance(random_state, np.random.RandomState):
            random_state = np.random.default_rng(random_state)
        shape = (self._n_rows, 1 if size is None else size)
        draws = self._chain.forward(random_state.standard_normal(shape))
        return draws[:, 0] if size is None else draws

    @property
    def _chain(self) -> Chain:
        return Chain(self._model.maps + self._output.maps)

    def _at_probits(self, z: np.ndarray) -> np.ndarray:
        chain = self._chain
        return by_chunks(lambda rows: chain.select(rows).forward(z), self._n_rows, 4 * z.size)

    def _probits(self, y: ArrayLike, side: Side) -> np.ndarray:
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

"""The one object that every prediction comes from."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import log_ndtr, ndtr, ndtri

from sqr_oc._persistence import Saved, public
from sqr_oc._support.chunks import by_chunks, chunks
from sqr_oc._support.vectors import interval_levels, read_levels
from sqr_oc.distributions._chain import Chain
from sqr_oc.distributions._evidence import Evidence
from sqr_oc.distributions._maps import Side
from sqr_oc.distributions._moments import expectation, moment


@public("sqr_oc.distributions")
@dataclass(frozen=True, repr=False, eq=False)
class PredictiveDistribution(Saved):
    """One distribution of y for each of n rows, with SciPy's method names.

    Get one from `predict_distribution`; the constructor is not public. Each row's y is a
    non-decreasing function of a standard normal variable, so its quantiles cannot cross.

    `law[rows]` selects rows as NumPy does, and one number gives a distribution of one row. A 2-D
    argument to `ppf`, `tail_mean`, `cdf`, `sf`, `pdf` or `logpdf` broadcasts against `(n, 1)` and
    gives `(n, k)`: an `(n, 1)` array is a value for each row, and a `(1, k)` one a grid.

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
    _span: tuple[float, float] | None = None  # of the training targets
    # In place of `_model` for means and draws, if that is rounded outward to prove its coverage.
    _unrounded: Chain | None = None
    _reach: float | None = None  # the highest probit that the calibration rows show

    def __len__(self) -> int:
        return self._n_rows

    def __repr__(self) -> str:
        return f"PredictiveDistribution(n_rows={self._n_rows})"

    def __getitem__(self, rows: Any) -> "PredictiveDistribution":
        index = np.atleast_1d(np.arange(self._n_rows)[rows])
        if index.ndim > 1:
            raise IndexError("A distribution has one axis, its rows. Index it in one dimension.")
        model, evidence = self._model.select(index), self._evidence.select(index)
        unrounded = self._unrounded and self._unrounded.select(index)
        return replace(
            self, _n_rows=len(index), _model=model, _evidence=evidence, _unrounded=unrounded
        )

    def __array__(self, *_: Any, **__: Any) -> np.ndarray:
        raise TypeError("A distribution is not an array. Ask it for one: median(), ppf(q), mean().")

    def ppf(self, q: ArrayLike) -> np.ndarray:
        """The quantiles at the levels q.

        Returns
        -------
        ndarray
            `(n,)` for one level, and `(n, k)` for a sequence, in the order given, or a 2-D array.
        """
        levels = self._levels(q)
        self._evidence.check(levels)
        values = self._at_probits(ndtri(np.atleast_2d(levels)))
        return values if levels.ndim else values[:, 0]

    def median(self) -> np.ndarray:
        """The median of each row.

        Returns
        -------
        ndarray of shape (n,)
            In the units of y.
        """
        return self.ppf(0.5)

    def interval(self, confidence: float = 0.95, *, joint: bool = False) -> np.ndarray:
        """The closed central interval of each row. With one target, `joint` changes nothing.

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
        return ndtr(self._shown(self._probits(y, "right")))

    def sf(self, y: ArrayLike) -> np.ndarray:
        """P(Y > y), which keeps its digits far out in the tail.

        Returns
        -------
        ndarray of shape (n,)
            Probabilities.
        """
        return ndtr(-self._shown(self._probits(y, "right")))

    def pdf(self, y: ArrayLike) -> np.ndarray:
        """The density at one value a row. At a tied value, its probability.

        Returns
        -------
        ndarray of shape (n,)
            0 at an impossible value.
        """
        return np.exp(self.logpdf(y))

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
        slopes = self._by_rows(Chain.log_slope, np.c_[z]).reshape(z.shape)
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            density = -(z * z + math.log(2 * math.pi)) / 2 - slopes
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

    def var(self) -> np.ndarray:
        """The variance of each row.

        Returns
        -------
        ndarray of shape (n,)
            In the units of y, squared.
        """
        return self._moment(2) ** 2

    def expect(self, f: Callable[[np.ndarray], ArrayLike]) -> np.ndarray:
        """The mean of f(Y), such as a profit. f takes an `(n, k)` array, element by element.

        Returns
        -------
        ndarray of shape (n,)
            In the units of f.
        """
        self._evidence.check_tail()
        return expectation(self._unbiased._chain, self._n_rows, f)

    def tail_mean(self, q: ArrayLike) -> np.ndarray:
        """The mean of the quantiles above level q: the expected shortfall.

        Returns
        -------
        ndarray
            In the shape that `ppf` gives.
        """
        levels = self._levels(q)
        self._evidence.check(levels)
        starts = ndtri(np.atleast_2d(levels))
        means = np.column_stack([self._moment(1, start) for start in starts.T])
        if self._unrounded:
            means = np.maximum(means, self._at_probits(starts))
        return means if levels.ndim else means[:, 0]

    def rvs(self, size: int | None = None, random_state: Any = None) -> np.ndarray:
        """Random draws.

        Returns
        -------
        ndarray
            `(n,)`, or `(n, size)` if a size is given.
        """
        shape = (self._n_rows, 1 if size is None else size)
        draws = self._unbiased._at_probits(as_generator(random_state).standard_normal(shape))
        return draws[:, 0] if size is None else draws

    @property
    def _chain(self) -> Chain:
        return Chain(self._model.maps + self._output.maps)

    @property
    def _unbiased(self) -> "PredictiveDistribution":
        return replace(self, _model=self._unrounded, _unrounded=None) if self._unrounded else self

    def _by_rows(
        self, apply: Callable[[Chain, np.ndarray], np.ndarray], v: np.ndarray
    ) -> np.ndarray:
        """`(n, k)`, from a method of the chain on `(n, k)` or `(1, k)` values."""
        chain, result = self._chain, np.empty((self._n_rows, v.shape[1]))
        for rows in chunks(self._n_rows, 4 * v.shape[1], least=8):
            result[rows] = apply(chain.select(rows), v if len(v) == 1 else v[rows])
        return result

    def _at_probits(self, z: np.ndarray) -> np.ndarray:
        return self._by_rows(Chain.forward, z)

    def _probits(self, y: ArrayLike, side: Side) -> np.ndarray:
        values = np.asarray(y, float)
        if (
            not (values.shape in [(), (self._n_rows,)] or self._fits(values))
            or np.isnan(values).any()
        ):
            raise ValueError(
                f"y must be one number, or one for each of the {self._n_rows} rows, or a 2-D array "
                f"with 1 row or that many, with no NaN; its shape is {values.shape}."
            )
        grid = values if values.ndim == 2 else values.reshape(-1, 1)
        probits = self._by_rows(lambda chain, part: chain.inverse(part, side), grid)
        return probits if values.ndim == 2 else probits[:, 0]

    def _levels(self, q: ArrayLike) -> np.ndarray:
        levels = np.asarray(q)
        if levels.ndim != 2:
            return read_levels(q)
        if not self._fits(levels):
            raise ValueError(
                f"2-D levels need 1 row, or one for each of the {self._n_rows} rows; their shape "
                f"is {levels.shape}."
            )
        return read_levels(levels.ravel()).reshape(levels.shape)

    def _fits(self, values: np.ndarray) -> bool:
        return values.ndim == 2 and len(values) in (1, self._n_rows)

    def _shown(self, probits: np.ndarray) -> np.ndarray:
        self._evidence.check_values(np.c_[probits])
        return probits

    def _moment(self, order: int, above: np.ndarray | float = -np.inf) -> np.ndarray:
        self._evidence.check_tail()
        chain, starts = self._unbiased._chain, np.broadcast_to(above, self._n_rows)
        if np.isneginf(starts).all() and (exact := chain.moments()):
            return exact[order - 1][:, 0].copy()
        width = 300 if order == 1 and chain.is_piecewise_linear else 1000
        return by_chunks(
            lambda rows: moment(chain.select(rows), starts[rows], order), self._n_rows, width
        )


def as_generator(random_state: Any) -> np.random.Generator | np.random.RandomState:
    """A source of draws from a seed, or from either kind of NumPy generator."""
    if isinstance(random_state, np.random.RandomState):
        return random_state
    return np.random.default_rng(random_state)

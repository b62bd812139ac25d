"""Several targets' distributions, and how they go together."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtr

from sqr_oc._persistence import Saved, public
from sqr_oc._support.vectors import interval_levels
from sqr_oc.distributions._distribution import PredictiveDistribution, as_generator


@public("sqr_oc.distributions")
@dataclass(frozen=True, repr=False, eq=False)
class JointDistribution(Saved):
    """The distribution of m targets for each of n rows. Get one from `predict_distribution`.

    It has the methods of `PredictiveDistribution`, whose results gain an axis of targets after the
    rows. `cdf`, `sf`, `pdf` and `logpdf` treat each target on its own, and also take one value a
    target, `(m,)` or `(n, m)`. The targets are joined by a Gaussian copula.

    Examples
    --------
    >>> import numpy as np
    >>> from sqr_oc import SQRRegressor
    >>> x, noise = np.random.default_rng(0).normal(size=(2, 500, 1))
    >>> model = SQRRegressor(max_iter=20, random_state=0).fit(x, np.c_[x + noise, x - noise])
    >>> draws = model.predict_distribution([[0]]).rvs(1000, random_state=0)
    >>> draws.shape, float(np.corrcoef(draws[0])[0, 1].round())
    ((1, 2, 1000), -1.0)
    """

    _targets: tuple[PredictiveDistribution, ...]
    _names: list[str]
    _correlation: np.ndarray
    _reach: np.ndarray  # sorted: how far out held-out rows' furthest target lay, as a probit

    def __len__(self) -> int:
        return len(self._targets[0])

    def __repr__(self) -> str:
        return f"JointDistribution(n_rows={len(self)}, n_targets={len(self._targets)})"

    def __getitem__(self, rows: Any) -> "JointDistribution":
        return replace(self, _targets=tuple(law[rows] for law in self._targets))

    __array__ = PredictiveDistribution.__array__

    def marginal(self, target: int | str) -> PredictiveDistribution:
        """One target alone, by its position or its name in the frame y.

        Returns
        -------
        PredictiveDistribution
            For the same rows.
        """
        if isinstance(target, str) and target not in self._names:
            raise ValueError(f"There is no target {target!r}. Choose from {self._names}.")
        return self._targets[self._names.index(target) if isinstance(target, str) else target]

    def interval(self, confidence: float = 0.95, *, joint: bool = False) -> np.ndarray:
        """Closed central intervals. With `joint`, they hold all of a row's targets at once.

        Returns
        -------
        ndarray of shape (n, m, 2)
            The lower and upper ends.
        """
        tail, count = interval_levels(confidence)[0], len(self._reach)
        if joint:
            # Between one target's own interval and Bonferroni's, the held-out rows decide.
            rank, widest = math.ceil(confidence * (count + 1)), tail / len(self._targets)
            found = ndtr(-self._reach[rank - 1]) if rank <= count else widest
            confidence = 1 - 2 * float(np.clip(found, widest, tail))
        return self._each(lambda law, _: law.interval(confidence))

    def rvs(self, size: int | None = None, random_state: Any = None) -> np.ndarray:
        """Random draws, whose errors are correlated across targets as they were in `fit`.

        Returns
        -------
        ndarray
            `(n, m)`, or `(n, m, size)` if a size is given.
        """
        shape = (len(self), len(self._targets), 1 if size is None else size)
        variances, axes = np.linalg.eigh(self._correlation)
        z = (axes * np.sqrt(variances.clip(min=0))) @ as_generator(random_state).standard_normal(
            shape
        )
        draws = self._each(lambda law, j: law._unbiased._at_probits(z[:, j]))
        return draws[..., 0] if size is None else draws

    def ppf(self, q: ArrayLike) -> np.ndarray:
        """Quantiles.

        Returns
        -------
        ndarray
            `(n, m)` for one level, and else `(n, m, k)`.
        """
        return self._each(lambda law, _: law.ppf(q))

    def median(self) -> np.ndarray:
        """Medians.

        Returns
        -------
        ndarray
            `(n, m)`.
        """
        return self._each(lambda law, _: law.median())

    def mean(self) -> np.ndarray:
        """Means.

        Returns
        -------
        ndarray
            `(n, m)`.
        """
        return self._each(lambda law, _: law.mean())

    def std(self) -> np.ndarray:
        """Standard deviations.

        Returns
        -------
        ndarray
            `(n, m)`.
        """
        return self._each(lambda law, _: law.std())

    def var(self) -> np.ndarray:
        """Variances.

        Returns
        -------
        ndarray
            `(n, m)`.
        """
        return self._each(lambda law, _: law.var())

    def cdf(self, y: ArrayLike) -> np.ndarray:
        """P(Y <= y).

        Returns
        -------
        ndarray
            `(n, m)`, or `(n, m, k)` for a grid.
        """
        return self._at_values("cdf", y)

    def sf(self, y: ArrayLike) -> np.ndarray:
        """P(Y > y).

        Returns
        -------
        ndarray
            `(n, m)`, or `(n, m, k)` for a grid.
        """
        return self._at_values("sf", y)

    def pdf(self, y: ArrayLike) -> np.ndarray:
        """The density.

        Returns
        -------
        ndarray
            `(n, m)`, or `(n, m, k)` for a grid.
        """
        return self._at_values("pdf", y)

    def logpdf(self, y: ArrayLike) -> np.ndarray:
        """The log density.

        Returns
        -------
        ndarray
            `(n, m)`, or `(n, m, k)` for a grid.
        """
        return self._at_values("logpdf", y)

    def expect(self, f: Callable[[np.ndarray], ArrayLike]) -> np.ndarray:
        """The mean of f of each target.

        Returns
        -------
        ndarray
            `(n, m)`.
        """
        return self._each(lambda law, _: law.expect(f))

    def tail_mean(self, q: ArrayLike) -> np.ndarray:
        """The mean of the quantiles above level q.

        Returns
        -------
        ndarray
            `(n, m)` for one level, and else `(n, m, k)`.
        """
        return self._each(lambda law, _: law.tail_mean(q))

    def _each(self, ask: Callable[[PredictiveDistribution, int], np.ndarray]) -> np.ndarray:
        return np.stack([ask(law, j) for j, law in enumerate(self._targets)], axis=1)

    def _at_values(self, method: str, y: ArrayLike) -> np.ndarray:
        values, m = np.asarray(y, float), len(self._targets)
        if values.shape in [(m,), (len(self), m)]:
            return self._each(lambda law, j: getattr(law, method)(values[..., j]))
        return self._each(lambda law, _: getattr(law, method)(values))

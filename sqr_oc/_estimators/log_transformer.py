"""The log-and-standardise transform of a target, and the right ways back."""

from numbers import Real
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtri
from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_array, validate_data

from sqr_oc._estimators.base import Estimator, all_or_nothing
from sqr_oc._persistence import public
from sqr_oc._support.parameters import Rule
from sqr_oc._support.vectors import finite_numbers, read_levels
from sqr_oc.distributions._maps import Exp, exp_or_warn


@public("sqr_oc")
class LogStandardTargetTransformer(OneToOneFeatureMixin, TransformerMixin, Estimator):
    """Maps y to (ln(y + offset) - mean) / std.

    Parameters
    ----------
    offset : float, default=0.0
        Added before the logarithm. Use 1 for a target with zeros.

    Attributes
    ----------
    mean_, std_ : ndarray of shape (n_columns,)
        The mean and standard deviation of the logarithms. A constant column has `std_` 1.

    Examples
    --------
    >>> from sqr_oc import LogStandardTargetTransformer
    >>> transformer = LogStandardTargetTransformer().fit([1, 100])
    >>> transformer.inverse_transform([-1, 0, 1]).round()
    array([  1.,  10., 100.])
    """

    def __init__(self, offset: float = 0.0) -> None:
        self.offset = offset

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.positive_only = True
        return tags

    @all_or_nothing
    def fit(self, X: ArrayLike, y: Any = None) -> Self:
        """Learn the mean and spread of the logarithms of the target, which is passed as `X`.

        Returns
        -------
        self
            The estimator.
        """
        self._offset = float(self.offset)
        logs = self._logs(X, reset=True)
        logs = logs.reshape(len(logs), -1)
        constant = np.ptp(logs, axis=0) == 0
        self.mean_ = np.where(constant, logs[0], logs.mean(axis=0))
        self.std_ = np.where(constant, 1.0, logs.std(axis=0))
        return self

    def transform(self, X: ArrayLike) -> np.ndarray:
        """The standardised logarithms.

        Returns
        -------
        ndarray
            In the shape given.
        """
        return (self._check_fitted()._logs(X, reset=False) - self.mean_) / self.std_

    def inverse_transform(self, X: ArrayLike) -> np.ndarray:
        """Values or quantiles in original units, from shape `(n,)`, `(n, 1)` or `(n, k)`.

        A mean does not come back as a mean. Use `inverse_moments` for that.

        Returns
        -------
        ndarray
            In the shape given.
        """
        mean, _ = self._in_logs(X, 0)
        return exp_or_warn(mean) - self._offset

    def inverse_moments(self, mean: ArrayLike, std: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        """The mean and standard deviation in original units, of a normal in transformed units.

        Returns
        -------
        (mean, std)
            Two arrays in the shape given.
        """
        mean, std = self._in_logs(mean, std)
        log_mean = mean + std**2 / 2
        with np.errstate(divide="ignore"):
            log_std = log_mean + (std**2 + np.log(-np.expm1(-(std**2)))) / 2
        return exp_or_warn(log_mean) - self._offset, exp_or_warn(log_std)

    def inverse_quantiles(
        self, mean: ArrayLike, std: ArrayLike, quantiles: ArrayLike
    ) -> np.ndarray:
        """Quantiles in original units, of a normal in transformed units.

        Returns
        -------
        ndarray
            `(n,)` for one level, and `(n, k)` for a sequence of levels.
        """
        z = ndtri(read_levels(quantiles))
        mean, std = self._in_logs(mean, std)
        if z.ndim:
            mean, std = mean.reshape(-1, 1), std.reshape(-1, 1)
        return exp_or_warn(mean + std * z) - self._offset

    def _rules(self) -> dict[str, Rule]:
        return {"offset": Rule(lambda v: isinstance(v, Real) and np.isfinite(float(v)), "a number")}

    def _inverse_maps(self) -> list[Exp]:
        pairs = zip(self.mean_.tolist(), self.std_.tolist(), strict=True)
        return [Exp(mean, std, self._offset) for mean, std in pairs]

    def _logs(self, X: Any, reset: bool) -> np.ndarray:
        y = check_array(X, ensure_2d=False, dtype=float, ensure_all_finite=False)
        validate_data(self, y[:, None] if y.ndim == 1 else X, reset=reset, skip_check_array=True)
        finite_numbers(y, "y")
        shifted = y + self._offset
        if shifted.min() <= 0:
            raise ValueError(
                f"{'Negative values in data. ' if y.min() < 0 else ''}A log target needs "
                f"y + offset > 0, but {np.count_nonzero(shifted <= 0)} of {y.size} values are at "
                f"or below {0 - self._offset:g}. Model y without a logarithm, or use "
                f"LogStandardTargetTransformer(offset={1 - y.min():g})."
            )
        return np.log(shifted)

    def _in_logs(self, mean: ArrayLike, std: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        """Undo the standardisation."""
        self._check_fitted()
        mean, std = np.asarray(mean, float), np.asarray(std, float)
        if (std.size > 1 and mean.size > 1 and std.shape != mean.shape) or (std < 0).any():
            raise ValueError(
                f"std must be non-negative and have the shape of mean; got shapes {std.shape} and "
                f"{mean.shape}."
            )
        mean, std = np.broadcast_arrays(mean, std)
        return mean * self.std_.squeeze() + self.mean_.squeeze(), std * self.std_.squeeze()

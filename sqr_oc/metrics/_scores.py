"""Scores of predictions against true values. Each is a mean over rows, weighted if asked.

With several targets, it is the mean over those too.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtr, ndtri

from sqr_oc._calibration import censoring
from sqr_oc._support.chunks import by_chunks
from sqr_oc._support.vectors import (
    finite_numbers,
    interval_levels,
    read_censored,
    read_levels,
    read_target,
    read_weights,
    targets_of,
)
from sqr_oc._targets.losses import pinball
from sqr_oc.distributions import JointDistribution, PredictiveDistribution

_CRPS_PROBITS = np.linspace(-5, 5, 401)
_THRESHOLDS = np.r_[0.005, np.arange(1, 50) / 50, 0.995]

Distribution = PredictiveDistribution | JointDistribution


def coverage(
    y: ArrayLike,
    intervals: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    censored: ArrayLike | None = None,
) -> float:
    """The share of y inside its closed interval. `intervals` has shape `(n, 2)`.

    With `censored`, as in `fit`, it is Kaplan and Meier's estimate.

    Returns
    -------
    float
        From 0 to 1.

    Examples
    --------
    >>> from sqr_oc.metrics import coverage
    >>> coverage([1, 5], [[0, 2], [0, 2]])
    0.5
    """
    lower, upper = _ends(intervals)
    y = _targets(y, lower.shape)
    if not (flags := read_censored(censored, y.shape)).any():
        return _mean((lower <= y) & (y <= upper), sample_weight)
    weights = read_weights(sample_weight, len(y))
    ends = np.stack([lower, upper], axis=-1).reshape(len(y), -1, 2).swapaxes(0, 1)
    columns = zip(y.reshape(len(y), -1).T, ends, flags.T, strict=True)
    return 1 - float(np.mean([sum(censoring.misses(*one, weights)) for one in columns]))


def mean_width(intervals: ArrayLike, *, sample_weight: ArrayLike | None = None) -> float:
    """The mean of upper minus lower.

    Returns
    -------
    float
        In the units of y.

    Examples
    --------
    >>> from sqr_oc.metrics import mean_width
    >>> mean_width([[0, 2], [0, 4]])
    3.0
    """
    lower, upper = _ends(intervals)
    return _mean(upper - lower, sample_weight)


def interval_score(
    y: ArrayLike,
    intervals: ArrayLike,
    confidence_level: float = 0.95,
    *,
    sample_weight: ArrayLike | None = None,
) -> float:
    """Winkler's score: the width plus 2 / (1 - confidence_level) times a miss.

    Returns
    -------
    float
        Lower is better.

    Examples
    --------
    >>> from sqr_oc.metrics import interval_score
    >>> interval_score([3], [[0, 2]], confidence_level=0.5)
    6.0
    """
    lower, upper = _ends(intervals)
    y = _targets(y, lower.shape)
    miss = np.maximum(lower - y, 0) + np.maximum(y - upper, 0)
    return _mean(upper - lower + miss / interval_levels(confidence_level)[0], sample_weight)


def pinball_loss(
    y: ArrayLike,
    predicted: ArrayLike,
    quantiles: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
) -> float:
    """The mean pinball loss of `predicted = model.predict(X, quantiles)`.

    Returns
    -------
    float
        Lower is better.

    Examples
    --------
    >>> from sqr_oc.metrics import pinball_loss
    >>> pinball_loss([3], [1], quantiles=0.25)
    0.5
    """
    levels, y, predicted = read_levels(quantiles), _targets(y), np.asarray(predicted, float)
    if predicted.shape != (*y.shape, *levels.shape) or np.isnan(predicted).any():
        raise ValueError(
            f"predicted needs shape {(*y.shape, *levels.shape)}, and no NaN; got {predicted.shape}."
        )
    return _mean(_pinball(y, predicted.reshape(*y.shape, -1), levels), sample_weight)


def crps(
    y: ArrayLike, distribution: Distribution, *, sample_weight: ArrayLike | None = None
) -> float:
    """The continuous ranked probability score, in the units of y.

    It is twice the pinball loss, integrated over all levels.

    Returns
    -------
    float
        Lower is better.

    Examples
    --------
    >>> import numpy as np
    >>> from sqr_oc import SQRRegressor
    >>> from sqr_oc.metrics import crps
    >>> rng = np.random.default_rng(0)
    >>> X = rng.uniform(0, 10, (500, 1))
    >>> y = 20 + X[:, 0] + rng.normal(size=500)
    >>> model = SQRRegressor(n_members=1, max_iter=30, random_state=0).fit(X, y)
    >>> round(crps(y, model.predict_distribution(X)), 1)
    0.5
    """
    if isinstance(distribution, JointDistribution):
        return float(np.mean(_each(crps, y, distribution, sample_weight=sample_weight)))
    y, chain = _paired(y, distribution), distribution._chain
    z = _CRPS_PROBITS
    mass = np.exp(-z * z / 2) / np.exp(-z * z / 2).sum()

    def by_row(rows: slice) -> np.ndarray:
        return 2 * _pinball(y[rows], chain.select(rows).forward(z[None]), ndtr(z)) @ mass

    return _mean(by_chunks(by_row, len(y), len(z)), sample_weight)


def calibration_curve(
    y: ArrayLike,
    distribution: Distribution,
    quantiles: ArrayLike | None = None,
    *,
    sample_weight: ArrayLike | None = None,
    censored: ArrayLike | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """The levels (by default 0.05, 0.10, ..., 0.95) and the share of y under each quantile.

    Rows that tie with the quantile count as under it only as far as the level needs. With
    `censored`, as in `fit`, the shares are Kaplan and Meier's, of the levels at which y lies.

    Returns
    -------
    (levels, observed)
        Two arrays of shape `(k,)`. With several targets, `observed` is `(m, k)`.

    Examples
    --------
    >>> import numpy as np
    >>> from sqr_oc import SQRRegressor
    >>> from sqr_oc.metrics import calibration_curve
    >>> rng = np.random.default_rng(0)
    >>> X = rng.uniform(0, 10, (500, 1))
    >>> y = 20 + X[:, 0] + rng.normal(size=500)
    >>> model = SQRRegressor(max_iter=30, random_state=0).fit(X, y)
    >>> calibration_curve(y, model.predict_distribution(X), [0.1, 0.9])[1].round(1)
    array([0.1, 0.9])
    """
    if isinstance(distribution, JointDistribution):
        curves = _each(
            calibration_curve,
            y,
            distribution,
            quantiles,
            sample_weight=sample_weight,
            censored=censored,
        )
        return curves[0][0], np.array([observed for _, observed in curves])
    y = _paired(y, distribution)[:, None]
    levels = np.arange(1, 20) / 20 if quantiles is None else np.atleast_1d(read_levels(quantiles))
    predicted, weights = (
        distribution._at_probits(ndtri(levels)[None]),
        read_weights(sample_weight, len(y)),
    )
    under, at_most = (np.average(side, 0, weights) for side in (y < predicted, y <= predicted))
    if (flags := read_censored(censored, (len(y),))[:, 0]).any():
        left, right = (distribution._probits(y[:, 0], side) for side in ("left", "right"))
        under, at_most = (
            1 - censoring.survival(np.where(flags, right, own), ~flags, weights, ndtri(levels))
            for own in (right, left)
        )
    return levels, levels.clip(under, at_most)


def calibration_error(
    y: ArrayLike,
    distribution: Distribution,
    quantiles: ArrayLike | None = None,
    *,
    sample_weight: ArrayLike | None = None,
    censored: ArrayLike | None = None,
) -> float:
    """The mean distance of `calibration_curve` from the diagonal.

    Returns
    -------
    float
        Lower is better.

    Examples
    --------
    >>> import numpy as np
    >>> from sqr_oc import SQRRegressor
    >>> from sqr_oc.metrics import calibration_error
    >>> rng = np.random.default_rng(0)
    >>> X = rng.uniform(0, 10, (500, 1))
    >>> y = 20 + X[:, 0] + rng.normal(size=500)
    >>> model = SQRRegressor(max_iter=30, random_state=0).fit(X, y)
    >>> calibration_error(y, model.predict_distribution(X)) < 0.05
    True
    """
    levels, observed = calibration_curve(
        y, distribution, quantiles, sample_weight=sample_weight, censored=censored
    )
    return float(np.abs(observed - levels).mean())


def integrated_brier_score(
    y: ArrayLike,
    distribution: Distribution,
    *,
    censored: ArrayLike | None = None,
    times: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
) -> float:
    """The mean over `times` of the Brier score of `y <= time`, weighted for censoring.

    The weights take censoring to be independent of X and y (Graf et al., 1999). By default, the
    times are spread evenly over the middle 90% of y, as far as a tenth of the rows are followed.

    Returns
    -------
    float
        Lower is better. Knowing nothing gives at most about 0.25.

    Examples
    --------
    >>> import numpy as np
    >>> from sqr_oc import SQRRegressor
    >>> from sqr_oc.metrics import integrated_brier_score
    >>> rng = np.random.default_rng(0)
    >>> X = rng.uniform(0, 10, (500, 1))
    >>> life, end = 20 + X[:, 0] + rng.normal(size=500), rng.uniform(20, 40, 500)
    >>> y, censored = np.minimum(life, end), end < life
    >>> model = SQRRegressor(max_iter=30, random_state=0).fit(X, y, censored=censored)
    >>> integrated_brier_score(y, model.predict_distribution(X), censored=censored) < 0.08
    True
    """
    if isinstance(distribution, JointDistribution):
        options = {"censored": censored, "times": times, "sample_weight": sample_weight}
        return float(np.mean(_each(integrated_brier_score, y, distribution, **options)))
    y = _paired(y, distribution)
    given = read_censored(censored, y.shape)[:, 0], read_weights(sample_weight, len(y))
    if times is None:
        times = censoring.usual_times(y, *given)
    elif not np.size(times):
        raise ValueError("times is empty. Give at least one, or leave it out.")
    return censoring.brier_scores(
        y, distribution, *given, finite_numbers(np.ravel(times), "times")
    )[0]


def marginal_calibration_error(
    y: ArrayLike,
    distribution: Distribution,
    *,
    sample_weight: ArrayLike | None = None,
    censored: ArrayLike | None = None,
) -> float:
    """How far the predicted frequency of `y <= t`, over all rows, is from the observed one.

    It is the largest |predicted - observed| / sqrt(observed (1 - observed)) over thresholds t at
    and between the values of y (after Gneiting, Balabdaoui and Raftery, 2007). It sees a wrong
    share of zeros, a rare event at twice its rate, and mass in a gap, all of which leave
    `calibration_error` near 0. For n rows, chance alone gives up to about 3 / sqrt(n). With
    `censored`, the observed frequency is Kaplan and Meier's, as far as half the rows are followed.

    Returns
    -------
    float
        Lower is better.

    Examples
    --------
    >>> import numpy as np
    >>> from sqr_oc import SQRRegressor
    >>> from sqr_oc.metrics import marginal_calibration_error
    >>> rng = np.random.default_rng(0)
    >>> X = rng.uniform(0, 10, (500, 1))
    >>> y = 20 + X[:, 0] + rng.normal(size=500)
    >>> model = SQRRegressor(n_members=1, max_iter=30, random_state=0).fit(X, y)
    >>> law = model.predict_distribution(X)
    >>> marginal_calibration_error(y, law) < 0.15 < marginal_calibration_error(y + 1, law)
    True
    """
    if isinstance(distribution, JointDistribution):
        errors = _each(
            marginal_calibration_error,
            y,
            distribution,
            sample_weight=sample_weight,
            censored=censored,
        )
        return float(np.mean(errors))
    y = _paired(y, distribution)
    weights, flags = read_weights(sample_weight, len(y)), read_censored(censored, y.shape)[:, 0]
    values = np.unique(np.quantile(y, _THRESHOLDS, method="inverted_cdf"))
    # A gap or a tie shows at its two edges: at a value, and just short of the next.
    ordered = np.unique(y)
    following = ordered[ordered.searchsorted(values, "right").clip(max=len(ordered) - 1)]
    gaps = np.argsort(np.diff(ordered))[-3:]
    sides = [
        ("right", np.r_[values, ordered[gaps]]),
        ("left", np.r_[values, following, ordered[gaps + 1]]),
    ]
    worst = 0.0
    for side, points in sides:
        points = points[censoring.followed(y, flags, weights, points) >= 0.5]
        ends = points if side == "right" else np.nextafter(points, -np.inf)
        observed = 1 - censoring.survival(y, ~flags, weights, ends)
        probits = distribution._probits(points[None], "right" if side == "right" else "left")
        error = np.abs(np.average(ndtr(probits), 0, weights) - observed)
        share = observed.clip(_THRESHOLDS[0], _THRESHOLDS[-1]).clip(
            5 / (len(y) + 10), 1 - 5 / (len(y) + 10)
        )
        worst = max(worst, float((error / np.sqrt(share * (1 - share))).max(initial=0)))
    return worst


def _each(
    score: Callable[..., Any], y: ArrayLike, joint: JointDistribution, *args: Any, **options: Any
) -> list[Any]:
    columns = _targets(y, (len(joint), len(joint._targets))).T
    flags = options.pop("censored", None)
    flags = None if flags is None else read_censored(flags, columns.T.shape).T
    return [
        score(*pair, *args, **options, **({} if flags is None else {"censored": flags[j]}))
        for j, pair in enumerate(zip(columns, joint._targets, strict=True))
    ]


def _targets(y: ArrayLike, shape: tuple[int, ...] | None = None) -> np.ndarray:
    n_rows, n_targets = (*shape, 1)[:2] if shape else (None, None)
    return finite_numbers(targets_of(y, n_rows, n_targets=n_targets), "y")


def _pinball(y: np.ndarray, predicted: np.ndarray, levels: np.ndarray) -> np.ndarray:
    return pinball(y[..., None] - predicted, levels)


def _paired(y: ArrayLike, distribution: Any) -> np.ndarray:
    if not isinstance(distribution, PredictiveDistribution):
        raise TypeError(
            f"Expected the result of predict_distribution; got {type(distribution).__name__}. "
            "For an array of quantiles, use pinball_loss."
        )
    return read_target(y, len(distribution))


def _ends(intervals: ArrayLike) -> np.ndarray:
    intervals = np.asarray(intervals, float)
    if intervals.ndim not in (2, 3) or intervals.shape[-1] != 2 or len(intervals) == 0:
        raise ValueError(f"intervals must have shape (n, 2) or (n, m, 2); got {intervals.shape}.")
    if not (intervals[..., 0] <= intervals[..., 1]).all():
        raise ValueError("Some intervals have NaN, or lower above upper. Pass (lower, upper) rows.")
    return np.moveaxis(intervals, -1, 0)


def _mean(values: np.ndarray, sample_weight: ArrayLike | None) -> float:
    weights = read_weights(sample_weight, len(values))
    by_row = values[weights > 0].reshape(np.count_nonzero(weights), -1).mean(axis=1)
    return float(np.average(by_row, weights=weights[weights > 0]))

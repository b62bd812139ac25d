"""How a treatment shifts each quantile of the outcome."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import stdtrit
from sklearn.base import clone
from sklearn.utils.parallel import Parallel, delayed

from sqr_oc._data.frames import as_table, drop_unweighted
from sqr_oc._estimators.sqr_regressor import SQRRegressor
from sqr_oc._support import parameters as rules
from sqr_oc._support.vectors import interval_levels, read_levels, read_target
from sqr_oc._wrappers.functions import predict_distribution
from sqr_oc._wrappers.routing import fit_copy

_MIN_ROWS = 10


class TreatmentEffect(NamedTuple):
    """The result of `quantile_treatment_effect`, for n rows and k levels.

    Examples
    --------
    >>> from sqr_oc.causal import TreatmentEffect
    >>> TreatmentEffect._fields
    ('effects', 'average', 'interval', 'quantiles')
    """

    effects: np.ndarray  # (n, k)
    average: np.ndarray  # (k,)
    interval: np.ndarray  # (k, 2)
    quantiles: np.ndarray  # (k,)


def quantile_treatment_effect(
    X: Any,
    y: ArrayLike,
    treated: ArrayLike,
    quantiles: ArrayLike = (0.1, 0.25, 0.5, 0.75, 0.9),
    *,
    estimator: Any = None,
    confidence_level: float = 0.95,
    n_bootstrap: int = 20,
    n_jobs: int | None = None,
    random_state: Any = None,
) -> TreatmentEffect:
    """The treated model's quantiles minus the control model's, at each row of X.

    This is causal if X holds every common cause of the treatment and the outcome, both groups
    occur throughout X, and one row's treatment does not affect another row. `average` is the mean
    of the conditional effects. It is not the marginal effect: a quantile of a mixture is not the
    average of its parts' quantiles.

    Parameters
    ----------
    X, y, treated
        The covariates, the outcome, and a boolean or 0/1 flag for each row.
    quantiles : float or sequence of float
        The levels.
    estimator : estimator, optional
        The regressor to clone for each group, alone or in a Pipeline; `SQRRegressor()` by default.
    confidence_level : float, default=0.95
        The level of `interval`, which is `average` plus and minus Student's t times the
        bootstrap's standard deviation. It reflects noise, not the models' bias.
    n_bootstrap : int, default=20
        How many times to resample each group and refit both models.
    n_jobs : int, optional
        How many refits to run at once.
    random_state : int or NumPy generator, optional
        The seed of the resampling and of every model.

    Returns
    -------
    TreatmentEffect
        `effects` `(n, k)`, their `average` `(k,)`, its `interval` `(k, 2)`, and the `quantiles`.

    Examples
    --------
    >>> import numpy as np
    >>> from sqr_oc import SQRRegressor
    >>> from sqr_oc.causal import quantile_treatment_effect
    >>> rng = np.random.default_rng(0)
    >>> X = rng.uniform(0, 10, (500, 1))
    >>> y = 20 + X[:, 0] + rng.normal(size=500)
    >>> treated = rng.random(500) < 0.5
    >>> settings = {"estimator": SQRRegressor(max_iter=20), "n_bootstrap": 2, "random_state": 0}
    >>> quantile_treatment_effect(X, y + 3 * treated, treated, 0.5, **settings).average.round()
    array([3.])
    """
    X = as_table(X)
    y, flags = read_target(y, len(X)), read_target(treated, len(X), "treated")
    levels, ends = np.atleast_1d(read_levels(quantiles)), interval_levels(confidence_level)
    rules.Rule(lambda n: rules.COUNT.accepts(n) and n >= 2, "at least 2").check(
        "n_bootstrap", n_bootstrap
    )
    if not np.isin(flags, (0, 1)).all():
        raise ValueError(f"treated must be boolean, or 0 and 1; it holds {np.unique(flags)[:5]}.")
    if min(flags.sum(), (1 - flags).sum()) < _MIN_ROWS:
        raise ValueError(
            f"Each group needs at least {_MIN_ROWS} rows; {flags.sum():g} of {len(y)} are treated."
        )

    template = SQRRegressor() if estimator is None else estimator
    seeds = np.random.default_rng(rules.draw_seed(random_state)).integers(
        2**31, size=n_bootstrap + 1
    )
    effects, *averages = Parallel(n_jobs)(
        delayed(_effects)(template, X, y, flags, levels, int(seed), resample=i > 0)
        for i, seed in enumerate(seeds)
    )
    average, error = effects.mean(axis=0), np.std(averages, axis=0, ddof=1)
    interval = average[:, None] + error[:, None] * stdtrit(n_bootstrap - 1, ends)
    return TreatmentEffect(effects, average, interval, levels)


def _effects(
    template: Any,
    X: Any,
    y: np.ndarray,
    flags: np.ndarray,
    levels: np.ndarray,
    seed: int,
    resample: bool,
) -> np.ndarray:
    """Every row's effects, or with `resample`, their average in one bootstrap sample."""
    rng, total = np.random.default_rng(seed), np.zeros(len(y))
    predictions = []
    for group in (0, 1):
        rows = np.flatnonzero(flags == group)
        # Counts as weights keep a row's copies out of the hold-out of a member that trains on it.
        counts = np.bincount(rng.choice(rows, len(rows)) if resample else rows, minlength=len(y))
        model = clone(template)
        seeded = [name for name in model.get_params() if name.endswith("random_state")]
        model.set_params(**dict.fromkeys(seeded, int(rng.integers(2**31))))
        X_group, y_group, weights = drop_unweighted(X, y, counts)
        model = fit_copy(model, X_group, y_group, sample_weight=weights if resample else None)
        predictions.append(predict_distribution(model, X).ppf(levels))
        total += counts
    effects = predictions[1] - predictions[0]
    return np.average(effects, axis=0, weights=total) if resample else effects

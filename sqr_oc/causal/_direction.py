"""Which of two variables causes the other."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtri
from scipy.stats import rankdata

from sqr_oc._estimators.sqr_regressor import SQRRegressor
from sqr_oc._support.parameters import draw_seed
from sqr_oc._support.vectors import read_target
from sqr_oc.metrics import pinball_loss

_LEVELS = np.arange(1, 20) / 20
_MIN_ROWS, _MAX_ROWS = 20, 3000
_STRETCHES = 8
# Fitted to the pairs of `benchmarks.causal_direction --tuning`.
_TYPICAL, _DEPENDENCE = 0.45, 9.0
_TINY = 1e-12


class CausalDirection(NamedTuple):
    """The result of `causal_direction`.

    Examples
    --------
    >>> from sqr_oc.causal import CausalDirection
    >>> score, direction = CausalDirection(0.4, "x->y")
    """

    score: float  # positive when x causes y
    direction: str  # "x->y", "y->x" or "undecided"


def causal_direction(x: ArrayLike, y: ArrayLike, random_state: Any = None) -> CausalDirection:
    """Guess whether x causes y or y causes x, from paired observations of the two.

    This is experimental. Its weights were fitted to generated pairs and to real ones with
    model-labelled directions, and on other real pairs it is wrong about one time in three.

    Each variable's quantiles are learned from the other, and pinball losses are integrated over
    the levels. The true direction tends to leave less loss, and noise of one shape whatever the
    cause. `score` is the difference between the two directions' misfits, so swapping the arguments
    changes its sign. It is not a probability.

    This assumes that one variable does cause the other, with no common cause, feedback or
    selection, and that the cause sets only the centre and the size of the noise. A straight line
    with normal noise cannot be told from its reverse, and gives a score near zero.

    Parameters
    ----------
    x, y : array-like of shape (n,)
        At least 20 pairs. At most 3,000 are used.
    random_state : int or NumPy generator, optional
        The seed of that sample and of the networks.

    Returns
    -------
    CausalDirection
        `score`, and `direction`: "x->y", "y->x" or "undecided".

    Examples
    --------
    >>> import numpy as np
    >>> from sqr_oc.causal import causal_direction
    >>> x, noise = np.random.default_rng(0).normal(size=(2, 500))
    >>> causal_direction(x, x**2 + 0.3 * noise, random_state=0).direction
    'x->y'
    """
    x = read_target(x, name="x")
    y, seed = read_target(y, len(x)), draw_seed(random_state)
    # Shuffled, or the fits would look for time in the order of the pairs, and warn of it.
    rows = np.random.default_rng(seed).permutation(len(x))[:_MAX_ROWS]
    x, y = x[rows], y[rows]
    if len(x) < _MIN_ROWS or np.ptp(x) == 0 or np.ptp(y) == 0:
        raise ValueError(f"x and y need at least {_MIN_ROWS} pairs, and neither may be constant.")
    x, y = ((v - np.median(v)) / np.ptp(v) for v in (x, y))
    score = _misfit(y, x, seed) - _misfit(x, y, seed)
    return CausalDirection(score, "x->y" if score > 0 else "y->x" if score < 0 else "undecided")


def _misfit(cause: np.ndarray, effect: np.ndarray, seed: int) -> float:
    """The evidence against this direction, as a weighted sum of three log ratios of losses."""
    scores = _normal_scores(effect)
    predicted = _fitted_quantiles(_normal_scores(cause), scores, seed)
    unexplained = math.log(pinball_loss(scores, predicted, _LEVELS) / _unaided_loss(scores) + _TINY)

    quantiles = np.interp(predicted, np.sort(scores), np.sort(effect))
    # Each row's expected loss under its own quantiles, in the effect's units. Its geometric mean
    # does not charge a mechanism for noise whose size it predicts.
    spread = (quantiles - quantiles[:, :1]) @ (_LEVELS - 0.5) / len(_LEVELS)
    spread += 0.02 * spread.mean() + _TINY
    typical = float(np.log(spread / _unaided_loss(effect)).mean())

    noise = (effect - quantiles.mean(axis=1)) / spread
    return unexplained + _TYPICAL * typical + _DEPENDENCE * _dependence(cause, noise)


def _fitted_quantiles(x: np.ndarray, y: np.ndarray, seed: int) -> np.ndarray:
    model = SQRRegressor(
        (32, 32),
        effort="fast",
        dependence="none",
        batch_size=math.ceil(len(x) / 4),
        max_iter=30,
        validation_fraction=0,
        n_members=1,
        calibrate=False,
        random_state=seed,
    )
    return model.fit(x[:, None], y).predict(x[:, None], _LEVELS)


def _dependence(cause: np.ndarray, noise: np.ndarray) -> float:
    """How far the loss on the noise falls when each stretch of the cause has its own quantiles."""
    scores = _normal_scores(noise)
    stretch = (_STRETCHES * rankdata(cause) / (len(cause) + 1)).astype(int)
    parts = [scores[stretch == i] for i in np.unique(stretch)]
    apart = np.average([_unaided_loss(part) for part in parts], weights=list(map(len, parts)))
    return math.log(_unaided_loss(scores) / apart)


def _unaided_loss(values: np.ndarray) -> float:
    quantiles = np.tile(np.quantile(values, _LEVELS), (len(values), 1))
    return pinball_loss(values, quantiles, _LEVELS) + _TINY


def _normal_scores(values: np.ndarray) -> np.ndarray:
    return ndtri(rankdata(values) / (len(values) + 1))

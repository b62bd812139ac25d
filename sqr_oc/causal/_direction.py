"""Which of two variables causes the other."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtri
from scipy.stats import rankdata

from sqr_oc._estimators.sqr_regressor import SQRRegressor
from sqr_oc._inputs.chunks import sample_rows
from sqr_oc._inputs.parameters import draw_seed
from sqr_oc._inputs.vectors import read_target
from sqr_oc.metrics import pinball_loss

_LEVELS = np.arange(1, 20) / 20
_MIN_ROWS, _MAX_ROWS = 20, 3000


class CausalDirection(NamedTuple):
    """The result of `causal_direction`."""

    score: float  # positive when x causes y
    direction: str  # "x->y", "y->x" or "undecided"


def causal_direction(x: ArrayLike, y: ArrayLike, random_state: Any = None) -> CausalDirection:
    """Guess whether x causes y or y causes x, from paired observations of the two.

    Each variable's quantiles are learned from the other, and the pinball loss is integrated over
    the levels, relative to the loss without the other. The effect is taken to be the variable that
    is described better. `score` is the log ratio of the two losses, so swapping the arguments
    changes its sign. It is not a probability.

    This assumes that one variable does cause the other, with no common cause, feedback or
    selection, and that the cause has the more regular distribution. A straight line with normal
    noise cannot be told from its reverse, and gives a score near zero.

    Parameters
    ----------
    x, y : array-like of shape (n,)
        At least 20 pairs. At most 3,000 are used.
    random_state : int or NumPy generator, optional
        The seed of that sample and of the networks.
    """
    x = read_target(x, name="x")
    y, seed = read_target(y, len(x)), draw_seed(random_state)
    rows = sample_rows(len(x), _MAX_ROWS, np.random.default_rng(seed))
    x, y = x[rows], y[rows]
    if len(x) < _MIN_ROWS or np.ptp(x) == 0 or np.ptp(y) == 0:
        raise ValueError(f"x and y need at least {_MIN_ROWS} pairs, and neither may be constant.")
    score = _log_loss(y, x, seed) - _log_loss(x, y, seed)
    return CausalDirection(score, "x->y" if score > 0 else "y->x" if score < 0 else "undecided")


def _log_loss(cause: np.ndarray, effect: np.ndarray, seed: int) -> float:
    """The network works on normal scores, where no value is extreme. Quantiles map back exactly."""
    inputs, targets = (ndtri(rankdata(v) / (len(v) + 1)) for v in (cause, effect))
    model = SQRRegressor(
        (32, 32),
        batch_size=math.ceil(len(cause) / 4),
        max_iter=40,
        validation_fraction=0,
        n_members=1,
        calibrate=False,
        random_state=seed,
    )
    predicted = model.fit(inputs[:, None], targets).predict(inputs[:, None], _LEVELS)
    predicted = np.interp(predicted, np.sort(targets), np.sort(effect))
    unaided = pinball_loss(effect, np.tile(np.quantile(effect, _LEVELS), (len(effect), 1)), _LEVELS)
    observed = pinball_loss(effect, predicted, _LEVELS)
    # Each row's expected loss under its own quantiles. Its geometric mean does not charge a
    # mechanism for noise whose size it predicts.
    expected = (predicted - predicted[:, :1]) @ (_LEVELS - 0.5) / len(_LEVELS)
    typical = np.log(expected + 0.02 * expected.mean() + 1e-12 * unaided).mean()
    return float(math.log(observed + 1e-12 * unaided) + typical) / 2 - math.log(unaided)

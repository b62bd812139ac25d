"""Which of two variables causes the other."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from sqr_oc._estimators.sqr_regressor import SQRRegressor

_LEVELS = np.arange(1, 20) / 20
_MIN_ROWS, _MAX_ROWS = 20, 3000


class CausalDirection(NamedTuple):
    """The result of `causal_direction`."""

    score: float  # positive when x causes y
    direction: str  # "x->y", "y->x" or "undecided"


def causal_direction(x: ArrayLike, y: ArrayLike, random_state: Any = None) -> CausalDirection:
    raise NotImplementedError


def _fit(cause: np.ndarray, effect: np.ndarray, seed: int) -> np.ndarray:
    model = SQRRegressor(
        (32, 32),
        n_members=1,
        batch_size=-(-len(cause) // 4),
        max_iter=40,
        validation_fraction=0,
        calibrate=False,
        random_state=seed,
    )
    return model.fit(cause[:, None], effect).predict(cause[:, None], _LEVELS)

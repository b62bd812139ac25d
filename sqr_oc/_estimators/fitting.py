"""The one fit behind the regressors and the classifier."""

from typing import Any, NamedTuple

import numpy as np

from sqr_oc._calibration.calibration import Calibration
from sqr_oc._calibration.out_of_fold import held_out_probits
from sqr_oc._data.columns import Columns
from sqr_oc._data.encoder import Encoder
from sqr_oc._data.frames import as_table, drop_unweighted
from sqr_oc._data.measure import measure
from sqr_oc._data.rows import Rows
from sqr_oc._data.splits import given_splits, random_splits
from sqr_oc._estimators import networks
from sqr_oc._estimators.fitted import Fitted
from sqr_oc._familiarity.familiarity import Familiarity
from sqr_oc._support import parameters as rules
from sqr_oc._support.vectors import one_target
from sqr_oc._torch.settings import count_members


def fit(
    estimator: Any,
    X: Any,
    y: Any,
    sample_weight: Any,
    X_val: Any = None,
    y_val: Any = None,
    *,
    piece: bool = False,
) -> None:
    """Fit `estimator` anew, or from its present model. A `piece` adds to the rows seen."""
    start = _start(estimator, piece)
    earlier = start if piece else None
    seed = start.seed if start else rules.draw_seed(estimator.random_state)
    columns, cells, y, weights, n = _read(estimator, start, X, y, sample_weight, X_val, y_val)
    n_seen = n + (earlier.n_seen if earlier else 0)
    rng = np.random.default_rng([seed, n_seen])

    # Splits: which rows may judge what.
    n_members = start.n_members if start else count_members(estimator.n_members, n)
    if len(cells) > n:
        splits = given_splits(n, len(cells) - n, seed)
    else:
        splits = random_splits(n, n_members, estimator.validation_fraction, seed)

    # Encoding. The scales stay fixed when training resumes.
    if start:
        start.target.check_can_hold(y[:n])
    else:
        columns = measure(columns, cells[:n], np.random.default_rng(seed))
    target = start.target if start else estimator._code_target(y[:n])
    targets, widths = target.encode(y)
    encoder = earlier.encoder if earlier else Encoder.of(columns)
    encoder, means = encoder.tallied(cells, targets, weights, splits)
    rows = Rows(encoder, cells, targets, widths, weights, means)

    # The model, its calibration, and the certificates.
    learned = estimator._learner(n_members, n_seen).fit(rows, splits, rng, start and start.model)
    calibration = Calibration()
    if estimator.calibrate:
        calibration = earlier.calibration if earlier else calibration
        calibration = calibration.with_held_out(
            held_out_probits(learned, rows, splits, rng), n_seen
        )
    if earlier:
        familiarity = earlier.familiarity.extended(cells, rng)
    else:
        familiarity = Familiarity.fit(cells[:n], columns, rng)

    estimator._fitted = Fitted(
        encoder, target, learned.model, calibration, familiarity, seed, n_seen, n_members,
        networks.architecture(estimator),
    )  # fmt: skip
    networks.publish(estimator, learned.history)


class _Table(NamedTuple):
    columns: Columns
    cells: np.ndarray
    y: np.ndarray
    weights: np.ndarray
    n_training: int  # any rows after these are the user's validation rows


def _start(estimator: Any, piece: bool) -> Any:
    """The fit that training resumes from, if any."""
    if not ((piece or estimator.warm_start) and estimator.__sklearn_is_fitted__()):
        return None
    for name, value in networks.architecture(estimator).items():
        if value != estimator._fitted.architecture[name]:
            raise ValueError(
                f"{name} changed since the last fit, so training cannot resume. "
                "Set it back, or call fit with warm_start=False."
            )
    return estimator._fitted


def _read(
    estimator: Any, start: Fitted | None, X: Any, y: Any, weights: Any, X_val: Any, y_val: Any
) -> _Table:
    X = as_table(X)
    X, y, weights = drop_unweighted(X, one_target(y, len(X)), weights)
    y, n = estimator._read_target(y, "y"), len(y)
    if n < 2 and not start:
        raise ValueError("Fitting needs at least 2 rows of positive weight; got 1 sample.")
    columns = start.encoder.columns if start else estimator._learn_columns(X)
    cells = estimator._read_cells(X, columns)
    if (X_val is None) != (y_val is None):
        raise ValueError("X_val and y_val go together. Pass both, or neither.")
    if X_val is not None:
        given = estimator._read_cells(X_val, columns)
        y_val = estimator._read_target(one_target(y_val, len(given), "y_val"), "y_val")
        cells, y, weights = np.r_[cells, given], np.r_[y, y_val], np.r_[weights, [1] * len(given)]
    elif estimator.calibrate and estimator.validation_fraction == 0:
        raise ValueError(
            "validation_fraction=0 leaves no rows to calibrate on. Raise it, pass X_val "
            "and y_val, or set calibrate=False."
        )
    return _Table(columns, cells, y, weights, n)

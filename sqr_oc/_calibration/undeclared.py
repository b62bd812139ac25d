"""Notice rows that depend on one another when the user has not said so."""

import warnings
from collections.abc import Iterator

import numpy as np
from scipy.stats import rankdata
from sklearn.ensemble import ExtraTreesRegressor

from sqr_oc._calibration.conformal import break_ties
from sqr_oc._data.rows import Rows
from sqr_oc._models.protocol import Model
from sqr_oc._support.chunks import by_chunks, sample_rows
from sqr_oc.distributions._maps import PiecewiseLinear
from sqr_oc.exceptions import DependentRowsWarning

_FEWEST_ROWS, _MOST_ROWS, _SEARCHED_ROWS = 100, 3000, 20_000
_FEWEST_VALUES, _MOST_COLUMNS = 20, 100
_MOST_CANDIDATES = 3
# Neighbours' errors must correlate by this much, and by this many standard errors.
_CORRELATION, _SURE = 0.25, 5.0
# Below this share of the target's variance, errors are the model's own slight misfit, which
# neighbours in any sorted table share.
_SLIGHT = 0.02
# How much larger the error must be on rows whose group is unknown.
_GAIN, _LEAN = 1.2, 1.15


def warn_if_dependent(model: Model, rows: Rows, own: np.ndarray, rng: np.random.Generator) -> None:
    """Warn if the rows look grouped or serial. `own` flags one of each set of copies."""
    index, columns = np.flatnonzero(own), rows.encoder.columns
    if len(index) < _FEWEST_ROWS:
        return
    targets = rows.aimed().middle[:, 0]
    sample = index[sample_rows(len(index), min(_SEARCHED_ROWS, 2 * 10**6 // len(columns)), rng)]
    cells = np.nan_to_num(rows.cells[sample].astype(float), nan=-1e30).clip(-1e30, 1e30)
    counted = [np.unique(column, return_counts=True) for column in cells.T]

    for j in _fingerprints(cells, counted):
        if _knowing_the_group_helps(cells, targets[sample], j, rng) or _leans_on(
            model, rows, sample[:: len(sample) // _MOST_ROWS + 1], j
        ):
            return _warn(
                f"The rows look grouped: those with the same value in column {columns.mention(j)} "
                "have much the same error. If new rows will come from new groups, such as new "
                "patients or shops, pass each row's group to fit as groups=."
            )
    clocks = [
        j for j in range(len(columns)) if j not in columns.categorical and _even(counted[j][0])
    ]
    for j in sorted(clocks, key=lambda j: -len(counted[j][0]))[:_MOST_CANDIDATES]:
        order = index[np.lexsort([rng.random(len(index)), rows.cells[index, j]])]
        if _errors_follow_on(model, rows, order, 0, rng):
            return _warn(
                f"The rows look serial: neighbours in column {columns.mention(j)} err together. "
                f"If new rows will come later, set time_column={columns.mention(j)}. If they will "
                "come from new groups, pass groups= to fit."
            )
    if _errors_follow_on(model, rows, index, _SLIGHT, rng):
        _warn(
            "The rows look serial or grouped: each errs much as the one before it. If new rows "
            "will come later, add their time to X and set time_column=. If they will come from "
            "new groups, pass groups= to fit."
        )


def _warn(message: str) -> None:
    warnings.warn(
        f"{message} Until then, intervals hold only for rows mixed in among these, and can be far "
        "too narrow for others. If new rows are like that, filter this warning.",
        DependentRowsWarning,
        stacklevel=6,
    )


def _even(distinct: np.ndarray) -> bool:
    """Whether there are many values, mostly at one step from the last, as days are."""
    gaps = np.diff(distinct)
    return len(gaps) >= 50 and np.mean(np.isclose(gaps, np.median(gaps), rtol=0.01, atol=0)) > 0.7


def _fingerprints(cells: np.ndarray, counted: list[tuple[np.ndarray, np.ndarray]]) -> Iterator[int]:
    """Columns whose many values repeat in a way that independent draws would not."""
    repeating = [
        j
        for j, (_, counts) in enumerate(counted)
        if np.sum(counts > 1) >= _FEWEST_VALUES and np.median(counts) > 1
    ]
    found = 0
    for j in sorted(repeating, key=lambda j: -len(counted[j][1]))[: 3 * _MOST_CANDIDATES]:
        counts = counted[j][1]
        ordered = cells[np.argsort(cells[:, j], kind="stable")]
        steps, within = np.diff(ordered, axis=0), np.diff(ordered[:, j]) == 0
        # Another column is fixed within each value, and is no simple function of it.
        fixed = (steps[within] != 0).mean(axis=0) < 0.01
        turns = np.minimum((steps[~within] > 0).mean(axis=0), (steps[~within] < 0).mean(axis=0))
        tagged = (fixed & (turns > 0.15)).any()
        # Or the values lie on no grid, each has the same number of rows, or they form a panel.
        gaps, even = steps[~within, j], counts.var() < 0.1 * counts.mean()
        if tagged or even or 30 * gaps.min() < np.median(gaps) or _is_panel(cells, counted, j):
            yield j
            if (found := found + 1) == _MOST_CANDIDATES:
                return


def _is_panel(cells: np.ndarray, counted: list[tuple[np.ndarray, np.ndarray]], j: int) -> bool:
    """Whether another column, such as a visit's number, never repeats within a value of this."""
    counts = counted[j][1]
    for other, (_, own) in enumerate(counted[:_MOST_COLUMNS]):
        by_chance = (counts @ (counts - 1) / 2) * (own @ (own - 1)) / len(cells) ** 2
        if other != j and by_chance > _FEWEST_VALUES:
            pairs = np.unique(cells[:, j] + 1j * cells[:, other])
            if len(pairs) == len(cells):
                return True
    return False


def _knowing_the_group_helps(
    cells: np.ndarray, targets: np.ndarray, j: int, rng: np.random.Generator
) -> bool:
    """Compare small forests that have, and have not, seen other rows of the test rows' groups."""
    which = np.unique(cells[:, j], return_inverse=True)[1]
    places = rng.random(which.max() + 1)[which]
    rows = np.argsort(places, kind="stable")[:_MOST_ROWS]
    read = np.union1d(np.arange(min(cells.shape[1], _MOST_COLUMNS)), [j])
    X, y = rankdata(cells[rows][:, read], axis=0), rankdata(targets[rows])
    apart = places[rows] < np.quantile(places[rows], 0.4)
    test = apart & (rng.random(len(rows)) < 0.5)
    if test.sum() < _FEWEST_VALUES:
        return False
    errors = []
    for train in (~apart, ~test):
        forest = ExtraTreesRegressor(12, min_samples_leaf=2, random_state=0).fit(X[train], y[train])
        errors.append(np.abs(forest.predict(X[test]) - y[test]).mean())
    return bool(errors[0] > _GAIN * errors[1] + 0.01 * y.std())


def _leans_on(model: Model, rows: Rows, index: np.ndarray, j: int) -> bool:
    """Whether the model errs more without the mean targets of this column's values."""
    encoder, y = rows.encoder, rows.aimed().middle[index, 0]
    if j not in encoder.tallies:
        return False
    kept = (encoder.owners != j) | (encoder.kinds != "mean")

    def medians(part: slice) -> np.ndarray:
        features, middle = rows.features(index[part]), len(model.knots) // 2
        return np.transpose([model.values(x)[:, middle] for x in (features, features * kept)])

    known, unknown = np.abs(by_chunks(medians, len(y), model.row_cost).T - y).mean(axis=1)
    return bool(unknown > _LEAN * known + 0.01 * y.std())


def _errors_follow_on(
    model: Model, rows: Rows, order: np.ndarray, slight: float, rng: np.random.Generator
) -> bool:
    """Whether the errors of neighbours in this order correlate."""
    order = order[max(0, len(order) - _MOST_ROWS) // 2 :][:_MOST_ROWS]
    coded = rows.aimed().take((slice(None), 0))
    changes = np.diff(coded.middle[order])
    if min(np.sum(changes > 0), np.sum(changes < 0)) <= 0.1 * np.count_nonzero(changes):
        return False  # sorted by the target
    values = by_chunks(
        lambda part: model.values(rows.features(order[part])), len(order), model.row_cost
    )
    if np.var(coded.middle[order] - values[:, len(model.knots) // 2]) < slight * np.var(
        coded.middle
    ):
        return False
    own = PiecewiseLinear(model.knots, values)
    low, high = (own.inverse(limit[:, None], "right")[:, 0] for limit in coded.take(order).limits())
    ranks = rankdata(break_ties(low, high, rng))
    ranks -= ranks.mean()
    correlation = ranks[1:] @ ranks[:-1] / max(ranks @ ranks, 1)
    return bool(correlation > max(_CORRELATION, _SURE / np.sqrt(len(order))))

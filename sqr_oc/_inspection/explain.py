"""Why a row has its median, its width or its unfamiliarity, by the user's own columns."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from sqr_oc._data.frames import as_table, crossed, raw_columns, take_rows
from sqr_oc._data.sparse_cells import SparseCells
from sqr_oc._features.rows import Inputs
from sqr_oc._support.chunks import by_chunks, chunks
from sqr_oc._support.parameters import one_of
from sqr_oc._wrappers.core import Classifying, Forecasting, Predicting
from sqr_oc._wrappers.functions import regressor_distribution
from sqr_oc._wrappers.nest import Nest, innermost
from sqr_oc._wrappers.origins import names_of, origins

# A row costs a prediction for each column on each path, and has about this many in all.
_PREDICTIONS, _FEWEST_PATHS, _MOST_PATHS = 1500, 8, 128
_CENTRING = 40_000  # the predictions, once a call, that make the base that of the whole background


class Explanation(NamedTuple):
    """What `explain` found."""

    values: np.ndarray
    base: Any
    columns: list[Any]


def explain(
    model: Any,
    X: Any,
    of: str = "median",
    *,
    confidence_level: float = 0.95,
    background: Any = None,
) -> Explanation:
    """Share out each row's "median", interval "width" or "unfamiliarity" among the columns of X.

    The first two are Shapley values, estimated along fixed orders of the columns, against
    made-up rows that are spread as the training rows were. `background` gives your own rows in
    their place. It defaults to X where those cannot be made: with a `base_estimator`, free text, or
    a Pipeline that mixes columns. For a classifier, "width" explains the size of the set, and
    "median" each class's probability, as if they were targets; of two classes, the second's.

    Returns
    -------
    (values, base, columns)
        A named tuple. `values` is `(n, n_columns)`, and with the number `base` each row sums to
        its median or width. For "unfamiliarity" it sums to 1, and `base` is 0. Several targets add
        an axis after the rows, and have a `base` each.

    Examples
    --------
    >>> import numpy as np
    >>> from sqr_oc import SQRRegressor, explain
    >>> rng = np.random.default_rng(0)
    >>> X = rng.uniform(0, 10, (500, 2))
    >>> model = SQRRegressor(max_iter=30, random_state=0).fit(X, X[:, 1] + rng.normal(size=500))
    >>> np.abs(explain(model, [[9, 9]]).values).argmax(axis=1)
    array([1])
    """
    one_of("median", "width", "unfamiliarity").check("of", of)
    if isinstance(Nest.open(model).core, Forecasting):
        raise TypeError(
            "explain cannot take an SQRForecaster: a forecast comes from its series' past, and not "
            "from the columns of X. Draw it with plots.ForecastDisplay."
        )
    nest, names = innermost(model), names_of(X)
    sources = origins(nest, X)
    if of == "unfamiliarity" and sources is not None and background is None:
        attribution = nest.call("explain_unfamiliar", X)
        return Explanation(attribution @ (sources[:, None] == np.arange(len(names))), 0.0, names)

    def answer(outer: Nest, rows: Any) -> np.ndarray:
        if of == "unfamiliarity":
            return np.log(1e-300 - outer.call("score_samples", rows))
        if isinstance(outer.core, Classifying) and of == "width":
            return outer.call("predict_set", rows, confidence_level).sum(axis=1) * 1.0
        if isinstance(outer.core, Classifying):
            chances = outer.call("predict_proba", rows)
            return chances[:, 1] if chances.shape[1] == 2 else chances
        law = regressor_distribution(outer, rows)
        return law.median() if of == "median" else np.diff(law.interval(confidence_level))[..., 0]

    outer, fitted = (
        Nest.open(model),
        nest.core._fitted if isinstance(nest.core, Predicting) else None,
    )
    copula = fitted.copula if fitted and not (fitted.base or fitted.texts) else None
    if (
        copula
        and len(outer.steps) == len(nest.steps)
        and sources is not None
        and background is None
    ):
        bare, cells = replace(outer, steps=[]), np.asarray(nest.call("_cells", X), float)
        values, base = _shapley(
            lambda rows: answer(bare, Inputs(rows)), cells, copula.typical(), sources
        )
        return Explanation(_padded(values, len(names)), base, names)

    rows, others = (_dense(as_table(part)) for part in (X, X if background is None else background))
    if len(others) < 2 and background is None:
        raise ValueError(
            "This model cannot make up rows to compare one row with. Pass background=, such as "
            "some of the training rows."
        )
    others = _in_own_order(others)
    values, base = _shapley(lambda part: answer(outer, part), rows, others, np.arange(len(names)))
    if of == "unfamiliarity":
        values, base = values.clip(0) + 1e-12, 0.0
        values /= values.sum(axis=1, keepdims=True)
    return Explanation(values, base, names)


def _shapley(
    answer: Callable[[Any], np.ndarray], rows: Any, others: Any, sources: np.ndarray
) -> tuple[np.ndarray, Any]:
    """Walk from the first of the other rows to each row, in an order of the sources and back."""
    rng, count, n = np.random.default_rng(0), sources.max() + 1, len(others)
    n_starts = np.clip(_PREDICTIONS // count, _FEWEST_PATHS, _MOST_PATHS) // 2
    n_starts -= n_starts % n if n <= n_starts else 0
    orders = np.array([rng.permutation(count) for _ in range(n_starts)])
    places = np.stack([orders, count - 1 - orders], axis=1).reshape(-1, count)
    starts = np.repeat(np.arange(n_starts) % n, 2)

    def walked(table: Any, ends: np.ndarray, paths: np.ndarray) -> np.ndarray:
        """For walks to these rows on these paths: the first answer, and each source's step."""
        found = []
        for part in chunks(len(ends), (count + 1) * len(sources) // 8, least=1):
            own = places[paths[part]]
            taken = own[:, None, sources] < np.arange(count + 1)[:, None]
            mixed = crossed(
                take_rows(table, np.repeat(ends[part], count + 1)),
                take_rows(others, np.repeat(starts[paths[part]], count + 1)),
                taken.reshape(-1, len(sources)),
            )
            walks = answer(mixed)
            walks = walks.reshape(len(own), count + 1, *walks.shape[1:])
            steps = np.diff(walks, axis=1)[np.arange(len(own))[:, None], own]
            found.append(np.concatenate([walks[:, :1], steps], axis=1))
        return np.moveaxis(np.concatenate(found), 1, -1)

    def of_rows(part: slice) -> np.ndarray:
        ends, paths = np.divmod(
            np.arange(part.start * len(places), part.stop * len(places)), len(places)
        )
        found = walked(rows, ends, paths)
        return found.reshape(-1, len(places), *found.shape[1:]).mean(axis=1)

    found = by_chunks(of_rows, len(rows), places.size // 8, least=1)
    values, base = found[..., 1:], found[0, ..., 0]
    if n > n_starts:
        # Over all the other rows, each source's true value averages 0. What it averages from these
        # few starts is their error, which for a sum of separate effects is the same in every row.
        n_pairs = max(_CENTRING // (2 * count), n_starts)
        walks = np.arange(2 * (n_pairs - n_pairs % n if n <= n_pairs else n_pairs))
        errors = walked(others, (walks // 2 + n_starts) % n, walks % len(places))[..., 1:]
        shares = 1 / np.bincount(walks % len(places))[walks % len(places)]
        error = np.average(errors, 0, shares)
        values, base = values - error, base + error.sum(axis=-1)
    return values, base[()]


def _in_own_order(table: Any) -> Any:
    """Shuffled, in an order that follows from the rows' cells and not from where they stood."""
    columns = (raw.cells for raw in raw_columns(table))
    keys = [cells.astype(str) if cells.dtype == object else cells for cells in columns]
    order = np.lexsort([np.unique(key, return_inverse=True)[1] for key in keys])
    return take_rows(table, np.random.default_rng(0).permutation(order))


def _padded(values: np.ndarray, count: int) -> np.ndarray:
    """With zeros for the last columns, if a Pipeline dropped them."""
    return np.pad(values, [(0, 0)] * (values.ndim - 1) + [(0, count - values.shape[-1])])


def _dense(table: Any) -> Any:
    return np.asarray(table) if isinstance(table, SparseCells) else table

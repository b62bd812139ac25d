"""Whether a batch of rows is like the training rows, through any wrappers."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.stats import binom

from sqr_oc._data.baseline import overall
from sqr_oc._data.columns import Columns
from sqr_oc._data.frames import as_table, raw_columns, take_rows
from sqr_oc._data.labels import label_of, read_labels
from sqr_oc._support.chunks import sample_rows
from sqr_oc._wrappers.nest import innermost
from sqr_oc._wrappers.origins import inner_names, names_of, origins

_ATTRIBUTED_ROWS = 50
# The most of a table like the training one, since a label keeps its commonest spelling.
_MOST_RESPELLED = 0.8


class Drift(NamedTuple):
    """What `check_drift` found."""

    p_value: float
    columns: list[Any]
    column_p_values: np.ndarray


def check_drift(model: Any, X: Any, *, groups: ArrayLike | None = None) -> Drift:
    """Test whether the rows of X, together, could have come from where the training rows did.

    It sees what no single row shows, such as a small shift or renamed categories. If `fit` had
    `groups` or a `time_column`, a batch may differ as much as groups or periods did then. Pass the
    batch's own `groups` if their sizes are unlike those in `fit`.

    Returns
    -------
    (p_value, columns, column_p_values)
        A named tuple. Without drift, `p_value` is at most any level with at most that chance.
        `columns` has all the names, or positions, with the most changed first, and
        `column_p_values` each one's own p-value. If a Pipeline mixes columns, they are its outputs.

    Examples
    --------
    >>> import numpy as np
    >>> from sqr_oc import OrthonormalCertificateDetector, check_drift
    >>> rng = np.random.default_rng(0)
    >>> model = OrthonormalCertificateDetector(random_state=0).fit(rng.normal(size=(1000, 3)))
    >>> drift = check_drift(model, rng.normal(size=(300, 3)) + [0, 0.6, 0])
    >>> drift.p_value < 0.01, drift.columns[0]
    (True, 1)
    """
    nest = innermost(model)
    core, rows = nest.core, nest.prepare(X)
    by_row = core.p_values(rows)
    reference, _, _, columns, baseline = core._monitor()
    n_reference = len(reference.scores)
    labels = None if groups is None else read_labels(groups, len(by_row), "groups")[1]
    if columns is None:  # images or text
        size = 1 if labels is None else float(np.bincount(labels)[labels].mean())
        return Drift(overall(np.ones(1), by_row, n_reference, (size, size)), [], np.empty(0))

    if baseline:
        cells = core._read_cells(rows, columns)
        p_values, changes, effects = baseline.test(columns, cells, labels)
        p_values = np.minimum(p_values, _respelled(rows, columns, cells))
    else:  # format 1 kept only the certificates
        some = take_rows(rows, sample_rows(len(by_row), _ATTRIBUTED_ROWS, np.random.default_rng(0)))
        changes, effects = core.explain_unfamiliar(some).mean(axis=0), (1, 1)
        p_values = np.ones(len(columns))
    p_value = overall(p_values, by_row, n_reference, effects)

    names, sources = names_of(X), origins(nest, X)
    if sources is None:
        names, sources = inner_names(nest, X) or names_of(rows), np.arange(len(columns))
    least, largest = np.ones(len(names)), np.zeros(len(names))
    np.minimum.at(least, sources, p_values * np.bincount(sources)[sources])
    np.maximum.at(largest, sources, changes)
    # Of the columns that have surely moved, the one that has moved furthest comes first.
    order = np.lexsort([-largest, least.clip(min=1e-9)])
    return Drift(p_value, [names[j] for j in order], least[order])


def _respelled(X: Any, columns: Columns, cells: np.ndarray) -> np.ndarray:
    """Each column's p-value against all its labels' coming in a new spelling.

    The model still knows them, but whatever supplies the column has changed.
    """
    found = np.ones(len(columns))
    for j, raw in enumerate(raw_columns(as_table(X)) if columns.categorical else []):
        if columns[j].kind == "category" and not columns[j].numbered:
            known = raw.cells[cells[:, j] >= 0]
            count = sum(label_of(cell) not in columns[j].positions for cell in known)
            found[j] = binom.sf(count - 1, len(known), _MOST_RESPELLED)
    return found

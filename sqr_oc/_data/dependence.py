"""What the user has said about where new rows will come from, read and checked."""

from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.model_selection import TimeSeriesSplit, check_cv
from sklearn.utils.metadata_routing import get_routing_for_object

from sqr_oc._data.columns import Columns
from sqr_oc._data.keys import label_keys
from sqr_oc._data.labels import read_labels

_FEWEST_GROUPS = 5


@dataclass
class Dependence:
    """Each field is None, or 0, if nothing was declared. Validation rows come after the others."""

    groups: np.ndarray | None = None  # a key for each row
    ranks: np.ndarray | None = None  # each row's group, by the sorted order of the labels
    times: np.ndarray | None = None
    chosen: list[tuple[np.ndarray, np.ndarray]] | None = None  # the splits of `cv`
    n_folds: int = 0  # if `cv` is a number
    n_given: int = 0

    @property
    def declared(self) -> bool:
        """Whether new rows may differ from training rows by more than chance."""
        stated = (self.groups, self.times, self.chosen)
        return bool(self.n_given) or any(part is not None for part in stated)


def read_dependence(
    columns: Columns | None,
    cells: np.ndarray,
    y: np.ndarray | None,
    kept: np.ndarray,
    *,
    groups: Any = None,
    cv: Any = None,
    n_given: int = 0,
    adding: bool = False,
) -> Dependence:
    """`kept` flags the user's rows that are among the cells. `adding` allows a batch few groups."""
    found = Dependence(n_given=n_given)
    if cv is not None and n_given:
        raise ValueError("cv and X_val both say which rows to hold out. Pass one of them.")
    if groups is not None:
        labels, ranks = read_labels(groups, len(kept), "groups")
        found.groups, found.ranks = label_keys(labels)[ranks[kept]], ranks[kept]
        if (count := len(np.unique(found.ranks))) < _FEWEST_GROUPS and not (adding or n_given):
            raise ValueError(
                f"groups has {count} group(s), but it takes at least {_FEWEST_GROUPS} to learn how "
                "new groups differ. If new rows will come from these same groups, leave groups "
                "out, and make it a column of X."
            )
    if columns and columns.time is not None:
        found.times = _read_times(cells[:, columns.time], columns.mention(columns.time))
    if isinstance(cv, Integral) and not isinstance(cv, bool) and int(cv) >= 2:
        found.n_folds = int(cv)
    elif cv is not None:
        found.chosen = _read_splits(cv, cells, y, kept, found)
    return found


def _read_times(times: np.ndarray, name: str) -> np.ndarray:
    if len(missing := np.flatnonzero(np.isnan(times))):
        raise ValueError(
            f"time_column {name} has {len(missing)} missing value(s), the first in row "
            f"{missing[0]}. Fill in those times, or drop the rows."
        )
    if len(np.unique(times)) < 3:
        raise ValueError(
            f"time_column {name} has fewer than 3 distinct times, too few to look forward from. "
            "Use a finer time, or leave time_column out."
        )
    return times.astype(float)


def _read_splits(
    cv: Any, cells: np.ndarray, y: np.ndarray | None, kept: np.ndarray, found: Dependence
) -> list[tuple[np.ndarray, np.ndarray]]:
    """Splits as row numbers among the cells."""
    # A splitter that goes by position needs the rows in time order, and the others their own.
    if isinstance(cv, TimeSeriesSplit) and found.times is not None:
        rows = np.argsort(found.times, kind="stable")
    else:
        rows = np.where(kept, np.cumsum(kept) - 1, -1)
    try:
        splitter = check_cv(cv)
        # scikit-learn's splitters warn of groups that they ignore.
        routing = get_routing_for_object(splitter)
        takes_groups = not hasattr(splitter, "get_metadata_routing") or routing.consumes(
            "split", ["groups"]
        )
        groups = found.ranks[rows] if takes_groups and found.ranks is not None else None
        X = cells if len(rows) == len(cells) else cells[rows]
        pairs = splitter.split(X, None if y is None else y[rows], groups)
        splits = [(rows[np.asarray(train)], rows[np.asarray(held)]) for train, held in pairs]
    except (IndexError, TypeError, ValueError) as error:
        raise ValueError(
            f"cv cannot split these {len(rows)} rows: {error} Pass a number of folds, a splitter "
            "with any groups= that it needs, or pairs of row numbers of the X that fit receives."
        ) from error
    splits = [(train[train >= 0], held[held >= 0]) for train, held in splits]
    if not splits or not all(len(train) and len(held) for train, held in splits):
        raise ValueError("cv must give at least one split, each with rows on both sides.")
    return splits

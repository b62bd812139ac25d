"""Find the groups, the time or the row order within which errors go together.

There is one test. A quick model predicts clusters of rows that it has not seen, and the clusters
count if its errors have a large intraclass correlation (ICC). A cluster is the rows that share a
column's value, a short period after the training rows, or a run of neighbouring rows.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from sqr_oc._data.columns import Columns
from sqr_oc._data.scaling import LINEAR_REACH
from sqr_oc._persistence import saved_as
from sqr_oc._support.chunks import sample_rows
from sqr_oc._support.forest import PilotForest

# At this ICC, a 90% interval for known clusters covers 86% of the rows of new ones.
_LEAST_ICC = 0.2
_SURE = 4.0  # standard errors
_FEWEST_ROWS, FEWEST_CLUSTERS = 60, 10
# These keep the search to a few hundredths of a fit's time.
_SCREENED_ROWS, _TESTED_ROWS, _TESTED_GROUPS = 20_000, 2500, 300
_MOST_COLUMNS, _MOST_TARGETS, _MOST_CANDIDATES, _TREES = 100, 100, 2, 10
_RUN, _PERIODS, _ORIGIN = 10, 12, 0.8
# Below this share of the target's variance, errors are a model's own slight misfit, which
# neighbours in any sorted table share.
_SLIGHT = 0.02


@saved_as("clusters", keeps="nothing")
@dataclass
class Clusters:
    """The columns that mark a group and tell the time. Without either, the row order may."""

    group: int | None = None
    time: int | None = None
    in_row_order: bool = False
    traits: list[int] = field(default_factory=list)  # further columns that are fixed in a group


def find_clusters(
    columns: Columns, cells: np.ndarray, y: np.ndarray, own: np.ndarray, rng: np.random.Generator
) -> Clusters:
    """Search the rows that are flagged `own`, whose coded targets are y, `(n, m)`."""
    rows = np.flatnonzero(own)
    if len(rows) < _FEWEST_ROWS or not np.ptp(y[rows], axis=0).any():
        return Clusters()
    # Whole runs are drawn, so that neighbours and small groups stay together.
    most = min(_SCREENED_ROWS, 500 + 4 * 10**6 // len(columns))
    runs = np.arange(len(rows)) // _RUN
    rows = rows[np.isin(runs, sample_rows(runs[-1] + 1, most // _RUN, rng))]
    used = [j for j, one in enumerate(columns) if one.scale or one.indicators][:_MOST_COLUMNS]
    table = np.asarray(cells[rows], float)
    y = y[rows][:, np.argsort(-y[rows].std(axis=0), kind="stable")[:_MOST_TARGETS]]
    search = _Search(columns, used, table, y[:, np.ptp(y, axis=0) > 0].clip(-4, 4), rng)
    group = search.group()
    time = search.time(group)
    return Clusters(group, time, group is None and time is None and search.in_row_order())


def intraclass_correlations(
    errors: np.ndarray, clusters: np.ndarray, sure: float = _SURE
) -> np.ndarray:
    """For each target, the mean product of an error and the others' of its cluster.

    It is 0 where it is within `sure` standard errors of that.
    """
    errors = errors.clip(*np.quantile(errors, [0.01, 0.99], axis=0))
    sizes = np.bincount(clusters)[clusters, None]
    others, paired = sizes - 1, sizes[:, 0] > 1
    if paired.sum() < FEWEST_CLUSTERS:
        return np.zeros(errors.shape[1])
    products = errors * (_sums(clusters, errors)[clusters] - errors)
    found = np.mean(products[paired] / others[paired], axis=0) / (np.mean(errors**2, 0) + 1e-300)
    noise = np.sqrt(2 * np.sum(1 / others[paired])) / paired.sum()
    return np.where(found > sure * noise, found, 0.0)


def within_share(values: np.ndarray, clusters: np.ndarray) -> np.ndarray:
    """The share of each column's variance that lies within the clusters."""
    departures = values - cluster_means(clusters, values)[clusters]
    return departures.var(axis=0) / (values.var(axis=0) + 1e-12)


def cluster_means(
    clusters: np.ndarray, values: np.ndarray, weights: np.ndarray | None = None
) -> np.ndarray:
    """`(clusters, columns)`."""
    weights = np.ones(len(clusters)) if weights is None else weights
    sizes = np.bincount(clusters, weights)[:, None]
    return _sums(clusters, values * weights[:, None]) / sizes.clip(min=1e-300)


def _correlation(errors: np.ndarray, clusters: np.ndarray) -> float:
    """The largest ICC among the targets. The more there are, the surer it must be."""
    sure = _SURE + np.log(errors.shape[1]) / 2
    return float(intraclass_correlations(errors, clusters, sure).max())


def _sums(clusters: np.ndarray, values: np.ndarray, count: int = 0) -> np.ndarray:
    found = [np.bincount(clusters, column, count) for column in values.T]
    return np.reshape(found, (values.shape[1], max(count, clusters.max() + 1))).T


@dataclass
class _Search:
    columns: Columns
    used: list[int]
    cells: np.ndarray
    y: np.ndarray
    rng: np.random.Generator

    def group(self) -> int | None:
        """The column whose values cluster the errors most."""
        able = [j for j in self.used if self.columns[j].kind in ("number", "category")]
        screened = {j: self._roughness(j) for j in able}
        # Among columns that mark the same groups, the name comes before the measurements.
        order = sorted(able, key=lambda j: (-round(screened[j], 2), not self._is_whole(j)))
        tested = {
            j: self._apart(self._codes[j]) + 0.05 * self._is_whole(j)
            for j in order[:_MOST_CANDIDATES]
            if screened[j] > _LEAST_ICC / 2
        }
        return _best(tested)

    def time(self, group: int | None) -> int | None:
        """The date, or else the counter, along which the errors wander most."""
        dates = [j for j in self.used if self.columns[j].kind == "date"]
        able = [j for j in dates or self._counters() if not self.columns[j].has_missing]
        able = [j for j in able if self._codes[j].max() + 1 >= FEWEST_CLUSTERS]
        able = [j for j in able if group is None or not self._is_fixed(j, self._codes[group])]
        left = self._straight
        labels = [j for j in self.used if self.columns[j].kind == "category" or j == group]
        for codes in (self._codes[j] for j in labels):
            left = left - (_sums(codes, left) / (np.bincount(codes)[:, None] + 1))[codes]
        screened = {j: _correlation(left, self._periods(j)) for j in able}
        order = sorted(able, key=lambda j: (not self._is_dated(j), -screened[j]))[:_MOST_CANDIDATES]
        # A column that is surely a time needs no more than a sure sign.
        if (
            order
            and screened[order[0]]
            and (self._is_dated(order[0]) or self._has_series(order[0]))
        ):
            return order[0]
        sure = [j for j in order if self._is_dated(j) or screened[j] > _LEAST_ICC / 10]
        return _best({j: self._forward(j) for j in sure})

    def in_row_order(self) -> bool:
        """Whether neighbours have correlated errors, in a table that is not merely sorted."""
        runs = np.arange(len(self.y)) // _RUN
        # In a table that is sorted by class, each class lies between the others.
        if any(np.count_nonzero(np.diff(y)) <= 2 or _is_sorted(y) for y in self.y.T):
            return False
        if _correlation(self._straight, runs) < _LEAST_ICC / 2:
            return False
        fine = (j for j in self.used if self._codes[j].max() > runs[-1])
        if any(_is_sorted(self.cells[:, j]) for j in fine):
            return False
        return self._apart(runs, _SLIGHT) > _LEAST_ICC

    @cached_property
    def _codes(self) -> dict[int, np.ndarray]:
        """Each row's rank among a column's distinct values."""
        return {j: np.unique(self.cells[:, j], return_inverse=True)[1] for j in self.used}

    @cached_property
    def _numbers(self) -> np.ndarray:
        """The standardised numbers, and a constant."""
        own = [j for j in self.used if self.columns[j].scale]
        centres, scales = ([getattr(self.columns[j], a) for j in own] for a in ("centre", "scale"))
        with np.errstate(over="ignore"):
            z = np.nan_to_num((self.cells[:, own] - centres) / scales)
        return np.c_[z.clip(-LINEAR_REACH, LINEAR_REACH), np.ones(len(z))]

    @cached_property
    def _straight(self) -> np.ndarray:
        """The errors of a straight line, by which candidates are screened."""
        return self.y - self._numbers @ _ridge(self._numbers, self.y)

    def _is_whole(self, j: int) -> bool:
        return bool((np.nan_to_num(self.cells[:, j]) % 1 == 0).all())

    def _is_dated(self, j: int) -> bool:
        """Whether it holds dates, or numbers that can only be years."""
        column = self.columns[j]
        return column.kind == "date" or 1900 <= column.low < column.high <= 2100

    def _is_fixed(self, j: int, clusters: np.ndarray) -> bool:
        """Whether a number has one value in each cluster."""
        one = np.empty(clusters.max() + 1)
        one[clusters] = self.cells[:, j]
        return bool(np.mean(one[clusters] == self.cells[:, j]) > 0.9)

    def _has_series(self, j: int) -> bool:
        """Whether another column has one value at each step, and wanders like a series."""
        codes = self._codes[j]
        first = np.unique(codes, return_index=True)[1]
        others = (k for k in self.used if self._codes[k].max() >= FEWEST_CLUSTERS)
        return len(first) < len(codes) / 3 and any(
            self._is_fixed(k, codes) and not _is_sorted(self.cells[first, k]) for k in others
        )

    def _roughness(self, j: int) -> float:
        """The ICC by value, or 0 if neighbouring values agree, as on a smooth curve."""
        codes = self._codes[j]
        counts = np.bincount(codes)
        if np.sum(counts > 1) < FEWEST_CLUSTERS or counts[counts > 1].sum() < len(codes) / 2:
            return 0.0
        means = (_sums(codes, self._straight) / counts[:, None])[counts > 1]
        rough = np.mean(np.diff(means, axis=0) ** 2, axis=0) >= means.var(axis=0)
        rough |= self.columns[j].kind != "number"
        return _correlation(self._straight[:, rough], codes) if rough.any() else 0.0

    def _counters(self) -> Iterator[int]:
        """Numbers at even steps, or in row order, that do not thin out as a measurement does."""
        for j in (j for j in self.used if self.columns[j].kind == "number"):
            x = self.cells[:, j]
            steps = np.diff(np.unique(x[~np.isnan(x)]))
            if len(steps) < 2 or np.mean(x > 0.1 * x.min() + 0.9 * x.max()) < 0.03:
                continue
            step = np.median(steps)
            # Steps of 0.1 or 0.01 are a measurement's precision.
            decimal = np.isclose(step, 10.0 ** np.arange(-6, 0), 0.01, 0).any()
            if _is_sorted(x) or (np.isclose(steps, step, 0.1, 0).mean() > 0.7 and not decimal):
                yield j

    def _periods(self, j: int) -> np.ndarray:
        x = self.cells[:, j]
        return np.quantile(x, np.linspace(0, 1, 5 * _PERIODS + 1)[1:-1]).searchsorted(x)

    def _forward(self, j: int) -> float:
        """The share of the latest rows' squared error that is owed to their being later.

        That is their ICC by period. If the column is surely a time, each series may also drift
        its own way, which shows as the error that is saved by having seen other rows as late.
        """
        rows = sample_rows(len(self.y), _TESTED_ROWS, self.rng)
        later = self.cells[rows, j] > np.quantile(self.cells[rows, j], _ORIGIN)
        if later.sum() < FEWEST_CLUSTERS:
            return 0.0
        errors = self._errors(rows[~later], rows[later])
        found = _correlation(errors, self._periods(j)[rows[later]])
        if not self._is_dated(j):
            return found
        asked = later & (np.cumsum(later) % 2 == 0)
        far, near = np.abs(errors[asked[later]]), np.abs(self._errors(rows[~asked], rows[asked]))
        sure = np.mean(far - near, axis=0) > _SURE * np.std(far - near, axis=0) / np.sqrt(len(far))
        saved = 1 - (near.mean(axis=0)[sure] / far.mean(axis=0)[sure]) ** 2
        return float(saved.max(initial=found))

    def _apart(self, clusters: np.ndarray, slight: float = 0.0) -> float:
        """The ICC of the errors on each half of the clusters, by a model of the other half."""
        places = self.rng.permutation(clusters.max() + 1)[clusters]
        last = np.sort(places)[:_TESTED_ROWS][-1]
        rows = np.flatnonzero(places <= max(last, _TESTED_GROUPS))
        rows = rows[sample_rows(len(rows), _TESTED_ROWS, self.rng)]
        first, second = rows[places[rows] % 2 == 0], rows[places[rows] % 2 == 1]
        if not (len(first) and len(second)):
            return 0.0
        errors = np.r_[self._errors(second, first), self._errors(first, second)]
        errors = errors[:, errors.var(axis=0) >= slight * self.y.var(axis=0)]
        return _correlation(errors, clusters[np.r_[first, second]]) if errors.size else 0.0

    def _errors(self, train: np.ndarray, held: np.ndarray) -> np.ndarray:
        """Those of a line, and then a small forest that reads labels by their mean."""
        left = self.y - self._numbers @ _ridge(self._numbers[train], self.y[train])
        features = [self._numbers]
        for codes in (self._codes[j] for j in self.used if self.columns[j].kind == "category"):
            sums = _sums(codes[train], left[train], codes.max() + 1)
            counts = np.bincount(codes[train], minlength=len(sums))
            known = counts[codes[held]].astype(bool).mean() > 0.5
            features += [(sums / (counts[:, None] + 3))[codes]] * bool(known)
        X = np.hstack(features)
        settings = {"min_samples_leaf": 3, "max_features": min(X.shape[1], 20)}
        forest = PilotForest.fit(X[train], left[train], _TREES, **settings)
        return left[held] - forest.predict(X[held])


def _best(correlations: dict[int, float]) -> int | None:
    best = max(correlations, key=correlations.__getitem__, default=None)
    return best if best is not None and correlations[best] > _LEAST_ICC else None


def _ridge(X: np.ndarray, y: np.ndarray) -> np.ndarray:
    return np.linalg.solve(X.T @ X + X.shape[1] * np.eye(X.shape[1]), X.T @ y)


def _is_sorted(x: np.ndarray) -> bool:
    """Whether it nearly always moves one way, as within the blocks of a table sorted twice."""
    steps = np.diff(x)
    return bool(min(np.sum(steps > 0), np.sum(steps < 0)) <= 0.1 * np.count_nonzero(steps))

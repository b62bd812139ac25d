"""The figures in a report."""

import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy.special import bdtr, bdtrc
from sklearn.base import is_classifier

from sqr_oc._data.frames import as_table, take_rows
from sqr_oc._support.vectors import finite_numbers, one_target, targets_of
from sqr_oc._wrappers.drift import Drift, check_drift
from sqr_oc._wrappers.explaining import explain
from sqr_oc._wrappers.functions import distribution_and_familiarity, reference_and_threshold
from sqr_oc._wrappers.nest import innermost
from sqr_oc._wrappers.origins import names_of, origins
from sqr_oc.distributions import JointDistribution, PredictiveDistribution
from sqr_oc.exceptions import CalibrationWarning, UndefinedValueError
from sqr_oc.metrics import crps, interval_score
from sqr_oc.plots._display import values_along
from sqr_oc.plots._groups import grouped

_LEVELS = (0.5, 0.8, 0.9, 0.95, 0.99)
_N_COLUMNS, _N_WORST, _MOST_SEARCHED = 4, 10, 300


class Coverage(NamedTuple):
    """How often some rows fell in their intervals."""

    name: str
    hits: int
    n_rows: int
    nominal: float

    @property
    def chance(self) -> float:
        """The two-sided p-value of a coverage this far from nominal, for independent rows."""
        counts = self.n_rows, self.nominal
        return 2 * float(min(bdtr(self.hits, *counts), bdtrc(self.hits - 1, *counts), 0.5))


class Target(NamedTuple):
    """The findings for one target."""

    name: str
    scores: dict[str, float]
    by_level: list[Coverage]
    by_column: dict[str, list[Coverage]]
    by_time: dict[str, list[Coverage]]
    worst: list[dict[str, Any]]  # a key with a capital is a heading on the page
    answer: str = "interval"


class Findings(NamedTuple):
    """All that a page shows."""

    model: str
    n_rows: int
    level: float
    flagged: float
    false_alarm_rate: float
    targets: list[Target]
    drift: Drift
    notes: list[str]


def find(model: Any, X: Any, y: Any, level: float, groups: Any, strata: Any) -> Findings:
    """Judge the model on these rows."""
    drift, nest = check_drift(model, X, groups=groups), innermost(model)
    names, time, sources = names_of(X), nest.core._columns().time, origins(nest, X)
    columns = {str(name): values_along(X, j)[0] for j, name in enumerate(names[:_MOST_SEARCHED])}
    clocks = [name for name, values in columns.items() if values.dtype.kind == "M"][:1]
    if time is not None and sources is not None:
        clocks = [str(names[sources[time]])]
        columns[clocks[0]] = values_along(X, int(sources[time]))[0]

    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", CalibrationWarning)
        judge = _classes if is_classifier(nest.core) else _numbers
        targets, familiar = judge(model, X, y, strata, _Slices(level, columns, clocks))
    for target in targets:
        _describe_rows(target.worst, model, X, familiar, columns, sources is not None)
    notes = list(dict.fromkeys(str(warning.message) for warning in caught))
    rate, flagged = nest.core.false_alarm_rate, float(1 - familiar.mean())
    return Findings(
        type(nest.core).__name__, len(familiar), level, flagged, rate, targets, drift, notes
    )


class _Slices(NamedTuple):
    """The level at which coverage is judged, and the columns along which."""

    level: float
    columns: dict[str, np.ndarray]
    clocks: list[str]

    def coverages(self, inside: Callable[[float], np.ndarray]) -> tuple[Any, Any, Any]:
        """By level, in the least even columns, and through time."""
        hits = inside(self.level)

        def along(values: np.ndarray, n_bins: int) -> list[Coverage]:
            names, codes = grouped(values, n_bins, most=8)
            counts, sums = np.bincount(codes).tolist(), np.bincount(codes, hits).tolist()
            parts = zip(names, sums, counts, strict=False)
            return [Coverage(group, round(k), n, self.level) for group, k, n in parts if n]

        def evenness(key: str) -> float:
            return min(part._replace(nominal=hits.mean()).chance for part in by_column[key])

        by_level = [Coverage(f"{p:.0%}", int(inside(p).sum()), len(hits), p) for p in _LEVELS]
        by_column = {k: along(v, 5) for k, v in self.columns.items() if k not in self.clocks}
        uneven = sorted((key for key in by_column if len(by_column[key]) > 1), key=evenness)
        shown = {key: by_column[key] for key in uneven[:_N_COLUMNS]}
        return by_level, shown, {key: along(self.columns[key], 10) for key in self.clocks}


def _classes(
    model: Any, X: Any, y: Any, _: Any, slices: _Slices
) -> tuple[list[Target], np.ndarray]:
    nest = innermost(model)
    core, rows = nest.core, nest.prepare(X)
    chances = core.predict_proba(rows)
    codes = core._codes(one_target(y, len(chances)), "y")
    true, sets = (np.arange(len(codes)), codes), core.predict_set(rows, slices.level)
    scores = {
        "Coverage": float(sets[true].mean()),
        "Mean size of a set": float(sets.sum(axis=1).mean()),
        "Accuracy": float(np.mean(chances.argmax(axis=1) == codes)),
        "Log loss": float(-np.log(chances[true]).mean()),
    }
    worst = [
        {
            "row": i,
            "Observed": str(core.classes_[codes[i]]),
            "Its probability": chances[i, codes[i]],
            "Set": ", ".join(map(str, core.classes_[sets[i]])),
        }
        for i in np.argsort(chances[true], kind="stable")[:_N_WORST].tolist()
    ]
    columns = slices.columns | {"True class": core.classes_[codes].astype(str)}
    found = slices._replace(columns=columns).coverages(lambda p: core.predict_set(rows, p)[true])
    familiar = -core.score_samples(rows) <= reference_and_threshold(core)[1]
    return [Target("", scores, *found, worst, "set")], familiar


def _numbers(
    model: Any, X: Any, y: Any, strata: Any, slices: _Slices
) -> tuple[list[Target], np.ndarray]:
    law, _, familiar = distribution_and_familiarity(model, X, strata)
    joint = isinstance(law, JointDistribution)
    laws = dict(zip(law._names, law._targets, strict=True)) if joint else {"": law}
    Y = finite_numbers(targets_of(y, len(law), n_targets=len(laws)), "y").reshape(len(law), -1)
    pairs = zip(laws.items(), Y.T, strict=True)
    return [_target(name, one, y, slices) for (name, one), y in pairs], familiar


def _target(name: str, law: PredictiveDistribution, y: np.ndarray, slices: _Slices) -> Target:
    def inside(level: float) -> np.ndarray:
        low, high = law.interval(level).T
        return (low <= y) & (y <= high)

    level = slices.level
    hits, interval, median = inside(level), law.interval(level), law.median()
    scores = {
        "Coverage": float(hits.mean()),
        "Mean width": float(np.diff(interval).mean()),
        "Interval score": interval_score(y, interval, confidence_level=level),
        "CRPS": crps(y, law),
        "Mean error of the median": float(np.abs(y - median).mean()),
        "Predicted mean": _mean(law),
        "Observed mean": float(y.mean()),
    }
    # How far out each target lay, in its own distribution.
    out = np.maximum(law._probits(y, "left"), -law._probits(y, "right"))
    worst = [
        {"row": i, "Observed": y[i], "Median": median[i]}
        | {"Lower": interval[i, 0], "Upper": interval[i, 1]}
        for i in np.argsort(-out, kind="stable")[:_N_WORST].tolist()
    ]
    return Target(name, scores, *slices.coverages(inside), worst)


def _mean(law: PredictiveDistribution) -> float:
    try:
        return float(law.mean().mean())
    except UndefinedValueError as error:
        warnings.warn(str(error), CalibrationWarning, stacklevel=1)
        return np.nan


def _describe_rows(
    worst: list[dict[str, Any]],
    model: Any,
    X: Any,
    familiar: np.ndarray,
    columns: dict[str, np.ndarray],
    can_blame: bool,
) -> None:
    """Add each row's label in the index, and what makes it unfamiliar."""
    rows = np.array([row["row"] for row in worst])
    blame = explain(model, take_rows(as_table(X), rows), "unfamiliarity") if can_blame else None
    for k, (i, row) in enumerate(zip(rows, worst, strict=True)):
        row["familiar"], row["cell"] = bool(familiar[i]), None
        if blame and not familiar[i]:
            name = str(blame.columns[blame.values[k].argmax()])
            row["cell"] = name, columns[name][i] if name in columns else ""
        if hasattr(X, "iloc"):
            row["row"] = X.index[i]

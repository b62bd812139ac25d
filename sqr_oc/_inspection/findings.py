"""The figures in a report."""

import warnings
from collections.abc import Callable
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
from scipy.special import bdtr, bdtrc

from sqr_oc._calibration.censoring import misses, warn_if_censored
from sqr_oc._data.frames import as_table, take_rows
from sqr_oc._inspection.drift import Drift, check_drift
from sqr_oc._inspection.explain import explain
from sqr_oc._inspection.grouping import grouped, values_along
from sqr_oc._support.vectors import finite_numbers, one_target, read_censored, targets_of
from sqr_oc._wrappers.core import Classifying
from sqr_oc._wrappers.functions import distribution_and_familiarity
from sqr_oc._wrappers.nest import innermost
from sqr_oc._wrappers.origins import names_of, origins
from sqr_oc.distributions import JointDistribution, PredictiveDistribution
from sqr_oc.exceptions import CalibrationWarning, UndefinedValueError
from sqr_oc.metrics import coverage, crps, integrated_brier_score, interval_score

_LEVELS = (0.5, 0.8, 0.9, 0.95, 0.99)
_N_COLUMNS, _N_WORST, _MOST_SEARCHED = 4, 10, 300
_CENSORED = (
    "Some rows are censored. Coverage is the Kaplan-Meier estimate, beside the number of rows "
    "whose outcome is known. A censored row is among the worst only if it outlasted its prediction."
)


class Coverage(NamedTuple):
    """How often some rows fell in their intervals."""

    name: str
    hits: int
    n_rows: int
    nominal: float
    misses: tuple[float, float] | None = None  # the shares below and above an interval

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
    by_size: list[Coverage]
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


def find(
    model: Any, X: Any, y: Any, level: float, groups: Any, strata: Any, censored: Any
) -> Findings:
    """Evaluate the model on these rows."""
    drift, nest = check_drift(model, X, groups=groups), innermost(model)
    names, time, sources = names_of(X), nest.core._columns().time, origins(nest, X)
    columns = {str(name): values_along(X, j)[0] for j, name in enumerate(names[:_MOST_SEARCHED])}
    clocks = [name for name, values in columns.items() if values.dtype.kind == "M"][:1]
    if time is not None and sources is not None:
        clocks = [str(names[sources[time]])]
        columns[clocks[0]] = values_along(X, int(sources[time]))[0]

    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", CalibrationWarning)
        slices = _Slices(level, columns, clocks)
        if not isinstance(nest.core, Classifying):
            targets, familiar = _numbers(model, X, y, strata, censored, slices)
        elif censored is None:
            targets, familiar = _classes(nest.core, nest.prepare(X), y, slices)
        else:
            raise ValueError("A class cannot be censored. Leave censored out.")
    for target in targets:
        _describe_rows(target.worst, model, X, familiar, columns, sources is not None)
    notes = list(dict.fromkeys(str(warning.message) for warning in caught))
    notes += [_CENSORED] * (censored is not None)
    rate, flagged = nest.core._monitor().false_alarm_rate, float(1 - familiar.mean())
    return Findings(
        type(nest.core).__name__, len(familiar), level, flagged, rate, targets, drift, notes
    )


class _Slices(NamedTuple):
    """The level at which coverage is measured, and the columns along which."""

    level: float
    columns: dict[str, np.ndarray]
    clocks: list[str]

    def coverages(
        self, coverage_of: Callable[[str, float, np.ndarray], Coverage], sizes: np.ndarray
    ) -> tuple[Any, Any, Any, Any]:
        """By level, by these sizes, in the least even columns, and through time.

        `coverage_of` gives the coverage at a level of the flagged rows.
        """
        everyone = np.ones(len(sizes), bool)
        whole = coverage_of("", self.level, everyone)

        def along(values: np.ndarray, n_bins: int) -> list[Coverage]:
            names, codes = grouped(values, n_bins, most=8)
            found = (
                coverage_of(names[code], self.level, codes == code) for code in np.unique(codes)
            )
            return [part for part in found if part.n_rows]

        def evenness(key: str) -> float:
            return min(
                part._replace(nominal=whole.hits / whole.n_rows).chance for part in by_column[key]
            )

        by_level = [one for p in _LEVELS if (one := coverage_of(f"{p:.0%}", p, everyone)).n_rows]
        by_column = {k: along(v, 5) for k, v in self.columns.items() if k not in self.clocks}
        uneven = sorted((key for key in by_column if len(by_column[key]) > 1), key=evenness)
        shown = {key: by_column[key] for key in uneven[:_N_COLUMNS]}
        by_time = {key: along(self.columns[key], 10) for key in self.clocks}
        return by_level, along(sizes, 5), shown, by_time


def _classes(core: Classifying, X: Any, y: Any, slices: _Slices) -> tuple[list[Target], np.ndarray]:
    inputs, unusual = core._inputs(X), -core.score_samples(X)
    chances = core._probabilities(inputs)
    sets_at = cache(partial(core._sets, inputs, chances, unusual))
    codes = core._codes(one_target(y, len(chances)), "y")
    true, sets = (np.arange(len(codes)), codes), sets_at(slices.level)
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

    def coverage_of(name: str, level: float, own: np.ndarray) -> Coverage:
        return Coverage(name, int(sets_at(level)[true][own].sum()), int(own.sum()), level)

    found = slices._replace(columns=columns).coverages(coverage_of, sets.sum(axis=1))
    familiar = unusual <= core._monitor().threshold
    return [Target("", scores, *found, worst, "set")], familiar


def _numbers(
    model: Any, X: Any, y: Any, strata: Any, censored: Any, slices: _Slices
) -> tuple[list[Target], np.ndarray]:
    law, _, familiar = distribution_and_familiarity(model, X, strata)
    joint = isinstance(law, JointDistribution)
    laws = dict(zip(law._names, law._targets, strict=True)) if joint else {"": law}
    Y = finite_numbers(targets_of(y, len(law), n_targets=len(laws)), "y")
    if censored is None:
        warn_if_censored(law)
    columns = laws, laws.values(), Y.reshape(len(law), -1).T, read_censored(censored, Y.shape).T
    return [_target(*one, slices) for one in zip(*columns, strict=True)], familiar


def _target(
    name: str, law: PredictiveDistribution, y: np.ndarray, censored: np.ndarray, slices: _Slices
) -> Target:
    intervals, median = cache(law.interval), law.median()

    def coverage_of(name: str, level: float, own: np.ndarray) -> Coverage:
        ends, flags = intervals(level)[own], censored[own]
        sides = misses(y[own], ends, flags, np.ones(len(ends)))
        known = int(np.sum(~flags | (y[own] >= ends[:, 1])))
        return Coverage(name, round((1 - sum(sides)) * known), known, level, sides)

    level, interval = slices.level, intervals(slices.level)
    scores = {
        "Coverage": coverage(y, interval, censored=censored),
        "Mean width": float(np.diff(interval).mean()),
    }
    if censored.any():
        scores["Integrated Brier score"] = integrated_brier_score(y, law, censored=censored)
        scores["Rows censored"] = int(censored.sum())
    else:
        scores["Interval score"] = interval_score(y, interval, confidence_level=level)
        scores["CRPS"] = crps(y, law)
        scores["Mean error of the median"] = float(np.abs(y - median).mean())
        scores["Predicted mean"], scores["Observed mean"] = _mean(law), float(y.mean())
    # How far out each target lay, in its own distribution.
    out = np.maximum(law._probits(y, "left"), np.where(censored, 0, -law._probits(y, "right")))
    worst = [
        {"row": i, "Observed": y[i], "Median": median[i]}
        | {"Lower": interval[i, 0], "Upper": interval[i, 1]}
        for i in np.argsort(-out, kind="stable")[:_N_WORST].tolist()
    ]
    return Target(name, scores, *slices.coverages(coverage_of, median), worst)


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
    can_attribute: bool,
) -> None:
    """Add each row's label in the index, and what makes it unfamiliar."""
    rows = np.array([row["row"] for row in worst])
    attribution = (
        explain(model, take_rows(as_table(X), rows), "unfamiliarity") if can_attribute else None
    )
    for k, (i, row) in enumerate(zip(rows, worst, strict=True)):
        row["familiar"], row["cell"] = bool(familiar[i]), None
        if attribution and not familiar[i]:
            name = str(attribution.columns[attribution.values[k].argmax()])
            row["cell"] = name, columns[name][i] if name in columns else ""
        if hasattr(X, "iloc"):
            row["row"] = X.index[i]

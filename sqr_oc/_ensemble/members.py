"""The members of a blend that are not networks."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from sqr_oc._ensemble.growing import NEARLY_ALL, lightgbm_failure
from sqr_oc._ensemble.protocol import Candidate, CrossValidation, Member, values_of
from sqr_oc._ensemble.trees import Forest
from sqr_oc._features.rows import Rows
from sqr_oc._sqr.ridge import Line, ridge_lines
from sqr_oc._support.chunks import by_chunks
from sqr_oc._support.schedule import Schedule

# Huber's loss turns linear at this many median errors: about two standard deviations of a normal.
_HUBER = 3.0
# From this many rows on, a wasted booster would take much of a fit's time.
_LARGE = 50_000
# From this many rows on, a forest must first show a gain with a few trees.
_PREVIEW_ROWS, _PREVIEW_TREES = 10_000, 6
_REUSED_SHARE = 0.8  # validated trees that saw fewer of the rows are not kept
# The gain is about three standard errors. With a third of these rows, tables on which trees save
# several percent show hardly more than that.
_PROBE_ROWS, _PROBE_GAIN = 45_000, 0.001
_PROBE: dict[str, Any] = {"learning_rate": 0.15, "max_bin": 63, "most_rounds": 40}


@dataclass(frozen=True)
class Ridge(Member):
    """Ridge regression."""

    name = "linear"

    def propose(self, cv: CrossValidation) -> Candidate:
        trains, held = map(list, zip(*cv.tests, strict=True))
        *validated, whole = map(
            Line, ridge_lines(cv.rows, [*trains, cv.splits.learned], held, cv.rng)
        )
        return Candidate([np.concatenate([*map(values_of, validated, held)])], lambda: whole)


@dataclass(frozen=True)
class Boosting(Member):
    """Boosted trees under Huber's loss. `settings` are LightGBM's."""

    settings: dict[str, Any] = field(default_factory=dict)

    name = "boosting"

    def supports(self, cv: CrossValidation) -> bool:
        return super().supports(cv) and can_boost()

    def propose(self, cv: CrossValidation) -> Candidate:
        settings = {"objective": "huber", "alpha": _HUBER * cv.usual_error + 1e-9}
        settings |= self.settings
        grower = cv.grower
        y = cv.rows.targets().middle[grower.index, 0].clip(-6, 6)
        return boosted(cv, y, lambda held: held.targets().middle[:, 0], settings)


@dataclass(frozen=True)
class QuantileForest(Member):
    """Extremely randomised trees, which follow near-repeats and fine local detail."""

    n_validated: int  # trees for each split
    n_trees: int
    # More than others, as it is large and slow to read.
    least_gain: float = field(default=0.004, kw_only=True)

    name = "forest"

    def propose(self, cv: CrossValidation) -> Candidate:
        grower, tests = cv.grower, cv.tests
        n_validated = max(self.n_validated, self.n_trees // len(tests))
        grown: list[list[Any]] = [[] for _ in tests]
        preview = None
        if len(cv.rows) >= _PREVIEW_ROWS:
            grown[0] = grower.random_trees(tests[0][0], range(_PREVIEW_TREES))
            preview = grower.centres(grown[0], tests[0][1])

        def validated(i: int) -> np.ndarray:
            grown[i] += grower.random_trees(tests[i][0], range(len(grown[i]), n_validated))
            return values_of(grower.forest(grown[i], cv.knots), tests[i][1])

        def final() -> Forest:
            # Trees that each lack different rows have seen all of them together, as in bagging.
            share = cv.share_of(np.any([train for train, _ in tests], axis=0))
            trees = [*chain(*zip(*grown, strict=True))] if share > _REUSED_SHARE else []
            trees = trees[: self.n_trees if share >= NEARLY_ALL else self.n_trees // 2]
            trees += grower.random_trees(cv.splits.learned, range(len(trees), self.n_trees))
            return grower.forest(trees[::2] + trees[1::2], cv.knots, saved=True)

        return Candidate(cv.schedule.map(validated, zip(range(len(tests)))), final, preview)


def boosted(
    cv: CrossValidation,
    y: np.ndarray,
    labels_of: Callable[[Rows], np.ndarray],
    settings: dict[str, Any],
) -> Candidate:
    """Boosted trees of y, which is given at the grower's rows. `settings` are LightGBM's."""
    boosters = []

    def validated(train: np.ndarray, held: Rows) -> np.ndarray:
        values, booster = cv.grower.validated(train, held, y, labels_of(held), **settings)
        boosters.append((cv.share_of(train), booster))
        return values

    final = partial(cv.grower.boost, cv.splits.learned, y, boosters, **settings)
    return Candidate(cv.schedule.map(validated, cv.tests), final)


def can_boost() -> bool:
    """Whether LightGBM loads. If not, the user is told what the model loses."""
    if failure := lightgbm_failure():
        warnings.warn(
            f"LightGBM cannot be loaded ({failure}), so the model has no boosted trees, and may "
            "be less sharp. It needs OpenMP: `brew install libomp` on a Mac, or libgomp on Linux.",
            stacklevel=2,
        )
    return not failure


def errors_have_pattern(cv: CrossValidation) -> bool:
    """Whether a few trees can predict the network's errors. A small table is taken on trust."""
    if len(cv.rows) < _LARGE or lightgbm_failure():
        return True
    (train, held), rows, model = cv.tests[0], cv.rows, cv.network.model
    grower = replace(cv.grower, most_rows=_PROBE_ROWS, schedule=Schedule())
    middle = len(cv.knots) // 2
    centres = by_chunks(
        lambda part: model.values(rows.features(grower.index[part], np.float32))[:, middle],
        len(grower.index),
        model.row_cost,
    )
    errors = held.targets().middle[:, 0] - cv.values[: len(held), middle]
    limit = _HUBER * np.median(np.abs(errors))
    errors = errors.clip(-limit, limit)
    y = (rows.targets().middle[grower.index, 0] - centres).clip(-limit, limit)
    found, _ = grower.validated(train, held, y, errors, **_PROBE)
    return bool(np.std(errors - found[:, 0]) < (1 - _PROBE_GAIN) * errors.std())

"""The members of a blend that are not networks."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from sqr_oc._features.rows import Rows
from sqr_oc._models.growing import NEARLY_ALL, lightgbm_failure
from sqr_oc._models.linear import Line, ridge_lines
from sqr_oc._models.trees import Forest
from sqr_oc._models.trial import Candidate, Member, Trial, values_of
from sqr_oc._support.chunks import by_chunks
from sqr_oc._support.schedule import Schedule

# Huber's loss bends at this many median errors: about two standard deviations of a normal.
_HUBER = 3.0
# From this many rows on, a wasted booster would take much of a fit's time.
_LARGE = 50_000
# From this many rows on, a forest must first show a gain with a few trees.
_PREVIEW_ROWS, _PREVIEW_TREES = 10_000, 6
_REUSED_SHARE = 0.8  # judged trees that saw fewer of the rows are not kept
# The gain is about three standard errors. With a third of these rows, tables on which trees save
# several percent show hardly more than that.
_PROBE_ROWS, _PROBE_GAIN = 45_000, 0.001
_PROBE: dict[str, Any] = {"learning_rate": 0.15, "max_bin": 63, "most_rounds": 40}


@dataclass(frozen=True)
class Ridge(Member):
    """Ridge regression."""

    name = "linear"

    def propose(self, trial: Trial) -> Candidate:
        trains, held = map(list, zip(*trial.tests, strict=True))
        *judged, whole = map(
            Line, ridge_lines(trial.rows, [*trains, trial.splits.learned], held, trial.rng)
        )
        return Candidate([np.concatenate([*map(values_of, judged, held)])], lambda: whole)


@dataclass(frozen=True)
class Boosting(Member):
    """Boosted trees under Huber's loss. `settings` are LightGBM's."""

    settings: dict[str, Any] = field(default_factory=dict)

    name = "boosting"

    def supports(self, trial: Trial) -> bool:
        return super().supports(trial) and can_boost()

    def propose(self, trial: Trial) -> Candidate:
        settings = {"objective": "huber", "alpha": _HUBER * trial.usual_error + 1e-9}
        settings |= self.settings
        grower = trial.grower
        y = trial.rows.targets().middle[grower.index, 0].clip(-6, 6)
        return boosted(trial, y, lambda held: held.targets().middle[:, 0], settings)


@dataclass(frozen=True)
class QuantileForest(Member):
    """Extremely randomised trees, which follow near-repeats and fine local detail."""

    n_judged: int  # trees for each split
    n_trees: int
    # More than others, as it is large and slow to read.
    least_gain: float = field(default=0.004, kw_only=True)

    name = "forest"

    def propose(self, trial: Trial) -> Candidate:
        grower, tests = trial.grower, trial.tests
        n_judged = max(self.n_judged, self.n_trees // len(tests))
        grown: list[list[Any]] = [[] for _ in tests]
        preview = None
        if len(trial.rows) >= _PREVIEW_ROWS:
            grown[0] = grower.random_trees(tests[0][0], range(_PREVIEW_TREES))
            preview = grower.centres(grown[0], tests[0][1])

        def judged(i: int) -> np.ndarray:
            grown[i] += grower.random_trees(tests[i][0], range(len(grown[i]), n_judged))
            return values_of(grower.forest(grown[i], trial.knots), tests[i][1])

        def final() -> Forest:
            # Trees that each lack different rows have seen all of them together, as in bagging.
            share = trial.share_of(np.any([train for train, _ in tests], axis=0))
            trees = [*chain(*zip(*grown, strict=True))] if share > _REUSED_SHARE else []
            trees = trees[: self.n_trees if share >= NEARLY_ALL else self.n_trees // 2]
            trees += grower.random_trees(trial.splits.learned, range(len(trees), self.n_trees))
            return grower.forest(trees[::2] + trees[1::2], trial.knots, saved=True)

        return Candidate(map(judged, range(len(tests))), final, preview)


def boosted(
    trial: Trial, y: np.ndarray, labels_of: Callable[[Rows], np.ndarray], settings: dict[str, Any]
) -> Candidate:
    """Boosted trees of y, which is given at the grower's rows. `settings` are LightGBM's."""
    boosters = []

    def judged(train: np.ndarray, held: Rows) -> np.ndarray:
        values, booster = trial.grower.judged(train, held, y, labels_of(held), **settings)
        boosters.append((trial.share_of(train), booster))
        return values

    final = partial(trial.grower.boost, trial.splits.learned, y, boosters, **settings)
    return Candidate(trial.schedule.map(judged, trial.tests), final)


def can_boost() -> bool:
    """Whether LightGBM loads. If not, the user is told what the model loses."""
    if failure := lightgbm_failure():
        warnings.warn(
            f"LightGBM cannot be loaded ({failure}), so the model has no boosted trees, and may "
            "be less sharp. It needs OpenMP: `brew install libomp` on a Mac, or libgomp on Linux.",
            stacklevel=2,
        )
    return not failure


def errors_have_pattern(trial: Trial) -> bool:
    """Whether a few trees can predict the network's errors. A small table is taken on trust."""
    if len(trial.rows) < _LARGE or lightgbm_failure():
        return True
    (train, held), rows, model = trial.tests[0], trial.rows, trial.network.model
    grower = replace(trial.grower, most_rows=_PROBE_ROWS, schedule=Schedule())
    middle = len(trial.knots) // 2
    centres = by_chunks(
        lambda part: model.values(rows.features(grower.index[part], np.float32))[:, middle],
        len(grower.index),
        model.row_cost,
    )
    errors = held.targets().middle[:, 0] - trial.values[: len(held), middle]
    limit = _HUBER * np.median(np.abs(errors))
    errors = errors.clip(-limit, limit)
    y = (rows.targets().middle[grower.index, 0] - centres).clip(-limit, limit)
    found, _ = grower.judged(train, held, y, errors, **_PROBE)
    return bool(np.std(errors - found[:, 0]) < (1 - _PROBE_GAIN) * errors.std())

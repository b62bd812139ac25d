"""The members of a blend that are not networks."""

import warnings
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import starmap
from typing import Any

import numpy as np

from sqr_oc._features.rows import Rows
from sqr_oc._models.growing import lightgbm_failure
from sqr_oc._models.linear import Line, ridge_lines
from sqr_oc._models.trial import Candidate, Member, Trial, values_of
from sqr_oc._support.chunks import by_chunks

# Huber's loss bends at this many median errors: about two standard deviations of a normal.
_HUBER = 3.0
# From this many rows on, a second ridge or a wasted booster would take much of a fit's time.
_LARGE = 50_000
_PROBE_ROWS, _PROBE_GAIN = 15_000, 0.002
_PROBE: dict[str, Any] = {"learning_rate": 0.15, "max_bin": 63, "most_rounds": 40}


@dataclass(frozen=True)
class Ridge(Member):
    """Ridge regression, or if few columns matter, an adaptive one that leans on those."""

    name = "linear"

    def propose(self, trial: Trial) -> Candidate:
        trains, held = map(list, zip(*trial.tests, strict=True))
        fit = partial(ridge_lines, trial.rows, [*trains, trial.splits.learned], held, trial.rng)
        fits = [fit()]
        if len(trial.rows) < _LARGE:
            fits.append(fit(fits[0]))
        values = [np.concatenate([*map(values_of, map(Line, lines), held)]) for lines in fits]
        best = int(np.argmin([np.abs(part[:, 0] - trial.stacker.y).mean() for part in values]))
        return Candidate([values[best]], lambda: Line(fits[best][-1]))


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
        rounds: list[int] = []

        def judged(train: np.ndarray, held: Rows) -> np.ndarray:
            values, count = grower.judged(train, held, y, held.targets().middle[:, 0], **settings)
            rounds.append(count)
            return values

        final = partial(grower.boost, trial.splits.learned, y, rounds, **settings)
        return Candidate(starmap(judged, trial.tests), final)


@dataclass(frozen=True)
class QuantileForest(Member):
    """Extremely randomised trees, which follow near-repeats and fine local detail."""

    n_judged: int  # trees for each split
    n_trees: int
    # More than others, as it is large and slow to read.
    least_gain: float = field(default=0.004, kw_only=True)

    name = "forest"

    def propose(self, trial: Trial) -> Candidate:
        grow = partial(trial.grower.forest, knots=trial.knots)
        n_judged = max(self.n_judged, self.n_trees // len(trial.tests))
        held_out = (values_of(grow(train, n_judged), held) for train, held in trial.tests)
        return Candidate(held_out, lambda: grow(trial.splits.learned, self.n_trees))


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
    grower = replace(trial.grower, most_rows=_PROBE_ROWS)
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

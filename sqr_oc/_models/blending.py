"""Try unlike models beside the network, one at a time, and keep those that held-out rows want."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

from sqr_oc._data.rows import Rows
from sqr_oc._data.splits import Split, Splits
from sqr_oc._models.blend import Blend, Judges, Part
from sqr_oc._models.growing import Grower
from sqr_oc._models.linear import Line, ridge_lines
from sqr_oc._models.mixture import MixtureNetwork
from sqr_oc._models.protocol import HeldOut, Learned, Learner
from sqr_oc._support.chunks import by_chunks

_FEWEST_ROWS, _EARLY_ROWS = 60, 700
# The share of the loss that a model must save, beyond chance. A forest is large and slow to read,
# and any blend blurs the gap between two humps, which the loss barely sees.
_GAIN, _FOREST_GAIN, _HUMPS_GAIN = 0.001, 0.004, 0.01
# From this many rows on, a few trees on the network's errors first say whether any are left.
_PROBED, _PROBE_ROWS, _PROBE_GAIN = 50_000, 15_000, 0.002
_PROBE: dict[str, Any] = {"learning_rate": 0.15, "max_bin": 63, "most_rounds": 40}
# The held-out loss is still falling if the later half of the steps took this share off it.
_FALLING = 0.03
_CHANCE = 1.5  # over the number of held-out rows
_HUBER = 3.0
# A target this well predicted may follow exact rules, which need trees that hold nothing back.
_PRECISE = 0.08
_EXACT: dict[str, Any] = {
    "objective": "l2",
    "feature_fraction": 1,
    "min_data_in_leaf": 3,
    "lambda_l2": 0,
    "learning_rate": 0.2,
    "num_leaves": 16,
    "most_rounds": 400,
}
_BRISK: dict[str, Any] = {"learning_rate": 0.15, "num_leaves": 16, "max_bin": 127}
_SLOW: dict[str, Any] = {
    "learning_rate": 0.025,
    "most_rounds": 2000,
    "min_data_in_leaf": 4,
    "feature_fraction_bynode": 0.5,
    "bagging_fraction": 0.8,
    "bagging_freq": 1,
    "max_bin": 1023,
}
# With a median error this large, in units of the target's spread, larger networks find no more.
_NOISY = 0.33


class Candidate(NamedTuple):
    """A model that is fitted only as far as it goes on earning its place."""

    held_out: Iterable[np.ndarray]  # the held-out rows' values, a split at a time
    final: Callable[[], Part]
    least_gain: float = _GAIN


@dataclass
class BlendingLearner:
    """`network` is the core, and each of `larger` is tried if its loss was still falling."""

    network: Learner
    larger: list[Learner]
    thorough: bool  # try everything, in more forms
    n_threads: int = 1

    def fit(
        self, rows: Rows, splits: Splits, rng: np.random.Generator, start: Any = None
    ) -> list[Learned]:
        """Fit the network, and then each target's blend."""
        found = self.network.fit(rows, splits, rng, start)
        if sum(len(held) for _, held in splits.held_out) < _FEWEST_ROWS:
            return found
        trials = (
            _Trial(Grower(rows.aimed_at(j), rng, self.n_threads), splits, one)
            for j, one in enumerate(found)
        )
        # Targets share the networks' steps but no trees, so several get quicker ones.
        brisk = len(found) > 1 and not self.thorough
        return [trial.run(self._candidates(trial, brisk)) for trial in trials]

    def _candidates(self, trial: "_Trial", brisk: bool) -> Iterator[Candidate]:
        # Censored and two-valued targets have no exact values for trees to learn.
        if not trial.rows.by_pinball[0] or not trial.judges.y.std():
            return
        yield trial.line()
        large = len(trial.rows) >= _PROBED
        if large and not self.thorough and not trial.errors_have_pattern():
            return
        n_kept = len(trial.parts)
        yield trial.boosting(**(_BRISK if brisk else {}))
        if self.thorough or trial.usual_error < _PRECISE:
            yield trial.boosting(**_EXACT)
        if not brisk or len(trial.parts) > n_kept:
            yield trial.forest(*((96, 192) if self.thorough else (12, 32) if brisk else (24, 64)))
        if self.thorough:
            share = min(0.7, 200 / len(trial.grower.inputs))
            yield trial.boosting(**_SLOW, feature_fraction=share)
        if isinstance(trial.core.model, MixtureNetwork):
            return
        if self.thorough and trial.usual_error < _NOISY:
            # Held-out rows see single members, and so understate what one more ensemble adds.
            for learner in self.larger:
                yield trial.network(learner)._replace(least_gain=-np.inf)
        elif trial.still_falling():
            yield from map(trial.network, self.larger)


class _Trial:
    """The blend of one target."""

    def __init__(self, grower: Grower, splits: Splits, core: Learned) -> None:
        rows, rng = grower.rows, grower.rng
        self.rows, self.splits, self.core, self.rng = rows, splits, core, rng
        self.knots, self.grower = core.model.knots, grower
        self.parts: list[Any] = [core.model]  # those kept so far
        self.values = np.concatenate([part.values for part in core.held_out])
        tests = [split for split in splits.held_out if len(split.held)]
        # Where little is held out, one model can be judged on all of it.
        if not splits.refit and len(self.values) < 0.2 * len(rows):
            trains, helds = zip(*tests, strict=True)
            tests = [Split(np.all(trains, axis=0), np.concatenate(helds))]
        self.tests = [(split.train, rows.held_out(split, splits)) for split in tests]

        index = np.concatenate([split.held for split in tests])
        low, high = rows.aimed().limits()
        ends = high[low == -np.inf].max(initial=-np.inf), low[high == np.inf].min(initial=np.inf)
        self.judges = Judges(rows.aimed().take((index, 0)).jittered(rng), rows.weights[index], ends)
        self.usual_error = np.median(np.abs(self.judges.y - self.values[:, len(self.knots) // 2]))

    def run(self, candidates: Iterable[Candidate]) -> Learned:
        """Keep each candidate that lowers the loss of those kept before it."""
        parts, values, weights = self.parts, [self.values], None
        floor = _HUMPS_GAIN if isinstance(self.core.model, MixtureNetwork) else -np.inf

        @cache
        def loss_without(n_rows: int, n_parts: int) -> float:
            return self.judges.weigh(self.knots, [values[0][:n_rows], *values[1:]])[1]

        for candidate in candidates:
            own, least = [], max(candidate.least_gain, floor)
            for part in candidate.held_out:
                own.append(part)
                n = sum(map(len, own))
                if n == len(self.values) or n >= _EARLY_ROWS:
                    found, loss = self.judges.weigh(self.knots, [*values, np.concatenate(own)])
                    needed = least + _CHANCE / n if n == len(self.values) else least / 2
                    if loss_without(n, len(parts)) - loss < needed:
                        break
            else:
                parts.append(candidate.final())
                values, weights = [*values, np.concatenate(own)], found
        if weights is None:
            return self.core

        cuts = np.cumsum([len(part.values) for part in self.core.held_out])[:-1]
        held_out = [
            HeldOut(blended, part.disagreement * weights.a[0] ** 2)
            for blended, part in zip(
                np.split(weights.apply(values), cuts), self.core.held_out, strict=True
            )
        ]
        return self.core._replace(model=Blend(parts, weights), held_out=held_out)

    def line(self) -> Candidate:
        """Ridge regression, or if few columns matter, a second one that leans on those."""
        trains, held = map(list, zip(*self.tests, strict=True))
        fit = partial(ridge_lines, self.rows, [*trains, self.splits.learned], held, self.rng)
        fits = [fit()]
        if len(self.rows) < _PROBED:
            fits.append(fit(fits[0]))
        values = [np.concatenate([*map(_values, map(Line, lines), held)]) for lines in fits]
        best = int(np.argmin([np.abs(part[:, 0] - self.judges.y).mean() for part in values]))
        return Candidate([values[best]], lambda: Line(fits[best][-1]))

    def boosting(self, **settings: Any) -> Candidate:
        """Boosted trees under Huber's loss, which bends where the network's errors are large."""
        settings = {"objective": "huber", "alpha": _HUBER * self.usual_error + 1e-9} | settings
        grower, y = self.grower, self.rows.aimed().middle[self.grower.index, 0].clip(-6, 6)
        grower.rounds = []
        held_out = (
            grower.judged(train, held, y, held.aimed().middle[:, 0], **settings)
            for train, held in self.tests
        )
        return Candidate(held_out, lambda: grower.boost(self.splits.learned, y, **settings))

    def forest(self, n_judged: int, n_trees: int) -> Candidate:
        """A quantile forest, which follows near-repeats and fine local detail."""
        grow, knots = self.grower.forest, self.knots
        n_judged = max(n_judged, n_trees // len(self.tests))
        held_out = (_values(grow(train, n_judged, knots), held) for train, held in self.tests)
        return Candidate(held_out, lambda: grow(self.splits.learned, n_trees, knots), _FOREST_GAIN)

    def network(self, learner: Learner) -> Candidate:
        """Another network."""
        [found] = learner.fit(self.rows, self.splits, self.rng)
        values = np.concatenate([part.values for part in found.held_out])
        return Candidate([values], lambda: found.model)

    def still_falling(self) -> bool:
        """Whether the network's held-out loss was still falling when its steps ran out."""
        history = self.core.history
        steps, losses = history.validation_steps, history.validation_losses
        halfway = np.interp(steps[-1] / 2, steps, losses)
        return history.ran_out and bool(min(losses) < halfway - _FALLING * abs(halfway))

    def errors_have_pattern(self) -> bool:
        """Whether a few trees can predict the network's errors."""
        (train, held), model = self.tests[0], self.core.model
        grower, middle = (
            replace(self.grower, most_rows=_PROBE_ROWS, rounds=[]),
            len(self.knots) // 2,
        )
        y = self.rows.aimed().middle[grower.index, 0] - by_chunks(
            lambda part: model.values(self.rows.features(grower.index[part], np.float32))[
                :, middle
            ],
            len(grower.index),
            model.row_cost,
        )
        errors = held.aimed().middle[:, 0] - self.values[: len(held), middle]
        limit = _HUBER * np.median(np.abs(errors))
        y, errors = y.clip(-limit, limit), errors.clip(-limit, limit)
        found = grower.judged(train, held, y, errors, **_PROBE)
        return bool(np.std(errors - found[:, 0]) < (1 - _PROBE_GAIN) * errors.std())


def _values(part: Part, rows: Rows) -> np.ndarray:
    return by_chunks(lambda some: part.values(rows.features(some)), len(rows), part.row_cost)

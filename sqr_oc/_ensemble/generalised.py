"""The members of a blend for a target that is learned through a link."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy.optimize import minimize

from sqr_oc._ensemble.members import boosted, can_boost
from sqr_oc._ensemble.protocol import Candidate, CrossValidation, Member, values_of
from sqr_oc._ensemble.trees import Trees
from sqr_oc._features.rows import Rows
from sqr_oc._persistence import saved_as
from sqr_oc._sqr.ridge import Line
from sqr_oc._support.chunks import sample_rows
from sqr_oc._targets.families import Family

_MOST_FEATURES, _MOST_CELLS = 1500, 2**25
_FEW_CLASSES, _MOST_TREES = 12, 3000
_PENALTIES = np.geomspace(3000, 0.03, 11)


@dataclass(frozen=True)
class GeneralisedLinear(Member):
    """Logistic, Poisson or Tweedie regression. On the bins' features it is an additive model."""

    name = "linear"

    def supports(self, cv: CrossValidation) -> bool:
        return len(cv.rows.encoder.gates) <= _MOST_FEATURES

    def propose(self, cv: Any) -> Candidate:
        rows, family, unit = cv.rows, cv.family, cv.stacker.dispersion
        index = sample_rows(len(rows), _MOST_CELLS // len(rows.encoder.gates), cv.rng)
        design = _Design(rows.features(index, np.float32), cv.y[index], family)
        shares = [rows.weights[index] * train[index] / unit for train, _ in cv.tests]
        lines, strikes = [design.flat] * len(shares), 0
        best: tuple[Any, ...] = (np.inf, 0.0, [], design.flat)
        # Each fit starts from that of the next larger penalty.
        for penalty in _PENALTIES:
            cv.schedule.check()
            lines = [design.fit(w, penalty, one) for w, one in zip(shares, lines, strict=True)]
            pairs = zip(lines, cv.tests, strict=True)
            values = [values_of(Line(line), held) for line, (_, held) in pairs]
            deviance, _ = family.deviance(np.concatenate(values), cv.stacker.y)
            if (loss := cv.stacker.weights @ deviance) < best[0]:
                best, strikes = (loss, penalty, values, lines[0]), 0
            elif (strikes := strikes + 1) == 2:
                break
        _, penalty, values, start = best
        everyone = rows.weights[index] * cv.splits.learned[index] / unit
        final = design.fit(everyone, penalty, start)
        return Candidate([np.concatenate(values)], lambda: Line(final))


class _Design:
    """Features on their principal axes, where one scale for each makes L-BFGS quick."""

    def __init__(self, X: np.ndarray, y: np.ndarray, family: Family) -> None:
        self._mean, self._y, self._family = X.mean(axis=0), y.astype(np.float32), family
        X = X - self._mean
        variances, self._axes = np.linalg.eigh((X.T @ X).astype(float) / len(X))
        self._X = np.c_[X @ self._axes.astype(np.float32), np.ones(len(X), np.float32)]
        self._variances = np.r_[variances.clip(min=0), 1][:, None]
        self.flat = np.r_[np.zeros((X.shape[1], y.shape[1])), [family.start]]

    def fit(self, weights: np.ndarray, penalty: float, start: np.ndarray) -> np.ndarray:
        """Slopes and then a constant, from such a line to start at."""
        penalties = np.r_[np.full(len(start) - 1, penalty), 0.01][:, None]
        scales = 1 / np.sqrt(self._variances * weights.sum() / self._y.shape[1] / 2 + penalties)

        def loss(flat: np.ndarray) -> tuple[float, np.ndarray]:
            line = flat.reshape(start.shape) * scales
            deviance, slope = self._family.deviance(self._X @ line.astype(np.float32), self._y)
            gradient = self._X.T @ (slope * weights[:, None]).astype(np.float32) + penalties * line
            return weights @ deviance + np.sum(penalties * line**2) / 2, (gradient * scales).ravel()

        first = np.r_[self._axes.T @ start[:-1], start[-1:] + self._mean @ start[:-1]] / scales
        options = {"maxiter": 20, "gtol": 0.05, "ftol": 1e-6}
        found = minimize(loss, first.ravel(), jac=True, method="L-BFGS-B", options=options)
        line = found.x.reshape(start.shape) * scales
        slopes = self._axes @ line[:-1]
        return np.r_[slopes, line[-1:] - self._mean @ slopes]


@saved_as("boosted_link", keeps="nothing")
@dataclass
class BoostedLink:
    """The trees take the outputs in turn. Of two classes, the first has no trees."""

    trees: Trees
    n_outputs: int

    @property
    def row_cost(self) -> int:
        """About how many numbers a row needs at once."""
        return len(self.trees.roots)

    def values(self, features: np.ndarray) -> np.ndarray:
        """`(n, outputs)`."""
        turns = np.arange(self.row_cost)[:, None] % self.n_outputs == np.arange(self.n_outputs)
        adder = np.tile([0.0, 1.0], (self.row_cost, 1)) if self.n_outputs == 2 else turns * 1.0
        return self.trees.leaves(features) @ adder


@dataclass(frozen=True)
class LinkBoosting(Member):
    """Boosted trees under the family's deviance. `settings` are LightGBM's."""

    settings: dict[str, Any] = field(default_factory=dict)

    name = "boosting"

    def supports(self, cv: Any) -> bool:
        some_events = all(cv.y[train].any() for train, _ in cv.tests)
        return some_events and cv.y.shape[1] <= 50 and can_boost()

    def propose(self, cv: Any) -> Candidate:
        family, k = cv.family, cv.y.shape[1]
        y, settings = family.for_boosting(cv.y[cv.grower.index])

        def labels_of(held: Rows) -> np.ndarray:
            return family.for_boosting(family.observed(held.coded.middle))[0]

        settings |= self.settings
        if k > _FEW_CLASSES:  # each round grows a tree a class, so there are fewer and longer steps
            settings |= {"learning_rate": 0.2, "most_rounds": _MOST_TREES // k, "max_bin": 31}
        found: Any = boosted(cv, y, labels_of, settings)
        held_out = (np.c_[0 * values, values] if k == 2 else values for values in found.held_out)
        return Candidate(held_out, lambda: BoostedLink(found.final().trees, k))

"""The interface of a model of quantiles. Calibration and prediction see nothing else of it."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

import numpy as np

from sqr_oc._data.splits import Splits
from sqr_oc._features.rows import Rows


class Model(Protocol):
    """A fitted model: plain arrays that give each row its quantiles of the coded target."""

    @property
    def knots(self) -> np.ndarray:
        """An odd number of increasing probits, with 0 in the middle."""

    @property
    def row_cost(self) -> int:
        """About how many numbers a row needs at once."""

    def values(self, features: np.ndarray) -> np.ndarray:
        """The quantiles at the knots, `(n, knots)`, increasing along them."""


class HeldOut(NamedTuple):
    """What one split's held-out rows get from a model of that split's training rows."""

    values: np.ndarray  # as from `Model.values`
    disagreement: np.ndarray  # each row's variance among an ensemble's medians, or 0


@dataclass
class History:
    """How training went. A model that takes no steps leaves it empty."""

    epoch_losses: list[float] = field(default_factory=list)
    validation_losses: list[float] = field(default_factory=list)
    validation_steps: list[int] = field(default_factory=list)
    best_step: int = 0
    ran_out: bool = False  # whether it took all the steps that it was allowed


class Learned(NamedTuple):
    """What `Learner.fit` gives for one target."""

    model: Model
    held_out: list[HeldOut]  # one for each of `Splits.held_out`
    history: History


class Learner(Protocol):
    """A way to fit one kind of model."""

    def fit(
        self, rows: Rows, splits: Splits, rng: np.random.Generator, start: Any = None
    ) -> list[Learned]:
        """Fit each target, from the start or from the list of models that this learner made."""

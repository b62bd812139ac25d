"""The interface of a blend's member, and the cross-validation in which it is tried."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from copy import copy
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from sqr_oc._data.splits import Split, Splits
from sqr_oc._ensemble.blend import LinkStacker, Part, Stacker
from sqr_oc._ensemble.growing import Grower
from sqr_oc._features.rows import Rows
from sqr_oc._sqr.protocol import Learned, Learner
from sqr_oc._support.chunks import by_chunks
from sqr_oc._support.masking import FEWEST_ROWS
from sqr_oc._support.schedule import Schedule
from sqr_oc._targets.families import Family

# Where less than this share of the rows is held out, one model is validated on all of it.
_LITTLE = 0.2


@dataclass
class CrossValidation:
    """One target's rows, and the network that is learned from them.

    Members may start while the network trains. Whatever reads `network` waits for it.
    """

    rows: Rows
    splits: Splits
    trained: Callable[[], Learned]
    learner: Learner  # that makes the network
    rng: np.random.Generator
    family: Family | None = None  # if the members give a linear predictor, and no quantiles
    schedule: Schedule = field(default_factory=Schedule)
    fewest_rows: int = FEWEST_ROWS  # on which any stored statistic may rest
    leaks_time: bool = False  # whether y drifts, and held-out rows lie among the others in time
    answers: dict[Callable[["CrossValidation"], bool], bool] = field(default_factory=dict)

    @property
    def network(self) -> Learned:
        """The fit's own."""
        return self.trained()

    @property
    def knots(self) -> np.ndarray:
        """The probits at which a member gives its quantiles."""
        return self.network.model.knots

    def meets(self, condition: Callable[["CrossValidation"], bool]) -> bool:
        """Each condition is worked out once."""
        if condition not in self.answers:
            self.answers[condition] = condition(self)
        return self.answers[condition]

    def share_of(self, train: np.ndarray) -> float:
        """The flagged rows' share of those to learn from, or 0 if it lacks the latest ones."""
        return 0.0 if self.splits.refit else float(train.sum() / self.splits.learned.sum())

    def for_member(self) -> Self:
        """A view with randomness of its own, so that members can run in any order."""
        _ = self.tests, self.observed, self.grower  # which all views share
        view = copy(self)
        view.rng = self.rng.spawn(1)[0]
        return view

    @cached_property
    def _seed(self) -> int:
        return int(self.rng.integers(2**31 - 1))

    @cached_property
    def tests(self) -> list[tuple[np.ndarray, Rows]]:
        """For each split, the flags of its training rows, and its held-out rows."""
        splits = [split for split in self.splits.held_out if len(split.held)]
        if not self.splits.refit and len(self.index) < _LITTLE * len(self.rows):
            common = np.all([train for train, _ in splits], axis=0)
            # Large groups are held out whole, though only a sample of their rows is validated.
            splits = [Split(common, self.index)] if common.mean() > 0.5 else splits
        return [(split.train, self.rows.held_out(split, self.splits)) for split in splits]

    @cached_property
    def index(self) -> np.ndarray:
        """The numbers of the held-out rows, split by split."""
        return np.concatenate([split.held for split in self.splits.held_out])

    @cached_property
    def values(self) -> np.ndarray:
        """What the network gives them."""
        return np.concatenate([part.values for part in self.network.held_out])

    @cached_property
    def y(self) -> np.ndarray:
        """What was observed in each row, on the scale of any family's mean."""
        coded = self.rows.targets().middle
        return self.family.observed(coded) if self.family else coded

    @cached_property
    def observed(self) -> np.ndarray:
        """The held-out rows' targets, with a tied one at a random place in its stretch."""
        if self.family:
            return self.y[self.index]
        return self.rows.targets().take((self.index, 0)).jittered(self.rng)

    @cached_property
    def stacker(self) -> Any:
        """What fits weights on the held-out rows."""
        if self.family:
            return LinkStacker(self.family, self.observed, self.rows.weights[self.index])
        low, high = self.rows.targets().limits()
        ends = high[low == -np.inf].max(initial=-np.inf), low[high == np.inf].min(initial=np.inf)
        return Stacker(self.knots, self.observed, self.rows.weights[self.index], ends)

    @cached_property
    def usual_error(self) -> float:
        """The network's median error, in units of the target's spread."""
        return float(np.median(np.abs(self.observed - self.values[:, len(self.knots) // 2])))

    @cached_property
    def grower(self) -> Grower:
        """The rows as trees read them."""
        return Grower(self.rows, self._seed, self.schedule, self.fewest_rows)


class Candidate(NamedTuple):
    """A model that is fitted lazily, so that one that does not help is dropped early."""

    # Its values for each of `CrossValidation.tests`, or for all at once.
    held_out: Iterable[np.ndarray]
    final: Callable[[], Part]  # the model of all rows
    preview: np.ndarray | None = None  # rough values for the first test, if those are much cheaper


@dataclass(frozen=True, kw_only=True)
class Member(ABC):
    """A kind of model, with its settings. Its `Part.values` is traced for ONNX."""

    name: ClassVar[str]  # in `blend_`

    when: tuple[Callable[[CrossValidation], bool], ...] = ()  # it is tried if all of these hold
    least_gain: float = 0.001  # the share of the held-out loss that it must save, beyond chance
    prior: float = 0.0  # its weight before any row is seen. The network's is 1.

    def supports(self, cv: CrossValidation) -> bool:
        """Censored and two-valued targets have no exact values for most models to learn."""
        coding = cv.rows.codings[0]
        return coding.by_pinball and not coding.is_constant and bool(cv.observed.std())

    @abstractmethod
    def propose(self, cv: CrossValidation) -> Candidate:
        """This member for the fit's target."""


def values_of(part: Part, rows: Rows) -> np.ndarray:
    """What a part gives these rows."""
    return by_chunks(lambda some: part.values(rows.features(some)), len(rows), part.row_cost)

"""What a calibration step must do, and the distributions that pass from one step to the next."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self, cast

import numpy as np

from sqr_oc._features.encoder import Encoder
from sqr_oc._features.rows import Inputs
from sqr_oc._models.protocol import Model
from sqr_oc._support.arrays import dense
from sqr_oc._support.chunks import by_chunks
from sqr_oc._support.threads import by_chunks_in_threads
from sqr_oc.distributions._chain import Chain
from sqr_oc.distributions._maps import Map, PiecewiseLinear

if TYPE_CHECKING:
    from sqr_oc._calibration.held_out import Held


class Query(NamedTuple):
    """The rows whose distributions are being made, and what reads them."""

    inputs: Inputs
    encoder: Encoder
    model: Model


@dataclass(frozen=True)
class Draft:
    """Each row's distribution, as the steps so far have left it."""

    chain: Chain
    stretch: Any = 1.0  # (n, 1): the factor by which `widened` has grown each row's spread

    @classmethod
    def of(cls, knots: np.ndarray, values: np.ndarray) -> "Draft":
        """From a model's quantiles at its knots."""
        return cls(Chain((PiecewiseLinear(knots, values),)))

    @property
    def quantiles(self) -> PiecewiseLinear:
        """The rows' own map, until a step puts another after it."""
        return cast(PiecewiseLinear, self.chain.maps[-1])

    def widened(self, variance: Any = 0.0, shift: Any = 0.0, factor: Any = 1.0) -> "Draft":
        """Scale each row's spread, add a normal error's variance, and move it. Each is `(n, 1)`."""
        knots, values = self.quantiles.knots, self.quantiles.values
        middle = len(knots) // 2
        # The spread is compared at the knots nearest one standard deviation.
        k = middle + 1 + int(np.abs(knots[middle + 1 :] - 1).argmin())

        def values_and_stretch(rows: slice) -> np.ndarray:
            old, added, moved, times = (
                one[rows] if getattr(one, "shape", ()) else one
                for one in (values, variance, shift, factor)
            )
            median = old[:, [middle]]
            spread = np.sqrt(np.square(times * (old - median)) + added * knots**2)
            before = old[:, [k]] - old[:, [-1 - k]]
            stretch = (spread[:, [k]] + spread[:, [-1 - k]]) / np.maximum(before, 1e-12)
            return np.hstack([median + moved + np.sign(knots) * spread, stretch])

        found = by_chunks(values_and_stretch, len(values), len(knots))
        rows = PiecewiseLinear(knots, found[:, :-1])
        return Draft(Chain((rows,)), self.stretch * np.maximum(found[:, -1:], 1e-12))

    def before(self, *maps: Map) -> "Draft":
        """With maps of the probit in front."""
        return replace(self, chain=Chain((*maps, *self.chain.maps)))

    def then(self, *maps: Map) -> "Draft":
        """With maps of the value behind."""
        return replace(self, chain=Chain((*self.chain.maps, *maps)))


@dataclass
class Step(ABC):
    """Learns one correction, and makes it.

    `prepare` and `apply` are traced for ONNX, so they keep to what `_support.arrays` describes.
    """

    corrects: ClassVar[bool] = True  # whether `calibrate=False` leaves it out
    linked: ClassVar[bool] = False  # whether `RowLinks` knows how rows share the spread it adds

    @classmethod
    @abstractmethod
    def fit(cls, held: "Held", draft: Draft) -> Self | None:
        """From the held-out rows and their draft. None if there is nothing to do."""

    def prepare(self, cells: Any) -> Any:
        """The cells that the model should read in place of these."""
        return cells

    @abstractmethod
    def apply(self, draft: Draft, query: Query) -> Draft:
        """The corrected distributions."""

    def apply_held_out(self, draft: Draft, held: "Held") -> Draft:
        """The same for the held-out rows, on which the later steps are fitted."""
        return self.apply(draft, held.query)


def drafted(query: Query, steps: Sequence[Step]) -> Draft:
    """The rows' distributions, from their model and then these steps."""
    inputs, encoder, model = query

    def values(rows: slice) -> np.ndarray:
        cells, derived = inputs.take(rows)
        cells = dense(cells)
        for step in steps:
            cells = step.prepare(cells)
        return model.values(encoder.transform(cells, derived))

    draft = Draft.of(model.knots, by_chunks_in_threads(values, len(inputs.cells), model.row_cost))
    for step in steps:
        draft = step.apply(draft, query)
    return draft

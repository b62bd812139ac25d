"""What a term of the uncertainty model must do, and what it reads and gives."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from sqr_oc._persistence import saved_as

if TYPE_CHECKING:
    from sqr_oc._uncertainty.context import Context

_STRAIGHT = 0.01


@saved_as("latent_scale", keeps="aggregates")
@dataclass
class LatentScale:
    """The scale on which the terms add up: the coded target, the logits, or the log rate."""

    median: int | None  # its place among a model's values, or None if those are linear predictors
    curvature: float = 0.0  # y grows about as exp(curvature * the latent value)

    @property
    def is_curved(self) -> bool:
        """Whether y grows faster than the latent value."""
        return self.curvature >= _STRAIGHT

    def centres(self, values: Any) -> Any:
        """`(n, outputs)`, from a model's values. Logits are taken about their mean."""
        if self.median is not None:
            return values[:, [self.median]]
        return values - values.mean(axis=1, keepdims=True) if values.shape[1] > 1 else values

    def linear_in_y(self, step: Any, free: float = 0.0) -> Any:
        """A latent step, shortened so that y grows in proportion to it past a factor exp(free)."""
        if not self.is_curved:
            return step
        rise = np.maximum(step - free / self.curvature, 0.0)
        return step - rise + np.log1p(self.curvature * rise) / self.curvature


class Effect(NamedTuple):
    """What the terms add to each row. A field is `(n, 1)`, or one number for all rows."""

    shift: Any = 0.0  # of the centre: `(n, outputs)`
    # Aleatoric: between the groups, categories or cell values that the row may have.
    variance: Any = 0.0
    # Of what the model cannot know. It has no upper limit, so it is added in the units of y.
    epistemic: Any = 0.0
    factor: Any = 1.0  # on the spread of the noise
    novelty: Any = 0.0  # from 0 in a known group to 1 in a new one
    retained: Any = 1.0  # the share of f in the centre. The rest is a mixed model's.

    def take(self, rows: np.ndarray | slice) -> "Effect":
        """The effect on some of the rows."""
        return Effect(*(part[rows] if getattr(part, "shape", ()) else part for part in self))

    def stacked(self, values: Any) -> Any:
        """Values with the shift added, then the other fields, in one array to fill by chunks."""
        zeros = np.zeros_like(values[:, :1])
        return np.hstack([values + self.shift, *(zeros + part for part in self[1:])])

    @classmethod
    def unstacked(cls, table: Any) -> tuple[Any, Self]:
        """The inverse of `stacked`, with the shift left in the values."""
        first = table.shape[1] - len(cls._fields) + 1
        return table[:, :first], cls(
            0.0, *(table[:, i : i + 1] for i in range(first, table.shape[1]))
        )

    def plus(self, shift: Any = 0.0, variance: Any = 0.0, epistemic: Any = 0.0) -> "Effect":
        """With an independent term added."""
        return self._replace(
            shift=self.shift + shift,
            variance=self.variance + variance,
            epistemic=self.epistemic + epistemic,
        )


class Reading(NamedTuple):
    """Some rows, and what the model has made of them."""

    raw: Any  # the cells as given
    cells: Any  # with missing and contradicted numbers imputed
    features: Any
    centres: Any  # f(x)
    scale: LatentScale


@dataclass
class Term(ABC):
    """One source of uncertainty. `apply` is traced for ONNX; see `_support.arrays`.

    Under `monotonic_cst`, nothing that a term adds may depend on a constrained column, unless it
    is a shift that keeps the constraint. A factor must then be at most 1.
    """

    @classmethod
    @abstractmethod
    def fit(cls, context: "Context") -> Self | None:
        """The term, or None. One that changes held-out rows updates `context.effect` for them."""

    @abstractmethod
    def apply(self, effect: Effect, rows: Reading) -> Effect:
        """The effect of the terms before this one, with its own."""

    def carried(self, context: "Context") -> Self | None:
        """What still holds after a batch of `partial_fit` that is too small to fit it again."""
        return self

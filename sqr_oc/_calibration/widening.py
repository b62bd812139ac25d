"""Add the variances of the uncertainty model to each row's quantiles."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from sqr_oc._calibration.held_out import OutOfFold
from sqr_oc._calibration.protocol import Query, Step, Uncalibrated
from sqr_oc._persistence import saved_as

_FEWEST_ROWS, _ITERATIONS, _SETTLED = 20, 10, 0.01
_FREE = 0.25  # a logarithm may be widened by this much, for under 2% of the mean
_WIDEST = 0.998  # the quantile of the held-out rows' spreads up to which f's own counts in full


@saved_as("widening", keeps="aggregates")
@dataclass
class Widening(Step):
    """The level map will scale every spread by about `gain`, which a variance must not share."""

    gain: float = 1.0
    # How far above its median the widest usual row has each knot. What f adds to that rests on
    # next to no rows, so like an epistemic variance it is added in the units of y.
    widest: np.ndarray | None = None

    corrects = False

    @classmethod
    def fit(cls, held: OutOfFold, uncalibrated: Uncalibrated) -> Self:
        step = held.earlier(cls) or cls()
        if len(held) < _FEWEST_ROWS:
            return step
        widest = np.quantile(_rises(uncalibrated.quantiles.values), _WIDEST, axis=0)
        widest = widest if step.widest is None else np.maximum(widest, step.widest)
        step = cls(step.gain, widest)
        if not held.target.by_likelihood:
            # The gain depends on the widths that it gives the held-out rows.
            for _ in range(_ITERATIONS):
                last, step = step, cls(held.gain(step.apply(uncalibrated, held.query)), widest)
                if abs(step.gain / last.gain - 1) < _SETTLED:
                    break
        return step

    def apply(self, uncalibrated: Uncalibrated, query: Query) -> Uncalibrated:
        effect, knots = query.effect, uncalibrated.quantiles.knots
        if self.widest is not None and query.scale.is_curved:
            values = uncalibrated.quantiles.values
            excess = np.maximum(_rises(values) - self.widest, 0.0)
            uncalibrated = Uncalibrated.of(
                knots, values + (query.scale.linear_in_y(excess) - excess)
            )

        def added(rows: slice) -> Any:
            own = effect.take(rows)
            unknown = query.scale.linear_in_y(np.sqrt(own.epistemic) * knots[None], _FREE)
            return (
                np.sign(knots) * np.sqrt(own.variance * knots**2 + np.square(unknown)) / self.gain
            )

        return uncalibrated.widened(
            added, effect.factor, whole=bool(query.encoder.constrained.any())
        )


def _rises(values: Any) -> Any:
    return np.maximum(values - values[:, [values.shape[1] // 2]], 0.0)


def spread_of(knots: np.ndarray, values: np.ndarray) -> np.ndarray:
    """`(n, 1)`: the standard deviation of a normal that is as wide at the knots nearest 1."""
    k = int(np.abs(knots - 1).argmin())
    return np.maximum(values[:, [k]] - values[:, [-1 - k]], 1e-9) / (2 * knots[k])

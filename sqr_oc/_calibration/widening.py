"""Add the variances of the uncertainty model to each row's quantiles."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from sqr_oc._calibration.held_out import OutOfFold
from sqr_oc._calibration.protocol import Query, Step, Uncalibrated
from sqr_oc._persistence import saved_as

_FEWEST_ROWS, _ITERATIONS, _SETTLED = 20, 10, 0.01
_FREE = 0.25  # a logarithm may be widened by this much, for under 2% of the mean


@saved_as("widening", keeps="aggregates")
@dataclass
class Widening(Step):
    """The level map will scale every spread by about `gain`, which a variance must not share."""

    gain: float = 1.0

    corrects = False

    @classmethod
    def fit(cls, held: OutOfFold, uncalibrated: Uncalibrated) -> Self:
        step = held.earlier(cls) or cls()
        if len(held) >= _FEWEST_ROWS and not held.target.by_likelihood:
            # The gain depends on the widths that it gives the held-out rows.
            for _ in range(_ITERATIONS):
                last, step = step, cls(held.gain(step.apply(uncalibrated, held.query)))
                if abs(step.gain / last.gain - 1) < _SETTLED:
                    break
        return step

    def apply(self, uncalibrated: Uncalibrated, query: Query) -> Uncalibrated:
        effect, knots = query.effect, uncalibrated.quantiles.knots

        def added(rows: slice) -> Any:
            own = effect.take(rows)
            unknown = query.scale.linear_in_y(np.sqrt(own.epistemic) * knots[None], _FREE)
            return (
                np.sign(knots) * np.sqrt(own.variance * knots**2 + np.square(unknown)) / self.gain
            )

        return uncalibrated.widened(
            added, effect.factor, whole=bool(query.encoder.constrained.any())
        )


def spread_of(knots: np.ndarray, values: np.ndarray) -> np.ndarray:
    """`(n, 1)`: the standard deviation of a normal that is as wide at the knots nearest 1."""
    k = int(np.abs(knots - 1).argmin())
    return np.maximum(values[:, [k]] - values[:, [-1 - k]], 1e-9) / (2 * knots[k])

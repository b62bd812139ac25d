"""The target as the network sees it, and the way back."""

from dataclasses import dataclass

import numpy as np

from sqr_oc._data.ties import Ties
from sqr_oc.distributions._maps import Affine, Map, PiecewiseLinear

# No network predicts this far out, so a stretch that long acts as a bound, and yet a target beyond
# it keeps a finite probit.
_FAR = 1e3


@dataclass
class TargetCoding:
    """Scales the target, and spreads each tied value over its stretch."""

    ties: Ties
    decode: Map

    @classmethod
    def of(cls, ties: Ties) -> "TargetCoding":
        """The coding for these ties."""
        if len(ties.values) == 0:
            return cls(ties, Affine(ties.centre, ties.scale))
        knots, values = np.c_[ties.low, ties.high].ravel(), np.repeat(ties.values, 2)
        knots[0] -= _FAR * ties.floor
        knots[-1] += _FAR * ties.ceiling
        step = max(ties.scale, 1e-6 * np.abs(values).max())
        knots = np.r_[knots[0] - step / ties.scale, knots, knots[-1] + step / ties.scale]
        values = np.r_[values[0] - step, values, values[-1] + step]
        return cls(ties, PiecewiseLinear(knots, values[None]))

    @property
    def is_constant(self) -> bool:
        """Whether the target had one value only."""
        return len(self.ties.values) == 1 and self.ties.floor and self.ties.ceiling

    def checked_for(self, y: np.ndarray) -> "TargetCoding":
        """Refuse later targets that lie, too many of them, where nothing can be predicted."""
        ties = self.ties
        if len(ties.values) == 0:
            return self
        lost = (ties.floor & (y < ties.values[0])) | (ties.ceiling & (y > ties.values[-1]))
        if lost.sum() > (0 if self.is_constant else 3 + 0.02 * len(y)):
            raise ValueError(
                f"{lost.sum()} of these targets lie beyond the tied values at which the first "
                "fit's targets ended, so training cannot resume. Start again from rows that span "
                "the target's range."
            )
        return self

    def encode(self, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The middle and the width of each value's stretch. An untied value has width 0."""
        ties = self.ties
        middle, width = self.decode.inverse(y[None], "left")[0], np.zeros(len(y))
        if len(ties.values):
            middle[y < ties.values[0]] += _FAR * ties.floor
            middle[y > ties.values[-1]] -= _FAR * ties.ceiling
            stretch = ties.values.searchsorted(y).clip(max=len(ties.values) - 1)
            tied = ties.values[stretch] == y
            middle[tied] = ((ties.low + ties.high) / 2)[stretch[tied]]
            width[tied] = (ties.high - ties.low)[stretch[tied]]
        return middle.clip(-_FAR, _FAR), width

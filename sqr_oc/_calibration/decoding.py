"""The steps from the coded target back to y."""

from dataclasses import dataclass
from typing import Self

from sqr_oc._calibration.held_out import OutOfFold
from sqr_oc._calibration.protocol import Query, Step, Uncalibrated
from sqr_oc._persistence import saved_as
from sqr_oc.distributions._maps import Map


@saved_as("decode", keeps="nothing")
@dataclass
class Decode(Step):
    """Undoes the target's coding."""

    map: Map

    corrects = False

    @classmethod
    def fit(cls, held: OutOfFold, uncalibrated: Uncalibrated) -> Self:
        return cls(held.target.decode)

    def apply(self, uncalibrated: Uncalibrated, query: Query) -> Uncalibrated:
        return uncalibrated.then(self.map)


@saved_as("bounds", keeps="nothing")
@dataclass
class Bounds(Step):
    """Keeps the tails within the target's true bounds."""

    maps: tuple[Map, ...]

    @classmethod
    def fit(cls, held: OutOfFold, uncalibrated: Uncalibrated) -> Self | None:
        target = held.target
        return cls(target.bounds) if target.bounds and not target.is_constant else None

    def apply(self, uncalibrated: Uncalibrated, query: Query) -> Uncalibrated:
        return uncalibrated.then(*self.maps)

"""Further predictors, each for rows that stand to the training rows in a way of their own."""

from dataclasses import dataclass
from typing import Any

from sqr_oc._calibration.links import RowLinks
from sqr_oc._calibration.predictor import Predictor
from sqr_oc._data.groups import KnownGroups
from sqr_oc._persistence import saved_as


@saved_as("group_rows")
@dataclass
class GroupRows:
    """The rows of the groups that training had, or with `new`, those of any other."""

    groups: KnownGroups
    new: bool

    def flags(self, cells: Any) -> Any:
        """`(n, 1)`."""
        known = self.groups.flags(cells)
        return ~known if self.new else known


@saved_as("later_rows")
@dataclass
class LaterRows:
    """The rows that come after all those of training."""

    column: int
    end: float

    def flags(self, cells: Any) -> Any:
        """`(n, 1)`."""
        return cells[:, [self.column]] > self.end


@saved_as("specialist")
@dataclass
class Specialist:
    """A predictor that was stopped and calibrated on rows like those that it serves."""

    serves: GroupRows | LaterRows
    predictor: Predictor
    links: RowLinks

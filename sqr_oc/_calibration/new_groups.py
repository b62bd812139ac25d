"""What serves the rows of groups that training did not have."""

from dataclasses import dataclass

from sqr_oc._calibration.links import RowLinks
from sqr_oc._calibration.predictor import Predictor
from sqr_oc._data.groups import KnownGroups
from sqr_oc._persistence import saved_as


@saved_as("new_groups")
@dataclass
class NewGroups:
    """A second predictor, stopped and calibrated on whole groups, for groups that are not known."""

    known: KnownGroups
    predictor: Predictor
    links: RowLinks

"""How the forecasters of format 3 become today's."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from sqr_oc._forecast import clock, scaling, table  # noqa: F401
from sqr_oc._forecast.history import History
from sqr_oc._forecast.theta import Features, ThetaFeatures, by_windows
from sqr_oc._persistence import migrates, saved_as

Fields = dict[str, Any]


@saved_as("featurizer", keeps="nothing")
@dataclass
class PlainFeaturizer:
    """The features of one season's Theta forecast, from the windows as they are."""

    width: int
    season: int
    cycles: list[int]
    varying: list[int]
    whole: bool

    holidays = None

    @property
    def theta(self) -> ThetaFeatures:
        """What makes them."""
        return ThetaFeatures(self.width, self.season, self.cycles, self.varying, self.whole, [])

    def transform(self, history: History, *rows: np.ndarray) -> Features:
        """As `Featurizer.transform`."""
        return by_windows(self.theta.of_windows, history, self.width, *rows)


@migrates("clock")
def _clock(fields: Fields) -> Fields:
    return fields | {"roll": None, "slots": None}


@migrates("layout")
def _layout(fields: Fields) -> Fields:
    return fields | {"omits_zeros": False}


@migrates("forecast_scaling")
def _scaling(fields: Fields) -> Fields:
    low = -np.inf if fields.pop("signed") else 0.0
    return fields | {"bounds": (low, np.inf), "gain": 1.0}

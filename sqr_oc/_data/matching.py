"""Find a number among those that training had, without a jump between found and not found."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from sqr_oc._data.labels import as_labels
from sqr_oc._persistence import saved_as
from sqr_oc._support.arrays import take
from sqr_oc._support.masking import secret_rng

TOLERANCE = 2e-5  # a change in the sixth digit is within this share of a number
# A radius is also this many tolerances of the usual gap between two values: 0.4% of it. About 1.5%
# of the values in between are then taken for known ones.
_OF_A_GAP = 200
_APART = 0.15  # of the distance to the next value, so that no two ranges meet


@saved_as("known_values", keeps="masked")
@dataclass
class KnownValues:
    """Sorted numbers. Each matches in full within its radius, and not at all from three radii."""

    values: np.ndarray
    tolerance: float = TOLERANCE

    @cached_property
    def radii(self) -> np.ndarray:
        """One for each value."""
        gaps = np.diff(self.values) if len(self.values) > 1 else np.ones(1)
        nearest = np.minimum(np.r_[gaps[0], gaps], np.r_[gaps, gaps[-1]])[: len(self.values)]
        if (self.values % 1 == 0).all():  # the next whole number may be another's id
            nearest = gaps.min()
        wanted = self.tolerance * np.maximum(np.abs(self.values), _OF_A_GAP * np.median(gaps))
        return np.minimum(wanted, _APART * nearest) + 1e-300

    def match(self, x: Any) -> tuple[Any, Any]:
        """Each number's slot, which is `len(values)` for none, and its membership from 0 to 1."""
        x = as_labels(x)
        places = np.searchsorted(self._middles, x)
        radii = take(self.radii, places)
        distances = np.abs(np.where(np.isnan(x), np.inf, x) - take(self.values, places))
        membership = np.minimum(1.5 - np.minimum(distances, 4 * radii) / radii / 2, 1).clip(0)
        return np.where(membership > 0, places, len(self.values)), membership

    def masked(self) -> "KnownValues":
        """With each fraction moved within its radius. A whole number is a label, and stays."""
        moves = secret_rng(self.values).uniform(-0.4, 0.4, len(self.values)) * self.radii
        return replace(self, values=self.values + moves * (self.values % 1 > 0).any())

    def unknown(self, slots: np.ndarray) -> np.ndarray:
        """The nearest numbers above these slots' that match none."""
        return self.values[slots] + 3.2 * self.radii[slots]

    @cached_property
    def _middles(self) -> np.ndarray:
        return self.values[:-1] / 2 + self.values[1:] / 2

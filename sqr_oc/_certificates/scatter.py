"""A mean and a scatter matrix that can be built from batches."""

from dataclasses import dataclass

import numpy as np

from sqr_oc._persistence import saved_as


@saved_as("moments", keeps="masked")
@dataclass
class Moments:
    """Sums kept about the mean, so that features far from zero lose no digits."""

    count: int
    mean: np.ndarray
    scatter: np.ndarray

    @classmethod
    def of(cls, features: np.ndarray) -> "Moments":
        """The moments of these rows."""
        centred = features - features[0]
        shift = centred.mean(axis=0)
        centred -= shift
        return cls(len(features), features[0] + shift, centred.T @ centred)

    def plus(self, other: "Moments", sign: int = 1) -> "Moments":
        """The moments with the other rows added, or with `sign=-1`, taken away (Chan et al.)."""
        added = sign * other.count
        count, shift = self.count + added, other.mean - self.mean
        scatter = np.outer(shift, shift * (self.count * added / count))
        scatter += self.scatter
        scatter += sign * other.scatter
        return Moments(count, self.mean + shift * (added / count), scatter)

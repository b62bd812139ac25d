"""The built-in non-linear features of a table."""

from dataclasses import dataclass

import numpy as np

from sqr_oc._inputs.chunks import sample_rows
from sqr_oc._inputs.standardiser import Standardiser
from sqr_oc._lab import L

_MAX_HINGES = 512


@dataclass
class Hinges:
    """The standard scores, and max(0, w . z + b) for random planes through training rows.

    Training rows fill a thin set in this space, and certificates describe that set. Only one
    number, b, is kept from each row.
    """

    standardiser: Standardiser
    directions: np.ndarray
    offsets: np.ndarray

    @classmethod
    def fit(
        cls, cells: np.ndarray, standardiser: Standardiser, rng: np.random.Generator
    ) -> "Hinges":
        """Draw the planes."""
        z = standardiser.transform(cells[sample_rows(len(cells), _MAX_HINGES, rng)])
        n_hinges = min(L.get("hinges", _MAX_HINGES), max(32, L.get("per_row", 2) * len(cells), 2 * z.shape[1]))
        directions = rng.standard_normal((z.shape[1], n_hinges))
        if L.get("sparse"):
            k = rng.choice(L["sparse"], n_hinges)
            directions *= rng.random(directions.shape).argsort(0).argsort(0) < k
        directions /= np.linalg.norm(directions, axis=0)
        anchors = z[np.arange(n_hinges) % len(z)]
        return cls(standardiser, directions, -np.einsum("hd,dh->h", anchors, directions))

    def transform(self, cells: np.ndarray) -> np.ndarray:
        """The features of these rows."""
        z = self.standardiser.transform(cells)
        planes = z @ self.directions + self.offsets
        # A very wide table enters through its projections, which bounds the cost.
        return np.hstack([z if z.shape[1] <= _MAX_HINGES else planes, np.maximum(planes, 0)])

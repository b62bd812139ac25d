"""The built-in non-linear features of a table."""

from dataclasses import dataclass

import numpy as np

from sqr_oc._inputs.chunks import sample_rows
from sqr_oc._inputs.standardiser import Standardiser

_MAX_HINGES = 512
# Planes across few columns see gaps in those columns; a fifth of the planes cross them all.
_COLUMNS_A_PLANE = (1, 1, 2, 4)


@dataclass
class Hinges:
    """The standard scores, and max(0, w . z + b) for random planes at or between training rows.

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
        n_hinges = min(_MAX_HINGES, max(32, 2 * len(cells), 2 * z.shape[1]))
        directions = rng.standard_normal((z.shape[1], n_hinges))
        ranks = rng.random(directions.shape).argsort(axis=0)
        directions *= ranks < rng.choice([*_COLUMNS_A_PLANE, z.shape[1]], n_hinges)
        directions /= np.linalg.norm(directions, axis=0)
        # A plane between two rows can fall in a gap, which planes through rows never see.
        anchors, others = z[rng.integers(len(z), size=(2, n_hinges))]
        anchors[::2] += rng.random((n_hinges, 1))[::2] * (others - anchors)[::2]
        return cls(standardiser, directions, -np.einsum("hd,dh->h", anchors, directions))

    def transform(self, cells: np.ndarray) -> np.ndarray:
        """The features of these rows."""
        z = self.standardiser.transform(cells)
        planes = z @ self.directions + self.offsets
        # A very wide table enters through its projections alone, which bounds the cost.
        return np.hstack([z if z.shape[1] <= _MAX_HINGES else planes, np.maximum(planes, 0)])

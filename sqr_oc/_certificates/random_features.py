"""The built-in non-linear features of a table."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from sqr_oc._data.columns import Columns
from sqr_oc._data.standardiser import Standardiser
from sqr_oc._persistence import saved_as
from sqr_oc._support.chunks import sample_rows
from sqr_oc._support.masking import stand_ins

MAX_RELUS = 512  # saved models depend on this, through `transform`
# Planes across few columns see gaps in those columns; a seventh of the planes cross them all.
_COLUMNS_A_PLANE = (1, 1, 2, 2, 3, 4)


@saved_as("hinges", keeps="masked")
@dataclass
class RandomReLUFeatures:
    """The standardised values, and max(0, w . z + b) for random planes at or between some rows.

    Training rows fill a thin set in this space, and certificates describe that set. The rows
    that place the planes are stand-ins.
    """

    columns: Columns
    directions: np.ndarray
    offsets: np.ndarray

    @classmethod
    def fit(
        cls,
        cells: np.ndarray,
        columns: Columns,
        rng: np.random.Generator,
        width: int = 2 * MAX_RELUS,
    ) -> "RandomReLUFeatures":
        """Draw the planes: fewer, down to a half, if there would be over `width` features."""
        sample = stand_ins(cells[sample_rows(len(cells), MAX_RELUS, rng)], columns.categorical)[
            :, 0
        ]
        z = Standardiser(columns, watching=True).transform(sample)
        n_relus = min(MAX_RELUS, max(32, 2 * len(cells), 2 * z.shape[1]))
        n_relus = min(n_relus, max(width - z.shape[1], width // 2))
        directions = rng.standard_normal((z.shape[1], n_relus))
        ranks = rng.random(directions.shape).argsort(axis=0)
        directions *= ranks < rng.choice([*_COLUMNS_A_PLANE, z.shape[1]], n_relus)
        directions = (directions / np.linalg.norm(directions, axis=0)).astype(np.float16)
        # A plane between two rows can fall in a gap, which planes through rows never see.
        anchors, others = z[rng.integers(len(z), size=(2, n_relus))]
        anchors[::2] += rng.random((n_relus, 1))[::2] * (others - anchors)[::2]
        return cls(columns, directions, -np.einsum("hd,dh->h", anchors, directions))

    @cached_property
    def standardiser(self) -> Standardiser:
        """The source of z."""
        return Standardiser(self.columns, watching=True)

    @cached_property
    def _directions(self) -> np.ndarray:
        return self.directions.astype(float)

    @cached_property
    def _single_directions(self) -> np.ndarray:
        return self.directions.astype(np.float32)

    def transform(self, cells: np.ndarray) -> np.ndarray:
        """The features of these rows."""
        z = self.standardiser.transform(cells)
        planes = z @ self._directions + self.offsets
        # A very wide table enters through its projections alone, which bounds the cost.
        return np.hstack([z if z.shape[1] <= MAX_RELUS else planes, planes.clip(0, np.inf)])

    def projected(self, z: Any, matrix: np.ndarray) -> Any:
        """The features of standardised values times a matrix, in the precision of both."""
        directions = self._single_directions if z.dtype == np.float32 else self._directions
        planes, straight = z @ directions, len(matrix) - len(self.offsets)
        planes += self.offsets.astype(z.dtype)
        found = (z if straight == z.shape[1] else planes) @ matrix[:straight]
        return found + np.clip(planes, 0.0, np.inf, out=planes) @ matrix[straight:]

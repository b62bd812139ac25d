"""Carry a column's trend on past the ends of its training range, where models go flat."""

from dataclasses import dataclass

import numpy as np

from sqr_oc._data.rows import Rows
from sqr_oc._models.protocol import Model
from sqr_oc._support.chunks import sample_rows

_ROWS, _MOST_COLUMNS = 24, 100


@dataclass
class Trend:
    """Adds slope * (z - end), where that lies outwards of the end of a standardised value z."""

    inputs: np.ndarray  # each twice: for its lower end, and its upper
    signs: np.ndarray
    ends: np.ndarray
    slopes: np.ndarray  # outwards

    @classmethod
    def of(cls, model: Model, rows: Rows, rng: np.random.Generator) -> "Trend | None":
        """The slope that the model has just inside each end, less what it keeps outside."""
        encoder, found = rows.encoder, []
        features = rows.features(sample_rows(len(rows), _ROWS, rng))
        for i, j in enumerate(encoder.standardiser.numeric):
            column = encoder.columns[j]
            if len(column.edges) > 5 and column.watched and not (column.direction or column.idle):
                ends = encoder.standardiser.extremes(i)
                found += [
                    (i, -1, *column.edges[3:0:-2], ends[0]),
                    (i, 1, *column.edges[-4::2], ends[1]),
                ]
        if not 0 < len(found) <= 2 * _MOST_COLUMNS:
            return None

        (inputs, signs), points = np.array(found, int)[:, :2].T, np.array(found)[:, 2:]
        points = np.c_[points, 2 * points[:, 2] - points[:, 0]]
        heights = np.empty(points.shape)
        for k, (i, places) in enumerate(zip(inputs, points, strict=True)):
            moved = encoder.moved(np.tile(features, (4, 1)), i, np.repeat(places, len(features)))
            heights[k] = model.values(moved)[:, len(model.knots) // 2].reshape(4, -1).mean(axis=1)
        inner, outer, beyond = (np.diff(heights) / np.abs(np.diff(points)).clip(min=1e-9)).T
        # Two stretches must agree. The outer has few rows, and tends to be too flat.
        steady = np.sign(inner) * np.minimum(abs(inner), 1.5 * abs(outer)) * (inner * outer > 0)
        return cls(inputs, signs, points[:, 2], (steady - beyond) * (steady != 0))

    def shift(self, features: np.ndarray) -> np.ndarray:
        """What to add to each row's quantiles, `(n, 1)`."""
        excess = (features[:, self.inputs] - self.ends) * self.signs
        return np.maximum(excess, 0) @ self.slopes[:, None]

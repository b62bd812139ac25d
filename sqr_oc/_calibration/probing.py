"""How far a model's centre moves when a cell of a training row is changed or hidden.

That is what the model stands to lose where a new row's cell is unknown or out of range.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from sqr_oc._data.scaling import LINEAR_REACH
from sqr_oc._features.rows import Rows
from sqr_oc._models.protocol import Model
from sqr_oc._persistence import saved_as
from sqr_oc._support.chunks import by_chunks, sample_rows

# These bound the probes' cost to a few hundredths of a fit's.
_MOST_COLUMNS, _CELLS, _ROWS = 200, 600, (12, 200)
_MOMENT_ROWS = 4000
FEWEST_IN_A_BATCH = 200  # a smaller batch of `partial_fit` keeps the last one's probes


@saved_as("column_moments")
@dataclass
class ColumnMoments:
    """Some columns of numbers as a multivariate normal."""

    columns: np.ndarray
    centre: np.ndarray
    scale: np.ndarray
    precision: np.ndarray  # of the standardised values

    def standardised(self, cells: Any) -> Any:
        """NaN stays NaN."""
        x, reach = cells[:, self.columns], 1e6 * self.scale
        return (np.clip(x, self.centre - reach, self.centre + reach) - self.centre) / self.scale


@dataclass
class Probe:
    """A fitted model, and a sample of its training rows."""

    model: Model
    rows: Rows
    rng: np.random.Generator

    @cached_property
    def numbers(self) -> list[int]:
        """The columns of numbers that the model reads."""
        columns = self.rows.encoder.columns
        return [j for j, one in enumerate(columns) if one.scale and not one.idle][:_MOST_COLUMNS]

    @cached_property
    def labels(self) -> list[int]:
        """The columns of labels that it reads."""
        columns = self.rows.encoder.columns
        return [j for j in columns.categorical if columns[j].indicators][:_MOST_COLUMNS]

    @cached_property
    def sample(self) -> np.ndarray:
        """The cells of enough rows for each column's own statistics."""
        size = min(_MOMENT_ROWS, 200 + 10**7 // self.rows.cells.shape[1])
        return np.asarray(self.rows.cells[sample_rows(len(self.rows), size, self.rng)], float)

    @cached_property
    def moments(self) -> ColumnMoments:
        """Those of the columns of numbers, but for any in which new values are expected."""
        records = self.rows.encoder.columns
        columns = np.array([j for j in self.numbers if records[j].watched], int)
        scales = np.array([(records[j].centre, records[j].scale) for j in columns]).reshape(-1, 2)
        found = ColumnMoments(columns, scales[:, 0], scales[:, 1], np.eye(len(columns)))
        z = np.nan_to_num(found.standardised(self.sample)).clip(-LINEAR_REACH, LINEAR_REACH)
        z /= np.sqrt(np.square(z).sum(axis=0) + 1e-9)
        # With few rows for so many columns, most of a correlation is chance.
        correlation = (0.999 - len(columns) / (len(columns) + len(z)) / 2) * z.T @ z
        np.fill_diagonal(correlation, 1)
        found.precision = np.linalg.inv(correlation)
        return found

    def draw(self, size: int | None = None) -> np.ndarray:
        """The numbers of some rows: by default, as many as one column can afford."""
        size = size or int(np.clip(_CELLS // max(len(self.numbers), 1), *_ROWS))
        return self.rng.permutation(sample_rows(len(self.rows), size, self.rng))

    def centres(self, index: np.ndarray, j: int, values: np.ndarray) -> np.ndarray:
        """`(k, n, c)`: the centres of n rows, with each of k values `(k, n)` in column j.

        Cycles keep the rows' own phase, since they go on past any range.
        """
        encoder, values = self.rows.encoder, np.broadcast_to(values, (len(values), len(index)))
        index, cyclic = np.tile(index, len(values)), encoder.kinds == "cycle"

        def compute(part: slice) -> np.ndarray:
            own = self.rows.inputs.take(index[part])
            cells = np.array(own.cells, float)
            cells[:, j] = values.ravel()[part]
            features = encoder.transform(cells, own.derived)
            if (encoder.owners[cyclic] == j).any() and not np.isnan(values).any():
                features[:, cyclic] = encoder.transform(*own)[:, cyclic]
            return self.model.values(features)[:, [len(self.model.knots) // 2]]

        width = max(self.model.row_cost, len(encoder.owners))
        return by_chunks(compute, len(index), width).reshape(*values.shape, -1)

"""One row, given as a mapping, read without a frame library."""

import datetime
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from sqr_oc._data.cells import RawColumn
from sqr_oc._data.columns import Column, Columns


@dataclass
class Record:
    """Stands where X would. Its keys are column names, or positions if `fit` had an array."""

    mapping: Mapping[Any, Any]
    _read: tuple[Columns, np.ndarray] | None = None

    def values(self, names: Any, count: int) -> list[Any]:
        """The cells of these columns, in order. Other keys are ignored."""
        given = {str(key): value for key, value in self.mapping.items()}
        keys = [str(key) for key in (range(count) if names is None else names)]
        if missing := [key for key in keys if key not in given]:
            raise ValueError(
                f"The record lacks the column(s) {missing[:10]}. Give each column that the model "
                "was fitted on, with None for a gap."
            )
        return [given[key] for key in keys]

    def cells(self, columns: Columns) -> np.ndarray:
        """`(1, n_columns)`, as `Columns.read` would give."""
        if self._read is None or self._read[0] is not columns:
            pairs = enumerate(zip(columns, self.values(columns.names, len(columns)), strict=True))
            row = [_cell(column, value, columns, j) for j, (column, value) in pairs]
            self._read = columns, columns.checked(np.array([row], float))
        return self._read[1]


def _cell(column: Column, value: Any, columns: Columns, j: int) -> float:
    if column.kind == "number" and type(value) in (int, float) and column.scale:
        return value
    if type(value) is str and value in column.positions:
        return column.positions[value]
    if column.kind == "date" and isinstance(value, str):
        try:
            value = datetime.datetime.fromisoformat(value)
        except ValueError:
            raise ValueError(
                f"Column {columns.mention(j)} should hold a date, but it has {value!r}. Pass a "
                "datetime, or ISO 8601 text such as '2024-03-04T15:00'."
            ) from None
    return column.read(RawColumn(columns.mention(j), np.fromiter([value], object, 1)))[0]

"""One row, given as a mapping, read without a frame library."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from sqr_oc._data.cells import RawColumn
from sqr_oc._data.columns import Column, Columns
from sqr_oc._data.frames import as_table, raw_columns

_ABSENT = object()


@dataclass
class Record:
    """Stands where X would. Its keys are column names, or positions if `fit` had an array."""

    mapping: Mapping[Any, Any]
    _read: tuple[Columns, np.ndarray] | None = None

    def values(self, names: Any, count: int, optional: Collection[int] = ()) -> list[Any]:
        """The cells of these columns, in order. Other keys are ignored."""
        given = {str(key): value for key, value in self.mapping.items()}
        keys = [str(key) for key in (range(count) if names is None else names)]
        given = {keys[j]: _ABSENT for j in optional} | given
        if missing := [key for key in keys if key not in given]:
            raise ValueError(
                f"The record lacks the column(s) {missing[:10]}. Give each column that the model "
                "was fitted on, with None if it is missing."
            )
        return [given[key] for key in keys]

    def cells(self, columns: Columns) -> np.ndarray:
        """`(1, n_columns)`, as `Columns.read` would give."""
        if self._read is None or self._read[0] is not columns:
            values = self.values(columns.names, len(columns), columns.identifiers)
            pairs = enumerate(zip(columns, values, strict=True))
            row = [_cell(column, value, columns, j) for j, (column, value) in pairs]
            self._read = columns, columns.checked(np.array([row], float))
        return self._read[1]


def _cell(column: Column, value: Any, columns: Columns, j: int) -> float:
    if value is _ABSENT:
        return column.centre if column.serial else -1
    if column.kind == "number" and type(value) in (int, float) and column.scale and not column.unit:
        return value
    if type(value) is str and value in column.positions:
        return column.positions[value]
    return column.read(RawColumn(columns.mention(j), np.fromiter([value], object, 1)))[0]


def text_cells(X: Any, columns: Columns) -> list[np.ndarray]:
    """The cells of each column of free text, in a table or a record."""
    if not columns.texts:
        return []
    if isinstance(X, Record):
        values = X.values(columns.names, len(columns), columns.identifiers)
        return [np.array([values[j]], object) for j in columns.texts]
    return [raw.cells for j, raw in enumerate(raw_columns(as_table(X))) if j in columns.texts]


def as_input(record: Record, step: Any) -> Any:
    """A record as the table that another library's fitted step expects."""
    names = getattr(step, "feature_names_in_", None)
    if not hasattr(step, "n_features_in_"):
        names = list(record.mapping)
    values = record.values(names, getattr(step, "n_features_in_", 0))
    values = [np.nan if value is None else value for value in values]
    if names is None:
        return np.array([values], object if any(isinstance(v, str) for v in values) else None)
    columns = {name: [value] for name, value in zip(names, values, strict=True)}
    return nw.from_dict(columns, backend="pandas" if find_spec("pandas") else "polars").to_native()

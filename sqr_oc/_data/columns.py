"""One record a column, and the reading of a table into cells by those records."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

import numpy as np

from sqr_oc._data.cells import RawColumn
from sqr_oc._data.frames import column_names, is_numeric_array, raw_columns
from sqr_oc._support.chunks import chunks
from sqr_oc._support.saving import SavesFieldsOnly


@dataclass
class Column:
    """All that is known of one column. `Columns.of` fills the first part, `measure` the rest."""

    # How it is read.
    name: str | None
    kind: Literal["number", "category", "date", "duration"] = "number"
    categories: np.ndarray | None = None  # sorted; a cell holds its label's position here
    zone: str | None = None  # a date's cell is its seconds since 1970 on this zone's clock

    # How it is encoded.
    centre: float = 0.0
    scale: float = 0.0  # 0 for a constant column
    has_gaps: bool = False
    edges: list[float] = field(default_factory=list)  # of the ramps, in standardised units
    indicators: list[int] = field(default_factory=list)  # the categories that have one
    cycles: list[str] = field(default_factory=list)  # of a date: its day, week or year
    direction: int = 0  # 1 or -1 if predictions must rise or fall with it

    # How it is judged unfamiliar.
    low: float = np.nan  # NaN if the column was empty
    high: float = np.nan
    watched: bool = True  # if not, new values are expected, and count as the nearest one seen
    closed: bool = False  # whether a new category is a surprise
    ordinary: list[float] = field(default_factory=list)  # cells that blame tries in its place

    @property
    def n_categories(self) -> int:
        """0 for a column of numbers."""
        return 0 if self.categories is None else len(self.categories)

    def read(self, raw: RawColumn) -> np.ndarray:
        """The cells of this column. A category that `fit` did not see has code -1."""
        if self.categories is not None:
            return raw.codes(self.categories)
        return raw.numbers() if self.kind == "number" else raw.seconds(self.kind, self.zone)

    def value_of(self, cell: float) -> float | str:
        """What a user's table holds where the cells hold `cell`."""
        return cell if self.categories is None else str(self.categories[int(cell)])


@dataclass
class Columns(SavesFieldsOnly):
    """The records of a table's columns, in order."""

    records: list[Column]
    time: int | None = None  # the position of the time column

    @classmethod
    def of(cls, X: Any, time_column: str | int | None = None) -> "Columns":
        """The names and kinds of the columns of a result of `as_table`."""
        names = column_names(X)
        records = [Column(names[j] if names else None) for j in range(X.shape[1])]
        time = None if time_column is None else _position(time_column, names, len(records))
        if not is_numeric_array(X):
            for j, (column, raw) in enumerate(zip(records, raw_columns(X), strict=True)):
                if j == time:
                    column.kind, column.zone = raw.time_kind(), raw.zone
                else:
                    column.categories = raw.categories()
                    column.kind = "number" if column.categories is None else "category"
        return cls(records, time)

    def __len__(self) -> int:
        return len(self.records)

    def __iter__(self) -> Iterator[Column]:
        return iter(self.records)

    def __getitem__(self, position: int) -> Column:
        return self.records[position]

    @cached_property
    def names(self) -> list[str] | None:
        """The names in a frame. An array has none."""
        return [column.name for column in self if column.name is not None] or None

    @cached_property
    def categorical(self) -> list[int]:
        """The positions of the columns of categories."""
        return [j for j, column in enumerate(self) if column.kind == "category"]

    @cached_property
    def _all_numbers(self) -> bool:
        return all(column.kind == "number" for column in self)

    def mention(self, position: int) -> str:
        """How a message refers to this column."""
        return repr(self.names[position]) if self.names else str(position)

    def check_names(self, X: Any) -> None:
        """Refuse a frame with other columns. scikit-learn checks only names that are strings."""
        names = column_names(X)
        if names and self.names and names != self.names:
            raise ValueError(
                f"X has the columns {names}, but the model was fitted on {self.names}. "
                "Pass those columns, in that order."
            )

    def read(self, X: Any) -> np.ndarray:
        """The cells of a result of `as_table`."""
        if is_numeric_array(X) and self._all_numbers:
            cells = X
        else:
            cells = np.empty(X.shape)
            for j, (column, raw) in enumerate(zip(self, raw_columns(X), strict=True)):
                cells[:, j] = column.read(raw)
        for rows in chunks(*cells.shape):
            if np.isinf(cells[rows]).any():
                row, j = np.argwhere(np.isinf(cells[rows]))[0]
                raise ValueError(
                    f"X has an infinite value (inf) in column {self.mention(j)}, row "
                    f"{rows.start + row}. Replace it with a number, or with NaN if it is unknown."
                )
        return cells


def _position(time_column: str | int, names: list[str] | None, n_columns: int) -> int:
    if isinstance(time_column, str) and time_column in (names or []):
        return (names or []).index(time_column)
    if not isinstance(time_column, str) and -n_columns <= time_column < n_columns:
        return int(time_column) % n_columns
    known = f"the columns {names}" if names else f"{n_columns} columns and no names"
    raise ValueError(
        f"time_column={time_column!r} is not in X, which has {known}. Give its name or its "
        "position. After other steps of a Pipeline, set_output(transform='pandas') keeps names."
    )

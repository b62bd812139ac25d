"""One record a column, and the reading of a table into cells by those records."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

import numpy as np

from sqr_oc._data.frames import column_names, is_numeric_array, raw_columns
from sqr_oc._support.chunks import chunks
from sqr_oc._support.derived import SavesFieldsOnly


@dataclass
class Column:
    """All that is known of one column. `Columns.of` fills the first part, `measure` the rest."""

    # How it is read.
    name: str | None
    kind: Literal["number", "category"] = "number"
    categories: np.ndarray | None = None  # sorted; a cell holds its label's position here

    # How it is encoded.
    centre: float = 0.0
    scale: float = 0.0  # 0 for a constant column
    has_gaps: bool = False
    edges: list[float] = field(default_factory=list)  # of the ramps, in standardised units
    indicators: list[int] = field(default_factory=list)  # the categories that have one

    # How it is judged unfamiliar.
    low: float = np.nan  # NaN if the column was empty
    high: float = np.nan
    closed: bool = False  # whether a new category is a surprise
    ordinary: list[float] = field(default_factory=list)  # cells that blame tries in its place

    @property
    def n_categories(self) -> int:
        """0 for a column of numbers."""
        return 0 if self.categories is None else len(self.categories)

    def value_of(self, cell: float) -> float | str:
        """What a user's table holds where the cells hold `cell`."""
        return cell if self.categories is None else str(self.categories[int(cell)])


@dataclass
class Columns(SavesFieldsOnly):
    """The records of a table's columns, in order."""

    records: list[Column]

    @classmethod
    def of(cls, X: Any) -> "Columns":
        """The names and kinds of the columns of a result of `as_table`."""
        names = column_names(X)
        records = [Column(names[j] if names else None) for j in range(X.shape[1])]
        if not is_numeric_array(X):
            for column, raw in zip(records, raw_columns(X), strict=True):
                column.categories = raw.categories()
                column.kind = "number" if column.categories is None else "category"
        return cls(records)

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
        """The cells of a result of `as_table`. A category that `fit` did not see has code -1."""
        if is_numeric_array(X) and not self.categorical:
            cells = X
        else:
            cells = np.empty(X.shape)
            for j, (column, raw) in enumerate(zip(self, raw_columns(X), strict=True)):
                known = column.categories
                cells[:, j] = raw.numbers() if known is None else raw.codes(known)
        for rows in chunks(*cells.shape):
            if np.isinf(cells[rows]).any():
                row, j = np.argwhere(np.isinf(cells[rows]))[0]
                raise ValueError(
                    f"X has an infinite value (inf) in column {self.mention(j)}, row "
                    f"{rows.start + row}. Replace it with a number, or with NaN if it is unknown."
                )
        return cells

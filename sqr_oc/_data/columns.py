"""One record a column, and the reading of a table into cells by those records."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np

from sqr_oc._data import times
from sqr_oc._data.cells import RawColumn, number_of
from sqr_oc._data.frames import column_names, is_numeric_array, raw_columns
from sqr_oc._data.labels import NUMBER_TYPES, folded, is_missing, label_of
from sqr_oc._data.matching import KnownValues
from sqr_oc._data.sparse_cells import SparseCells
from sqr_oc._data.text import Vocabulary, is_text, letters_predict
from sqr_oc._persistence import saved_as
from sqr_oc._support.chunks import chunks

# This many of a column's most frequent categories always have indicators.
COMMON = 32
_MOST_COLUMNS = 20_000


@saved_as("column", keeps="masked")
@dataclass
class Column:
    """All that is known of one column. `Columns.of` fills the first part, `measure` the rest."""

    # How it is read.
    name: str | None
    kind: Literal["number", "category", "date", "duration", "time", "text"] = "number"
    categories: list[str] | None = None  # a cell holds its label's position here
    numbered: bool = False  # whether the categories came as numbers
    zone: str | None = None  # a date's cell is its seconds since 1970 on this zone's clock
    vocabulary: Vocabulary | None = None  # a text's cell is its typicality under this
    date_order: str | None = None  # such as "dmy", if dates came as text that showed it
    unit: str | None = None  # such as "{}%", if numbers came as text with one

    # How it is encoded.
    centre: float = 0.0
    scale: float = 0.0  # 0 for a constant column
    has_missing: bool = False
    edges: list[float] = field(default_factory=list)  # of the quantile bins, in standardised units
    indicators: list[int] = field(default_factory=list)  # the categories that have one
    cycles: list[str] = field(default_factory=list)  # of a date: its day, week or year
    periods: tuple[float, ...] = ()  # of waves that the target follows, in the cells' units
    recurring: np.ndarray | None = None  # sorted numbers that each get a mean, as categories do
    tolerance: float = 0.0  # with which a number matches one of those
    serial: bool = False  # whether it numbers the rows, each once
    idle: bool = False  # in a wide table, whether it shows no sign of moving the target
    direction: int = 0  # 1 or -1 if predictions must rise or fall with it

    # How it is flagged as out of distribution.
    low: float = np.nan  # NaN if the column was empty
    high: float = np.nan
    watched: bool = True  # if not, new values are expected, and count as the nearest one seen
    closed: bool = False  # whether a new category is a surprise
    limits: tuple[float, float] = (-np.inf, np.inf)  # a number beyond these is impossible...
    holes: tuple[tuple[float, float], ...] = ()  # ...and so is one within any of these
    margin: float = 0.0  # with which the limits were placed
    ordinary: list[float] = field(default_factory=list)  # cells that attribution tries in its place

    @property
    def n_categories(self) -> int:
        """0 for a column of numbers."""
        return 0 if self.categories is None else len(self.categories)

    @property
    def is_empty(self) -> bool:
        """Whether training showed nothing but missing values, so that its kind is unknown."""
        return self.has_missing and np.isnan(self.low) and not (self.scale or self.categories)

    @cached_property
    def positions(self) -> dict[str, int]:
        """Each category's code."""
        return {label: code for code, label in enumerate(self.categories or [])}

    @cached_property
    def keys(self) -> KnownValues:
        """The `recurring` numbers."""
        return KnownValues(np.asarray(self.recurring), self.tolerance)

    def read(self, raw: RawColumn) -> np.ndarray:
        """The cells of this column. A category that `fit` did not see has code -1."""
        if self.categories is not None:
            codes = raw.codes(self.code_of)
            self._check_unseen(raw.name, dict.fromkeys(raw.cells[codes < 0]))
            return codes
        if self.vocabulary:
            return self.vocabulary.typicality(raw.cells)
        if self.is_empty:
            return np.full(len(raw.cells), np.nan)
        if self.kind == "number":
            return raw.amounts(self.unit) if self.unit else raw.numbers()
        return raw.seconds(self.kind, self.zone, self.date_order, self.low / 2 + self.high / 2)

    def fold(self, label: str) -> str:
        """The form that all spellings of a label share."""
        return folded(label, self.numbered)

    def code_of(self, value: Any) -> float:
        """That of the label as it is spelled, or else of the only one that folds as it does."""
        if is_missing(value):
            return np.nan
        if (label := label_of(value)) in self.positions:
            return self.positions[label]
        return self.folded_positions.get(self.fold(label), -1) if label.strip() else np.nan

    @property
    def is_identifier(self) -> bool:
        """Whether it names single rows, so that a new row's cell can say nothing."""
        return self.serial or self.categories == []

    def value_of(self, cell: float) -> Any:
        """What a user's table holds where the cells hold `cell`."""
        if self.categories is not None:
            return (float if self.numbered else str)(self.categories[int(cell)])
        return cell if self.kind == "number" else times.cell_of(cell, self.kind)

    def describe(self) -> str:
        """How the column is read, in a few words."""
        notes = [f"{self.n_categories} labels"] * (self.kind == "category") + [*self.cycles]
        notes += [f"period {period:.4g}" for period in self.periods]
        flags = {
            self.zone: self.zone,
            f"in {(self.unit or '').format('')}": self.unit,
            "also as labels": self.recurring is not None,
            "missing values": self.has_missing,
            "not used": not (self.scale or self.indicators),
        }
        notes += [str(note) for note, applies in flags.items() if applies]
        return "empty" if self.is_empty else self.kind + f" ({', '.join(notes)})" * bool(notes)

    @cached_property
    def _spellings(self) -> dict[float | None, str]:
        return {number_of(label): label for label in self.categories or [] if len(label) < 16}

    @cached_property
    def folded_positions(self) -> dict[str, int]:
        """Each folded label's code, or -1 if it could be several."""
        found: dict[str, int] = {}
        for code, form in enumerate(map(self.fold, self.categories or [])):
            found[form] = -1 if form in found else code
        return found

    def _check_unseen(self, name: str, unseen: Collection[Any]) -> None:
        for value in unseen:
            if (number := number_of(value)) is not None and number in self._spellings:
                raise ValueError(
                    f"Column {name} has the label {label_of(value)!r} where fit had "
                    f"{self._spellings[number]!r}, as when a code loses a leading zero by being "
                    "read as a number. Read it as text both times, as with read_csv(dtype=str)."
                )


@saved_as("columns", keeps="nothing")
@dataclass
class Columns:
    """The records of a table's columns, in order."""

    records: list[Column]
    time: int | None = None  # the position of the time column
    exposure: int | None = None

    @classmethod
    def of(
        cls,
        X: Any,
        time_column: str | int | None = None,
        categorical_features: Any = None,
        text_features: Any = None,
        exposure_column: str | int | None = None,
    ) -> "Columns":
        """The names and kinds of the columns of a result of `as_table`."""
        names, n_columns = column_names(X), X.shape[1]
        if n_columns > _MOST_COLUMNS:
            raise ValueError(
                f"X has {n_columns:,} columns, and the limit is {_MOST_COLUMNS:,}. Reduce them "
                "first, as with TruncatedSVD, and pass categories without one-hot encoding."
            )
        records = [Column(names[j] if names else None) for j in range(n_columns)]
        time, exposure = (
            None if column is None else position_of(column, names, n_columns, role)
            for column, role in [(time_column, "time_column"), (exposure_column, "exposure_column")]
        )
        labels = listed(categorical_features, names, n_columns, "categorical_features")
        texts = listed(text_features, names, n_columns, "text_features")
        for j in range(n_columns):
            _check_one_role(j == time, j == exposure, labels[j], texts[j])
        if isinstance(X, SparseCells) and any(labels + texts):
            raise ValueError("categorical_features needs a frame or an array, not a sparse matrix.")
        if any(labels + texts) or not is_numeric_array(X):
            for j, raw in enumerate(raw_columns(X)):
                if j == time:
                    learn_time(records[j], raw)
                elif j != exposure:
                    learn_kind(records[j], raw, labels[j], texts[j])
        if any(column.vocabulary for column in records):
            _count_copies_once(records, list(raw_columns(X)))
        return cls(records, time, exposure)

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
    def texts(self) -> list[int]:
        """The positions of the columns of free text."""
        return [j for j, column in enumerate(self) if column.vocabulary]

    @cached_property
    def identifiers(self) -> list[int]:
        """The positions of the columns that name single rows."""
        return [j for j, column in enumerate(self) if column.is_identifier]

    @cached_property
    def _all_numbers(self) -> bool:
        return all(column.kind == "number" and not column.unit for column in self)

    def mention(self, position: int) -> str:
        """How a message refers to this column."""
        return repr(self.names[position]) if self.names else str(position)

    def descriptions(self) -> dict[str | int, str]:
        """How each column is read, by its name or position."""
        return {j if one.name is None else one.name: one.describe() for j, one in enumerate(self)}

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
            cells: Any = X
        else:
            cells = np.empty(X.shape)
            for j, (column, raw) in enumerate(zip(self, raw_columns(X), strict=True)):
                cells[:, j] = column.read(raw)
        return self.checked(cells)

    def left_out(self, X: Any, cells: np.ndarray) -> np.ndarray:
        """The training table's cells, with each text as typical as a new one like it would be."""
        for j, raw in enumerate(raw_columns(X) if self.texts else []):
            if vocabulary := self[j].vocabulary:
                cells[:, j] = vocabulary.typicality(raw.cells, left_out=True)
        return cells

    def checked(self, cells: Any) -> np.ndarray:
        """The cells, unless one is infinite, or an exposure is not above zero."""
        finite = isinstance(cells, SparseCells) and not np.isinf(cells.matrix.data).any()
        for rows in [] if finite else chunks(*cells.shape):
            if np.isinf(cells[rows]).any():
                row, j = np.argwhere(np.isinf(cells[rows]))[0]
                raise ValueError(
                    f"X has an infinite value (inf) in column {self.mention(j)}, row "
                    f"{rows.start + row}. Replace it with a number, or with NaN if it is unknown."
                )
        if self.exposure is not None and len(bad := np.flatnonzero(~(cells[:, self.exposure] > 0))):
            raise ValueError(
                f"exposure_column {self.mention(self.exposure)} must be above 0, but it is zero, "
                f"negative or missing in {len(bad)} row(s): {bad[:10].tolist()}. Correct or "
                "drop them."
            )
        return cells


def with_telling_texts(columns: Columns, X: Any, Y: np.ndarray, chosen: Any) -> Columns:
    """Rare labels are not kept. Where their letters predict Y, the column is read as text.

    `chosen` is `categorical_features`, whose columns stay labels.
    """
    labels = listed(chosen, columns.names, len(columns), "categorical_features")
    records, raws = [*columns], [*raw_columns(X)] if columns.categorical else []
    for j in columns.categorical:
        if not (labels[j] or raws[j].declared_category) and letters_predict(raws[j].cells, Y):
            records[j] = Column(records[j].name, "text", vocabulary=Vocabulary.of(raws[j].cells))
    if len(Columns(records).texts) > len(columns.texts):
        _count_copies_once(records, raws)
    return replace(columns, records=records)


def _count_copies_once(records: list[Column], raws: list[RawColumn]) -> None:
    """Or the words of one row that was entered three times would be kept."""
    rows = zip(*(map(str, raw.cells.tolist()) for raw in raws), strict=True)
    own = list({row: i for i, row in enumerate(rows)}.values())
    for column, raw in zip(records, raws, strict=True):
        if column.vocabulary and len(own) < len(raw.cells):
            column.vocabulary = Vocabulary.of(raw.cells[own])


def _check_one_role(*flags: bool | None) -> None:
    names = ("time_column", "exposure_column", "categorical_features", "text_features")
    if len(roles := [name for name, flag in zip(names, flags, strict=True) if flag]) > 1:
        raise ValueError(f"The {roles[0]} cannot be in {roles[1]}. Take it out.")


def learn_time(column: Column, raw: RawColumn) -> None:
    """Fill in how a time column is read."""
    raw, column.date_order = raw.with_dates_read()
    if kind := raw.time_kind():
        column.kind, column.zone = kind, raw.zone
    elif number_of(raw.first()) is None:
        raise ValueError(
            f"time_column {raw.name} holds text, such as {raw.first()!r}, whose order in time is "
            "unknown. Convert it to dates, as with pandas.to_datetime, or to numbers."
        )


def learn_kind(column: Column, raw: RawColumn, labels: bool | None, text: bool | None) -> None:
    """Fill in how any other column is read. `labels` and `text` are the user's word, or None."""
    declared = labels or raw.declared_category
    if not (declared or text):
        raw, column.date_order = raw.with_dates_read()
        if kind := raw.time_kind():
            column.kind, column.zone = kind, raw.zone
            return
        if unit := raw.unit():
            column.unit = unit
            return
    categories = None if text else raw.categories(labels)
    if text or (categories and text is None and not declared and is_text(raw.cells)):
        column.kind, column.vocabulary = "text", Vocabulary.of(raw.cells)
    elif categories is not None:
        raw.check_lengths(categories)
        column.kind, column.categories = "category", categories
        column.numbered = isinstance(raw.first(), NUMBER_TYPES)


def listed(chosen: Any, names: list[str] | None, n_columns: int, role: str) -> list[bool | None]:
    """Whether a parameter lists each column, or None for all if it was left to us."""
    if chosen is None:
        return [None] * n_columns
    entries = list(chosen) if np.ndim(chosen) == 1 else [chosen]
    if entries and all(isinstance(entry, bool | np.bool_) for entry in entries):
        if len(entries) != n_columns:
            raise ValueError(
                f"{role}, as a mask, needs an entry for each of the {n_columns} "
                f"columns; got {len(entries)}."
            )
        return [bool(entry) for entry in entries]
    listed = {position_of(entry, names, n_columns, role) for entry in entries}
    return [j in listed for j in range(n_columns)]


def position_of(column: Any, names: list[str] | None, count: int, role: str) -> int:
    """That of a column which the parameter `role` gives by name or position."""
    if isinstance(column, str) and column in (names or []):
        return (names or []).index(column)
    if isinstance(column, int | np.integer) and -count <= column < count:
        return int(column) % count
    known = f"the columns {names}" if names else f"{count} columns and no names"
    raise ValueError(
        f"{role}={column!r} is not in X, which has {known}. Give its name or its position. After "
        "other steps of a Pipeline, set_output(transform='pandas') keeps names."
    )

"""Read a long table: which series and step each row is, and what is known of it ahead."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import narwhals.stable.v2 as nw
import numpy as np

from sqr_oc._data.cells import RawColumn
from sqr_oc._data.columns import Column, Columns, learn_kind, learn_time, listed, position_of
from sqr_oc._data.frames import as_table, column_names, is_frame, raw_columns
from sqr_oc._data.record import Record
from sqr_oc._forecast.clock import DAY, HOUR, Clock
from sqr_oc._persistence import saved_as

# With fewer of a series' gaps one step long than this, its times are events, and no steps.
_LEAST_EVEN = 0.2


class Cells(NamedTuple):
    """What a `Layout` reads from each row."""

    series: np.ndarray  # -1 if it is unknown
    steps: np.ndarray
    covariates: np.ndarray


@saved_as("layout", keeps="labels")
@dataclass
class Layout:
    """The columns of a long table, and their roles."""

    columns: Columns
    time: int
    series: int | None
    clock: Clock
    zone: str | None  # that the dates came in. Hours around the clock are counted in UTC.
    library: str | None  # of the frame
    omits_zeros: bool = False  # whether a step without a row is a zero

    @classmethod
    def of(cls, X: Any, time_column: Any, series_column: Any, categorical_features: Any) -> Self:
        """Learn the columns and the step from a result of `as_table`."""
        names, count = column_names(X), X.shape[1]
        time = position_of(time_column, names, count, "time_column")
        series = None
        if series_column is not None:
            series = position_of(series_column, names, count, "series_column")
        if series == time:
            raise ValueError("series_column and time_column must be two different columns.")
        labels = listed(categorical_features, names, count, "categorical_features")
        records, raws = (
            [Column(names[j] if names else None) for j in range(count)],
            [*raw_columns(X)],
        )
        for j, (column, raw) in enumerate(zip(records, raws, strict=True)):
            if j == time:
                learn_time(column, raw)
            else:
                learn_kind(column, raw, j == series or labels[j], False)
        if series is not None and records[series].numbered:
            (records[series].categories or []).sort(key=float)
        library = nw.get_native_namespace(X).__name__ if is_frame(X) else None
        clock = Clock("number", 1, 0)
        layout = cls(Columns(records), time, series, clock, records[time].zone, library)
        layout._learn_clock(raws)
        return layout

    @property
    def covariates(self) -> list[int]:
        """The positions of the columns that are known ahead."""
        return [j for j in range(len(self.columns)) if j not in (self.time, self.series)]

    def with_labels_of(self, X: Any) -> Self:
        """With the series and other labels that are new in X."""
        records, raws = [*self.columns], self._raws(X)
        for j in self.columns.categorical:
            unseen = RawColumn("", raws[j].cells[records[j].read(raws[j]) < 0])
            labels = [*(records[j].categories or []), *(unseen.categories(True) or [])]
            records[j] = replace(records[j], categories=labels)
        return replace(self, columns=Columns(records))

    def read(self, X: Any) -> Cells:
        """Each row's series, step and covariates."""
        raws = self._raws(X)
        cells = np.column_stack([*map(Column.read, self.columns, raws)])
        series, times = self._keys(self.columns.checked(cells))
        if self.series is not None and (series < 0).any():
            self.refuse_unknown(list(dict.fromkeys(raws[self.series].cells[series < 0])))
        steps, even = self.clock.steps(times)
        if not even.all():
            raise ValueError(
                f"The steps are uneven: a step is {self.clock.describe()}, but "
                f"{(~even).sum()} row(s) fall between them, such as "
                f"{self.mention(series[~even][0], times[~even][0])}. Correct those times, or "
                "resample the series to even steps."
            )
        return Cells(series, steps, cells[:, self.covariates])

    def refuse_unknown(self, labels: list[Any]) -> None:
        """Raise an error that names these series."""
        labels = [int(one) if isinstance(one, float) and one % 1 == 0 else one for one in labels]
        raise ValueError(
            f"The series {labels[:10]} is unknown: it has no history. Pass its past rows to "
            "update(X, y) first."
        )

    def check_distinct(self, series: np.ndarray, times: np.ndarray) -> None:
        """Refuse two rows for one series and time."""
        order = np.lexsort([times, series])
        twice = order[1:][(np.diff(series[order]) == 0) & (np.diff(times[order]) == 0)]
        if len(twice):
            first = self.mention(series[twice[0]], times[twice[0]])
            raise ValueError(_duplicates(first, len(twice), self.series is None))

    def check_even(self, series: np.ndarray, steps: np.ndarray) -> None:
        """Refuse sorted times that are events, and no steps."""
        if np.mean(np.diff(steps)[np.diff(series) == 0] == 1) < _LEAST_EVEN:
            raise ValueError(
                f"The steps of time_column {self.columns.mention(self.time)} are uneven: most gaps "
                f"within a series differ from the shortest common one, {self.clock.describe()}. "
                "Resample the series to even steps, or pass missing_rows='zero' if nothing "
                "happened in the gaps."
            )

    def mention(self, series: int, time: float) -> str:
        """How a message refers to a row."""
        when = str(self.columns[self.time].value_of(time)).removesuffix(" 00:00:00")
        when = f"time {when.removesuffix('.0')}"
        if self.series is None:
            return when
        return f"series {self.labels(self.series, np.array([series]))[0]!r} at {when}"

    def labels(self, j: int, codes: np.ndarray) -> list[Any]:
        """What column j holds where it has these codes."""
        column = self.columns[j]
        known: list[Any] = [*(column.categories or [])]
        if column.numbered:
            known = [int(one) if one.lstrip("-").isdigit() else float(one) for one in known]
        return [None if np.isnan(code) else known[int(code)] for code in codes]

    def values(self, j: int, cells: np.ndarray) -> Any:
        """Column j as a user's table would hold it."""
        kind = self.columns[j].kind
        if kind == "category":
            return self.labels(j, cells)
        if kind in ("date", "duration"):
            return (cells * 1e6).round().astype("M8[us]" if kind == "date" else "m8[us]")
        if unit := self.columns[j].unit:
            return [None if np.isnan(one) else unit.format(f"{one:f}") for one in cells]
        if kind == "time":
            return [*map(self.columns[j].value_of, cells)]
        return cells.astype(int) if j == self.time and not (cells % 1).any() else cells

    def frame(self, columns: dict[str, Any], dates: list[str]) -> Any:
        """The kind of frame that `fit` had, with the `dates` in the time column's zone."""
        frame = nw.from_dict(columns, backend=self.library or "pandas")  # type: ignore[arg-type]
        if self.zone and not self.zone.startswith(("UTC+", "UTC-")):
            read_in = self.columns[self.time].zone
            zoned = nw.col(dates).dt.replace_time_zone(read_in).dt.convert_time_zone(self.zone)
            frame = frame.with_columns(zoned)
        return frame.to_native()

    def _raws(self, X: Any) -> list[RawColumn]:
        """A frame's columns are found by name, and any others are ignored."""
        names, count = self.columns.names, len(self.columns)
        if isinstance(X, Record):
            cells = enumerate(X.values(names, count))
            return [RawColumn(self.columns.mention(j), np.array([v], object)) for j, v in cells]
        X = as_table(X)
        if names and (given := column_names(X)):
            if missing := [name for name in names if name not in given]:
                raise ValueError(
                    f"X lacks the column(s) {missing}. Each column that fit saw must be given "
                    "for these rows too."
                )
            raws = dict(zip(given, raw_columns(X), strict=True))
            return [raws[name] for name in names]
        if X.shape[1] != count:
            raise ValueError(f"X has {X.shape[1]} columns, but fit saw {count}. Pass them all.")
        return [*raw_columns(X)]

    def _keys(self, cells: Any) -> tuple[np.ndarray, np.ndarray]:
        """The series and the times, from a table's cells."""
        for j in (self.time, self.series):
            if j is not None and len(gaps := np.flatnonzero(np.isnan(cells[:, j]))):
                raise ValueError(
                    f"Column {self.columns.mention(j)} has a missing value in {len(gaps)} row(s): "
                    f"{gaps[:10].tolist()}. Each row needs its series and its time."
                )
        series = np.zeros(len(cells)) if self.series is None else cells[:, self.series]
        return series.astype(int), cells[:, self.time]

    def _learn_clock(self, raws: list[RawColumn]) -> None:
        column = self.columns[self.time]
        series, times = self._keys(np.column_stack([*map(Column.read, self.columns, raws)]))
        if column.zone and len(np.unique(times % DAY)) > 1 and not _keeps_to_clock(series, times):
            column.zone = "UTC"
            times = column.read(raws[self.time])
        self.check_distinct(series, times)
        if len(np.unique(series)) == len(series):
            raise ValueError("No series has more than 1 sample, so there is nothing to learn from.")
        if column.kind == "number" and _are_coded_dates(times):
            raise ValueError(
                f"time_column {self.columns.mention(self.time)} holds dates written as numbers, "
                f"such as {times.min():.0f}, whose steps are uneven. Convert them to dates, as "
                "with pandas.to_datetime."
            )
        self.clock = _clock_of(series, times, column.kind != "number")


def _clock_of(series: np.ndarray, times: np.ndarray, dated: bool) -> Clock:
    order = np.lexsort([times, series])
    return Clock.of(times[order], np.diff(series[order], prepend=-1) == 0, dated)


def _keeps_to_clock(series: np.ndarray, local: np.ndarray) -> bool:
    """Whether these are set hours of the local day, as a shop's are, and not every hour."""
    if not len(np.unique(series)) < len(series) == len(np.unique(np.c_[series, local], axis=0)):
        return False
    clock = _clock_of(series, local, dated=True)
    return bool(clock.steps(local)[1].all()) and (clock.slots is not None or clock.size > HOUR)


def _duplicates(first: str, count: int, alone: bool) -> str:
    return (
        f"There are two rows for {first}, and {count} such duplicate(s) in all. Add them up or "
        f"drop one{', or name the series_column' * alone}."
    )


def _are_coded_dates(times: np.ndarray) -> bool:
    """Whether these are of the form yyyymm, yyyyww or yyyymmdd, over more than a year or month."""
    years = times // (10_000 if times.max() > 10**7 else 100)
    within = (times % 100 >= 1) & (times % 100 <= 53)
    return bool(((years >= 1900) & (years <= 2100) & within).all() and np.ptp(times // 100))

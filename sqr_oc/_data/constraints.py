"""Read `monotonic_cst`."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from sqr_oc._data.columns import Columns


def with_directions(columns: Columns, monotonic_cst: Any) -> Columns:
    """The records, each with the way that predictions must move with its column."""
    if monotonic_cst is None:
        return columns
    if isinstance(monotonic_cst, Mapping):
        if unknown := [name for name in monotonic_cst if str(name) not in (columns.names or [])]:
            raise ValueError(
                f"monotonic_cst names {unknown}, but X has "
                f"{f'the columns {columns.names}' if columns.names else 'no column names'}. Use "
                "its names, or a list with one entry a column."
            )
        named = {str(name): direction for name, direction in monotonic_cst.items()}
        monotonic_cst = [named.get(str(column.name), 0) for column in columns]
    directions = np.asarray(monotonic_cst)
    if directions.shape != (len(columns),) or not set(directions.tolist()) <= {-1, 0, 1}:
        raise ValueError(
            f"monotonic_cst must give -1, 0 or 1 for each of the {len(columns)} columns; "
            f"got {monotonic_cst!r}."
        )
    for j in np.flatnonzero(directions).tolist():
        if columns[j].kind == "category" or j == columns.time:
            what = "is the time_column" if j == columns.time else "holds categories"
            raise ValueError(
                f"monotonic_cst constrains column {columns.mention(j)}, which {what}. Set it to "
                "0 there, or pass the column as plain numbers."
            )
    pairs = zip(columns, directions.tolist(), strict=True)
    return replace(columns, records=[replace(one, direction=int(way)) for one, way in pairs])

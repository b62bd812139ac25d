"""The twin of `Columns.read` and `Encoder.transform`."""

import numpy as np

from sqr_oc._data import calendar
from sqr_oc._data.cells import number_of
from sqr_oc._data.columns import Column
from sqr_oc._data.detail import EXACT
from sqr_oc._data.encoder import Encoder
from sqr_oc._data.scaling import LINEAR_REACH
from sqr_oc._onnx.graph import DOUBLE, FLOAT, INT, TEXT, Graph, Value

_GAP = -2


def cells_of(graph: Graph, encoder: Encoder) -> Value:
    """`(n, columns)`, from one input a column."""
    names = encoder.columns.names or [f"x{j}" for j in range(len(encoder.columns))]
    pairs = zip(names, encoder.columns, strict=True)
    return graph.join([_read(graph, name, column)("Unsqueeze", [1]) for name, column in pairs])


def features_of(cells: Value, encoder: Encoder) -> Value:
    """`(n, features)`."""
    scales, parts = encoder.standardiser, []
    if len(scales.numeric):
        x = cells.pick(scales.numeric)
        z = (_filled(x).clip(scales._low, scales._high) - scales._centre) / scales._scale
        z = x("IsNaN").where(0, z)
        inside = z.clip(-LINEAR_REACH, LINEAR_REACH)
        parts.append(z := inside + z("Sign") * ((z - inside)("Abs") + 1)("Log"))
    if scales._has_gaps.any():
        parts.append(cells.pick(np.flatnonzero(scales._has_gaps))("IsNaN").cast(DOUBLE))
    if len(scales._codes):
        parts.append(cells.pick(scales._indicated)("Equal", scales._codes * 1.0).cast(DOUBLE))
    inputs, gain, shift = encoder.ramps
    if len(inputs):
        parts.append(
            (z.pick(inputs) * gain + shift).clip(-encoder.ramp_height, encoder.ramp_height)
        )
    for j, tally in encoder.tallies.items():
        slots = _slots(cells.pick(j), encoder.columns[j], tally.shape[1] - 1)
        parts.append(slots.look_up(encoder.means_by_slot(j)))
    parts += [_cycle(cells.pick([j]), cycle) for j, cycle in encoder.cycles]
    return cells.graph.join(parts)


def _read(graph: Graph, name: str, column: Column) -> Value:
    if column.categories is None:
        return graph.input(name, DOUBLE)
    codes = np.arange(len(column.categories))
    if column.numbered and None not in map(number_of, column.categories):
        given = graph.input(name, DOUBLE)
        found = given.codes(np.array(column.categories, float), codes, -1).cast(DOUBLE)
        return given("IsNaN").where(np.nan, found)
    labels = {"": _GAP} | column.positions
    found = graph.input(name, TEXT).codes(
        np.array([*labels], object), np.array([*labels.values()]), -1
    )
    return found("Equal", [_GAP]).where(np.nan, found.cast(DOUBLE))


def _filled(x: Value, value: float = 0.0) -> Value:
    return x("IsNaN").where(value, x)


def _slots(cells: Value, column: Column, spare: int) -> Value:
    if column.recurring is None:
        return cells("GreaterOrEqual", 0).where(cells, spare).cast(INT)
    labels = cells("Abs")("Less", EXACT).where(cells.cast(FLOAT).cast(DOUBLE), cells)
    return labels.codes(column.recurring, np.arange(spare), spare)


def _cycle(seconds: Value, cycle: str | float) -> Value:
    period, n_waves, n_parts = calendar.shape(cycle)
    within = _filled(seconds)("Mod", float(period), fmod=1)
    within = within("Less", 0).where(within + float(period), within)
    speeds = 2 * np.pi * np.arange(1, n_waves + 1) / period
    found = (within * np.r_[speeds, speeds] + np.repeat([0, np.pi / 2], n_waves))("Sin")
    if n_parts:
        part = (within / (period / n_parts)).cast(INT)
        found = seconds.graph.join([found, part("Equal", np.arange(n_parts)).cast(DOUBLE)])
    return seconds("IsNaN").where(0, found)

"""The first stages: pool the rare categories, measure the columns, and code the targets."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from sqr_oc._data.dataset import Dataset
from sqr_oc._data.measure import measure
from sqr_oc._data.pooling import pooled
from sqr_oc._fitting.config import Run
from sqr_oc._targets.coding import Coded, TargetCoding, encode_all
from sqr_oc._targets.families import Family


class Targets(NamedTuple):
    """The targets as the models see them."""

    codings: list[TargetCoding]
    coded: Coded
    family: Family | None  # the link through which they are learned, unless it is by quantiles

    @property
    def n_outputs(self) -> int:
        """All classes share one model, and each other target has its own."""
        return 1 if self.family else len(self.codings)


def prepare(run: Run, data: Dataset) -> Dataset:
    """The rows as a model should learn from them. A resumed fit keeps its columns and scales."""
    task = run.config.task
    if run.start:
        return task.learnable(data, run.start.outputs, run.fresh_rng())
    if run.shards:
        return _measured(run, data)
    if data.columns.categorical:
        own, y = _measured(run, data).originals, task.summary(data.Y)
        columns, cells = pooled(data.columns, data.cells, y, own, run.config.fewest_rows)
        data = replace(data, columns=columns, cells=cells)
    return task.learnable(_measured(run, data), None, run.fresh_rng())


def code_targets(run: Run, data: Dataset) -> Targets:
    """Scale and transform each target, and spread its tied values."""
    task = run.config.task
    if run.start:
        codings = [*map(TargetCoding.checked_for, run.start.codings, data.Y[data.training].T)]
    else:
        codings = task.codings(data, run.config.calibrate, run.fresh_rng())
    return Targets(codings, encode_all(codings, data.Y, data.censored), task.family(data, codings))


def _measured(run: Run, data: Dataset) -> Dataset:
    """With each column's scale and range."""
    columns, stands_for = data.columns, 1.0
    cells = data.cells if columns.time is not None else data.cells[data.training]
    if run.shards:
        stands_for = len(run.shards.Y) / len(cells)
        cells = np.r_[cells, run.shards.read(columns)]
    return replace(data, columns=measure(columns, cells, run.fresh_rng(), stands_for))

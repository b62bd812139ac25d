"""The encoder of dates and other cycles."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from sqr_oc._data.times import shape
from sqr_oc._features.protocol import Cells, ColumnEncoder
from sqr_oc._persistence import saved_as


@saved_as("cyclic_encoder", keeps="nothing")
@dataclass
class Cyclic(ColumnEncoder):
    """Fourier terms and indicators for a date's day, week and year, and for a number's periods."""

    kind = "cycle"

    @cached_property
    def owners(self) -> np.ndarray:
        return np.array([j for j, *_ in self._cycles], int)[self.own_gates()[0]]

    def own_gates(self) -> tuple[np.ndarray, int]:
        widths = np.array([2 * n_waves + n_parts for *_, n_waves, n_parts in self._cycles], int)
        return np.repeat(np.arange(len(widths)), widths), len(widths)

    def transform(self, cells: Cells) -> Any:
        found = []
        for j, period, n_waves, n_parts in self._cycles:
            x = cells.raw[:, [j]].astype(float)
            within = np.where(np.isnan(x), 0.0, x) % period
            angles = 2 * np.pi * within / period * np.arange(1, n_waves + 1)
            parts = [np.sin(angles), np.cos(angles)]
            if n_parts:
                parts.append((within / (period / n_parts)).astype(int) == np.arange(n_parts))
            found.append(np.where(np.isnan(x), 0.0, np.hstack(parts)))
        return np.hstack(found)

    @cached_property
    def _cycles(self) -> list[tuple[int, float, int, int]]:
        """Each cycle's column, period, waves and parts."""
        return [
            (j, *shape(cycle))  # type: ignore[arg-type]
            for j, column in enumerate(self.columns)
            for cycle in (*column.cycles, *column.periods)
        ]

"""The cycles in a column of dates, whose cells are seconds on the local clock since 1970."""

import numpy as np

_HOUR, _DAY = 3600, 86_400
_PERIODS = {"day": _DAY, "week": 7 * _DAY, "year": 365.2425 * _DAY}
# A cycle gets smooth waves, and an indicator for each of its natural parts.
_WAVES = {"day": 3, "week": 1, "year": 2}
_PARTS = {"day": 24, "week": 7, "year": 0}
_LEAST_TURNS = 1.5


def cycles_in(seconds: np.ndarray) -> list[str]:
    """The cycles that these dates go through more than once, and are fine enough to show."""
    distinct = np.unique(seconds[~np.isnan(seconds)])
    if len(distinct) < 2:
        return []
    step, span = np.median(np.diff(distinct)), distinct[-1] - distinct[0]
    return [
        cycle
        for cycle, period in _PERIODS.items()
        if span >= _LEAST_TURNS * period and step <= 0.6 * period
    ]


def shape(cycle: str | float) -> tuple[float, int, int]:
    """A cycle's period, waves and parts. A number stands for one wave of that period."""
    if isinstance(cycle, str):
        return _PERIODS[cycle], _WAVES[cycle], _PARTS[cycle]
    return cycle, 1, 0

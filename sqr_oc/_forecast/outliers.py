"""Additive outliers and level shifts in windows (Chen and Liu, 1993). A window is a row."""

import numpy as np

from sqr_oc._forecast.smoothing import count_of, mean_of

# In usual changes: how far a spike stands clear of its neighbours, and a new level of the old one.
_SPIKE, _SHIFT = 8.0, 4.0
_FEWEST, _LASTING = 12, 3  # values: to show what is usual, and to show a new level


def spikes(y: np.ndarray, season: int, least: float) -> np.ndarray:
    """Flags the values that stand clear of those a step and a season away.

    A usual change is at `least` so large.
    """
    padded, width = np.pad(y, [(0, 0), (season, season)], constant_values=np.nan), y.shape[1]
    beside = [padded[:, season + lag :][:, :width] for lag in {-season, -1, 1, season}]
    excess = np.nan_to_num(y - np.clip(y, np.fmin.reduce(beside), np.fmax.reduce(beside)))
    return np.abs(excess) > _SPIKE * _usual_change(y, season, least)


def at_latest_level(y: np.ndarray, season: int, least: float) -> np.ndarray:
    """Where the latest values all lie clear of the earlier ones, those are moved to join them."""
    back, places = y[:, ::-1], np.arange(y.shape[1])
    rise = np.fmin.accumulate(back, axis=1)[:, -2::-1] - np.fmax.accumulate(y, axis=1)[:, :-1]
    fall = np.fmin.accumulate(y, axis=1)[:, :-1] - np.fmax.accumulate(back, axis=1)[:, -2::-1]
    counts = np.cumsum(~np.isnan(y), axis=1)
    able = (counts >= _FEWEST) & (counts[:, -1:] - counts >= _LASTING)
    gaps = np.where(able[:, :-1], np.maximum(rise, fall), 0) / _usual_change(y, 1, least)
    rows = np.flatnonzero(gaps.max(axis=1) > _SHIFT)
    own, ages, near = y[rows], gaps[rows].argmax(axis=1)[:, None] - places, max(season, _LASTING)
    before, after = (
        mean_of(own, (low <= ages) & (ages < low + near))[:, None] for low in (0, -near)
    )
    positive = np.nanmin(own, axis=1, keepdims=True, initial=np.inf) >= 0
    # What a series did while it was all zeros says nothing of what it will do.
    ratios = after / np.where(before > 0, before, np.nan)
    found = y.copy()
    found[rows] = np.where(ages < 0, own, np.where(positive, own * ratios, own + after - before))
    return found


def _usual_change(y: np.ndarray, lag: int, least: float) -> np.ndarray:
    """`(n, 1)`: the mean size, but for the two largest, which may be an outlier's own."""
    changes = np.abs(y[:, lag:] - y[:, :-lag])
    count, changes = count_of(changes)[:, None], np.nan_to_num(changes)
    total = np.partition(changes, -2)[:, :-2].sum(axis=1, keepdims=True)
    usual = np.maximum(total / np.maximum(count - 2, 1), least + 1e-3 * mean_of(np.abs(y))[:, None])
    return np.where(count >= _FEWEST, usual + 1e-300, np.inf)

"""Leave room for the values of a count that training did not happen to show."""

import numpy as np

# The rows' worth of chance that goes beyond each open end, and to the holes: Jeffreys' half.
_UNSEEN = 0.5
# Under a geometric tail, an end is a bound if the next value would have had this many rows.
_MISSED = 3.0
# Values lie on a lattice if they fill at least this share of it, but for the outer ones.
_FULL = 0.5
_TOP_ROWS, _MOST_BEYOND, _MOST_HOLES = 20, 12, 200


def with_unseen(values: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Sorted distinct values and their counts, with fractions of a row at likely unseen values."""
    step = np.diff(values).min()
    places = (values - values[0]) / step
    on_lattice = np.allclose(places, places.round(), rtol=0, atol=1e-6)
    if len(values) < 3 or not on_lattice or np.mean(np.diff(places) < 1.5) < _FULL:
        return values, counts

    places = places.round()
    below, below_counts = _beyond(-places[::-1], counts[::-1])
    above, above_counts = _beyond(places, counts)
    holes = np.setdiff1d(np.arange(min(places[-1], len(places) + _MOST_HOLES)), places)
    # Only where values are sparse can one be missing by chance.
    after = places.searchsorted(holes)
    holes = holes[np.minimum(counts[after - 1], counts[after]) <= _MISSED]
    new = np.round(values[0] + step * np.r_[-below, above, holes], 12)
    new_counts = np.r_[below_counts, above_counts, np.full(len(holes), _UNSEEN / (len(holes) or 1))]
    # What has never changed sign does not.
    possible = ((new >= 0) | (values[0] < 0)) & ((new <= 0) | (values[-1] > 0))
    values, first = np.unique(np.r_[values, new[possible]], return_index=True)
    return values, np.r_[counts, new_counts[possible]][first]


def _beyond(places: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Places above the last and their counts, falling off as the top rows do. A bound has none."""
    if counts[-1] ** 2 >= _MISSED * max(counts[-2], _MISSED):
        return np.empty(0), np.empty(0)
    top = min(int(np.cumsum(counts[::-1]).searchsorted(_TOP_ROWS)) + 1, len(places))
    excess = np.average(places[-top:] - places[-top], weights=counts[-top:])
    ratio = max(excess, 0.1) / (1 + max(excess, 0.1))
    # A slowly falling tail is carried by every second, third, ... value once far out.
    steps = np.unique(np.ceil(np.geomspace(1, np.log(1e-6) / np.log(ratio), _MOST_BEYOND)))
    return places[-1] + steps, _UNSEEN * -np.diff(ratio ** np.r_[0, steps])

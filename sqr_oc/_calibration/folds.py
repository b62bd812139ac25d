"""Which rows each ensemble member holds out."""

import math

import numpy as np

# More held-out rows than this would teach the network more than they would tell calibration.
_ROWS_IN_ALL = 5000
_ROWS_A_MEMBER = 1000


def hold_out(n_rows: int, n_members: int, fraction: float, seed: int) -> np.ndarray:
    """Row numbers `(members, m)`: evenly spaced windows on one shuffle of the rows.

    The shuffle sorts a random key a row, so rows appended later barely move the earlier ones.
    """
    order = np.argsort(np.random.default_rng(seed).random(n_rows))
    cap = max(_ROWS_A_MEMBER, _ROWS_IN_ALL // n_members)
    size = min(math.ceil(fraction * n_rows - 1e-9), cap, n_rows - 1)
    starts = np.arange(n_members) * n_rows // n_members
    return order[(starts[:, None] + np.arange(size)) % n_rows]

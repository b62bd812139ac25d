"""What a step without a row means: an unknown value, or a zero that nobody wrote down."""

import numpy as np

from sqr_oc._forecast.history import History
from sqr_oc._forecast.table import Cells, Layout

_FEWEST_ZEROS = 10  # that the counts must call for
# Without counts, gaps are in doubt from this share of the steps, if values come this near to zero.
_MANY_GAPS, _NEAR_ZERO = 0.1, 0.1
_MOST_STEPS = 50_000_000
_CHOICE = "Pass missing_rows='zero' if nothing happened then, or missing_rows='unknown'."


def gaps_are_zeros(history: History, n_rows: int) -> bool:
    """Whether a table of so many rows leaves its zeros out. It is refused if that is in doubt."""
    y, starts = history.values, history.start_of(history.ends)
    n_gaps = int(np.sum(history.steps[history.ends] - starts + 1)) - n_rows
    if n_gaps <= 0 or y.min() <= 0:
        return False
    if not (y % 1).any():
        # Chao's (1984) lower bound on the zeros of any mixture of Poisson counts.
        ones, twos = np.sum(y == 1), np.sum(y == 2)
        if ones * (ones - 1) / (2 * twos + 2) >= max(_FEWEST_ZEROS, n_gaps / 4):
            return True
    # A value is compared with the one before, as a series that grows began near zero too.
    falls = (y[1:] / y[:-1])[np.diff(history.series) == 0]
    if n_gaps > max(_FEWEST_ZEROS, _MANY_GAPS * n_rows) and np.mean(falls < _NEAR_ZERO) > 0.01:
        raise ValueError(
            f"{n_gaps:,} steps have no row, and y comes close to zero but never is. They may be "
            f"zeros that were left out, as by a till. {_CHOICE}"
        )
    return False


def with_zeros(
    history: History, cells: Cells, y: np.ndarray, earlier: History | None = None
) -> History:
    """With a zero at each step from a series' first row to the table's last.

    A step stays unknown if it has a row among the `cells` but no y, or was unknown `earlier`.
    """
    starts = history.start_of(history.ends)
    lengths = history.steps.max() + 1 - starts
    if lengths.sum() > _MOST_STEPS:
        raise ValueError(
            f"With a zero for each missing row there would be {lengths.sum():,} rows, and the "
            f"limit is {_MOST_STEPS:,}. Look for a mistyped time, or add up to longer steps."
        )
    ends = np.repeat(history.ends, lengths)
    steps = np.arange(len(ends)) + np.repeat(starts + lengths - np.cumsum(lengths), lengths)
    rows = history.find(history.series[ends], steps)
    values = np.where(rows < 0, 0.0, history.values[rows])
    filled = History(history.series[ends], steps, values, history.covariates[ends])
    skipped = filled.find(cells.series[np.isnan(y)], cells.steps[np.isnan(y)])
    values[skipped[skipped >= 0]] = np.nan
    if earlier:
        last = earlier.end_of(filled.series)
        starts = earlier.start_of(last)
        values[(rows < 0) & (last >= 0) & (starts < steps) & (steps < earlier.steps[last])] = np.nan
    return History.of(*filled.columns)


def check_times(layout: Layout, history: History, cells: Cells, longest: int, kept: int) -> None:
    """Refuse new rows after a gap of over `longest` steps, or before the `kept` latest ones."""
    series, steps, _ = cells
    later = np.unique(np.maximum(np.r_[steps, history.steps.max()], history.steps.max()))
    beyond = np.r_[later[1:][np.diff(later) > longest], np.inf][0]
    ends = history.end_of(series)
    for wrong, problem, fix in [
        (
            steps >= beyond,
            f"comes over {longest} steps after every other",
            "If the gap is real, add its rows with y missing, or fit again",
        ),
        (
            (ends >= 0) & (steps <= history.steps[ends] - kept),
            f"comes before the last {kept} steps of its series, which are all that forecasts read",
            "To learn from older rows, fit again",
        ),
    ]:
        if wrong.any():
            row = layout.mention(series[wrong][0], layout.clock.times(steps[wrong][:1])[0])
            raise ValueError(
                f"The row for {row} {problem}. Nothing was added. Correct the time of "
                f"{wrong.sum()} such row(s). {fix}."
            )

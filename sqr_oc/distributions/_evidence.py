"""How far the data bear a distribution out."""

import math
import warnings
from dataclasses import dataclass

import numpy as np

from sqr_oc.exceptions import CalibrationWarning


@dataclass
class Evidence:
    """The calibration rows behind a distribution, or behind the smallest of its strata."""

    n_rows: int | None = None
    stratum: str | None = None
    lacks_strata: bool = False

    def check(self, levels: np.ndarray) -> None:
        """Warn if the quantiles at these levels are less sure than they seem."""
        tail = min(levels.min(), 1 - levels.max())
        needed = math.ceil(min(1 / tail, 1e18) * (1 - 1e-9)) - 1
        if self.lacks_strata and tail < 0.5:
            _warn(
                "The model was calibrated by stratum, but no strata were passed, so these answers "
                "hold only over all strata together. Pass strata= to the prediction method."
            )
        if self.n_rows is not None and self.n_rows < needed:
            owner = "the model" if self.stratum is None else f"the stratum {self.stratum!r}"
            _warn(
                f"A level {tail:.3g} from the end needs {needed} calibration rows, but {owner} "
                f"has {self.n_rows}, so the answer is extrapolated and unproved. "
                "Call conformalize with more rows, or ask for a less extreme level."
            )


def _warn(message: str) -> None:
    warnings.warn(message, CalibrationWarning, stacklevel=4)

"""How far the data bear a distribution out."""

import math
import warnings
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtri

from sqr_oc._persistence import saved_as
from sqr_oc.exceptions import CalibrationWarning

_HIDDEN_SHARE = 0.05


@saved_as("evidence", keeps="nothing")
@dataclass
class Evidence:
    """The calibration rows behind a distribution, or behind the smallest of its strata."""

    n_rows: int | None = None
    stratum: str | None = None
    lacks_strata: bool = False
    shown: np.ndarray | None = None  # the last probit of each row that censored data show

    def select(self, rows: np.ndarray) -> "Evidence":
        """The evidence for some of the rows."""
        return self if self.shown is None else replace(self, shown=self.shown[rows])

    def check(self, levels: np.ndarray) -> None:
        """Warn if the quantiles at these levels are less sure than they seem."""
        self.check_shown(ndtri(np.atleast_2d(levels)))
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

    def check_shown(self, probits: np.ndarray) -> None:
        """Warn if censoring hides the quantiles at these probits, `(n, k)` or `(1, k)`."""
        if self.shown is not None and (hidden := (probits > self.shown[:, None]).any(axis=1)).any():
            _warn(
                f"For {hidden.sum()} of {hidden.size} rows, the answer lies beyond what the "
                "censored data can show, so it is extrapolated. Ask for a lower level or an "
                "earlier value, or fit on a longer follow-up."
            )

    def check_values(self, probits: np.ndarray) -> None:
        """Warn if censoring hides the chances at these probits, unless they are near 1 anyway."""
        self.check_shown(np.minimum(probits, ndtri(0.99)))

    def check_tail(self) -> None:
        """Warn if censoring hides enough of the upper tail to matter to a mean."""
        self.check_shown(ndtri([[1 - _HIDDEN_SHARE]]))


def _warn(message: str) -> None:
    warnings.warn(message, CalibrationWarning, stacklevel=4)

"""Pictures of intervals, calibration, certificates and effects. They need the `plot` extra.

Each class follows scikit-learn's displays: `from_estimator` computes and draws, and `plot` draws
again on any axes. Both return the display, whose `ax_` and `figure_` hold the picture.
"""

from sqr_oc.plots._calibration import CalibrationDisplay
from sqr_oc.plots._certificates import CertificateDisplay
from sqr_oc.plots._coverage import CoverageDisplay
from sqr_oc.plots._explanation import ExplanationDisplay
from sqr_oc.plots._forecast import ForecastDisplay
from sqr_oc.plots._intervals import IntervalDisplay

__all__ = [
    "CalibrationDisplay",
    "CertificateDisplay",
    "CoverageDisplay",
    "ExplanationDisplay",
    "ForecastDisplay",
    "IntervalDisplay",
]

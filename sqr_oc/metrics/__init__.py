"""Scores of intervals and distributions, and scorers for model selection."""

from sqr_oc.metrics._scorers import Scorer as Scorer  # a saved search names it
from sqr_oc.metrics._scorers import (
    make_brier_scorer,
    make_crps_scorer,
    make_interval_scorer,
    make_pinball_scorer,
)
from sqr_oc.metrics._scores import (
    calibration_curve,
    calibration_error,
    coverage,
    crps,
    integrated_brier_score,
    interval_score,
    marginal_calibration_error,
    mean_width,
    pinball_loss,
)

__all__ = [
    "calibration_curve",
    "calibration_error",
    "coverage",
    "crps",
    "integrated_brier_score",
    "interval_score",
    "make_brier_scorer",
    "make_crps_scorer",
    "make_interval_scorer",
    "make_pinball_scorer",
    "marginal_calibration_error",
    "mean_width",
    "pinball_loss",
]

"""The steps from a model's quantiles to calibrated distributions, and conformal calibration."""

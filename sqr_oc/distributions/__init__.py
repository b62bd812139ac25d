"""Predictive distributions. They need NumPy and SciPy only."""

from sqr_oc.distributions._distribution import PredictiveDistribution

__all__ = ["PredictiveDistribution"]

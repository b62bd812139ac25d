"""Predictive distributions. They need NumPy and SciPy only."""

from sqr_oc.distributions._distribution import PredictiveDistribution
from sqr_oc.distributions._joint import JointDistribution

__all__ = ["JointDistribution", "PredictiveDistribution"]

"""Calibrated prediction intervals and a familiarity score from one fit."""

from importlib import import_module as _import_module
from types import ModuleType as _ModuleType

from sqr_oc import _legacy as _legacy  # makes older saved models loadable
from sqr_oc._estimators.adaptive_regressor import AdaptiveIntervalRegressor
from sqr_oc._estimators.detector import OrthonormalCertificateDetector
from sqr_oc._estimators.gaussian_regressor import GaussianRegressor
from sqr_oc._estimators.log_transformer import LogStandardTargetTransformer
from sqr_oc._estimators.sqr_classifier import SQRClassifier
from sqr_oc._estimators.sqr_regressor import SQRRegressor
from sqr_oc._estimators.transformed_regressor import TransformedQuantileRegressor
from sqr_oc._wrappers.functions import (
    conformalize,
    predict_distribution,
    predict_frame,
    predict_interval,
)
from sqr_oc._wrappers.totals import predict_total

__version__ = "0.1.0"

__all__ = [
    "AdaptiveIntervalRegressor",
    "GaussianRegressor",
    "LogStandardTargetTransformer",
    "OrthonormalCertificateDetector",
    "SQRClassifier",
    "SQRRegressor",
    "TransformedQuantileRegressor",
    "conformalize",
    "predict_distribution",
    "predict_frame",
    "predict_interval",
    "predict_total",
]


def __getattr__(name: str) -> _ModuleType:
    """Load a public module on first use, because `nn` needs torch."""
    if name in ("causal", "metrics", "nn", "plots"):
        return _import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

"""Calibrated prediction intervals and a familiarity score from one fit."""

from importlib import import_module as _import_module
from types import ModuleType as _ModuleType

from sqr_oc import _legacy as _legacy  # makes older saved models loadable
from sqr_oc._estimators.adaptive_regressor import AdaptiveIntervalRegressor
from sqr_oc._estimators.detector import OrthonormalCertificateDetector
from sqr_oc._estimators.forecaster import SQRForecaster
from sqr_oc._estimators.gaussian_regressor import GaussianRegressor
from sqr_oc._estimators.log_transformer import LogStandardTargetTransformer
from sqr_oc._estimators.sqr_classifier import SQRClassifier
from sqr_oc._estimators.sqr_regressor import SQRRegressor
from sqr_oc._estimators.transformed_regressor import TransformedQuantileRegressor
from sqr_oc._inspection.drift import check_drift
from sqr_oc._inspection.explain import explain
from sqr_oc._inspection.report import report
from sqr_oc._onnx.function import to_onnx
from sqr_oc._wrappers.functions import (
    conformalize,
    p_values,
    predict_distribution,
    predict_frame,
    predict_interval,
    predict_record,
    predict_set,
)
from sqr_oc._wrappers.totals import predict_total

__version__ = "0.4.0"

__all__ = [
    "AdaptiveIntervalRegressor",
    "GaussianRegressor",
    "LogStandardTargetTransformer",
    "OrthonormalCertificateDetector",
    "SQRClassifier",
    "SQRForecaster",
    "SQRRegressor",
    "TransformedQuantileRegressor",
    "check_drift",
    "conformalize",
    "explain",
    "p_values",
    "predict_distribution",
    "predict_frame",
    "predict_interval",
    "predict_record",
    "predict_set",
    "predict_total",
    "report",
    "to_onnx",
]


def __getattr__(name: str) -> _ModuleType:
    """Load a public module on first use, because `nn` needs torch."""
    if name in ("causal", "metrics", "nn", "plots"):
        return _import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

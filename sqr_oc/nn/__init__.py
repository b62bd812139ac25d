"""Torch layers and losses that add quantiles and certificates to any network."""

from sqr_oc.nn._certificates import NonlinearCertificates, OrthonormalCertificates
from sqr_oc.nn._heads import LevelInputHead, MonotoneQuantileHead
from sqr_oc.nn._losses import PinballLoss, SimultaneousQuantileLoss

__all__ = [
    "LevelInputHead",
    "MonotoneQuantileHead",
    "NonlinearCertificates",
    "OrthonormalCertificates",
    "PinballLoss",
    "SimultaneousQuantileLoss",
]

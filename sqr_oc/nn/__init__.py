"""Torch layers and losses that add quantiles and certificates to any network."""

from sqr_oc._certificates.layers import NonlinearCertificates, OrthonormalCertificates
from sqr_oc._sqr.heads import LevelInputHead, MonotoneQuantileHead
from sqr_oc._sqr.loss import PinballLoss, SimultaneousQuantileLoss
from sqr_oc._torch.linear import Linear as Linear  # a saved module names it

__all__ = [
    "LevelInputHead",
    "MonotoneQuantileHead",
    "NonlinearCertificates",
    "OrthonormalCertificates",
    "PinballLoss",
    "SimultaneousQuantileLoss",
]

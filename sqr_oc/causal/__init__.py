"""Causal uses of quantile regression. Each holds only under the assumptions in its docstring."""

from sqr_oc.causal._direction import CausalDirection, causal_direction
from sqr_oc.causal._effect import TreatmentEffect, quantile_treatment_effect

__all__ = ["CausalDirection", "TreatmentEffect", "causal_direction", "quantile_treatment_effect"]

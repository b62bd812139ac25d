"""Kinds of row that are too few for a model to learn their spread, and yet plainly differ in it."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from sqr_oc._persistence import saved_as
from sqr_oc._uncertainty.context import Context
from sqr_oc._uncertainty.log_linear import LogLinear
from sqr_oc._uncertainty.protocol import Effect, Reading, Term

_OUTLIER = 8.0


@saved_as("noise_scale", keeps="nothing")
@dataclass
class NoiseScale(Term):
    """A log-linear model of the size of the held-out errors, over the size that was expected."""

    model: LogLinear

    @classmethod
    def fit(cls, context: Context) -> Self | None:
        if context.earlier_terms:  # one batch has too few rows of a rare kind
            found = context.earlier(cls)
        elif any(context.rows.by_likelihood) or context.constrained.any():
            return None
        else:
            residuals, variance = context.errors()
            sizes = np.abs(residuals / np.sqrt(variance))[:, 0].clip(max=_OUTLIER)
            flags = np.isin(context.rows.encoder.kinds, ["indicator", "missing", "value"])
            model = LogLinear.fit(context.features(context.index), sizes, flags)
            found = cls(model) if model else None
        if found:
            factor = found.model.values(context.features(context.index))
            context.effect = context.effect._replace(factor=context.effect.factor * factor)
        return found

    def apply(self, effect: Effect, rows: Reading) -> Effect:
        return effect._replace(factor=effect.factor * self.model.values(rows.features))

"""All the terms together: how they are fitted, and how a model is read through them."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Self

from sqr_oc._features.encoder import Encoder
from sqr_oc._features.rows import Inputs
from sqr_oc._persistence import saved_as
from sqr_oc._sqr.protocol import Model
from sqr_oc._support.arrays import dense
from sqr_oc._uncertainty.categories import CategoryEffects
from sqr_oc._uncertainty.certificates import CertificateVariance
from sqr_oc._uncertainty.context import Context
from sqr_oc._uncertainty.extrapolation import Extrapolation
from sqr_oc._uncertainty.groups import GroupEffects
from sqr_oc._uncertainty.imputation import Imputation
from sqr_oc._uncertainty.local_level import LocalLevel
from sqr_oc._uncertainty.noise import NoiseScale
from sqr_oc._uncertainty.protocol import Effect, LatentScale, Reading, Term

# In order. Each is fitted to what those before it leave.
TERMS: list[type[Term]] = [
    GroupEffects,
    CategoryEffects,
    NoiseScale,
    LocalLevel,
    Extrapolation,
    CertificateVariance,
]
_FEWEST_IN_A_BATCH = 200  # a smaller batch of `partial_fit` carries the last one's terms on


@saved_as("uncertainty", keeps="nothing")
@dataclass
class Uncertainty:
    """What comes before a model, for cells that cannot be trusted, and the terms after it."""

    scale: LatentScale
    imputation: Imputation | None = None
    terms: list[Term] = field(default_factory=list)

    @classmethod
    def fit(cls, context: Context, earlier: "Uncertainty | None") -> Self:
        """Leaves the effect on the held-out rows in `context`. `earlier` is the last batch's."""
        if earlier is None or len(context.rows) >= _FEWEST_IN_A_BATCH:
            imputation = Imputation.fit(context)
            for kind in TERMS:
                context.terms += [term] if (term := kind.fit(context)) else []
            return cls(context.scale, imputation, context.terms)
        terms = [term for one in earlier.terms if (term := one.carried(context))]
        found, rows = cls(earlier.scale, earlier.imputation, terms), context.rows
        context.effect = found.read(rows.inputs.take(context.index), rows.encoder, context.model)[1]
        return found

    def read(self, inputs: Inputs, encoder: Encoder, model: Model) -> tuple[Any, Effect]:
        """The model's values for these rows, and what the terms add."""
        *_, last = self.accumulated(inputs, encoder, model)
        return last

    def accumulated(
        self, inputs: Inputs, encoder: Encoder, model: Model
    ) -> Iterator[tuple[Any, Effect]]:
        """The same after each term in turn, and at last with that of the imputation."""
        raw = dense(inputs.cells)
        cells, imputed = self.imputation.apply(raw) if self.imputation else (raw, Effect())
        features = encoder.transform(cells, inputs.derived)
        values, effect = model.values(features), Effect()
        rows = Reading(raw, cells, features, self.scale.centres(values), self.scale)
        for term in self.terms:
            yield values, (effect := term.apply(effect, rows))
        yield values, effect.plus(imputed.shift, imputed.variance, imputed.epistemic)

    def term(self, kind: type[Term]) -> Any:
        """The term of this kind, or None."""
        return next((term for term in self.terms if isinstance(term, kind)), None)

"""A model end to end: encoders, members, the terms of the uncertainty, and calibration steps."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from sqr_oc._calibration.correlations import RowCorrelations
from sqr_oc._calibration.decoding import Bounds, Decode
from sqr_oc._calibration.frequencies import ValueMap
from sqr_oc._calibration.held_out import OutOfFold
from sqr_oc._calibration.level_map import LevelMap
from sqr_oc._calibration.outliers import Outliers
from sqr_oc._calibration.protocol import Query, Step, Uncalibrated, predict_uncalibrated, stepped
from sqr_oc._calibration.tails import Tails
from sqr_oc._calibration.totals import Sources
from sqr_oc._calibration.widening import Widening
from sqr_oc._features.encoder import Encoder
from sqr_oc._features.rows import Inputs
from sqr_oc._persistence import saved_as
from sqr_oc._sqr.protocol import Model
from sqr_oc._support.chunks import by_chunks
from sqr_oc._uncertainty.groups import GroupEffects
from sqr_oc._uncertainty.local_level import LocalLevel
from sqr_oc._uncertainty.model import Uncertainty
from sqr_oc._uncertainty.protocol import Effect

STEPS: list[type[Step]] = [Widening, LevelMap, ValueMap, Decode, Tails, Bounds, Outliers]


@saved_as("mixed_predictor", keeps="nothing")
@dataclass
class Predictor:
    """From cells to one target's distribution."""

    encoder: Encoder
    model: Model
    uncertainty: Uncertainty
    steps: list[Step]

    @classmethod
    def fit(cls, held: OutOfFold, kinds: list[type[Step]]) -> tuple["Predictor", Uncalibrated]:
        """Each step learns from what those before it leave. The last quantiles come with it."""
        uncalibrated = Uncalibrated.of(held.model.knots, held.values)
        for kind in kinds:
            if (step := kind.fit(held, uncalibrated)) is not None:
                held.steps.append(step)
                uncalibrated = step.apply(uncalibrated, held.query) if len(held) else uncalibrated
        return cls(held.rows.encoder, held.model, held.uncertainty, held.steps), uncalibrated

    def uncalibrated(self, inputs: Inputs) -> Uncalibrated:
        """The distributions of these rows."""
        return predict_uncalibrated(inputs, self.encoder, self.model, self.uncertainty, self.steps)

    def sources(self, inputs: Inputs, correlations: RowCorrelations) -> Sources:
        """How these rows' errors go together, given how the held-out rows' did."""
        terms, n = self.uncertainty.terms, len(inputs.cells)

        def read(rows: slice) -> np.ndarray:
            """The variance after each term, and then the values with all their effects."""
            zeros = np.zeros((rows.stop - rows.start, 1))
            pairs = [*self.uncertainty.accumulated(inputs.take(rows), self.encoder, self.model)]
            totals = [zeros + one.variance + one.epistemic for _, one in pairs]
            return np.hstack([*totals, pairs[-1][1].stacked(pairs[-1][0])])

        totals, rest = np.hsplit(by_chunks(read, n, self.model.row_cost), [len(terms) + 1])
        values, effect = Effect.unstacked(rest)
        query = Query(inputs, self.encoder, self.model, effect, self.uncertainty.scale)
        stretch, novelty = stepped(values, query, self.steps).stretch, effect.novelty
        added = 1 - 1 / np.maximum(stretch / effect.factor, 1) ** 2
        shares = added * np.diff(totals, prepend=0) / np.maximum(totals[:, -1:], 1e-300)
        own: dict[type, Any] = {type(term): shares[:, [i]] for i, term in enumerate(terms)}
        by_group, by_time = (own.get(kind, np.zeros((n, 1))) for kind in (GroupEffects, LocalLevel))
        if groups := self.uncertainty.term(GroupEffects):  # some of that variance is in f's own
            by_group = np.maximum(by_group, novelty * groups.correlation * (1 - by_time))
        level = self.uncertainty.term(LocalLevel)
        drift = level and RowCorrelations(0.0, 1 - level.passing, level.passing, level.memory)
        # Held-out rows of new groups have shown what those have in common.
        known = (novelty[:, 0] < 0.5) & (GroupEffects in own)
        return Sources(
            [correlations, replace(correlations, group=0.0)],
            known.astype(int),
            (added - by_group - by_time).clip(min=0),
            by_group,
            (by_time, drift) if drift else None,
        )

"""All that a regressor or a classifier learns, and the answers that come from it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from sqr_oc._calibration.correlations import TargetCorrelations, correlate_targets
from sqr_oc._calibration.output import NO_BOUNDS
from sqr_oc._certificates.of_table import Familiarity
from sqr_oc._data.baseline import Baseline
from sqr_oc._data.clusters import Clusters
from sqr_oc._data.copies import Seen
from sqr_oc._data.copula import Copula
from sqr_oc._features.encoder import Encoder
from sqr_oc._features.rows import Inputs
from sqr_oc._features.text import TextModel, text_vectors
from sqr_oc._fitting.base_estimator import Base
from sqr_oc._persistence import saved_as
from sqr_oc._targets.coding import TargetCoding, curvature
from sqr_oc.distributions import JointDistribution, PredictiveDistribution


@saved_as("progress", keeps="nothing")
@dataclass
class Progress:
    """What the next call must know of the training so far."""

    seed: int
    n_seen: int
    architecture: dict[str, list[Any]]  # the parameters that must stay if training is to resume
    n_members: int
    seen: Seen = field(default_factory=Seen)
    grouped: bool = False
    weighted: bool = False
    refitted: bool = False  # on all rows, so that none can be held out again
    censored: bool = False
    in_blocks: bool = False  # whether runs of rows were held out, as their errors went together


@saved_as("fitted", keeps="nothing")
@dataclass
class Fitted:
    """The parts that `fit` makes. None is changed afterwards, only replaced."""

    outputs: list[Any]  # an `Output` for each target, or one `ClassOutput`
    familiarity: Familiarity
    progress: Progress
    correlations: TargetCorrelations = field(default_factory=TargetCorrelations)
    copula: Copula | None = None
    base: Base | None = None
    baseline: Baseline | None = None
    texts: list[TextModel] = field(default_factory=list)  # one for each column of free text
    clusters: Clusters = field(default_factory=Clusters)

    @property
    def codings(self) -> list[TargetCoding]:
        """Each target's, or each class's."""
        return [coding for output in self.outputs for coding in output.codings]

    @property
    def encoder(self) -> Encoder:
        """The one that all the targets share."""
        return self.outputs[0].predictor.encoder

    @property
    def time(self) -> int | None:
        """The position of the time column, declared or found."""
        return self.encoder.columns.time if self.clusters.time is None else self.clusters.time

    def dependence(self) -> dict[str, Any]:
        """As in an estimator's `dependence_`."""
        columns, found = self.encoder.columns, self.clusters
        names: Sequence[Any] = columns.names or range(len(columns))
        return {
            "groups": []
            if found.group is None
            else [names[j] for j in (found.group, *found.traits)],
            "time": None if self.time is None else names[self.time],
            "row_order": self.progress.in_blocks,
        }

    def inputs(self, X: Any, cells: np.ndarray) -> Inputs:
        """What the models need of X, which has these cells."""
        if isinstance(X, Inputs):
            return X
        parts = [self.base.centres(X, self.codings)] if self.base else []
        vectors = text_vectors(X, self.encoder.columns)
        parts += [model.features(one) for model, one in zip(self.texts, vectors, strict=True)]
        return Inputs(cells, np.hstack(parts) if parts else None)

    def distribution(
        self, inputs: Inputs, bounds: tuple[float, float] = NO_BOUNDS, strata: Any = None
    ) -> PredictiveDistribution | JointDistribution:
        """The distribution of y for each row."""
        parts = [one.distribution(inputs, bounds, strata) for one in self.outputs]
        if len(parts) == 1:
            return parts[0]
        correlations = self.correlations
        return JointDistribution(
            tuple(parts), correlations.names, correlations.correlation, correlations.reach
        )

    def in_units_of(self, undo: Callable[[np.ndarray], np.ndarray]) -> "Fitted":
        """These parts, widening in the units that `undo` gives their `(n, m)` targets.

        Widening a logarithm would multiply the mean.
        """
        marks, outputs = undo(np.column_stack([coding.marks for coding in self.codings])), []
        for output, own in zip(self.outputs, np.asarray(marks).T, strict=True):
            uncertainty = output.predictor.uncertainty
            if np.isfinite(own).all() and (np.diff(own) >= 0).all():
                uncertainty = replace(
                    uncertainty, scale=replace(uncertainty.scale, curvature=curvature(own))
                )
            outputs.append(
                replace(output, predictor=replace(output.predictor, uncertainty=uncertainty))
            )
        return replace(self, outputs=outputs)

    def conformalized(
        self,
        inputs: Inputs,
        Y: np.ndarray,
        censored: np.ndarray,
        weights: np.ndarray,
        bounds: tuple[float, float],
        strata: Any,
    ) -> "Fitted":
        """These parts, calibrated on fresh rows. Y and `censored` are `(n, m)`."""
        rng, outputs, limits = np.random.default_rng([self.progress.seed, len(Y)]), [], []
        for output, y, cut in zip(self.outputs, Y.T, censored.T, strict=True):
            output, found = output.conformalized(inputs, y, cut, weights, bounds, strata, rng)
            outputs.append(output)
            limits.append(found)
        if len(outputs) == 1:
            return replace(self, outputs=outputs)
        low, high = np.stack(limits, axis=-1)
        return replace(
            self,
            outputs=outputs,
            correlations=correlate_targets(self.correlations.names, low, high, weights, rng),
        )

"""Format 3: how its parts become today's, and the predictors that its models keep."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from sqr_oc._calibration.classes import ClassScores
from sqr_oc._calibration.correlations import RowCorrelations
from sqr_oc._calibration.protocol import Query, Step, Uncalibrated
from sqr_oc._calibration.totals import Sources
from sqr_oc._data.clusters import Clusters
from sqr_oc._data.copies import Seen
from sqr_oc._features.encoder import Encoder
from sqr_oc._features.rows import Inputs
from sqr_oc._legacy.routing import GroupRows, LaterRows, Specialist, served
from sqr_oc._legacy.steps import ColumnMoments, Retired
from sqr_oc._persistence import migrates, saved_as
from sqr_oc._sqr import numpy_monotone  # noqa: F401
from sqr_oc._sqr.protocol import Model
from sqr_oc._support.arrays import dense, is_traced
from sqr_oc._support.layers import softmax
from sqr_oc._support.threads import by_chunks_in_threads
from sqr_oc._targets.coding import TargetCoding
from sqr_oc._uncertainty.protocol import Effect, LatentScale
from sqr_oc.distributions._chain import Chain
from sqr_oc.distributions._maps import Either

Fields = dict[str, Any]

RENAMED = {
    "fences": "limits",
    "hinges": "relus",
    "links": "correlations",
    "path": "skip",
    "stream": "monotone",
}


@saved_as("predictor", keeps="rows")
@dataclass
class StepPredictor:
    """A model whose calibration steps each widen some kind of row."""

    encoder: Encoder
    model: Model
    steps: list[Step]

    uncertainty = None

    def uncalibrated(self, inputs: Inputs) -> Uncalibrated:
        """The distributions of these rows."""

        def values(rows: slice) -> np.ndarray:
            cells, derived = inputs.take(rows)
            cells = dense(cells)
            for step in self.steps:
                cells = step.prepare(cells) if isinstance(step, Retired) else cells
            return self.model.values(self.encoder.transform(cells, derived))

        found = by_chunks_in_threads(values, len(inputs.cells), self.model.row_cost)
        uncalibrated = Uncalibrated.of(self.model.knots, found)
        query = Query(inputs, self.encoder, self.model, Effect(), LatentScale(None))
        for step in self.steps:
            uncalibrated = step.apply(uncalibrated, query)
        return uncalibrated

    def sources(self, inputs: Inputs, correlations: RowCorrelations) -> Sources:
        """How these rows' errors go together."""
        return RoutedPredictor(self, []).sources(inputs, correlations)

    def unlinked(self) -> "StepPredictor":
        """Without the step whose spread `RowCorrelations` accounts for."""
        return replace(self, steps=[one for one in self.steps if not getattr(one, "linked", False)])


@saved_as("routed_predictor", keeps="rows")
@dataclass
class RoutedPredictor:
    """A main predictor, and specialists that answer for some rows in its place."""

    main: StepPredictor
    specialists: list[Specialist]  # a later one overrules

    uncertainty = None
    encoder = property(lambda self: self.main.encoder)
    model = property(lambda self: self.main.model)
    steps = property(lambda self: self.main.steps)

    def uncalibrated(self, inputs: Inputs) -> Uncalibrated:
        """Each row's distribution, from the predictor that suits it."""
        uncalibrated = self.main.uncalibrated(inputs)
        for one, own in zip(self.specialists, served(self.specialists, inputs.cells), strict=True):
            if own.any():
                other = one.predictor.uncalibrated(inputs)
                if not is_traced(own) and own.all():
                    return other
                chain = Chain((Either(own, other.chain, uncalibrated.chain),))
                uncalibrated = Uncalibrated(
                    chain, np.where(own, other.stretch, uncalibrated.stretch)
                )
        return uncalibrated

    def sources(self, inputs: Inputs, correlations: RowCorrelations) -> Sources:
        """How these rows' errors go together."""
        which = np.zeros(len(inputs.cells), int)
        for i, flags in enumerate(served(self.specialists, inputs.cells), start=1):
            which[flags[:, 0]] = i
        bare = [replace(one, predictor=one.predictor.unlinked()) for one in self.specialists]
        stretch = RoutedPredictor(self.main.unlinked(), bare).uncalibrated(inputs).stretch
        added = 1 - 1 / np.maximum(stretch, np.ones((len(which), 1))) ** 2
        return Sources(
            [correlations, *(one.correlations for one in self.specialists)], which, added, 0 * added
        )


@saved_as("class_predictor", keeps="rows")
@dataclass
class ClassPredictor:
    """Far from the training rows, its probabilities tend to the classes' shares."""

    encoder: Encoder
    model: Model
    sharpness: float
    intercepts: np.ndarray
    shares: np.ndarray
    least: float
    moments: ColumnMoments
    limit: float  # the squared Mahalanobis distance up to which the model is trusted in full
    held_out: ClassScores

    uncertainty = None
    steps = ()

    def probabilities(self, inputs: Inputs) -> np.ndarray:
        """`(n, classes)`."""
        return by_chunks_in_threads(
            lambda rows: self._of(inputs.take(rows)), len(inputs.cells), self.model.row_cost
        )

    def _of(self, inputs: Inputs) -> np.ndarray:
        cells, trust = dense(inputs.cells), 1.0
        if len(self.moments.columns) and self.limit:
            z = self.moments.standardised(cells)
            z = np.where(np.isnan(z), 0.0, z)
            distances = (z @ self.moments.precision * z).sum(axis=1, keepdims=True)
            trust = np.sqrt(self.limit / np.maximum(distances, self.limit))
        logits = self.model.values(self.encoder.transform(cells, inputs.derived))
        found = (
            trust * softmax(self.sharpness * logits + self.intercepts) + (1 - trust) * self.shares
        )
        return found + self.least * (1 - len(self.shares) * found)


@saved_as("class_output", keeps="rows")
@dataclass
class RoutedClasses:
    """Answers as a `ClassOutput` does, each row from the predictor that suits it."""

    codings: list[TargetCoding]
    predictor: ClassPredictor
    correlations: RowCorrelations = field(default_factory=RowCorrelations)
    specialists: list[Specialist] = field(default_factory=list)

    model = property(lambda self: self.predictor.model)
    held_out = property(lambda self: self.predictor.held_out)

    def probabilities(self, inputs: Inputs) -> np.ndarray:
        """`(n, classes)`."""
        return self._by_row(inputs.cells, lambda predictor: predictor.probabilities(inputs))

    def thresholds(self, inputs: Inputs, level: float, conformal: ClassScores | None) -> Any:
        """As `ClassOutput.thresholds`."""
        k = len(self.codings)
        found = self._by_row(
            inputs.cells, lambda one: (conformal or one.held_out).thresholds(level, k)
        )
        return found, 0.0

    def _by_row(self, cells: Any, answer: Any) -> np.ndarray:
        found = answer(self.predictor)
        for specialist, own in zip(self.specialists, served(self.specialists, cells), strict=True):
            if own.any():
                found = np.where(own, answer(specialist.predictor), found)
        return found


def _renamed(fields: Fields) -> Fields:
    return {RENAMED.get(name, name): value for name, value in fields.items()}


for _tag in ("class_output", "constrained_network", "quantile_network", "specialist"):
    migrates(_tag)(_renamed)


@migrates("output")
def _output(fields: Fields) -> Fields:
    fields = _renamed(fields)
    if specialists := fields.pop("specialists"):
        fields["predictor"] = RoutedPredictor(fields["predictor"], specialists)
    return fields


@migrates("fitted")
def _fitted(fields: Fields) -> Fields:
    """What the search found was kept only in the specialists."""
    first, clusters = fields["outputs"][0], Clusters()
    for one in getattr(first, "specialists", None) or getattr(first.predictor, "specialists", []):
        if isinstance(one.serves, GroupRows):
            clusters.group, clusters.traits = (
                one.serves.groups.column,
                one.serves.groups.traits.tolist(),
            )
        elif isinstance(one.serves, LaterRows):
            clusters.time = one.serves.column
    return _renamed(fields) | {"clusters": clusters}


@migrates("hinge_featurizer")
def _hinge_featurizer(fields: Fields) -> Fields:
    return _renamed(fields) | {"masked": True}


def seen_rows(fields: Fields) -> Fields:
    """It held the smallest 4,096 keys."""
    keys = fields["keys"]
    seen = Seen().plus(keys) if len(keys) else Seen()
    return {"bits": seen.bits, "most": int(keys[-1]) if len(keys) == 4096 else seen.most}


migrates("seen_rows")(seen_rows)


@migrates("column")
def _column(fields: Fields) -> Fields:
    return _renamed(fields) | {"tolerance": 0.0, "unit": None}

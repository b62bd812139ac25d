"""The three lists of a model, end to end: encoders, members and calibration steps."""

from dataclasses import dataclass

from sqr_oc._calibration.decoding import Bounds, Decode
from sqr_oc._calibration.doubt import CertificateDoubt
from sqr_oc._calibration.extrapolation import Extrapolation
from sqr_oc._calibration.frequencies import ValueMap
from sqr_oc._calibration.held_out import Held
from sqr_oc._calibration.horizon import Horizon
from sqr_oc._calibration.level_map import LevelMap
from sqr_oc._calibration.missing_numbers import MissingNumbers
from sqr_oc._calibration.noisy_kinds import NoisyKinds
from sqr_oc._calibration.protocol import Draft, Query, Step, drafted
from sqr_oc._calibration.tails import Tails
from sqr_oc._calibration.unknown_labels import UnknownLabels
from sqr_oc._features.encoder import Encoder
from sqr_oc._features.rows import Inputs
from sqr_oc._models.protocol import Model
from sqr_oc._persistence import saved_as

# In order. Those that call `Draft.widened` come before `LevelMap`.
STEPS: list[type[Step]] = [
    NoisyKinds,
    CertificateDoubt,
    MissingNumbers,
    UnknownLabels,
    Extrapolation,
    Horizon,
    LevelMap,
    ValueMap,
    Decode,
    Tails,
    Bounds,
]


@saved_as("predictor")
@dataclass
class Predictor:
    """From cells to one target's distribution."""

    encoder: Encoder
    model: Model
    steps: list[Step]

    @classmethod
    def fit(cls, held: Held, kinds: list[type[Step]]) -> tuple["Predictor", Draft]:
        """Each step learns from what those before it leave. The last draft comes with it."""
        draft = Draft.of(held.model.knots, held.values)
        for kind in kinds:
            if (step := kind.fit(held, draft)) is not None:
                held.steps.append(step)
                draft = step.apply_held_out(draft, held) if len(held) else draft
        return cls(held.rows.encoder, held.model, held.steps), draft

    def draft(self, inputs: Inputs) -> Draft:
        """The distributions of these rows."""
        return drafted(Query(inputs, self.encoder, self.model), self.steps)

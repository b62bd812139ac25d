"""One target: its coding, its predictor and any conformal calibration, and their distribution."""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtri

from sqr_oc._calibration.conformal import break_ties
from sqr_oc._calibration.correlations import RowCorrelations, correlate_rows
from sqr_oc._calibration.held_out import OutOfFold
from sqr_oc._calibration.level_map import LevelMap, Probits
from sqr_oc._calibration.outliers import Outliers
from sqr_oc._calibration.predictor import Predictor
from sqr_oc._calibration.protocol import Step
from sqr_oc._calibration.strata import NO_STRATA, Conformal
from sqr_oc._calibration.tails import Tails
from sqr_oc._data.copies import Identities
from sqr_oc._data.keys import mix
from sqr_oc._features.rows import Inputs
from sqr_oc._persistence import saved_as
from sqr_oc._sqr.protocol import Model
from sqr_oc._support.masking import blurred
from sqr_oc._targets.coding import TargetCoding
from sqr_oc.distributions import PredictiveDistribution
from sqr_oc.distributions._chain import Chain
from sqr_oc.distributions._evidence import Evidence
from sqr_oc.distributions._maps import Clip

NO_BOUNDS = (-np.inf, np.inf)
# The data show a value, or a level, only if this many rows remain at risk there.
_AT_RISK = 5


@saved_as("follow_up", keeps="masked")
@dataclass
class FollowUp:
    """How far censored data reach."""

    value: float = np.inf  # of y
    probit: float = np.inf


@saved_as("output", keeps="nothing")
@dataclass
class Output:
    """The parts that turn cells into one target's distribution."""

    target: TargetCoding
    predictor: Predictor
    correlations: RowCorrelations = field(default_factory=RowCorrelations)
    follow_up: FollowUp | None = None
    conformal: Conformal | None = None

    @property
    def codings(self) -> list[TargetCoding]:
        """That of the target."""
        return [self.target]

    @property
    def model(self) -> Model:
        """That of the predictor."""
        return self.predictor.model

    def distribution(
        self, inputs: Inputs, bounds: tuple[float, float], strata: Any
    ) -> PredictiveDistribution:
        """The distribution of this target for each row."""
        n, target, clip = len(inputs.cells), self.target, Clip(*bounds)
        if strata is not None and not self.conformal:
            raise ValueError(NO_STRATA)
        chain, unrounded = self.predictor.uncalibrated(inputs).chain, None
        steps: dict[type, Any] = {type(step): step for step in self.predictor.steps}
        evidence = Evidence(len(steps[LevelMap].probits.values) if LevelMap in steps else None)
        if self.conformal:
            levels = self.conformal.levels(n, strata)
            unrounded = Chain((levels.unrounded, *chain.maps)) if levels.unrounded else None
            chain, evidence = Chain((levels.map, *chain.maps)), levels.evidence
        if self.follow_up:
            shown = chain.inverse(np.full((n, 1), self.follow_up.value), "right")[:, 0]
            evidence = replace(evidence, shown=shown.clip(max=self.follow_up.probit))
        reach = None
        if Tails in steps and steps[Tails].upper and evidence.n_rows:
            reach = float(-ndtri(1 / (evidence.n_rows + 1)))
        return PredictiveDistribution(
            n,
            chain,
            Chain(() if bounds == NO_BOUNDS else (clip,)),
            target.ties.centre,
            np.union1d(target.ties.values, clip.kinks()),
            Evidence() if target.is_constant else evidence,
            steps[Outliers].span if Outliers in steps else target.span,
            unrounded,
            reach,
        )

    def conformalized(
        self,
        inputs: Inputs,
        y: np.ndarray,
        censored: np.ndarray,
        weights: np.ndarray,
        bounds: tuple[float, float],
        strata: Any,
        rng: np.random.Generator,
    ) -> tuple["Output", np.ndarray]:
        """This output calibrated on fresh rows, and the new probits `(2, n)` that hold their y."""
        raw = replace(self, conformal=None).distribution(inputs, bounds, None)
        low, high = _censoring(raw._probits(y, "left"), raw._probits(y, "right"), censored)
        if censored.any():
            probits = Probits(low.clip(-1e9, 1e9), weights, None, high.clip(-1e9, 1e9))
        else:
            probits = Probits(break_ties(low, high, rng), weights)
        conformal = Conformal.fit(probits, strata)
        level_map = conformal.levels(len(y), strata).map
        limits = level_map.inverse(np.c_[low, high].clip(-1e9, 1e9), "right")
        return replace(self, conformal=conformal), limits.T


class Calibrated(NamedTuple):
    """An output, and the calibrated probits `(2, n)` that hold its held-out rows' targets."""

    output: Any  # an `Output`, or a `ClassOutput`
    held: OutOfFold
    limits: np.ndarray


def calibrated(held: OutOfFold, steps: list[type[Step]], earlier: Output | None) -> Calibrated:
    """Calibrate a learned model. `earlier` is from the last call of `partial_fit`."""
    predictor, uncalibrated = Predictor.fit(held, steps)
    output = Output(held.target, predictor)
    if earlier:
        output = replace(earlier, predictor=predictor, conformal=None)
    if held.censored.any():
        last = _last_shown(held.rows.targets().middle[:, 0], held.censored, held.splits.units)
        value = held.target.decode.forward(np.array([[last]])).item() if last < np.inf else last
        output.follow_up = FollowUp(value)
    if not len(held):
        return Calibrated(output, held, np.empty((2, 0)))

    y, censored = held.y[:, None], held.censored[held.index]
    left, right = (
        uncalibrated.chain.inverse(y, "left")[:, 0],
        uncalibrated.chain.inverse(y, "right")[:, 0],
    )
    low, high = limits = held.shrinkage * _censoring(left, right, censored).clip(-1e9, 1e9)
    if not earlier:
        output.correlations = correlate_rows(low, high, held.index, held.splits, held.rng)
    if output.follow_up and held.censored.any():
        output.follow_up.probit = _last_shown(np.where(censored, low, high), censored, held.index)
    return Calibrated(output, held, limits)


def _censoring(left: np.ndarray, right: np.ndarray, censored: np.ndarray) -> np.ndarray:
    """`(2, n)`. A censored target lies above all the probits that reach its value."""
    return np.array([np.where(censored, right, left), np.where(censored, np.inf, right)])


def _last_shown(values: np.ndarray, censored: np.ndarray, units: np.ndarray) -> float:
    """Where too few rows are left, unless the highest of them were all seen to their end."""
    top = np.argsort(values, kind="stable")[-4 * _AT_RISK :]
    own = Identities(mix(units, np.unique(values, return_inverse=True)[1]), False).originals()
    return float(blurred(values, own)[top[-_AT_RISK:][0]]) if censored[top].any() else np.inf

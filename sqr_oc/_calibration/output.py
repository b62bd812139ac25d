"""One target: its coding, its model and its calibration, and the distribution that they make."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtri

from sqr_oc._calibration.calibration import Calibration
from sqr_oc._calibration.conformal import break_ties
from sqr_oc._calibration.frequencies import value_map
from sqr_oc._calibration.links import link_rows
from sqr_oc._calibration.out_of_fold import OutOfFold, Probits, out_of_fold
from sqr_oc._calibration.pooling import pooled
from sqr_oc._calibration.tails import Tail, Tails
from sqr_oc._data.encoder import Encoder
from sqr_oc._data.margins import N_DRAWS, Margins
from sqr_oc._data.rows import Inputs, Rows
from sqr_oc._data.splits import Splits
from sqr_oc._data.target import TargetCoding
from sqr_oc._models.blend import Blend
from sqr_oc._models.protocol import Learned, Model
from sqr_oc._models.trend import Trend
from sqr_oc._support.chunks import chunks
from sqr_oc._support.threads import by_chunks_in_threads
from sqr_oc.distributions import PredictiveDistribution
from sqr_oc.distributions._chain import Chain
from sqr_oc.distributions._evidence import Evidence
from sqr_oc.distributions._maps import Clip, Map, Mirror, PiecewiseLinear

NO_BOUNDS = (-np.inf, np.inf)
# The data show a value, or a level, only if this many rows were still being watched there.
_AT_RISK = 5


class Reader(NamedTuple):
    """What stands between new rows' cells and any target's model."""

    encoder: Encoder
    margins: Margins | None  # from which to fill a gap where training had none


@dataclass
class FollowUp:
    """How far censored data reach."""

    value: float = np.inf  # of y
    probit: float = np.inf


@dataclass
class Output:
    """The parts that turn features into one target's distribution."""

    target: TargetCoding
    model: Model
    calibration: Calibration
    follow_up: FollowUp | None = None
    trend: Trend | None = None

    def distribution(
        self, reader: Reader, inputs: Inputs, bounds: tuple[float, float], strata: Any
    ) -> PredictiveDistribution:
        """The distribution of this target for each row."""
        model, target, calibration, clip = self.model, self.target, self.calibration, Clip(*bounds)
        cells, time = inputs.cells, reader.encoder.columns.time
        level_map, unrounded, evidence = calibration.levels(len(cells), strata)
        values = by_chunks_in_threads(
            lambda rows: self._values(reader, inputs.take(rows)), len(cells), model.row_cost
        )
        if calibration.horizon:
            values = calibration.horizon.apply(cells[:, time], model.knots, values)
        rows = PiecewiseLinear(model.knots, values)
        body: tuple[Map, ...] = (rows, *calibration.value_map, target.decode)
        reach = None
        if tails := calibration.tails:
            body = (tails.joined_to(Chain((*calibration.held_out_map, *body))), *target.bounds)
            if tails.upper and calibration.n_rows:
                reach = float(-ndtri(1 / (calibration.n_rows + 1)))
        chain = Chain((*level_map, *body))
        if self.follow_up:
            shown = chain.inverse(np.full((len(cells), 1), self.follow_up.value), "right")[:, 0]
            evidence = replace(evidence, shown=shown.clip(max=self.follow_up.probit))
        return PredictiveDistribution(
            len(cells),
            chain,
            Chain(() if bounds == NO_BOUNDS else (clip,)),
            target.ties.centre,
            np.union1d(target.ties.values, clip.kinks()),
            Evidence() if target.is_constant else evidence,
            target.span,
            Chain((unrounded, *body)) if unrounded else None,
            reach,
        )

    def conformalized(
        self,
        reader: Reader,
        inputs: Inputs,
        y: np.ndarray,
        censored: np.ndarray,
        weights: np.ndarray,
        bounds: tuple[float, float],
        strata: Any,
        rng: np.random.Generator,
    ) -> tuple["Output", np.ndarray]:
        """This output calibrated on fresh rows, and the new probits `(2, n)` that hold their y."""
        calibration = self.calibration.without_levels()
        raw = replace(self, calibration=calibration).distribution(reader, inputs, bounds, None)
        low, high = raw._probits(y, "left"), raw._probits(y, "right")
        low, high = np.where(censored, high, low), np.where(censored, np.inf, high)
        if censored.any():
            probits = Probits(low.clip(-1e9, 1e9), weights, None, high.clip(-1e9, 1e9))
        else:
            probits = Probits(break_ties(low, high, rng), weights)
        calibration = calibration.conformal(probits, strata)
        level_map = Chain(calibration.levels(len(y), strata)[0])
        limits = level_map.inverse(np.c_[low, high].clip(-1e9, 1e9), "right")
        return replace(self, calibration=calibration), limits.T

    def _values(self, reader: Reader, inputs: Inputs) -> np.ndarray:
        features = reader.encoder.transform(*inputs)
        values = self.model.values(features)
        if self.trend:
            values = values + self.trend.shift(features)
        if reader.margins and len(lacking := reader.margins.lacking(inputs.cells)):
            for part in chunks(len(lacking), N_DRAWS * self.model.row_cost // 4, least=1):
                rows = lacking[part]
                cells = reader.margins.filled(inputs.cells[rows]).reshape(N_DRAWS * len(rows), -1)
                guesses = Inputs(cells, inputs.take(np.repeat(rows, N_DRAWS)).centres)
                found = self._values(reader._replace(margins=None), guesses)
                found = found.reshape(len(rows), N_DRAWS, -1)
                values[rows] = pooled(self.model.knots, found, self.calibration.held_out_map)
        return values


class Calibrated(NamedTuple):
    """An output, and the calibrated probits `(2, n)` that hold its held-out rows' targets."""

    output: Output
    limits: np.ndarray | None = None
    weights: np.ndarray | None = None


def calibrated(
    target: TargetCoding,
    learned: Learned,
    rows: Rows,
    splits: Splits,
    censored: np.ndarray,
    earlier: Output | None,
    n_seen: int,
    rng: np.random.Generator,
) -> Calibrated:
    """Calibrate a learned model, for `rows` that are aimed at its target."""
    found = out_of_fold(learned, rows, splits, rng)
    calibration = (earlier.calibration if earlier else Calibration()).with_held_out(found, n_seen)
    output = Output(target, learned.model, calibration, earlier.follow_up if earlier else None)
    # Through time, the held-out rows have already shown how the model fares past the ends.
    if np.isfinite(rows.encoder.reach) and splits.dependence.times is None:
        output.trend = Trend.of(learned.model, rows, rng)
    if censored.any():
        output.follow_up = _follow_up(target, rows, censored)
    if found is None:
        return Calibrated(output)
    limits = Chain(calibration.level_map).inverse(np.array(found.probits.limits()), "right")
    if not earlier:
        calibration.links = link_rows(limits[0], limits[1], found.held, splits, rng)
    # With declared splits, the training rows are not like the new ones, and a piece has too few.
    if not (censored.any() or earlier or splits.dependence.declared):
        # Trees remember their training rows, so a blend is compared on the held-out ones.
        known = (found.held, found.values) if isinstance(learned.model, Blend) else None
        calibration.value_map = value_map(
            learned.model, calibration.level_map, target, rows, known, rng
        )
    if not (target.by_chance or target.is_constant):
        calibration.tails = _tails(output, found, rows, n_seen, earlier)
        calibration.level_map = ()
    if output.follow_up and censored.any():
        cut = censored[found.held]
        output.follow_up.probit = _last_shown(np.where(cut, limits[0], limits[1]), cut)
    return Calibrated(output, limits, found.probits.weights)


def _tails(
    output: Output, found: OutOfFold, rows: Rows, n_seen: int, earlier: Output | None
) -> Tails:
    calibration, target = output.calibration, output.target
    if earlier and earlier.calibration.tails and len(found.held) < (calibration.n_rows or 0) / 4:
        return earlier.calibration.tails
    maps = (PiecewiseLinear(output.model.knots, found.values), *calibration.value_map)
    body = Chain((*calibration.held_out_map, *maps, target.decode))
    y = target.decode.forward(rows.aimed().middle[found.held].T)[0]
    weights = found.probits.weights
    count = weights.sum() ** 2 / (weights @ weights)
    weights = weights * min(count, (found.probits.worth or [count])[-1]) / weights.sum()
    fit = partial(Tail.fit, weights=weights, n_rows=n_seen, same_scale=any(rows.encoder.signs))
    return Tails(
        None if target.ties.floor else fit(Mirror(body), -y),
        None if target.ties.ceiling else fit(body, y),
    )


def _follow_up(target: TargetCoding, rows: Rows, censored: np.ndarray) -> FollowUp:
    """The largest y that the data show, without regard to the model."""
    last = _last_shown(rows.aimed().middle[:, 0], censored)
    return FollowUp(target.decode.forward(np.array([[last]])).item() if last < np.inf else last)


def _last_shown(values: np.ndarray, censored: np.ndarray) -> float:
    """Where too few rows are left, unless the highest of them were all seen to their end."""
    top = np.argsort(values, kind="stable")[-4 * _AT_RISK :]
    return float(values[top[-_AT_RISK:][0]]) if censored[top].any() else np.inf

"""The target as a model sees it, and the way back."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from sqr_oc._data.scaling import centre_and_scale
from sqr_oc._persistence import saved_as
from sqr_oc._support.masking import blurred
from sqr_oc._targets.lattice import with_unseen
from sqr_oc._targets.lifetimes import kaplan_meier
from sqr_oc._targets.losses import Loss
from sqr_oc._targets.ties import Ties, tied_among, tied_values
from sqr_oc._targets.warp import choose_warp
from sqr_oc.distributions._maps import Affine, Map, PiecewiseLinear
from sqr_oc.distributions._pareto import SPAN, Excesses

# No network predicts this far out, so a stretch that long acts as a bound, and yet a target beyond
# it keeps a finite probit.
_FAR = 1e3
# One value with this share of the rows is too heavy for the pinball loss to weigh rightly.
_HEAVY = 0.2
# The share of a stretch that is left between it and the next, for values not yet seen.
_GAP = 1e-8
# The weight of the Kaplan-Meier curve in a rank. The rest keeps censored values apart.
_TRUST = 0.98
# With this many rows of one sign and none of the other, zero is taken for a bound.
_ONE_SIGN = 50
_WIDE_SHARE = 0.5  # fewer rows between 0 and 1 are proportions if they span this much
# A ranked target's own tail is a Pareto one from this probit among its untied values.
_TAIL_START, _FEWEST_UNTIED = 1.2, 20
_MARKS, _STEEPEST = np.array([-0.5, 0.75, 2.0]), 50.0


class Coded(NamedTuple):
    """Coded targets. Each field has their shape."""

    middle: np.ndarray
    width: np.ndarray  # of its stretch; 0 for an untied value
    beyond: np.ndarray  # 1 or -1 if the target may lie anywhere above or below that, or else 0

    def limits(self) -> tuple[np.ndarray, np.ndarray]:
        """Between what each target is known to lie."""
        low, high = self.middle - self.width / 2, self.middle + self.width / 2
        return np.where(self.beyond < 0, -np.inf, low), np.where(self.beyond > 0, np.inf, high)

    def jittered(self, rng: np.random.Generator) -> np.ndarray:
        """Each target at a uniform draw from its stretch."""
        return self.middle + self.width * rng.uniform(-0.5, 0.5, self.middle.shape)

    def take(self, index: Any) -> "Coded":
        """The targets at a NumPy index."""
        return Coded(*(part[index] for part in self))


@saved_as("target_coding", keeps="masked")
@dataclass
class TargetCoding:
    """Scales and transforms the target, and spreads each tied value over its stretch."""

    ties: Ties
    decode: Map
    loss: Loss = "pinball"
    span: tuple[float, float] | None = None  # of the training targets
    limits: tuple[float, float] = (-np.inf, np.inf)  # that no tail may pass

    @classmethod
    def plain(cls, y: np.ndarray, censored: np.ndarray) -> "TargetCoding":
        """Scaling alone. Only a constant target counts as tied."""
        ends = _masked(y)
        (centre, scale), span = centre_and_scale(y), (float(ends.min()), float(ends.max()))
        if scale == 0:
            ties = Ties(
                np.array([centre]), np.array([-1.0]), np.array([1.0]), centre, 1, True, True
            )
            return cls(ties, _decoder(ties), span=span)
        none = np.empty(0)
        loss: Loss = "likelihood" if censored.any() else "pinball"
        return cls(Ties(none, none, none, centre, scale), Affine(centre, scale), loss, span)

    @classmethod
    def of(
        cls,
        y: np.ndarray,
        censored: np.ndarray,
        cells: np.ndarray,
        rng: np.random.Generator,
        times: np.ndarray | None = None,
    ) -> "TargetCoding":
        """The coding that suits this target. The cells show whether rows differ in size."""
        coding = cls._of(y, censored, cells, times, rng)
        ties, sure = coding.ties, len(y) >= _ONE_SIGN
        proportion = y.min() >= 0 and y.max() <= 1 and (sure or np.ptp(y) > _WIDE_SHARE)
        low = 0 if proportion or (sure and y.min() >= 0) else -np.inf
        high = 0 if sure and y.max() <= 0 else 1 if proportion else np.inf
        low, high = ties.values[0] if ties.floor else low, ties.values[-1] if ties.ceiling else high
        return replace(coding, limits=(float(low), float(high)))

    @property
    def bounds(self) -> tuple[Map, ...]:
        """Holds y within `limits`, and yet gives a target beyond them a finite probit.

        A target that is learned by its likelihood never passes a tied end as it is.
        """
        (low, high), ties = self.limits, self.ties
        low = -np.inf if self.by_likelihood and ties.floor else low
        high = np.inf if self.by_likelihood and ties.ceiling else high
        first, last, step = *(self.span or (low, high)), ties.scale + abs(ties.centre)
        points = _bound(low, low if ties.floor else first, step)
        points += [(-v, -y) for v, y in _bound(-high, -high if ties.ceiling else -last, step)]
        if np.isfinite(low) != np.isfinite(high):
            inside = max(low + step, first) if np.isfinite(low) else min(high - step, last)
            points.append((inside, inside))
        knots, values = np.reshape(sorted(points), (-1, 2)).T
        return (PiecewiseLinear(knots, values[None]),) if points else ()

    @classmethod
    def _of(
        cls,
        y: np.ndarray,
        censored: np.ndarray,
        cells: np.ndarray,
        times: np.ndarray | None,
        rng: np.random.Generator,
    ) -> "TargetCoding":
        plain = cls.plain(y, censored)
        if plain.is_constant:
            return plain
        exact, y = y, _masked(y)
        values, which, counts = np.unique(y, return_inverse=True, return_counts=True)
        seen = np.bincount(which, ~censored).astype(int)
        tied = np.zeros(len(values), bool)
        tied[seen > 0] = tied_among(seen[seen > 0])
        ends = bool(tied[0]), bool(tied[-1] and seen[-1] == counts[-1])
        if tied[seen > 0].all() or (seen * tied).max() >= _HEAVY * len(y):
            if tied.all() and not censored.any():
                values, counts = with_unseen(values, counts)
                tied = np.ones(len(values), bool)
            below = np.r_[0, np.cumsum(counts)]
            below = below / below[-1]
            if censored.any():
                below += _TRUST * (np.r_[0, kaplan_meier(y, censored, values)] - below)
            return cls._by_rank(plain, values, counts, below, tied, ends)

        warp = choose_warp(exact, censored, cells, times, rng)
        if warp is None and not tied.any():
            return plain
        transform = warp or (lambda y: y)
        centre, scale = centre_and_scale(transform(exact))
        spikes, widths = values[tied], seen[tied] / len(y)
        corners = np.setdiff1d(warp.corners(y), spikes) if warp else values[:0]
        z, kinks = ((transform(v) - centre) / scale for v in (spikes, corners))
        opened = np.r_[0, np.cumsum(widths)] - widths[z < 0].sum()
        typical = (float(np.median(y)), float(np.ptp(y))) if warp else (centre, scale)
        ties = Ties(spikes, z + opened[:-1], z + opened[1:], *typical, *ends)
        decode = _decoder(ties, kinks + opened[spikes.searchsorted(corners)], corners)
        return replace(plain, ties=ties, decode=decode)

    @classmethod
    def _by_rank(
        cls,
        plain: "TargetCoding",
        values: np.ndarray,
        counts: np.ndarray,
        below: np.ndarray,
        tied: np.ndarray,
        ends: tuple[bool, bool],
    ) -> "TargetCoding":
        """Place each value at the probit of its rank, so that the coded target is normal."""
        edges = ndtri(below)
        edges[0] = edges[1] - 1
        if below[-1] >= 1:  # censored rows can leave some chance above the last value
            edges[-1] = edges[-2] + 1
        margin = _GAP * np.diff(edges)
        low, high = (edges[:-1] + margin)[tied], (edges[1:] - margin)[tied]
        ties = Ties(values[tied], low, high, plain.ties.centre, plain.ties.scale, *ends)
        # The untied values are joined by a few straight lines, closest together in their tails.
        free = np.flatnonzero(~tied)
        if len(free):
            ranks = np.cumsum(counts[free]) / counts[free].sum()
            free = free[np.unique(ranks.searchsorted(np.r_[0, ndtr(np.arange(-2.4, 3.3, 0.4)), 1]))]
        places = ndtri((below[free] + below[free + 1]) / 2)
        # Where most rows are untied and nearly normal already, transforming them would only blur.
        inner = tied[free[0] : free[-1]].any() if len(free) else True
        if (
            not inner
            and 2 * counts[~tied].sum() > counts.sum()
            and _is_straight(places, values[free])
        ):
            places = np.interp(values[free], values[free[[0, -1]]], places[[0, -1]])
            heights = values[free]
        elif plain.by_pinball:
            places, heights = _with_tail(places, values[free], values, counts, below, tied)
            flipped = (-values[::-1], counts[::-1], 1 - below[::-1], tied[::-1])
            places, heights = _with_tail(-places[::-1], -heights[::-1], *flipped)
            places, heights = -places[::-1], -heights[::-1]
        else:
            heights = values[free]
        decode = _decoder(ties, places, heights)
        exact = plain.by_pinball and len(values) > 2
        return cls(ties, decode, "both" if exact else "likelihood", plain.span)

    @property
    def by_likelihood(self) -> bool:
        """Whether the loss has the likelihood in it."""
        return self.loss != "pinball"

    @property
    def by_pinball(self) -> bool:
        """Whether the loss has the pinball loss in it."""
        return self.loss != "likelihood"

    @property
    def marks(self) -> np.ndarray:
        """Three values of y, evenly spaced in coded units, from which `curvature` is read."""
        return self.decode.forward(_MARKS[None])[0]

    @property
    def is_constant(self) -> bool:
        """Whether the target had one value only."""
        return len(self.ties.values) == 1 and self.ties.floor and self.ties.ceiling

    def checked_for(self, y: np.ndarray) -> "TargetCoding":
        """Refuse later targets that lie, too many of them, where nothing can be predicted."""
        ties = self.ties
        if len(ties.values) == 0:
            return self
        lost = (ties.floor & (y < ties.values[0])) | (ties.ceiling & (y > ties.values[-1]))
        if lost.sum() > (0 if self.is_constant else 3 + 0.02 * len(y)):
            raise ValueError(
                f"{lost.sum()} of these targets lie beyond the tied values at which the first "
                "fit's targets ended, so training cannot resume. Start again from rows that span "
                "the target's range."
            )
        return self

    def encode(self, y: np.ndarray, censored: np.ndarray | None = None) -> Coded:
        """A censored target is known only to lie above its value, and above all of its stretch."""
        ties = self.ties
        middle, width = self.decode.inverse(y[None], "left")[0], np.zeros(len(y))
        beyond = np.zeros(len(y), np.int8)
        if len(ties.values):
            middle[y < ties.values[0]] += _FAR * ties.floor
            middle[y > ties.values[-1]] -= _FAR * ties.ceiling
            stretch = ties.values.searchsorted(y).clip(max=len(ties.values) - 1)
            tied = ties.values[stretch] == y
            middle[tied] = ((ties.low + ties.high) / 2)[stretch[tied]]
            width[tied] = (ties.high - ties.low)[stretch[tied]]
            if self.by_likelihood:
                beyond[(y <= ties.values[0]) & ties.floor] = -1
                beyond[(y >= ties.values[-1]) & ties.ceiling] = 1
        if censored is not None:
            middle[censored] += width[censored] / 2
            width[censored], beyond[censored] = 0, 1
        return Coded(middle.clip(-_FAR, _FAR), width, beyond)


def _masked(y: np.ndarray) -> np.ndarray:
    """Blurred, but for the tied values, which no other value passes."""
    tied, moved = tied_values(y), blurred(y)
    ends, places = np.r_[-np.inf, tied, np.inf], tied.searchsorted(y)
    moved = moved.clip(y / 2 + ends[places] / 2, y / 2 + ends[places + 1] / 2)
    return np.where(ends[places + 1] == y, y, moved)


def _bound(low: float, nearest: float, step: float) -> list[tuple[float, float]]:
    """The points of a map that holds y above `low`.

    A target whose `nearest` value is not at the bound nears it along a hyperbola, with no atom.
    """
    if np.isinf(low):
        return []
    far, start = _FAR**2 * step, (nearest - low) / 2
    factors = [k for k in 4.0 ** np.arange(6) if 0 < start * k < far]
    approach = [(low + start * (2 - k), low + start / k) for k in factors] or [(low, low)]
    return [(low - far - step, low - step), (low - far, low), *approach]


def _with_tail(
    places: np.ndarray,
    heights: np.ndarray,
    values: np.ndarray,
    counts: np.ndarray,
    below: np.ndarray,
    tied: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """These points of a decoder, with the top of the values above every tie as a Pareto tail."""
    n_untied = counts[np.flatnonzero(tied)[-1] + 1 :].sum()
    if n_untied < _FEWEST_UNTIED:
        return places, heights
    start = float(-ndtri(ndtr(-_TAIL_START) * n_untied / counts.sum()))
    inner, threshold = np.interp(ndtr([start - SPAN, start]), (below[1:] + below[:-1]) / 2, values)
    beyond, span = values > threshold, threshold - inner
    if span <= 0:
        return places, heights
    excesses = Excesses((values[beyond] - threshold) / span, counts[beyond] * 1.0)
    curve = excesses.curve(start, counts.sum())
    kept = (places < start) & (heights < threshold)
    return np.r_[places[kept], curve.knots], np.r_[
        heights[kept], threshold + span * curve.values[0]
    ]


def _is_straight(x: np.ndarray, y: np.ndarray) -> bool:
    return len(x) > 2 and np.corrcoef(x, y)[0, 1] > 0.97


def _decoder(ties: Ties, places: np.ndarray | None = None, values: np.ndarray | None = None) -> Map:
    """Flat on each stretch, straight through the further points, and straight on beyond them."""
    knots, y = np.c_[ties.low, ties.high].ravel(), np.repeat(ties.values, 2)
    if places is not None and values is not None:
        order = np.argsort(np.r_[knots, places], kind="stable")
        knots, y = np.r_[knots, places][order], np.r_[y, values][order]
        rising = np.r_[True, np.diff(knots) > 0]
        knots, y = knots[rising], y[rising]
    step = max(ties.scale, 1e-6 * np.abs(y).max())
    if y[0] == y[1]:
        knots[0] -= _FAR * ties.floor
        knots, y = np.r_[knots[0] - step / ties.scale, knots], np.r_[y[0] - step, y]
    if y[-1] == y[-2]:
        knots[-1] += _FAR * ties.ceiling
        knots, y = np.r_[knots, knots[-1] + step / ties.scale], np.r_[y, y[-1] + step]
    return PiecewiseLinear(knots, y[None])


def curvature(marks: np.ndarray) -> float:
    """How fast the logarithm of a decoder's slope grows above the median: 0 if it is straight."""
    lower, upper = np.diff(marks)
    ratio = upper / lower if lower > 0 else _STEEPEST if upper > 0 else 1
    return float(np.log(np.clip(ratio, 1, _STEEPEST)) / (_MARKS[1] - _MARKS[0]))


def encode_all(targets: list[TargetCoding], Y: np.ndarray, censored: np.ndarray) -> Coded:
    """Several targets side by side, `(n, m)`."""
    parts = [target.encode(y, cut) for target, y, cut in zip(targets, Y.T, censored.T, strict=True)]
    return Coded(*map(np.column_stack, zip(*parts, strict=True)))

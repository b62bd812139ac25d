"""Carry a distribution back through a fitted transformer of the target."""

from dataclasses import replace
from typing import Any

import numpy as np

from sqr_oc._support.vectors import finite_numbers
from sqr_oc.distributions import PredictiveDistribution
from sqr_oc.distributions._chain import Chain
from sqr_oc.distributions._maps import Clip, Map, Mirror, Pinned
from sqr_oc.distributions._warp import Warp


def transform_target(transformer: Any, y: np.ndarray) -> np.ndarray:
    """A vector of targets in the transformer's units."""
    transformed = np.ravel(transformer.transform(y[:, None]))
    return finite_numbers(transformed, f"y, after {type(transformer).__name__},")


def in_original_units(
    distribution: PredictiveDistribution,
    transformer: Any,
    bounds: tuple[float, float] = (-np.inf, np.inf),
    tied: np.ndarray | None = None,
) -> PredictiveDistribution:
    """The distribution of y, from that of the transformed y. `tied` lists y's tied values."""
    model, output = distribution._model.maps, distribution._output.maps
    typical, atoms = distribution._typical, distribution._atoms
    undo: Map
    # A subclass may have changed the transform, so an inherited closed form does not count.
    if "_inverse_map" in vars(type(transformer)):
        undo = transformer._inverse_map()
    else:
        undo = Warp.around(transformer, typical)
        if undo.sign < 0:
            model, output = tuple(map(Mirror, model)), tuple(map(Mirror, output))
            typical, atoms = -typical, -atoms
    typical = undo.forward(np.array([[typical]])).item()

    clip = Clip(*bounds)
    bounded = (clip,) if len(clip.kinks()) else ()
    if bounded:
        # Clipping before the inverse keeps it where it is defined, and from overflowing.
        inner = Clip(*_reachable(undo, np.array(bounds), typical))
        output, atoms = (*output, inner), np.r_[atoms, inner.kinks()]
    atoms = np.unique(atoms)
    exact = undo.forward(atoms[None])[0] if len(atoms) else atoms
    exact = _polish(exact, np.r_[[] if tied is None else tied, clip.kinks()], typical)
    return replace(
        distribution,
        _model=Chain(model),
        _output=Chain((*output, Pinned(undo, atoms, exact) if len(atoms) else undo, *bounded)),
        _typical=typical,
        _atoms=exact,
    )


def _reachable(undo: Map, bounds: np.ndarray, typical: float) -> list[float]:
    """The bounds in transformed units. Box-Cox takes a value just above 0, though not 0."""
    at = undo.inverse(bounds[None], "left")[0]
    if isinstance(undo, Warp):
        near = undo.inverse(bounds[None] + 1e-12 * abs(typical) * np.array([1, -1]), "left")[0]
        at = np.where(np.isfinite(at), at, near)
    return at.tolist()


def _polish(values: np.ndarray, known: np.ndarray, typical: float) -> np.ndarray:
    """Undo the rounding of a trip through the transformer: by a known value, else a short one."""
    polished = []
    for value in values.tolist():
        size = abs(value) + abs(typical) or 1.0
        short = round(value, 11 - int(np.floor(np.log10(size)))) + 0.0
        nearest = known[np.abs(known - value).argmin()] if len(known) else np.inf
        if abs(nearest - value) <= 1e-9 * size:
            value = nearest
        elif abs(short - value) <= 1e-13 * size:
            value = short
        polished.append(value)
    return np.array(polished)

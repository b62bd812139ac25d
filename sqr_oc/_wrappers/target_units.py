"""Carry a distribution back through a fitted transformer of the target."""

from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np

from sqr_oc._persistence import saved_as
from sqr_oc._support.vectors import finite_numbers
from sqr_oc.distributions import JointDistribution, PredictiveDistribution
from sqr_oc.distributions._chain import Chain
from sqr_oc.distributions._maps import Clip, Map, Mirror, PiecewiseLinear, Pinned, Taper
from sqr_oc.distributions._splice import Spliced
from sqr_oc.distributions._warp import Warp


def transform_target(transformer: Any, y: np.ndarray) -> np.ndarray:
    """Targets, `(n,)` or `(n, m)`, in the transformer's units."""
    transformed = np.asarray(transformer.transform(y.reshape(len(y), -1))).reshape(y.shape)
    return finite_numbers(transformed, f"y, after {type(transformer).__name__},")


def check_rising(transformer: Any, y: np.ndarray, **directed: Any) -> None:
    """Refuse a falling transformer beside arguments that speak of larger values of y."""
    names = [name for name, value in directed.items() if value is not None]
    if (
        names
        and (
            np.diff(transform_target(transformer, np.array([y.min(0), y.max(0)])), axis=0) < 0
        ).any()
    ):
        raise ValueError(
            f"{names[0]} cannot be combined with a {type(transformer).__name__} that reverses the "
            "order of y. Use a transformer that rises."
        )


@saved_as("one_column_transformer", keeps="aggregates")
@dataclass
class OneColumn:
    """What a transformer of several targets does to one, with the others at typical values."""

    transformer: Any
    column: int
    typical: np.ndarray  # in transformed units

    def transform(self, y: np.ndarray) -> np.ndarray:
        """As in scikit-learn, for one column."""
        others = np.asarray(self.transformer.inverse_transform(self.typical[None]))[0]
        return self._apply(self.transformer.transform, others, y)

    def inverse_transform(self, v: np.ndarray) -> np.ndarray:
        """As in scikit-learn, for one column."""
        return self._apply(self.transformer.inverse_transform, self.typical, v)

    def _apply(self, function: Any, others: np.ndarray, values: np.ndarray) -> np.ndarray:
        table = np.tile(others, (len(values), 1))
        table[:, self.column] = values[:, 0]
        return np.asarray(function(table))[:, [self.column]]


def in_original_units(
    distribution: Any,
    transformer: Any,
    bounds: tuple[float, float] = (-np.inf, np.inf),
    tied: np.ndarray | None = None,
) -> Any:
    """The distribution of y, from that of the transformed y. `tied` lists y's tied values."""
    laws = distribution._targets if isinstance(distribution, JointDistribution) else [distribution]
    typical = np.array([law._typical for law in laws])
    undoes: list[Map]
    # A subclass may have changed the transform, so an inherited closed form does not count.
    if "_inverse_maps" in vars(type(transformer)):
        undoes = transformer._inverse_maps()
    elif len(laws) == 1:
        undoes = [Warp.around(transformer, typical[0])]
    else:
        _check_by_column(transformer, typical)
        undoes = [Warp.around(OneColumn(transformer, j, typical), v) for j, v in enumerate(typical)]
    laws = [_undone(law, undo, bounds, tied) for law, undo in zip(laws, undoes, strict=True)]
    if len(laws) == 1:
        return laws[0]
    signs = np.array([getattr(undo, "sign", 1) for undo in undoes])
    correlation = distribution._correlation * np.outer(signs, signs)
    return replace(distribution, _targets=tuple(laws), _correlation=correlation)


def _check_by_column(transformer: Any, typical: np.ndarray) -> None:
    nudged = typical + np.r_[[0 * typical], np.diag(1e-3 * (1 + np.abs(typical)))]
    first, *others = np.asarray(transformer.inverse_transform(nudged))
    if not (np.isclose(others, first, rtol=1e-12, atol=0) | np.eye(len(typical), dtype=bool)).all():
        raise ValueError(
            f"{type(transformer).__name__} mixes the targets, so their quantiles cannot pass "
            "through it. Use a transformer that treats each column on its own."
        )


def _undone(
    distribution: PredictiveDistribution,
    undo: Map,
    bounds: tuple[float, float],
    tied: np.ndarray | None,
) -> PredictiveDistribution:
    models, output = [distribution._model, distribution._unrounded], distribution._output.maps
    typical, atoms, reach = distribution._typical, distribution._atoms, distribution._reach
    span = np.array(distribution._span or [])
    if isinstance(undo, Warp) and undo.sign < 0:
        models = [model and Chain(tuple(map(Mirror, model.maps))) for model in models]
        output = tuple(map(Mirror, output))
        typical, atoms, span, reach = -typical, -atoms, -span[::-1], None
    if len(span):
        span = undo.forward(span[None])[0]
        output = (*output, *(taper := _taper(undo, *span)))
        if taper and reach:
            models = [model and _normal_beyond(model, reach) for model in models]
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
        _model=cast(Chain, models[0]),
        _unrounded=models[1],
        _reach=reach,
        _output=Chain((*output, Pinned(undo, atoms, exact) if len(atoms) else undo, *bounded)),
        _typical=typical,
        _atoms=exact,
        _span=(float(span[0]), float(span[1])) if len(span) else None,
    )


def _normal_beyond(model: Chain, reach: float) -> Chain:
    """A Pareto tail of logarithms has no mean, so past the data's reach it becomes a normal one."""
    values = model.forward(np.array([[reach / 2, reach]]))
    slope = np.maximum((values[:, [1]] - values[:, [0]]) / (reach / 2), 1e-300)
    line = PiecewiseLinear(reach + np.arange(2.0), np.arange(2.0)[None])
    return Chain((Spliced(model, line, values[:, [1]], slope),))


def _taper(undo: Map, low: float, high: float) -> tuple[Map, ...]:
    """Where an inverse explodes, as exp does, slow it at ten times the range of y."""
    near, middle, far = undo.inverse(low + (high - low) * np.array([[2.0, 6, 10]]), "left")[0]
    explodes = np.isfinite(far) and 0 < far - middle < 0.6 * (middle - near)
    return (Taper(float(far), float(far - middle) / 2),) if explodes else ()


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

"""A Gaussian process with a learned metric, as a mixture of local experts.

Each expert learns from the rows around its centre, so time and memory grow in proportion to the
rows. Its mean is a weighted sum of kernels at inducing points (the subset of regressors). These are
microaggregates, each the mean of three near rows. If rows may be stored, they are the rows.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.linalg import cho_factor, cho_solve
from scipy.optimize import minimize_scalar

from sqr_oc._data.keys import mix
from sqr_oc._defaults import EXPERT_ROWS, MOST_EXPERT_ROWS
from sqr_oc._ensemble.kernel import Kernel, KernelFamily, materns, squared_distances
from sqr_oc._ensemble.protocol import Candidate, CrossValidation, Member, values_of
from sqr_oc._features.rows import Rows
from sqr_oc._persistence import saved_as
from sqr_oc._support.arrays import is_traced
from sqr_oc._support.chunks import by_chunks
from sqr_oc._support.masking import secret_rng, stand_ins
from sqr_oc._support.microaggregation import balanced_cells, microaggregates

_MOST_DIMENSIONS = 200
_TARGET_NOISE = 0.3  # of the usual error: what keeps the weights from giving known rows' targets


@saved_as("local_expert", keeps="masked")
@dataclass
class Expert:
    """The posterior mean near one centre."""

    points: np.ndarray  # (m, dimensions)
    weights: np.ndarray  # (m, outputs)
    line: np.ndarray  # (dimensions + 1, outputs)

    def mean(self, U: Any, roughness: float) -> Any:
        """`(n, outputs)`."""
        near = materns(squared_distances(U, self._points), roughness)
        return near @ self.weights + U @ self.line[:-1] + self.line[-1]

    @cached_property
    def _points(self) -> np.ndarray:
        return self.points.astype(float)


@saved_as("local_experts", keeps="masked")
@dataclass
class LocalExperts:
    """Gives each row the mean of its two nearest experts, with weights that never jump."""

    inputs: np.ndarray  # the features that it reads
    metric: np.ndarray
    roughness: float
    centres: np.ndarray
    experts: list[Expert]

    @property
    def row_cost(self) -> int:
        """About how many numbers a row needs at once."""
        return max(len(self.centres), len(self.experts[0].points) // len(self.centres), 1)

    def values(self, features: np.ndarray) -> np.ndarray:
        """`(n, outputs)`."""
        U = features[:, self.inputs] @ self.metric
        if len(self.experts) == 1:
            return self.experts[0].mean(U, self.roughness)
        gates = _gates(U, self.centres)
        if is_traced(U):  # a graph cannot skip the experts whose weight is 0
            means = (one.mean(U, self.roughness) for one in self.experts)
            return sum((gates[:, [i]] * mean for i, mean in enumerate(means)), np.zeros(1))
        total = np.zeros((len(U), self.experts[0].weights.shape[1]))
        for expert, gate in zip(self.experts, gates.T, strict=True):
            if len(rows := gate.nonzero()[0]):
                total[rows] += gate[rows, None] * expert.mean(U[rows], self.roughness)
        return total


def _gates(U: Any, centres: np.ndarray) -> Any:
    """Weights `(n, centres)` that fall to 0 as a centre leaves a row's two nearest."""
    squares = squared_distances(U, centres)
    gates = np.maximum(np.sort(squares)[:, [2]] + 1e-9 - squares, 0.0)
    return gates / gates.sum(axis=1, keepdims=True)


@dataclass(frozen=True)
class GaussianProcess(Member):
    """Each split learns its own kernel, and the model of all rows takes their mean parameters."""

    n_steps: int = 90
    batch_size: int = 160

    name = "gaussian_process"

    def supports(self, cv: CrossValidation) -> bool:
        width = KernelFamily.of(cv.rows.encoder).width
        return 0 < width <= _MOST_DIMENSIONS and (bool(cv.family) or super().supports(cv))

    def propose(self, cv: CrossValidation) -> Candidate:
        rows, kernels = cv.rows, KernelFamily.of(cv.rows.encoder)
        own, weights = cv.grower.distinct(cv.splits.learned, cv.rng)
        index, found = cv.grower.index[own], []
        X = rows.inputs_of(kernels.inputs, index)
        Y = rows.targets().middle[index].clip(-6, 6)
        Y = Y / (Y.std() + 1e-9) if cv.family else Y

        def validated(train: np.ndarray, held: Rows, rng: np.random.Generator) -> Any:
            cv.schedule.check()
            own = train[index]
            parameters = kernels.fit(X[own], Y[own], self.n_steps, self.batch_size, rng)
            given = X[own], X[own], Y[own], weights[own]
            return parameters, values_of(_fitted(kernels, parameters, *given, cv, rng), held)

        rngs = cv.rng.spawn(len(cv.tests))
        tests = [(*test, rng) for test, rng in zip(cv.tests, rngs, strict=True)]
        results = cv.schedule.map(validated, tests)

        def held_out() -> Any:
            for parameters, values in results:
                found.append(parameters)
                yield values

        def final(factor: float = 1.0) -> LocalExperts:
            shown, noisy = X, Y
            if cv.fewest_rows > 1:
                shown = _masked(rows, index).inputs_of(kernels.inputs, np.arange(len(index)))
                error = 0.5 if cv.family else 1.5 * cv.usual_error
                noisy = Y + secret_rng(np.c_[Y, X]).normal(0, _TARGET_NOISE * error, Y.shape)
            given = X, shown, factor * noisy, weights
            return _fitted(kernels, np.mean(found, axis=0), *given, cv, cv.rng)

        if not cv.family:
            return Candidate(held_out(), final)
        # The classes' indicators were regressed on, and a multiple of that serves as their logits.
        values, family, stacker = np.concatenate([*held_out()]), cv.family, cv.stacker
        factor = minimize_scalar(
            lambda factor: stacker.weights @ family.deviance(factor * values, stacker.y)[0],
            bounds=(0, 10),
        ).x
        return Candidate([factor * values], lambda: final(factor))


def _masked(rows: Rows, index: np.ndarray) -> Rows:
    """These rows, with stand-ins for their cells. The kernel reads no idle column."""
    columns, cells = rows.encoder.columns, np.array(rows.cells[index], float)
    read = np.flatnonzero([not one.idle for one in columns])
    labels = np.flatnonzero(np.isin(read, columns.categorical)).tolist()
    cells[:, read] = stand_ins(cells[:, read], labels)[:, 0]
    cross_fitted = None if rows.cross_fitted is None else rows.cross_fitted[index]
    derived = rows.inputs.take(index).derived
    return replace(rows, cells=cells, derived=derived, cross_fitted=cross_fitted)


def _fitted(
    kernels: KernelFamily,
    parameters: np.ndarray,
    X: np.ndarray,
    shown: np.ndarray,
    Y: np.ndarray,
    weights: np.ndarray,
    cv: CrossValidation,
    rng: np.random.Generator,
) -> LocalExperts:
    """The experts of these rows. Their points are made from the rows as they may be `shown`."""
    kernel, exact = kernels.kernel(parameters), cv.fewest_rows == 1
    U = X @ kernel.metric
    points = U if exact else (shown @ kernel.metric)[microaggregates(U, rng)].mean(axis=1)
    points = points.astype(np.float32)
    cells = balanced_cells(points, 1 if len(U) <= MOST_EXPERT_ROWS else len(U) // EXPERT_ROWS)
    centres = np.unique([points[cell].mean(axis=0) for cell in cells], axis=0).astype(float)
    most_points = MOST_EXPERT_ROWS * len(points) // len(U) + 1
    # Rows that repeat can leave a centre with none of its own.
    used = np.flatnonzero([len(own) for own in _nearby(points, centres, most_points)])
    centres, experts = centres[used if len(used) > 2 else used[:1]], []
    of_rows = _nearby(U, centres, MOST_EXPERT_ROWS)
    of_points = of_rows if exact else _nearby(points, centres, most_points)
    for near, inducing in zip(of_rows, of_points, strict=True):
        cv.schedule.check()
        own = points[near] if exact else _with_midpoints(points[inducing])
        rows = None if exact else U[near]
        experts.append(_conditioned(kernel, own, rows, Y[near], weights[near]))
    return LocalExperts(
        kernels.inputs, kernel.metric, kernel.rough / kernel.smooth, centres, experts
    )


def _with_midpoints(points: np.ndarray) -> np.ndarray:
    """With one more halfway to each point's nearest. Those add detail, and show no more rows."""
    squares = squared_distances(points - points[0], points - points[0])
    np.fill_diagonal(squares, np.inf)
    pairs = np.sort(np.c_[np.arange(len(points)), squares.argmin(axis=1)])
    return np.unique(np.r_[points, points[pairs].mean(axis=1)], axis=0)


def _nearby(U: np.ndarray, centres: np.ndarray, most: int) -> list[np.ndarray]:
    """For each centre, the rows that have it among their three nearest.

    Of more than `most`, it takes a sample, and first of those that it will predict.
    """

    def nearest(rows: slice) -> np.ndarray:
        squares, found = squared_distances(U[rows], centres), []
        for _ in range(min(3, len(centres))):
            found.append(squares.argmin(axis=1))
            squares[np.arange(len(squares)), found[-1]] = np.inf
        return np.column_stack(found)

    which = by_chunks(nearest, len(U), len(centres))
    rows, ranks = np.indices(which.shape).reshape(2, -1)
    order = np.lexsort((mix(rows), ranks == 2, which.ravel()))
    starts = which.ravel()[order].searchsorted(np.arange(1, len(centres)))
    return [own[:most] for own in np.split(rows[order], starts)]


def _conditioned(
    kernel: Kernel, points: np.ndarray, U: np.ndarray | None, Y: np.ndarray, weights: np.ndarray
) -> Expert:
    """The posterior mean given rows U with targets Y. Without U, the points are the rows."""
    centre = points.mean(axis=0, dtype=float)
    V, roots = points - centre, np.sqrt(weights)[:, None]
    line = np.c_[np.sqrt(kernel.linear) * V, np.ones(len(V))]
    prior = kernel.smooth * materns(squared_distances(V, V), kernel.rough / kernel.smooth)
    if U is None:
        system = (prior + line @ line.T) * roots * roots.T
        system.flat[:: len(V) + 1] += kernel.noise
        near = roots * cho_solve(cho_factor(system.T, overwrite_a=True), roots * Y)
        slopes = line.T @ near
    else:
        U = U - centre
        near = kernel.smooth * materns(squared_distances(U, V), kernel.rough / kernel.smooth)
        basis = roots * np.c_[near, np.sqrt(kernel.linear) * U, np.ones(len(U))]
        system = basis.T @ basis
        system[: len(V), : len(V)] += kernel.noise * prior
        system.flat[:: len(system) + 1] += 1e-13 * system.trace() + kernel.noise * (
            np.arange(len(system)) >= len(V)
        )
        solved = cho_solve(cho_factor(system.T, overwrite_a=True), basis.T @ (roots * Y))
        near, slopes = solved[: len(V)], solved[len(V) :]
    slopes, constant = np.sqrt(kernel.linear) * slopes[:-1], slopes[-1]
    return Expert(points, kernel.smooth * near, np.vstack([slopes, constant - centre @ slopes]))

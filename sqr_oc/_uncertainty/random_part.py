"""The random part of the groups' mixed model: each known group's level, slopes and curves."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from sqr_oc._persistence import saved_as
from sqr_oc._uncertainty.fixed_part import FixedPart
from sqr_oc._uncertainty.mixed_model import (
    Posterior,
    RandomFeatures,
    combined,
    kernels_of,
    variance_components,
)

# These bound the time and the size. The variances are fitted on runs of a group's rows.
_COMPONENT_ROWS, _RUN, _MOST_BASIS, _MOST_NUMBERS = 2000, 24, 48, 2 * 10**7


@saved_as("mixed_model", keeps="aggregates")
@dataclass
class MixedModel:
    """The fixed part, and each known group's coefficients. A last slot, for new groups, is 0."""

    features: RandomFeatures
    fixed: np.ndarray  # (design, outputs + 1): the centre, and the relative spread between groups
    basis: np.ndarray  # among the design's columns, and the fixed part's first output after them
    coefficients: np.ndarray  # (slots, basis, outputs)
    factors: np.ndarray  # (slots,): a known group's errors over those of f
    known_weight: float
    new_weight: float
    on_f: bool  # whether the random part adds to f, as a monotonic constraint needs


def random_effects(part: FixedPart, centres: np.ndarray) -> tuple[MixedModel, np.ndarray]:
    """The mixed model, still without weight, and its leave-one-out moves of these centres."""
    basis, ratios = _components(part)
    slots, known, _ = part.membership
    k, everyone = part.fixed.shape[2], np.arange(len(part.index))

    def fixed_and_basis(design: np.ndarray, _: np.ndarray) -> np.ndarray:
        fixed = design @ part.fixed[-1]
        return np.hstack([fixed, np.hstack([design, fixed[:, :1]])[:, basis]])

    fixed, B = np.hsplit(part.designed(fixed_and_basis, everyone), [k])
    y = part.responses[1] - (part.responses[0] if part.on_f else fixed)
    # Copies share one row's weight, and are left out together.
    units = np.unique(part.context.copies[part.index], return_inverse=True)[1]
    weights, copies = part.weights * known[:, 0], np.bincount(units)[units]
    shape = len(part.keys) + 1, len(slots)
    posterior = Posterior.of(
        B, y, sparse.csr_array((weights / copies, (slots, everyone)), shape), ratios
    )
    held, own = part.held, slots[part.held]
    leverages = (weights[held] * posterior.leverages(B[held], own)).clip(max=1 - 1e-9)[:, None]
    left_out = (combined(B[held], posterior.means[own]) - leverages * y[held]) / (1 - leverages)

    # A group's mean leverage is its degrees of freedom over its rows.
    freedom = len(basis) - np.einsum("gii,i->g", posterior.covariances, 1 / (ratios + 1e-12))
    factors = np.sqrt(1 + freedom / np.bincount(slots, weights / copies, shape[0]).clip(min=1))
    mixed = MixedModel(
        part.features[0],
        np.hstack([part.fixed[-1], part.spread[-1]]),
        basis,
        posterior.means.astype(np.float32),
        factors / np.average(factors[slots], weights=weights),
        0.0,
        0.0,
        part.on_f,
    )
    if part.on_f:
        return mixed, left_out
    # On a small table the fixed part has learned much of each row, too.
    errors = (y[held] - left_out) / (1 - copies[held, None] * part.leverages()).clip(min=0.1)
    return mixed, part.responses[1][held] - errors - centres


def _components(part: FixedPart) -> tuple[np.ndarray, np.ndarray]:
    """The columns whose coefficients vary between groups, and their variances over the noise's."""
    context, (features, design, varies) = part.context, part.features
    encoder, own = context.rows.encoder, features.inputs
    free = np.flatnonzero(varies & ~context.constrained[own])
    columns = np.r_[0, 1 + free, [design.shape[1]] * (not part.on_f)].astype(int)
    # A column's line and its bins are blocks of their own. The bins give a Brownian motion.
    kinds = np.unique(encoder.kinds, return_inverse=True)[1]
    names = np.r_[-2, (100 * encoder.gates + kinds)[own[free]], -1][: len(columns)]
    blocks = np.unique(names, return_inverse=True)[1]

    order = np.unique(context.copies[part.index], return_index=True)[1]
    order = order[part.membership[1][order, 0] > 0.5]
    order = order[
        np.argsort(
            context.rng.permutation(part.groups.max() + 1)[part.groups[order]], kind="stable"
        )
    ]
    _, first, which, sizes = np.unique(part.groups[order], True, True, True)
    length = int(min(np.median(sizes[which]), _RUN))
    number, place = np.divmod(np.arange(len(order)) - first[which], length)
    runs = np.cumsum(place == 0) - 1
    chosen = np.lexsort([runs[place == 0], number[place == 0]])[: _COMPONENT_ROWS // length]
    kept = np.isin(runs, chosen)
    order, at = order[kept], (np.unique(runs[kept], return_inverse=True)[1], place[kept])

    table = part.designed(lambda design, _: np.hstack([design, design @ part.fixed[-1]]), order)
    y = part.responses[1][order] - (
        part.responses[0][order] if part.on_f else table[:, design.shape[1] :]
    )
    padded = np.zeros((len(chosen), length, len(columns) + y.shape[1] + 1))
    padded[at] = np.c_[table[:, columns], y, np.ones(len(y))]
    B, Y, present = padded[..., : len(columns)], padded[..., len(columns) : -1], padded[..., -1]
    found = variance_components(kernels_of(B, blocks), Y, present)

    room = min(
        _MOST_BASIS,
        np.sqrt(_MOST_NUMBERS / len(part.keys)),
        _MOST_NUMBERS / 20 / len(part.keys) / y.shape[1],
    )
    ranked = np.argsort(-np.where(np.arange(len(found.freedom)) == 0, np.inf, found.freedom))
    fits = np.cumsum(np.bincount(blocks)[ranked]) <= max(room, 1)
    wanted = np.isin(
        blocks, [0, *ranked[fits & (found.freedom[ranked] > 0.002 * found.freedom.sum())]]
    )
    return columns[wanted], found.variances[blocks[wanted]] / found.noise

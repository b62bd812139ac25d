"""Divide points into groups of near ones and of equal size."""

import numpy as np

from sqr_oc._support.masking import FEWEST_ROWS

_BLOCK = 48  # points among which groups are sought


def balanced_cells(U: np.ndarray, count: int) -> list[np.ndarray]:
    """The numbers of the points in each of `count` cells, by cuts across principal axes."""

    def cells(own: np.ndarray, count: int) -> list[np.ndarray]:
        if count <= 1:
            return [own]
        V = U[own] - U[own].mean(axis=0)
        axis = V[np.square(V).sum(axis=1).argmax()]
        for _ in range(2):
            axis = V @ (axis / (np.abs(axis).max() + 1e-30)) @ V
        first, second = np.split(own[np.argsort(V @ axis)], [len(own) * (count // 2) // count])
        return cells(first, count // 2) + cells(second, count - count // 2)

    return cells(np.arange(len(U)), count)


def microaggregates(U: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """`(groups, FEWEST_ROWS)`: the numbers of near points. None is used twice, and a few never.

    The remotest point that is left takes its nearest, as in MDAV (Domingo-Ferrer and Torra, 2005).
    """
    n_blocks = max(len(U) // _BLOCK, 1)
    n_groups = len(U) // n_blocks // FEWEST_ROWS
    used = rng.permutation(len(U))[: n_blocks * n_groups * FEWEST_ROWS]
    if not len(used):
        return np.arange(len(U))[None]
    blocks = used[np.array(balanced_cells(U[used], n_blocks))]
    V = (U[blocks] - U[blocks].mean(axis=1, keepdims=True)).astype(np.float32)
    left, each, groups = np.square(V).sum(axis=2), np.arange(n_blocks), []
    for _ in range(n_groups):
        remotest = V[each, left.argmax(axis=1), :, None]
        distances = np.where(left < 0, np.inf, left - 2 * (V @ remotest)[..., 0])
        nearest = np.argpartition(distances, FEWEST_ROWS - 1)[:, :FEWEST_ROWS]
        left[each[:, None], nearest] = -1
        groups.append(blocks[each[:, None], nearest])
    return np.concatenate(groups)

"""Read many small trees at once, by bit masks (QuickScorer: Lucchese et al., 2015).

A tree's leaves are bits, from left to right. Each branch at which a row would go right rules out
the leaves on its left, and the row's leaf is the first one that no branch rules out. The branches
on one feature are combined in advance, for each place that a value can have among their thresholds.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

_MOST_LEAVES, _MOST_BYTES = 128, 2**28  # shared thresholds keep the tables far below that
_TREES_A_BLOCK = 128  # which share thresholds. Larger blocks have longer tables, and fewer calls.


@dataclass
class QuickScorer:
    """A block of trees."""

    features: np.ndarray
    thresholds: list[np.ndarray]  # of each feature, sorted
    masks: list[np.ndarray]  # of each feature: (thresholds + 1, words, trees)
    values: np.ndarray  # (trees, leaves)

    @classmethod
    def blocks(
        cls, roots: np.ndarray, child: np.ndarray, feature: np.ndarray, number: np.ndarray
    ) -> list[Self]:
        """For the arrays of `Trees`. None are made if the trees are too large."""
        ends = np.r_[roots, len(child)]
        n_leaves = (int(np.diff(ends).max()) + 1) // 2
        cost = (len(child) // 2) * min(len(roots), _TREES_A_BLOCK) * max(n_leaves // 8, 4)
        if not 1 < n_leaves <= _MOST_LEAVES or cost > _MOST_BYTES:
            return []
        first, count = _leaf_ranges(roots, child)
        tree = np.repeat(np.arange(len(roots)), np.diff(ends))
        leaf = child == np.arange(len(child))
        values = np.zeros((len(roots), n_leaves))
        values[tree[leaf], first[leaf]] = number[leaf]
        bits = 32 if n_leaves <= 32 else 64
        places = np.arange(-(-n_leaves // bits) * bits)

        found = []
        for start in range(0, len(roots), _TREES_A_BLOCK):
            own = values[start : start + _TREES_A_BLOCK]
            nodes = np.arange(ends[start], ends[start + len(own)])
            nodes = nodes[~leaf[nodes]]
            low = first[nodes, None]
            left_open = (places < low) | (places >= low + count[child[nodes], None])
            words = np.packbits(left_open, axis=1, bitorder="little").view(f"<i{bits // 8}")
            block = cls(np.unique(feature[nodes]), [], [], own)
            for j in block.features:
                on = feature[nodes] == j
                block._add(number[nodes[on]], tree[nodes[on]] - start, words[on])
            found.append(block)
        return found if all(len(block.features) for block in found) else []

    def leaves(self, table: np.ndarray) -> np.ndarray:
        """The value `(n, trees)` that each tree gives each column of `table`, `(features, n)`."""
        parts = zip(self.features, self.thresholds, self.masks, strict=True)
        rows = (masks.take(cuts.searchsorted(table[j]), axis=0) for j, cuts, masks in parts)
        words = next(rows)
        for more in rows:
            words &= more
        # The lowest set bit is a power of two, whose place is its exponent as a float.
        words &= -words
        powers = words.astype(np.float32)
        power = powers[:, 0] if words.shape[1] == 1 else _first_of_two(powers)
        exponents = (power.view(np.int32) >> 23) & 255
        n_trees, n_leaves = self.values.shape
        return self.values.take(exponents + (np.arange(n_trees) * n_leaves - 127))

    def _add(self, thresholds: np.ndarray, trees: np.ndarray, words: np.ndarray) -> None:
        cuts, ranks = np.unique(thresholds, return_inverse=True)
        masks = ~np.zeros((len(cuts) + 1, words.shape[1], len(self.values)), words.dtype)
        for word, own in enumerate(words.T):
            np.bitwise_and.at(masks[:, word], (ranks + 1, trees), own)
        self.thresholds.append(cuts)
        self.masks.append(np.bitwise_and.accumulate(masks, axis=0))


def _first_of_two(powers: np.ndarray) -> np.ndarray:
    """The first word's power of two, or where it has none the second's, 64 places on."""
    first, second = powers[:, 0], powers[:, 1]
    return first + (first == 0) * second * np.float32(2.0**64)


def _leaf_ranges(roots: np.ndarray, child: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The place in its tree of the first leaf below each node, and how many there are."""
    levels, level = [], roots
    while len(level := level[child[level] != level]):
        levels.append(level)
        level = np.r_[child[level], child[level] + 1]
    first, count = np.zeros(len(child), int), np.ones(len(child), int)
    for level in reversed(levels):
        count[level] = count[child[level]] + count[child[level] + 1]
    for level in levels:
        first[child[level]] = first[level]
        first[child[level] + 1] = first[level] + count[child[level]]
    return first, count

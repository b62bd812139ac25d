"""Many decision trees as three arrays, and the two models that are made of them."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property, reduce
from operator import add
from typing import NamedTuple

import numpy as np
from scipy.special import betainc, ndtr

from sqr_oc._ensemble.quickscorer import QuickScorer
from sqr_oc._persistence import saved_as
from sqr_oc._support.arrays import is_traced, take

_STEPS_A_CHECK, _FEW_NODES = 4, 80_000
_RECORD = np.dtype([("feature", np.int64), ("child", np.int32), ("number", np.float32)])


class Tree(NamedTuple):
    """One tree as a library numbers its nodes, with the root first. A leaf's `left` is negative."""

    left: np.ndarray
    right: np.ndarray
    feature: np.ndarray
    number: np.ndarray  # a branch's threshold, at or below which a row goes left, or a leaf's value


@saved_as("trees", keeps="masked")
@dataclass
class Trees:
    """From a node, a row goes to `child`, or to the node after that if its feature is > `number`.

    A leaf is its own child. It reads one feature past the last, which is minus infinity.
    """

    inputs: np.ndarray  # the features that the trees read, in float32
    roots: np.ndarray
    child: np.ndarray
    feature: np.ndarray
    number: np.ndarray

    @classmethod
    def of(cls, inputs: np.ndarray, trees: Iterable[Tree]) -> "Trees":
        """The trees, renumbered so that each two siblings are neighbours."""
        roots, parts = [0], []
        for left, right, feature, number in trees:
            branches = np.flatnonzero(left >= 0)
            order = np.r_[0, np.c_[left[branches], right[branches]].ravel()]
            place, leaf = np.argsort(order) + roots[-1], left[order] < 0
            child = np.where(leaf, place[order], place[left[order]])
            parts.append((child, np.where(leaf, len(inputs), feature[order]), number[order]))
            roots.append(roots[-1] + len(order))
        child, feature, exact = map(np.concatenate, zip(*parts, strict=True))
        # Rounding a threshold down keeps every float32 on its side.
        number = exact.astype(np.float32)
        number = np.where(number > exact, np.nextafter(number, np.float32(-np.inf)), number)
        feature = feature.astype(np.min_scalar_type(len(inputs)))
        return cls(inputs, np.array(roots[:-1]), child.astype(np.int32), feature, number)

    def leaves(self, features: np.ndarray) -> np.ndarray:
        """The value that each tree gives each row, `(n, trees)`."""
        return np.hstack(list(self.blocks(features)))

    def blocks(self, features: np.ndarray) -> Iterable[np.ndarray]:
        """The same, some trees at a time."""
        if is_traced(features):
            return [self._leaves_by_level(features)]
        table = np.full((len(features), len(self.inputs) + 1), -np.inf, np.float32)
        table[:, :-1] = features[:, self.inputs]
        if len(table) == 1 and len(self.child) <= _FEW_NODES:
            return [self._leaves_of_one(table[0])]
        if self._scorers:
            columns = np.ascontiguousarray(table.T)
            return (block.leaves(columns) for block in self._scorers)
        return [self._leaves_by_walking(table)]

    def _leaves_by_walking(self, table: np.ndarray) -> np.ndarray:
        """Every row goes down every tree at once, and those that have arrived drop out."""
        n, width = table.shape
        nodes, starts = np.repeat(self.roots, n), np.tile(np.arange(n) * width, len(self.roots))
        found, going = np.empty(len(nodes), np.float32), np.arange(len(nodes))
        while len(going):
            for _ in range(_STEPS_A_CHECK):
                last, read = nodes, self._records.take(nodes)
                over = table.take(starts + read["feature"]) > read["number"]
                nodes = np.add(read["child"], over, dtype=np.intp)
            found[going] = read["number"]
            on = np.flatnonzero(nodes != last)
            going, nodes, starts = going.take(on), nodes.take(on), starts.take(on)
        return found.reshape(-1, n).T.astype(float)

    @cached_property
    def _records(self) -> np.ndarray:
        """A node's fields side by side, so that a step through a large forest is one cache miss."""
        records = np.zeros(len(self.child), _RECORD)
        for name in ("feature", "child", "number"):
            records[name] = getattr(self, name)
        return records

    @cached_property
    def _scorers(self) -> list[QuickScorer]:
        return QuickScorer.blocks(self.roots, self.child, self.feature, self.number)

    def _leaves_by_level(self, features: np.ndarray) -> np.ndarray:
        """Every row takes as many steps as the deepest leaf needs, as a graph must."""
        zeros = np.zeros_like(features[:, :1])
        table = np.hstack([features[:, self.inputs], zeros - np.inf]).astype(np.float32)
        nodes, level = zeros.astype(int) + self.roots, self.roots
        while len(level := level[self.child[level] != level]):
            level = np.r_[self.child[level], self.child[level] + 1]
            read = np.take_along_axis(table, take(self.feature, nodes).astype(int), axis=1)
            nodes = take(self.child, nodes).astype(int) + (read > take(self.number, nodes))
        return take(self.number, nodes).astype(float)

    def _leaves_of_one(self, row: np.ndarray) -> np.ndarray:
        """Deciding every node at once takes fewer calls than going down a level at a time."""
        onward = np.add(self.child, row.take(self.feature) > self.number, dtype=np.intp)
        nodes = self.roots
        while (onward[nodes] != nodes).any():
            nodes = onward[onward[onward[onward[nodes]]]]
        return self.number[nodes][None].astype(float)


@saved_as("boosted_trees", keeps="nothing")
@dataclass
class Boosted:
    """A centre that is the sum of the trees."""

    trees: Trees

    @property
    def row_cost(self) -> int:
        """About how many numbers a row needs at once."""
        return min(len(self.trees.roots), 256)

    def values(self, features: np.ndarray) -> np.ndarray:
        """`(n, 1)`."""
        return reduce(
            add, (part.sum(axis=1, keepdims=True) for part in self.trees.blocks(features))
        )


@saved_as("forest", keeps="masked")
@dataclass
class Forest:
    """Each leaf holds a draw from its rows' distribution, so the trees give a sample of y."""

    trees: Trees
    knots: np.ndarray
    rotation: np.ndarray | None = None  # to further features, which follow the others

    @property
    def row_cost(self) -> int:
        """About how many numbers a row needs at once."""
        return len(self.trees.roots)

    @cached_property
    def smoother(self) -> np.ndarray:
        """From a sorted sample to its quantiles at the knots (Harrell and Davis, 1982)."""
        n, levels = len(self.trees.roots), ndtr(self.knots)
        ends = np.linspace(0, 1, n + 1)[:, None]
        return np.diff(betainc(levels * (n + 1), (1 - levels) * (n + 1), ends), axis=0)

    def values(self, features: np.ndarray) -> np.ndarray:
        """The quantiles at the knots."""
        if self.rotation is not None:
            features = np.hstack([features, features @ self.rotation])
        return np.sort(self.trees.leaves(features)) @ self.smoother

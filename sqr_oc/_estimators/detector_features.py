"""The detector's input side: from its `featurizer` parameter to blocks of features."""

import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import is_regressor

from sqr_oc._certificates.block import Block, Sketch
from sqr_oc._certificates.features import unit_rows
from sqr_oc._data.columns import Columns
from sqr_oc._persistence import saved_as
from sqr_oc._support.vectors import finite_numbers, one_target

ON_CELLS = ("auto", "passthrough")


@saved_as("detector_features", keeps="nothing")
@dataclass
class Features:
    """A fitted featurizer of any kind. Those of the kinds `ON_CELLS` take cells, the others X."""

    kind: str
    featurizer: Any
    normalize: bool
    columns: Columns | None  # None where X is not a table: images, text, a sparse matrix
    sketch: Sketch | None = None  # format 1 has none, and knows its training rows by their bits

    def blocks(self, table: Any) -> Iterable[Block]:
        """The rows' features, in order."""
        return self._normalized(self.featurizer.blocks(table))

    def training_blocks(self, table: Any, y: Any, per_class: bool) -> Iterable[Block]:
        """The same for training rows, with their labels if `per_class`."""
        if per_class and y is None and self.kind == "module":
            return self._keyed(self.featurizer.blocks(table, labelled=True))
        blocks = self._normalized(self.featurizer.training_blocks(table))
        if not per_class:
            return blocks
        self.check_order(table)
        y = one_target(y)
        return _with_labels(blocks, finite_numbers(y, "y") if y.dtype.kind == "f" else y)

    def check_order(self, table: Any) -> None:
        """Refuse input whose rows would come out in another order."""
        if self.kind == "module":
            self.featurizer.check_order(table)

    def replacements(self) -> list[list[Any]]:
        """Each column's ordinary values, in the form that the featurizer takes."""
        if self.columns is None:
            raise ValueError("explain_unfamiliar needs a detector fitted on a table of columns.")
        if self.kind in ON_CELLS:
            return [column.ordinary for column in self.columns]
        return [
            list(map(column.value_of, column.ordinary)) if j != self.columns.time else []
            for j, column in enumerate(self.columns)
        ]

    def _normalized(self, blocks: Iterable[Block]) -> Iterable[Block]:
        blocks = self._keyed(blocks)
        if not self.normalize or self.kind == "module":
            return blocks
        return (
            one._replace(features=unit_rows(one.features), stand_ins=unit_rows(one.stand_ins))
            for one in blocks
        )

    def _keyed(self, blocks: Iterable[Block]) -> Iterable[Block]:
        return map(self.sketch.keyed, blocks) if self.sketch else blocks


def kind_of(featurizer: Any) -> str | None:
    """Which of the five kinds of featurizer this is, if any."""
    if isinstance(featurizer, str):
        return featurizer if featurizer in ("auto", "passthrough") else None
    # A module can exist only if torch is loaded, and asking this way does not load it.
    if "torch" in sys.modules and isinstance(featurizer, sys.modules["torch"].nn.Module):
        return "module"
    if hasattr(featurizer, "__sklearn_tags__") and is_regressor(featurizer):
        return "regressor"
    return "transformer" if hasattr(featurizer, "transform") else None


def _with_labels(blocks: Iterable[Block], y: np.ndarray) -> Iterator[Block]:
    """The blocks, each with its part of y."""
    start = 0
    for block in blocks:
        stop = start + len(block.keys)
        if stop <= len(y):
            yield block._replace(labels=y[start:stop])
        start = stop
    if start != len(y):
        raise ValueError(f"Found inconsistent numbers of samples: y has {len(y)} for {start} rows.")


def counted(blocks: Iterable[Block], *, per_class: bool) -> Iterator[Block]:
    """The blocks, followed by an error if a class has too few rows to describe."""
    counts: dict[Any, int] = {}
    for block in blocks:
        for label, count in zip(*np.unique(block.labels, return_counts=True), strict=True):
            counts[label] = counts.get(label, 0) + count
        if len(counts) > 1000:
            raise ValueError("per_class=True needs class labels, but y has over 1,000 values.")
        yield block
    lone = [str(label) for label, count in counts.items() if count < 2]
    if lone:
        where = f" of each class; {lone[:5]} have" if per_class else "; X has"
        raise ValueError(f"Certificates need at least 2 rows{where} 1 sample.")

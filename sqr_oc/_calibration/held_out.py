"""What the calibration steps of one target learn from."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TypeVar

import numpy as np
from scipy.special import ndtri

from sqr_oc._calibration.protocol import Query, Step, Uncalibrated, predict_uncalibrated
from sqr_oc._data.dataset import Contamination
from sqr_oc._data.keys import mix
from sqr_oc._data.splits import Splits
from sqr_oc._defaults import MOST_AVERAGED_ERROR, VARIANCE_UNDERSTATEMENT
from sqr_oc._features.rows import Rows
from sqr_oc._sqr.protocol import Learned, Model
from sqr_oc._targets.coding import TargetCoding
from sqr_oc._uncertainty.model import Uncertainty
from sqr_oc._uncertainty.protocol import Effect

Kind = TypeVar("Kind", bound=Step)


@dataclass
class OutOfFold:
    """A learned model, its training rows, and those of them that were held out."""

    learned: Learned
    rows: Rows  # with one target selected
    splits: Splits
    uncertainty: Uncertainty
    effect: Effect  # on the held-out rows, split by split
    censored: np.ndarray
    outliers: Contamination | None
    n_seen: int
    earlier_steps: Sequence[Step]  # of the last call of `partial_fit`
    rng: np.random.Generator
    steps: list[Step] = field(default_factory=list)  # those fitted so far

    def __len__(self) -> int:
        return len(self.index)

    @property
    def model(self) -> Model:
        """The fitted model."""
        return self.learned.model

    @property
    def target(self) -> TargetCoding:
        """The coding of the target."""
        return self.rows.codings[0]

    @cached_property
    def index(self) -> np.ndarray:
        """The numbers of the held-out rows."""
        return np.concatenate([split.held for split in self.splits.held_out])[self._order]

    @cached_property
    def disagreement(self) -> np.ndarray:
        """Their variance among an ensemble's medians."""
        return np.concatenate([part.disagreement for part in self.learned.held_out])[self._order]

    @cached_property
    def values(self) -> np.ndarray:
        """What they get from models that did not train on them, moved by the terms."""
        values = np.concatenate([part.values for part in self.learned.held_out])
        return (values + self.effect.take(slice(len(values))).shift)[self._order]

    @cached_property
    def weights(self) -> np.ndarray:
        """Their weights, times what each row says of a new one."""
        weights, stated = self.rows.weights[self.index], self.splits.dependence
        if not len(self):
            return weights
        shares = np.ones(len(self))
        if stated.times is not None:  # a later split's model is more like the final one
            splits = self.splits.held_out
            shares = np.concatenate([[train.sum() ** 3.0] * len(held) for train, held in splits])
        elif stated.groups is not None:  # the design effect, if half an error is its group's
            units = self.splits.units[self.index]
            shares = 1 / (1 + np.bincount(units)[units])
        return weights * shares / shares.mean()

    @cached_property
    def query(self) -> Query:
        """These rows, as a step meets new ones."""
        inputs, effect = self.rows.inputs.take(self.index), self.effect.take(self._order)
        return Query(inputs, self.rows.encoder, self.model, effect, self.uncertainty.scale)

    @cached_property
    def limits(self) -> np.ndarray:
        """Their coded targets: `(n, 1)` if exact, or `(n, 2)` between which each lies."""
        coded = self.rows.targets().take(self.index)
        return np.hstack(coded.limits()) if self.target.by_likelihood else self.points

    @cached_property
    def points(self) -> np.ndarray:
        """Their coded targets `(n, 1)`, with each tied one at a draw from its stretch."""
        return self.rows.targets().take(self.index).jittered(self.rng)

    @cached_property
    def y(self) -> np.ndarray:
        """Their targets in the units of y."""
        return self.y_at(self.index)

    @cached_property
    def shrinkage(self) -> float:
        """A member has larger errors than its ensemble, whose intervals must not follow them.

        This is for independent rows only. Members that trained on a row's group or time know much
        of its target, so their disagreement there says nothing of new rows.
        """
        if self.splits.dependence.declared or self.target.by_likelihood:
            return 1.0
        errors = self.points[:, 0] - self.values[:, len(self.model.knots) // 2]
        share = _trimmed_mean(self.disagreement) / max(_trimmed_mean(errors**2), 1e-300)
        share *= np.mean(np.square(self.effect.retained))
        return float(np.sqrt(1 - min(VARIANCE_UNDERSTATEMENT * share, MOST_AVERAGED_ERROR)))

    def y_at(self, index: np.ndarray | slice) -> np.ndarray:
        """Any rows' targets in the units of y. A rate's is its total over the row's exposure."""
        y = self.target.decode.forward(self.rows.targets().middle[index].T)[0]
        if (exposure := self.rows.encoder.columns.exposure) is None:
            return y
        totals = y * self.rows.cells[index, exposure]
        return np.where(np.abs(totals - totals.round()) < 1e-7, totals.round(), totals).clip(min=0)

    def uncalibrated_at(self, index: np.ndarray) -> Uncalibrated:
        """Any rows' distributions under the steps so far, from the model that trained on them."""
        parts = self.rows.encoder, self.model, self.uncertainty, self.steps
        return predict_uncalibrated(self.rows.inputs.take(index), *parts)

    def gain(self, uncalibrated: Uncalibrated) -> float:
        """About the factor by which the level map will scale these quantiles' spread."""
        width = np.ptp(np.quantile(self.probits(uncalibrated)[0], [0.05, 0.95]))
        return float(np.clip(self.shrinkage * width / (2 * ndtri(0.95)), 0.1, 3))

    def earlier(self, kind: type[Kind]) -> Kind | None:
        """The last call's step of this kind."""
        return next((step for step in self.earlier_steps if isinstance(step, kind)), None)

    def probits(self, uncalibrated: Uncalibrated) -> np.ndarray:
        """`(2, n)`: between which each target fell, in quantiles that are still in coded units."""
        return uncalibrated.chain.inverse(self.limits, "right").clip(-1e9, 1e9).T[[0, -1]]

    @cached_property
    def _order(self) -> np.ndarray:
        """Each row once, in an order that owes nothing to the table's, unless it is in time."""
        index = np.concatenate([split.held for split in self.splits.held_out])
        if self.splits.dependence.times is not None:
            return np.arange(len(index))
        index, first = np.unique(index, return_index=True)
        return first[np.argsort(mix(index))]


def _trimmed_mean(squares: np.ndarray) -> float:
    return float(np.minimum(squares, np.quantile(squares, 0.99, method="lower")).mean())

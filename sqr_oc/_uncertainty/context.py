"""What the terms learn from: held-out errors, and the model's answers on altered training rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TypeVar

import numpy as np

from sqr_oc._certificates.of_table import Familiarity
from sqr_oc._data.groups import GroupKeys
from sqr_oc._data.splits import Splits
from sqr_oc._features.rows import Rows
from sqr_oc._sqr.protocol import Learned, Model
from sqr_oc._support.chunks import by_chunks, sample_rows
from sqr_oc._targets.coding import Coded
from sqr_oc._uncertainty.protocol import Effect, LatentScale, Reading, Term

Kind = TypeVar("Kind", bound=Term)
# From a model's values and the rows' targets to their residuals `(n, outputs)` on the latent scale,
# and the variance `(n, 1)` that the model expects of those.
Residuals = Callable[[np.ndarray, Coded], tuple[np.ndarray, np.ndarray]]

# These bound the probes' cost to a few hundredths of a fit's.
MOST_COLUMNS, _CELLS, _ROWS, _SAMPLE = 200, 600, (12, 200), 4000
_MULTIPLES = (0.0, 0.1, 0.3, 0.6, 1.0, 1.5, 2.0)
_OUTLIER = 6.0  # a residual counts as at most this many standard deviations


@dataclass
class Context:
    """One output's model and rows, and the terms that are fitted so far."""

    learned: Learned
    rows: Rows
    splits: Splits
    scale: LatentScale
    residuals: Residuals
    copies: np.ndarray  # a key for each row, which its copies share
    keys: GroupKeys | None
    time: int | None  # the column
    familiarity: Familiarity
    rng: np.random.Generator
    in_batches: bool = False  # whether `partial_fit` may go on to change the model
    earlier_terms: Sequence[Term] = ()  # of its last call
    terms: list[Term] = field(default_factory=list)
    effect: Effect = field(default_factory=Effect)  # of `terms`, on the rows of `index`

    @property
    def model(self) -> Model:
        """f."""
        return self.learned.model

    @cached_property
    def is_held_out(self) -> bool:
        """Whether any row was held out. If not, training rows stand in for them."""
        return any(len(split.held) for split in self.splits.held_out)

    @cached_property
    def index(self) -> np.ndarray:
        """The numbers of the held-out rows, split by split."""
        if self.is_held_out:
            return np.concatenate([split.held for split in self.splits.held_out])
        return sample_rows(len(self.rows), _SAMPLE, self.rng)

    @cached_property
    def values(self) -> np.ndarray:
        """What they get from models that did not train on them."""
        if self.is_held_out:
            return np.concatenate([part.values for part in self.learned.held_out])
        return self.fitted_values(self.index)

    @cached_property
    def cells(self) -> np.ndarray:
        """Their cells."""
        return np.asarray(self.rows.cells[self.index], float)

    @cached_property
    def weights(self) -> np.ndarray:
        """Every row's weight."""
        return self.rows.weights

    @property
    def constrained(self) -> np.ndarray:
        """Flags the features of the columns in `monotonic_cst`."""
        return self.rows.encoder.constrained

    @cached_property
    def numbers(self) -> list[int]:
        """The columns of numbers that the model reads."""
        columns = self.rows.encoder.columns
        return [j for j, one in enumerate(columns) if one.scale and not one.idle][:MOST_COLUMNS]

    @cached_property
    def sample(self) -> np.ndarray:
        """The cells of enough rows for each column's own statistics."""
        size = min(_SAMPLE, 200 + 10**7 // self.rows.cells.shape[1])
        return np.asarray(self.rows.cells[sample_rows(len(self.rows), size, self.rng)], float)

    @cached_property
    def signal(self) -> float:
        """The variance of f over the rows."""
        return float(self.scale.centres(self.values).var(axis=0).mean())

    @property
    def noise(self) -> float:
        """A usual row's noise variance. A class or a count says so little that it is capped."""
        return min(float(np.median(self.errors()[1])), self.signal + 0.25, 1.0)

    def earlier(self, kind: type[Kind]) -> Kind | None:
        """The last call's term of this kind."""
        return next((term for term in self.earlier_terms if isinstance(term, kind)), None)

    def including(self, term: Kind) -> Kind:
        """A term that reads only cells, once it has been applied to the held-out rows."""

        def compute(rows: slice) -> np.ndarray:
            cells, centres = self.cells[rows], self.scale.centres(self.values[rows])
            effect = term.apply(
                self.effect.take(rows), Reading(cells, cells, None, centres, self.scale)
            )
            return effect.stacked(0 * centres)

        shift, effect = Effect.unstacked(by_chunks(compute, len(self.index), self.model.row_cost))
        self.effect = effect._replace(shift=shift)
        return term

    def errors(self) -> tuple[np.ndarray, np.ndarray]:
        """The held-out residuals that the terms so far leave, and their expected variance."""
        effect, targets = self.effect, self.rows.targets().take(self.index)
        residuals, variance = self.residuals(self.values + effect.shift, targets)
        variance = variance * np.square(effect.factor) + 1e-12
        ratios = np.square(residuals).mean(axis=1, keepdims=True) / variance
        variance *= max(ratios.clip(max=_OUTLIER**2).mean(), 1e-6) if len(ratios) >= 20 else 1
        return residuals, variance + effect.variance

    def likeliest(self, added: np.ndarray) -> float:
        """The multiple of this variance `(n, 1)` under which the held-out errors are likeliest."""
        residuals, variance = self.errors()
        squares = np.square(residuals).mean(axis=1, keepdims=True)

        def misfit(multiple: float) -> float:
            total = variance + multiple * added
            ratios = (squares / total).clip(max=_OUTLIER**2)
            return float(np.log(ratios.mean() + 1e-12) + np.log(total).mean())

        return min(_MULTIPLES, key=misfit)

    def features(self, index: np.ndarray) -> np.ndarray:
        """Any rows' features, as the model trained on them."""
        width = len(self.rows.encoder.owners)
        return by_chunks(lambda part: self.rows.features(index[part]), len(index), width)

    def fitted_values(self, index: np.ndarray) -> np.ndarray:
        """What any rows get from the model that trained on them."""
        return by_chunks(
            lambda part: self.model.values(self.rows.features(index[part])),
            len(index),
            self.model.row_cost,
        )

    def draw(self, size: int | None = None) -> np.ndarray:
        """The numbers of some rows: by default, as many as one column's probe can afford."""
        size = size or int(np.clip(_CELLS // max(len(self.numbers), 1), *_ROWS))
        return self.rng.permutation(sample_rows(len(self.rows), size, self.rng))

    def probe(self, index: np.ndarray, columns: list[int], values: np.ndarray) -> np.ndarray:
        """`(m, n, outputs)`: f at n rows, with each of m sets of values in these columns.

        `values` broadcasts against `(m, n, columns)`.
        """
        return self._altered(index, columns, values, lambda rows, _: rows.centres)

    def probe_with_terms(
        self, index: np.ndarray, columns: list[int], values: np.ndarray
    ) -> np.ndarray:
        """The same, moved by the terms so far."""

        def centres(rows: Reading, _: np.ndarray) -> np.ndarray:
            effect = Effect()
            for term in self.terms:
                effect = term.apply(effect, rows)
            return rows.centres + effect.shift

        return self._altered(index, columns, values, centres)

    def probe_noise(self, index: np.ndarray, columns: list[int], values: np.ndarray) -> np.ndarray:
        """The same for the variance that f expects, `(m, n, 1)`."""
        nothing = Coded(*np.zeros((3, 1, len(self.rows.codings))))
        return self._altered(index, columns, values, lambda _, own: self.residuals(own, nothing)[1])

    def _altered(
        self,
        index: np.ndarray,
        columns: list[int],
        values: np.ndarray,
        answer: Callable[[Reading, np.ndarray], np.ndarray],
    ) -> np.ndarray:
        """Cycles keep the rows' own phase, since they go on past any range."""
        encoder, shape = self.rows.encoder, (len(values), len(index))
        values = np.broadcast_to(values, (*shape, len(columns))).reshape(-1, len(columns))
        index = np.tile(index, shape[0])
        cyclic = (encoder.kinds == "cycle") & np.isin(encoder.owners, columns)

        def compute(part: slice) -> np.ndarray:
            own = self.rows.inputs.take(index[part])
            cells = np.array(own.cells, float)
            cells[:, columns] = values[part]
            features = encoder.transform(cells, own.derived)
            if cyclic.any():
                features[:, cyclic] = encoder.transform(*own)[:, cyclic]
            found = self.model.values(features)
            return answer(
                Reading(cells, cells, features, self.scale.centres(found), self.scale), found
            )

        width = max(self.model.row_cost, len(encoder.owners))
        return by_chunks(compute, len(index), width).reshape(*shape, -1)

"""The certificates that a regressor or a classifier keeps of its own training table."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from sqr_oc._certificates.attribution import attribution
from sqr_oc._certificates.block import Block
from sqr_oc._certificates.features import ReLUFeaturizer
from sqr_oc._certificates.fitting import Certifier, closed_forms, fit_closed_form, packing
from sqr_oc._certificates.random_features import MAX_RELUS, RandomReLUFeatures
from sqr_oc._certificates.validation import MAX_ROWS, held_out_scores, sample_for
from sqr_oc._data.columns import Columns
from sqr_oc._data.splits import Splits
from sqr_oc._persistence import saved_as
from sqr_oc._support.chunks import sample_rows

# About the most features. A saved model grows with the square of this.
_WIDTH = 640


@saved_as("familiarity", keeps="nothing")
@dataclass
class Familiarity:
    """Whitened certificates on random ReLU features of the input.

    A network's own layers would do worse: they learn to ignore columns that do not predict y,
    and they move whenever training resumes.
    """

    featurizer: ReLUFeaturizer
    certifier: Certifier

    @classmethod
    def fit(
        cls,
        cells: np.ndarray,
        columns: Columns,
        splits: Splits,
        own: np.ndarray,
        rng: np.random.Generator,
        masked: bool = True,
    ) -> "Familiarity":
        """Certify a bounded sample of the rows. `own` flags one of each set of copies."""
        if not (splits.dependence.declared and any(len(held) for _, held in splits.held_out)):
            cells = cells if own.all() else cells[own]
            featurizer = ReLUFeaturizer(RandomReLUFeatures.fit(cells, columns, rng, _WIDTH), masked)
            blocks = featurizer.training_blocks(cells, sample_rows(len(cells), MAX_ROWS, rng))
            optimism = featurizer.optimism(len(cells))
            return cls(featurizer, fit_closed_form(blocks, packing(False), rng, optimism=optimism))

        rows = sample_for(splits, own | ~splits.learned, rng)
        learned = splits.learned[rows]
        featurizer = ReLUFeaturizer(
            RandomReLUFeatures.fit(cells[rows[learned]], columns, rng, _WIDTH), masked
        )
        sample = Block.join(featurizer.certified(cells[rows], len(rows)))
        table = featurizer.standardiser, cells
        certify = partial(closed_forms, solve=packing(True))
        found = held_out_scores(sample, rows, splits, certify, table)
        return cls(featurizer, Certifier.validated_on(certify(sample.take(learned)), found))

    def extended(
        self, cells: np.ndarray, splits: Splits, rng: np.random.Generator
    ) -> "Familiarity":
        """These certificates with new rows added."""
        if len(cells) == 0:
            return self
        cells = cells[sample_rows(len(cells), MAX_ROWS, rng)]
        blocks = self.featurizer.certified(cells, len(cells) + MAX_ROWS)
        certifier = fit_closed_form(
            blocks, packing(splits.dependence.declared), rng, earlier=self.certifier
        )
        if splits.dependence.declared:
            # A group can span batches, and then cannot be left out. The first scores are safe.
            certifier = replace(self.certifier, classes=certifier.classes)
        return replace(self, certifier=certifier)

    def score(self, cells: np.ndarray) -> np.ndarray:
        """One score a row: higher is less familiar."""
        return np.concatenate([self.certifier.score(b) for b in self.featurizer.blocks(cells)])

    def p_values(self, cells: np.ndarray) -> np.ndarray:
        """One a row: close to uniform on fresh in-domain rows."""
        return self.certifier.reference.p_values(self.score(cells))

    def linear_directions(self, cells: np.ndarray) -> np.ndarray:
        """A constant, and the standardised values whitened as they were in training."""
        z, moments = (
            self.featurizer.standardiser.transform(cells),
            self.certifier.classes[0].rows,
        )
        ones, width = np.ones((len(cells), 1)), z.shape[1]
        if moments is None or width > MAX_RELUS:
            return ones
        variances, axes = np.linalg.eigh(moments.scatter[:width, :width] / moments.count)
        return np.hstack(
            [ones, (z - moments.mean[:width]) @ axes / np.sqrt(variances.clip(0) + 0.01)]
        )

    def explain(self, cells: np.ndarray) -> np.ndarray:
        """Each column's share of the attribution."""
        columns = self.featurizer.relus.columns
        return attribution(self.score, cells, [column.ordinary for column in columns])

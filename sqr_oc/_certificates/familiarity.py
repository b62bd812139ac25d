"""The certificates that a network estimator keeps of its own training table."""

from dataclasses import dataclass, replace

import numpy as np

from sqr_oc._certificates.blame import blame, ordinary_values
from sqr_oc._certificates.certifier import Certifier, fit_closed_form
from sqr_oc._certificates.featurizers import HingeFeaturizer
from sqr_oc._certificates.hinges import Hinges
from sqr_oc._inputs.chunks import sample_rows
from sqr_oc._inputs.standardiser import Standardiser
from sqr_oc._inputs.table import Schema

_MAX_ROWS = 10_000


@dataclass
class Familiarity:
    """Whitened certificates on hinges of the input.

    The network's own layers would do worse: they learn to ignore columns that do not predict y,
    and they move whenever training resumes.
    """

    featurizer: HingeFeaturizer
    certifier: Certifier
    ordinary: list[list[float]]

    @classmethod
    def fit(
        cls, cells: np.ndarray, schema: Schema, standardiser: Standardiser, rng: np.random.Generator
    ) -> "Familiarity":
        """Certify a bounded sample of the rows."""
        featurizer = HingeFeaturizer(Hinges.fit(cells, standardiser, rng))
        certifier = _certify(featurizer, cells, None, rng)
        return cls(featurizer, certifier, ordinary_values(cells, schema, rng))

    def extended(self, cells: np.ndarray, rng: np.random.Generator) -> "Familiarity":
        """These certificates with more rows added."""
        return replace(self, certifier=_certify(self.featurizer, cells, self.certifier, rng))

    def score(self, cells: np.ndarray) -> np.ndarray:
        """One score a row: higher is less familiar."""
        return np.concatenate([self.certifier.score(b) for b in self.featurizer.batches(cells)])

    def explain(self, cells: np.ndarray) -> np.ndarray:
        """Each column's share of the blame."""
        return blame(self.score, cells, self.ordinary)


def _certify(
    featurizer: HingeFeaturizer,
    cells: np.ndarray,
    earlier: Certifier | None,
    rng: np.random.Generator,
) -> Certifier:
    index = sample_rows(len(cells), _MAX_ROWS, rng)
    batches = (
        featurizer.batches(cells[index]) if earlier else featurizer.training_batches(cells, index)
    )
    return fit_closed_form(batches, None, rng, earlier=earlier, recall=False)

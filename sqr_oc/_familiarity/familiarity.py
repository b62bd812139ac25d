"""The certificates that a network estimator keeps of its own training table."""

from dataclasses import dataclass, replace

import numpy as np

from sqr_oc._data.columns import Columns
from sqr_oc._familiarity.blame import blame
from sqr_oc._familiarity.certifier import Certifier, fit_closed_form
from sqr_oc._familiarity.featurizers import HingeFeaturizer
from sqr_oc._familiarity.hinges import Hinges
from sqr_oc._support.chunks import sample_rows

_MAX_ROWS = 10_000


@dataclass
class Familiarity:
    """Whitened certificates on hinges of the input.

    The network's own layers would do worse: they learn to ignore columns that do not predict y,
    and they move whenever training resumes.
    """

    featurizer: HingeFeaturizer
    certifier: Certifier

    @classmethod
    def fit(cls, cells: np.ndarray, columns: Columns, rng: np.random.Generator) -> "Familiarity":
        """Certify a bounded sample of the rows."""
        featurizer = HingeFeaturizer(Hinges.fit(cells, columns, rng))
        certifier = _certify(featurizer, cells, None, rng)
        return cls(featurizer, certifier)

    def extended(self, cells: np.ndarray, rng: np.random.Generator) -> "Familiarity":
        """These certificates with more rows added."""
        return replace(self, certifier=_certify(self.featurizer, cells, self.certifier, rng))

    def score(self, cells: np.ndarray) -> np.ndarray:
        """One score a row: higher is less familiar."""
        return np.concatenate([self.certifier.score(b) for b in self.featurizer.blocks(cells)])

    def p_values(self, cells: np.ndarray) -> np.ndarray:
        """One a row: close to uniform on fresh in-domain rows."""
        return self.certifier.reference.p_values(self.score(cells))

    def explain(self, cells: np.ndarray) -> np.ndarray:
        """Each column's share of the blame."""
        return blame(
            self.score, cells, [column.ordinary for column in self.featurizer.hinges.columns]
        )


def _certify(
    featurizer: HingeFeaturizer,
    cells: np.ndarray,
    earlier: Certifier | None,
    rng: np.random.Generator,
) -> Certifier:
    index = sample_rows(len(cells), _MAX_ROWS, rng)
    blocks = (
        featurizer.blocks(cells[index]) if earlier else featurizer.training_blocks(cells, index)
    )
    return fit_closed_form(blocks, None, rng, earlier=earlier, recall=False)

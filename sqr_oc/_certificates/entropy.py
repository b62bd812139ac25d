"""The certificates' score joined with a classifier's own predictive entropy.

The two miss different rows: one of a new class may have usual features and lie between two known
classes, or have unusual ones and a confident class. Their logarithms are standardised on
validation rows and added. ViM (Wang et al., 2022) and NNGuide (Park et al., 2023) join a distance
and a confidence in other ways.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import entr, softmax

from sqr_oc._certificates.block import Block
from sqr_oc._certificates.fitting import Certifier, ClassCertificates, masked_scores
from sqr_oc._persistence import saved_as
from sqr_oc._support.masking import coarse

# A ReLU network grows surer without limit far from its data, which must not hide such a row. So an
# entropy counts as at least this quantile of the validation rows'. Up to here that costs no AUC.
_LEAST_QUANTILE = 0.25


def entropy_of(outputs: np.ndarray, are_probabilities: bool) -> np.ndarray:
    """From `(n, classes)`, or from one column for the second of two classes."""
    if outputs.shape[1] == 1:
        outputs = np.hstack([1 - outputs if are_probabilities else 0 * outputs, outputs])
    return entr(outputs.clip(0, 1) if are_probabilities else softmax(outputs, axis=1)).sum(axis=1)


@saved_as("entropy_certifier", keeps="masked")
@dataclass
class EntropyCertifier(Certifier):
    """A row's score is the certificates' times (entropy / `least`) ** `power`, if that is more."""

    least: float = 1.0
    power: float = 0.0

    @classmethod
    def validated_on(
        cls, classes: list[ClassCertificates], held_out: Iterable[tuple[np.ndarray, Block]]
    ) -> Self:
        parts, blocks = zip(*held_out, strict=True)
        scores, entropies = np.concatenate(parts), np.concatenate([b.entropy for b in blocks])
        # Probabilities in float32 round to 1, and so give entropies of 0, which have no logarithm.
        spreads = [np.log(one[one > 0]).std() if one.any() else 0 for one in (scores, entropies)]
        if not all(spreads):
            raise ValueError(
                "entropy=True needs rows of X_val that differ in their features and their classes' "
                "probabilities, but they do not. Check X_val and the module's output."
            )
        least = float(coarse(np.quantile(entropies[entropies > 0], _LEAST_QUANTILE)))
        found = cls(classes, scores, 0.0, None, least, float(spreads[0] / spreads[1]))
        return replace(found, in_domain=masked_scores(scores * found._factors(entropies)))

    def score(self, block: Block, *, recall: bool = True) -> np.ndarray:
        return super().score(block, recall=recall) * self._factors(block.entropy)

    def _factors(self, entropies: np.ndarray) -> np.ndarray:
        return np.maximum(entropies / self.least, 1) ** self.power

"""From certificate scores to p-values, by their rank among in-domain scores."""

import math
from dataclasses import dataclass

import numpy as np

# Equal rows must tie, though their scores can differ in the last digits from batch to batch.
_SLACK = 1 + 1e-9


@dataclass
class Reference:
    """The sorted scores that in-domain rows get when they are not trained on."""

    scores: np.ndarray

    def p_values(self, scores: np.ndarray) -> np.ndarray:
        """(1 + the reference scores at least as high) / (n + 1).

        Above the highest it falls as 1 / score, so that an outlier is flagged even when there are
        too few rows for its rank to do that.
        """
        n, top = len(self.scores), self._top
        at_least = n - self.scores.searchsorted(scores / _SLACK, "left")
        return (1 + at_least) / (n + 1) * (top / np.maximum(scores, top))

    def threshold(self, rate: float) -> float:
        """The score above which the p-value is at most `rate`."""
        n = len(self.scores)
        allowed = math.floor(rate * (n + 1) + 1e-9) - 1
        if allowed < 0:
            return self._top / (rate * (n + 1))
        return float(self.scores[max(n - 1 - allowed, 0)] * _SLACK)

    @property
    def _top(self) -> float:
        return max(float(self.scores[-1]) * _SLACK, 1e-300)

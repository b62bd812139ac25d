"""In-domain scores for rows that depend on one another.

Leaving one row out leaves its group, or its neighbours in time, among the training rows. Its score
is then far below a new row's, so the certificates are fitted again without each split's rows.
"""

from collections.abc import Callable, Iterator

import numpy as np

from sqr_oc._certificates.block import Block
from sqr_oc._certificates.fitting import ClassCertificates, lowest_score
from sqr_oc._data.splits import Splits
from sqr_oc._data.standardiser import Standardiser

MAX_ROWS = 10_000


def held_out_scores(
    sample: Block,
    rows: np.ndarray,
    splits: Splits,
    certify: Callable[[Block], list[ClassCertificates]],
    table: tuple[Standardiser, np.ndarray] | None,
) -> Iterator[tuple[np.ndarray, Block]]:
    """Each split's held-out rows, and their scores. `sample` has the features of `rows`.

    With a `table`, which is a standardiser and the cells, novel cells are counted too.
    """
    for train, held in splits.held_out:
        validated = np.isin(rows, held)
        block = sample.take(validated)
        if table:
            standardiser, cells = table
            novelty = standardiser.novelty_beside(cells[rows[validated]], cells, train)
            block = block._replace(novelty=novelty)
        if validated.any() and train[rows].any():
            yield lowest_score(certify(sample.take(train[rows])), block), block


def sample_for(splits: Splits, among: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """At most `MAX_ROWS` of the flagged rows, in order, with a fair part of the held-out ones."""
    priority = rng.random(len(among))
    held = np.unique(np.concatenate([split.held for split in splits.held_out]))
    priority[rng.permutation(held)[: MAX_ROWS // 5]] = -1
    rows = np.flatnonzero(among)
    return np.sort(rows[np.argsort(priority[rows])[:MAX_ROWS]])

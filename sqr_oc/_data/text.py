"""Free text as hashed n-grams. No word is kept: only buckets that several rows have filled."""

import re
from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from scipy.stats import rankdata
from sklearn.feature_extraction.text import HashingVectorizer
from sklearn.linear_model import Ridge
from sklearn.preprocessing import normalize

from sqr_oc._data.labels import folded, is_blank
from sqr_oc._persistence import saved_as
from sqr_oc._support.masking import FEWEST_ROWS

_BUCKETS, _MOST_KEPT, _LONGEST = 2**20, 40_000, 2000
_FEWEST_RARE, _TRIED, _SURE = 60, 2000, 4.0  # labels, labels and standard errors
_CHINESE, _THAI = "\u3040-\U0003ffff", "\u0e00-\u109f\u1780-\u17ff"
_COMMON: dict[str, Any] = {"n_features": _BUCKETS, "alternate_sign": False, "norm": None}
# Words and their pairs, runs of letters, and the whole text, which serves one that recurs.
_HASHERS = (
    HashingVectorizer(ngram_range=(1, 2), token_pattern=r"\w+", **_COMMON),
    HashingVectorizer(analyzer="char_wb", ngram_range=(3, 4), **_COMMON),
    HashingVectorizer(analyzer=lambda text: [text], **_COMMON),
)


@saved_as("vocabulary", keeps="labels")
@dataclass
class Vocabulary:
    """The buckets that enough training rows had, and in how many rows."""

    buckets: np.ndarray
    counts: np.ndarray
    n_rows: int

    @classmethod
    def of(cls, cells: np.ndarray) -> "Vocabulary":
        """From a column's cells in training rows that are no copies of one another."""
        hashed, which = _hashed(cells)
        counts = np.bincount(which) @ hashed.sign()
        kept = np.flatnonzero(counts >= FEWEST_ROWS)
        kept = np.sort(kept[np.argsort(-counts[kept], kind="stable")[:_MOST_KEPT]])
        return cls(kept.astype(np.int32), counts[kept].astype(np.int32), len(cells))

    def typicality(self, cells: np.ndarray, *, left_out: bool = False) -> np.ndarray:
        """The mean log count of each text's n-grams: as if training lacked it, with `left_out`."""
        hashed, which = _hashed(cells)
        counts = self.counts - left_out
        logs = np.where(counts >= FEWEST_ROWS, np.log(counts), 0)
        means = (hashed[:, self.buckets] @ logs) / hashed.sum(axis=1).clip(min=1)
        return np.where([*map(is_blank, cells)], np.nan, means[which])

    def tf_idf(self, cells: np.ndarray) -> sparse.csr_array:
        """`(n, buckets)`. Each kind of n-gram has the same length in a row."""
        hashed, which = _hashed(cells)
        found = hashed[:, self.buckets].log1p().multiply(1 + np.log(self.n_rows / self.counts))
        kinds, found = self.buckets // _BUCKETS, found.tocsc()
        parts = [normalize(found[:, kinds == kind]) for kind in np.unique(kinds)]
        return sparse.csr_array(sparse.hstack(parts) if parts else found)[which]


def is_text(cells: np.ndarray) -> bool:
    """Whether cells are phrases that often occur too rarely to be labels, or are sentences."""
    texts = [cell for cell in cells if isinstance(cell, str) and cell.strip()]
    distinct, counts = np.unique(np.array(texts, object), return_counts=True)
    if len(distinct) <= 20:
        return False
    sample = distinct[:: len(distinct) // 200 + 1]
    words = np.mean([*map(_count_words, sample)])
    rare = counts[counts < FEWEST_ROWS].sum() / len(texts)
    return bool(words >= 6 or (words >= 1.8 and rare >= 0.05 and len(distinct) >= 100))


def letters_predict(cells: np.ndarray, Y: np.ndarray) -> bool:
    """Whether many cells are rare labels, whose letters predict their targets' ranks beyond chance.

    Digits do not count, as a serial number follows any trend in the rows' order.
    """
    counts = Counter(cells.tolist())
    rare = {cell: i for i, cell in enumerate(cells) if counts[cell] < FEWEST_ROWS}
    rare = {cell: i for cell, i in rare.items() if isinstance(cell, str)}
    if len(rare) < max(_FEWEST_RARE, 0.1 * len(cells)):
        return False
    chosen = sorted(rare)[:: len(rare) // _TRIED + 1]
    letters = [re.sub(r"\d+", " ", _cleaned(cell)) for cell in chosen]
    if len(set(letters)) == 1:
        return False
    X, Y = _HASHERS[1].transform(letters), rankdata(Y[[rare[cell] for cell in chosen]], axis=0)
    X = normalize(X[:, np.r_[0, np.flatnonzero(X.sign().sum(axis=0) >= FEWEST_ROWS)]])
    Y, first = Y - Y.mean(axis=0), np.arange(len(Y)) % 2 == 0
    ridge = Ridge(solver="sparse_cg", tol=1e-2).fit(X[first], Y[first])
    found = ridge.predict(X[~first]).reshape(-1, Y.shape[1])
    products = (found - found.mean(axis=0)) * Y[~first]
    return bool((products.sum(axis=0) > _SURE * np.sqrt(np.square(products).sum(axis=0))).any())


def _count_words(text: str) -> float:
    """Without spaces, Chinese and Japanese have about two signs to a word, and Thai four."""
    dense, thai = (len(re.findall(f"[{signs}]", text)) for signs in (_CHINESE, _THAI))
    return len(re.split(r"(?:\s|[|;]|<[^<>]{1,20}>)+", text.strip())) + dense / 2 + thai / 4


def _cleaned(cell: Any) -> str:
    """Half of an emoji that was cut off has no UTF-8 form to hash."""
    return folded(str(cell)[:_LONGEST]).encode(errors="ignore").decode()


def _hashed(cells: np.ndarray) -> tuple[sparse.csr_array, np.ndarray]:
    """The counts in each distinct text, and each cell's place among those."""
    places: dict[Any, int] = {}
    which = np.array([places.setdefault(cell, len(places)) for cell in cells])
    texts = ["" if is_blank(cell) else _cleaned(cell) for cell in places]
    return sparse.csr_array(sparse.hstack([one.transform(texts) for one in _HASHERS])), which

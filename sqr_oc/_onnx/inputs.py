"""The graph's inputs, read into cells as `Columns.read` reads a table."""

import re
from typing import Any
from unicodedata import normalize

import numpy as np
from onnx import numpy_helper

from sqr_oc._data.cells import number_of
from sqr_oc._data.columns import Column, Columns
from sqr_oc._data.labels import as_labels, folded
from sqr_oc._onnx.graph import Graph
from sqr_oc._onnx.tracing import N_EXAMPLES, Traced

_SPACE = r"[\s\p{Z}]"
_LABELS_A_PATTERN = 500  # well within what RE2 compiles


def cells_of(graph: Graph, columns: Columns) -> Any:
    """`(n, columns)`, from one input a column."""
    names = [column.name or f"x{j}" for j, column in enumerate(columns)]
    return np.stack([_read(graph, *pair) for pair in zip(names, columns, strict=True)], axis=1)


def _read(graph: Graph, name: str, column: Column) -> Any:
    labels = column.categories
    numbers = [number_of(label) for label in labels or []]
    exact = all(number is not None and abs(number) < 2**53 for number in numbers)
    numbered = labels is None or (column.numbered and exact)
    given: Any = Traced(graph, graph.input(name, text=not numbered), np.zeros(N_EXAMPLES))
    if labels is None:
        return given
    if numbered:
        keys = np.array(numbers, float)
        codes = _codes(given, np.r_[keys, np.inf], np.r_[: len(keys), -1])
        rounded = dict(zip(as_labels(keys), range(len(keys)), strict=True)) | {np.inf: -1}
        near = _codes(as_labels(given), np.array([*rounded]), np.array([*rounded.values()]))
        return np.where(np.isnan(given), np.nan, np.where(codes >= 0, codes, near))
    known = {"": -1} | column.positions
    codes = _codes(given, np.array([*known], object), np.array([*known.values()]))
    others = np.where(_matches(given, [""]), np.nan, _folded_codes(given, column))
    return np.where(codes >= 0, codes, others)


def _folded_codes(given: Traced, column: Column) -> Any:
    """The codes of other spellings. ONNX cannot fold text, so each bit of a code is a pattern."""
    labels, total = column.categories or [], np.array(-1)
    codes = [code for code in column.folded_positions.values() if code >= 0]
    for start in range(0, len(codes), _LABELS_A_PATTERN):
        own = np.array(codes[start : start + _LABELS_A_PATTERN])
        # Counted from the first of these labels, codes have few bits.
        total = total + own.min() * _matches(given, [labels[code] for code in own]).astype(int)
        offsets = own - own.min() + 1
        for bit in 2 ** np.arange(int(offsets.max()).bit_length()):
            if chosen := [labels[code] for code in own[offsets & bit > 0]]:
                total = total + bit * _matches(given, chosen).astype(int)
    return total


def _matches(given: Traced, labels: list[str]) -> Any:
    """Whether each entry is one of the labels, in any case, spacing or normal form."""
    forms = {
        normalize(form, spelling)
        for label in labels
        for spelling in (label, label.upper(), label.casefold())
        for form in ("NFC", "NFD", "NFKC")
    }
    # Python folds some letters to two, and the pattern's own folding knows only one.
    known = {folded(label) for label in labels}
    forms = {
        form if len(form.lower()) != len(form) else form.lower()
        for form in forms
        if folded(form) in known
    }
    words = {f"{_SPACE}+".join(map(re.escape, form.split())) for form in forms}
    pattern = f"(?i){_SPACE}*(?:{'|'.join(sorted(words))}){_SPACE}*"
    return given.then("RegexFullMatch", np.zeros(N_EXAMPLES, bool), pattern=pattern)


def _codes(given: Traced, keys: np.ndarray, codes: np.ndarray) -> Any:
    """Each entry's code if it is among the keys, and else -1."""
    tables = {"keys": keys, "values": codes.astype(np.int64), "default": np.array([-1], np.int64)}
    attributes = {f"{name}_tensor": numpy_helper.from_array(v) for name, v in tables.items()}
    return given.then(
        "LabelEncoder", np.zeros(N_EXAMPLES, np.int64), domain="ai.onnx.ml", **attributes
    )

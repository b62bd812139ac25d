"""The report as a user holds it."""

from dataclasses import dataclass, field
from html import escape
from os import PathLike
from pathlib import Path
from typing import Any

from numpy.typing import ArrayLike


@dataclass(frozen=True)
class Report:
    """A page of HTML, which a notebook shows in a frame of its own."""

    html: str = field(repr=False)

    def save(self, path: str | PathLike[str]) -> None:
        """Write the page to a file."""
        Path(path).write_text(self.html, encoding="utf-8", errors="replace")

    def _repr_html_(self) -> str:
        style = "width: 100%; height: 40em; border: 0"
        return f'<iframe sandbox style="{style}" srcdoc="{escape(self.html)}"></iframe>'


def report(
    model: Any,
    X: Any,
    y: ArrayLike,
    *,
    confidence_level: float = 0.95,
    groups: ArrayLike | None = None,
    strata: ArrayLike | None = None,
    censored: ArrayLike | None = None,
) -> Report:
    """One self-contained page on how a model does on rows that it did not train on.

    It has scores, the worst rows, drift, and coverage with the misses on each side: by level,
    predicted size, column and time. `groups` is as in `check_drift`, and `censored` as in `fit`.
    The page quotes some of the cells.

    Returns
    -------
    Report
        It shows in a notebook, `save(path)` writes it to a file, and `html` is its text.

    Examples
    --------
    >>> import numpy as np
    >>> from sqr_oc import SQRRegressor, report
    >>> rng = np.random.default_rng(0)
    >>> X = rng.uniform(0, 10, (800, 1))
    >>> y = X[:, 0] + rng.normal(size=800)
    >>> model = SQRRegressor(max_iter=30, random_state=0).fit(X[:500], y[:500])
    >>> "Coverage by level" in report(model, X[500:], y[500:]).html
    True
    """
    from sqr_oc._inspection.findings import find
    from sqr_oc._inspection.page import render

    return Report(render(find(model, X, y, confidence_level, groups, strata, censored)))

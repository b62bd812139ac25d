"""The way to ONNX, which is an optional dependency."""

from importlib.util import find_spec
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from sqr_oc._support.vectors import read_levels


def to_onnx(model: Any, quantiles: ArrayLike | None = None) -> Any:
    """An ONNX model, from raw columns to calibrated quantiles in the units of y, or probabilities.

    It has one 1-D input a column, by name, or as "x0", "x1", ... for an array. Text, or an id above
    2**53, is a string, which is "" if missing. All else is a double, which is NaN if missing: a
    duration in seconds, and a date in seconds since 1970 on the clock of its column's time zone.
    What cannot be exported is refused by name. It needs the `onnx` extra.

    Returns
    -------
    onnx.ModelProto
        Its output "quantiles" is `(n, k)`, or `(n, m, k)` for m targets. A classifier takes no
        `quantiles`, and has "probabilities", in the order of `classes_`.

    Examples
    --------
    >>> import numpy as np
    >>> from onnxruntime import InferenceSession
    >>> from sqr_oc import SQRRegressor, to_onnx
    >>> rng = np.random.default_rng(0)
    >>> X = rng.uniform(0, 10, (500, 1))
    >>> model = SQRRegressor(max_iter=30, random_state=0).fit(X, X[:, 0] + rng.normal(size=500))
    >>> session = InferenceSession(to_onnx(model, [0.16, 0.84]).SerializeToString())
    >>> session.run(["quantiles"], {"x0": np.array([5.0])})[0].round()
    array([[4., 6.]])
    """
    if not find_spec("onnx"):
        raise ImportError("to_onnx needs the onnx extra: pip install onnx")
    from sqr_oc._onnx.export import export

    return export(model, None if quantiles is None else np.atleast_1d(read_levels(quantiles)))

"""The two tree rivals of the paper's Table 1, at several settings each."""

import numpy as np
from quantile_forest import RandomForestQuantileRegressor
from sklearn.ensemble import HistGradientBoostingRegressor


def candidates(
    method: str, X: np.ndarray, y: np.ndarray, rows: np.ndarray, confidence: float, seed: int
) -> np.ndarray:
    """Intervals `(settings, n, 2)` for `rows`."""
    levels = [(1 - confidence) / 2, (1 + confidence) / 2]
    if method == "QuantileForest":
        settings = {"max_samples_leaf": None, "max_features": 0.5, "random_state": seed}
        forests = (
            RandomForestQuantileRegressor(50, min_samples_leaf=n, **settings) for n in (1, 5)
        )
        return np.array([forest.fit(X, y).predict(rows, quantiles=levels) for forest in forests])
    ends = []
    for level in levels:
        model = HistGradientBoostingRegressor(
            "quantile",
            quantile=level,
            max_iter=200,
            max_depth=4,
            early_stopping=False,
            random_state=seed,
        )
        ends.append(list(model.fit(X, y).staged_predict(rows))[24::25])
    return np.stack(ends, axis=2)

"""Quantile models, ours and others', each behind `fit(X, y, levels, seed, threads) -> predict`."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.model_selection import train_test_split

Predict = Callable[[np.ndarray], np.ndarray]


def sqr_oc(
    X: Any, y: np.ndarray, levels: np.ndarray, seed: int, threads: int, **settings: Any
) -> Predict:
    import torch

    from sqr_oc import SQRRegressor

    torch.set_num_threads(threads)
    model = SQRRegressor(random_state=seed, **settings).fit(X, y)
    return lambda X: model.predict(X, quantiles=levels)


def quantile_forest(
    X: np.ndarray, y: np.ndarray, levels: np.ndarray, seed: int, threads: int
) -> Predict:
    from quantile_forest import RandomForestQuantileRegressor

    model = RandomForestQuantileRegressor(random_state=seed, n_jobs=threads).fit(X, y)
    return lambda X: model.predict(X, quantiles=list(levels))


def catboost(X: np.ndarray, y: np.ndarray, levels: np.ndarray, seed: int, threads: int) -> Predict:
    from catboost import CatBoostRegressor

    return (
        CatBoostRegressor(
            loss_function="MultiQuantile:alpha=" + ",".join(f"{level:g}" for level in levels),
            iterations=500,
            learning_rate=0.06,
            random_seed=seed,
            thread_count=threads,
            verbose=False,
            allow_writing_files=False,
        )
        .fit(X, y)
        .predict
    )


def _lightgbm_models(
    X: np.ndarray, y: np.ndarray, levels: np.ndarray, seed: int, threads: int
) -> list:
    from lightgbm import LGBMRegressor

    settings = {"objective": "quantile", "random_state": seed, "n_jobs": threads, "verbose": -1}
    return [LGBMRegressor(alpha=level, **settings).fit(X, y) for level in levels]


def lightgbm(X: np.ndarray, y: np.ndarray, levels: np.ndarray, seed: int, threads: int) -> Predict:
    models = _lightgbm_models(X, y, levels, seed, threads)

    def predict(X: np.ndarray, boosters: bool = False) -> np.ndarray:
        """The bare boosters skip scikit-learn's checks, which are most of the time on one row."""
        chosen = [model.booster_ for model in models] if boosters else models
        return np.column_stack([model.predict(X, num_threads=threads) for model in chosen])

    return predict


def xgboost(X: np.ndarray, y: np.ndarray, levels: np.ndarray, seed: int, threads: int) -> Predict:
    from xgboost import XGBRegressor

    model = XGBRegressor(
        objective="reg:quantileerror",
        quantile_alpha=levels,
        random_state=seed,
        n_jobs=threads,
    )
    return model.fit(X, y).predict


def ngboost(X: np.ndarray, y: np.ndarray, levels: np.ndarray, seed: int, threads: int) -> Predict:
    from ngboost import NGBRegressor

    mean, std = y.mean(), y.std()
    model = NGBRegressor(random_state=seed, verbose=False).fit(X, (y - mean) / std)
    return lambda X: mean + std * model.pred_dist(X).dist.ppf(levels[:, None]).T


def mapie(X: np.ndarray, y: np.ndarray, levels: np.ndarray, seed: int, threads: int) -> Predict:
    """Conformalized quantile regression over LightGBM. It answers at the two outer levels only."""
    from mapie.regression import ConformalizedQuantileRegressor

    X, X_held, y, y_held = train_test_split(X, y, test_size=0.2, random_state=seed)
    models = _lightgbm_models(X, y, np.array([levels[0], levels[-1], 0.5]), seed, threads)
    model = ConformalizedQuantileRegressor(models, round(levels[-1] - levels[0], 9), prefit=True)
    model.conformalize(X_held, y_held)
    return lambda X: model.predict_interval(X, symmetric_correction=True)[1][:, :, 0]

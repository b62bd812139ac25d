"""Quantile models, ours and others', each behind `fit(X, y, levels, seed, threads) -> predict`."""

from collections.abc import Callable
from typing import Any

import numpy as np

Predict = Callable[[np.ndarray], np.ndarray]


def sqr_oc(
    X: Any, y: np.ndarray, levels: np.ndarray, seed: int, threads: int, **settings: Any
) -> Predict:
    import torch

    from sqr_oc import SQRRegressor

    torch.set_num_threads(threads)
    model = SQRRegressor(random_state=seed, **settings).fit(X, y)
    return lambda X: model.predict(X, quantiles=levels)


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

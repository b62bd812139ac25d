"""Peers as a careful user would set them up, on raw frames. Each chooses on training rows alone."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from scipy.stats import skew
from sklearn.model_selection import KFold, train_test_split
from sklearn.preprocessing import TargetEncoder

from benchmarks.common.scores import LEVELS, crps

Quantiles = Callable[[pd.DataFrame, np.ndarray, pd.DataFrame], np.ndarray]


def labels_in(X: pd.DataFrame) -> list[str]:
    return [name for name in X if X[name].dtype.kind not in "biuf"]


def on_a_log_if_skewed(method: Quantiles) -> Quantiles:
    def wrapped(X: pd.DataFrame, y: np.ndarray, X_test: pd.DataFrame) -> np.ndarray:
        if y.min() <= 0 or abs(skew(np.log(y))) > skew(y) - 0.5:
            return method(X, y, X_test)
        return np.exp(method(X, np.log(y), X_test))

    return wrapped


@on_a_log_if_skewed
def catboost(X: pd.DataFrame, y: np.ndarray, X_test: pd.DataFrame) -> np.ndarray:
    """Cross-fitted centres and scales at the better of two depths, and the errors' shape."""
    from catboost import CatBoostRegressor, Pool

    text = labels_in(X)
    X, X_test = (x.assign(**{name: x[name].map(str) for name in text}) for x in (X, X_test))
    train, test = (Pool(x, cat_features=text) for x in (X, X_test))
    folds = list(KFold(4, shuffle=True, random_state=1).split(y))

    def fold(target: np.ndarray, k: int, **settings: float) -> CatBoostRegressor:
        rest, held = (Pool(X.iloc[i], target[i], text) for i in folds[k])
        quiet = {"thread_count": 1, "silent": True, "allow_writing_files": False}
        model = CatBoostRegressor(1500, max_ctr_complexity=1, od_wait=40, **quiet, **settings)
        return model.fit(rest, eval_set=held)

    def crossed(models: list[CatBoostRegressor]) -> tuple[np.ndarray, np.ndarray]:
        known = np.empty(len(y))
        for model, (_, held) in zip(models, folds, strict=True):
            known[held] = model.predict(train, thread_count=1)[held]
        return known, np.mean([model.predict(test, thread_count=1) for model in models], axis=0)

    trials = {depth: fold(y, 0, depth=depth, learning_rate=0.07) for depth in (4, 7)}
    depth = min(trials, key=lambda depth: trials[depth].best_score_["validation"]["RMSE"])
    others = [fold(y, k, depth=depth, learning_rate=0.07) for k in range(1, len(folds))]
    known, centres = crossed([trials[depth], *others])
    sizes = np.abs(y - known)
    models = [fold(sizes, k, depth=4, learning_rate=0.1) for k in range(len(folds))]
    known_scales, scales = (part.clip(min=sizes.mean() / 8) for part in crossed(models))
    return centres[:, None] + np.outer(scales, np.quantile((y - known) / known_scales, LEVELS))


def lightgbm(X: pd.DataFrame, y: np.ndarray, X_test: pd.DataFrame) -> np.ndarray:
    """A model a level, each stopped on a fifth of the rows, with the median's best leaf count."""
    import lightgbm as lgb

    both = pd.concat([X, X_test]).astype(dict.fromkeys(labels_in(X), "category"))
    both.columns = [f"x{j}" for j in range(X.shape[1])]
    X, X_held, y, y_held = train_test_split(both[: len(y)], y, test_size=0.2, random_state=1)

    def fit(level: float, leaves: int) -> lgb.Booster:
        settings = {"objective": "quantile", "alpha": level, "num_leaves": leaves, "eta": 0.07}
        table, stop = lgb.Dataset(X, y), lgb.early_stopping(25, verbose=False)
        settings |= {"num_threads": 1, "verbose": -1}
        return lgb.train(
            settings, table, 500, [table.create_valid(X_held, y_held)], callbacks=[stop]
        )

    leaves = min((8, 31), key=lambda leaves: fit(0.5, leaves).best_score["valid_0"]["quantile"])
    return np.transpose([fit(level, leaves).predict(both[-len(X_test) :]) for level in LEVELS])


def encoded(X: pd.DataFrame, y: np.ndarray, X_test: pd.DataFrame) -> list[np.ndarray]:
    """Labels as their cross-fitted mean targets, and gaps as medians."""
    parts, text = [X.copy(), X_test.copy()], labels_in(X)
    if text:
        encoder = TargetEncoder(target_type="continuous", cv=KFold(5, shuffle=True, random_state=1))
        parts[0][text] = encoder.fit_transform(X[text].astype(str), y)
        parts[1][text] = encoder.transform(X_test[text].astype(str))
    return [part.astype(float).fillna(parts[0].median()).to_numpy() for part in parts]


def forest(X: pd.DataFrame, y: np.ndarray, X_test: pd.DataFrame) -> np.ndarray:
    """A quantile forest of 200 trees, with the leaf size that does best out of bag."""
    from quantile_forest import RandomForestQuantileRegressor as Forest

    rows, test = encoded(X, y, X_test)

    def fit(n_trees: int, leaf: int) -> Forest:
        return Forest(n_trees, min_samples_leaf=leaf, max_features=0.5, random_state=1).fit(rows, y)

    def loss(leaf: int) -> float:
        return crps(y, fit(60, leaf).predict(rows, quantiles=[*LEVELS], oob_score=True))

    return fit(200, min((1, 4, 16), key=loss)).predict(test, quantiles=[*LEVELS])

"""The air-quality example: right and wrong intervals for a log target, and intervals in drift."""

import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from mapie.regression import TimeSeriesRegressor
from sklearn.frozen import FrozenEstimator

from benchmarks.common.records import parser, show
from benchmarks.common.scores import interval_scores
from sqr_oc import (
    AdaptiveIntervalRegressor,
    GaussianRegressor,
    LogStandardTargetTransformer,
    SQRRegressor,
    TransformedQuantileRegressor,
)

TARGET = "PT08.S3(NOx)"
DAY = 24


def load(data_dir: Path) -> tuple[np.ndarray, np.ndarray]:
    """As in the source: rows without a target are dropped, other gaps are 0, and X is logged."""
    frame = pd.read_csv(data_dir / "AirQualityUCI.csv", sep=";", decimal=",").iloc[:, 2:15]
    frame = frame.replace(-200, np.nan).dropna(subset=TARGET).fillna(0)
    # The temperature falls below -1 on a few hours, where log1p is undefined.
    return np.log1p(frame.drop(columns=TARGET).clip(lower=0)).to_numpy(), frame[TARGET].to_numpy()


def logged(regressor: Any) -> TransformedQuantileRegressor:
    return TransformedQuantileRegressor(regressor, LogStandardTargetTransformer(offset=1))


def static_rows(model: Any, X: np.ndarray, y: np.ndarray) -> dict[str, dict[str, float]]:
    distribution = model.predict_distribution(X)
    error = np.mean((np.log1p(distribution.median()) - np.log1p(y)) ** 2)
    wrong = distribution.mean()[:, None] + distribution.std()[:, None] * [-1.96, 1.96]
    return {
        way: {"log MSE": error, **interval_scores(y, *ends.T), "negative": np.mean(ends[:, 0] < 0)}
        for way, ends in [("quantiles", distribution.interval(0.95)), ("mean +- 1.96 std", wrong)]
    }


def days(n_rows: int) -> list[slice]:
    return [slice(start, start + DAY) for start in range(0, n_rows, DAY)]


def ours(
    model: Any, X_fit: np.ndarray, y_fit: np.ndarray, X: np.ndarray, y: np.ndarray
) -> np.ndarray:
    adaptive = AdaptiveIntervalRegressor(FrozenEstimator(model)).fit(X_fit, y_fit)
    intervals = []
    for day in days(len(y)):
        intervals.append(adaptive.predict_interval(X[day]))
        adaptive.update(X[day], y[day])
    return np.log1p(np.vstack(intervals))


def mapie(
    model: Any,
    X_fit: np.ndarray,
    y_fit: np.ndarray,
    X: np.ndarray,
    y: np.ndarray,
    window: int,
    gamma: float,
) -> np.ndarray:
    """MAPIE's adaptive conformal inference on the same network, in the same log units."""
    scale = model.transformer_
    z_fit, z = scale.transform(y_fit), scale.transform(y)
    peer = TimeSeriesRegressor(model.regressor_, method="aci", cv="prefit")
    intervals = []
    with warnings.catch_warnings(action="ignore"):
        peer.fit(X_fit[-window:], z_fit[-window:])
        for day in days(len(y)):
            _, ends = peer.predict(X[day], confidence_level=0.95, allow_infinite_bounds=True)
            intervals.append(ends[:, :, 0])
            peer.adapt_conformal_inference(X[day], z[day], gamma=gamma, confidence_level=0.95)
            peer.update(X[day], z[day])
    # An infinite bound would lose outright, so it is cut to the range of the training targets.
    return np.log1p(scale.inverse_transform(np.vstack(intervals).clip(z_fit.min(), z_fit.max())))


def main() -> None:
    args = parser(__doc__).parse_args()
    torch.set_num_threads(args.threads)
    X, y = load(args.data_dir)
    (X_fit, X), (y_fit, y) = (np.split(part, [int(0.8 * len(y))]) for part in (X, y))
    source = GaussianRegressor((128, 128), n_members=1, calibrate=False, random_state=0)
    static, adaptive = {}, {}
    for name, network in [("Gaussian 2x128", source), ("SQR", SQRRegressor(random_state=0))]:
        model = logged(network).fit(X_fit, y_fit)
        static |= {(name, way): row for way, row in static_rows(model, X, y).items()}
        found = {"ours": ours(model, X_fit, y_fit, X, y)}
        for window in [168, 1000]:
            for gamma in [0.001, 0.005, 0.02]:
                label = f"MAPIE, {window} rows, gamma {gamma}"
                found[label] = mapie(model, X_fit, y_fit, X, y, window, gamma)
        adaptive |= {(name, k): interval_scores(np.log1p(y), *v.T) for k, v in found.items()}
    show("Static 95% intervals, in original units", pd.DataFrame(static).T)
    show("Predicting 24 hours and then updating, in log units", pd.DataFrame(adaptive).T)


if __name__ == "__main__":
    main()

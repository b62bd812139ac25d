"""Draw the paper's two figures and the manual's pictures into docs/images."""

from pathlib import Path

import numpy as np
import pandas as pd
import torch
from matplotlib import pyplot
from matplotlib.figure import Figure

from benchmarks.common import datasets
from sqr_oc import SQRForecaster, SQRRegressor, TransformedQuantileRegressor, plots
from sqr_oc.nn import PinballLoss

FOLDER = Path(__file__).parents[1] / "docs" / "images"


def skewed_with_gap(n: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(seed)
    x = rng.choice([-1, 1], n) * rng.uniform(0.7, 3, n)
    return x[:, None], np.sin(2 * x) + (0.35 + 0.09 * x) * rng.exponential(size=n)


def both_uncertainties() -> Figure:
    """Figure 1: the fan follows the noise, and opens where the model has seen nothing."""
    X, y = skewed_with_gap(4000, 0)
    model = SQRRegressor(false_alarm_rate=0.002, random_state=0).fit(X, y)
    figure, ax = pyplot.subplots(figsize=(8, 3.6), layout="constrained")
    ax.plot(X[:1200], y[:1200], ".", color="black", markersize=2, alpha=0.4)
    plots.IntervalDisplay.from_estimator(model, np.linspace(-3.8, 3.8, 600)[:, None], ax=ax)
    ax.set(xlabel="x", xlim=(-3.8, 3.8), ylim=(-1.5, 4))
    return figure


def one_level(X: np.ndarray, y: np.ndarray, level: float, X_new: np.ndarray) -> np.ndarray:
    """The usual practice: a network of its own for each level."""
    torch.manual_seed(round(100 * level))
    layers = [
        torch.nn.Linear(X.shape[1], 64),
        torch.nn.ReLU(),
        torch.nn.Linear(64, 64),
        torch.nn.ReLU(),
    ]
    network = torch.nn.Sequential(*layers, torch.nn.Linear(64, 1)).double()
    optimiser = torch.optim.Adam(network.parameters(), 3e-3, weight_decay=1e-4)
    for rows in torch.randint(len(y), (3000, 128)).numpy():
        optimiser.zero_grad()
        PinballLoss()(network(torch.tensor(X[rows])), torch.tensor(y[rows]), level).backward()
        optimiser.step()
    return network(torch.tensor(X_new)).detach().numpy()[:, 0]


def crossing() -> Figure:
    """Figure 2: y = cos(10 x1) + noise, with nine idle columns."""
    rng, levels = np.random.default_rng(0), [0.1, 0.5, 0.9]
    X = rng.normal(size=(2300, 10))
    y = np.cos(10 * X[:, 0]) + rng.normal(0, 1 / 3, 2300)
    new = X[2000:][np.argsort(X[2000:, 0])]
    X, y = X[:2000], y[:2000]
    found = {
        "A network for each level": np.transpose([one_level(X, y, level, new) for level in levels]),
        "SQRRegressor": SQRRegressor(random_state=0).fit(X, y).predict(new, levels),
    }
    figure, axes = pyplot.subplots(1, 2, figsize=(9, 3.4), sharey=True, layout="constrained")
    for ax, (name, quantiles) in zip(axes, found.items(), strict=True):
        crossed = (np.diff(quantiles) < 0).any(axis=1)
        ax.plot(X[:, 0], y, ".", color="0.75", markersize=2)
        ax.plot(new[:, 0], quantiles, linewidth=1, label=[f"level {level}" for level in levels])
        ax.plot(new[crossed, 0], np.full(crossed.sum(), -2.3), "|", color="red", label="crossing")
        ax.set(
            title=f"{name}: {crossed.mean():.0%} of rows cross",
            xlabel="x1",
            xlim=(-1.5, 1.5),
            ylim=(-2.5, 2.5),
        )
    axes[1].legend(ncols=4, fontsize="x-small", columnspacing=1, loc="upper center")
    return figure


def log_target() -> Figure:
    rng = np.random.default_rng(0)
    X, grid = rng.random((4000, 1)), np.linspace(0, 1, 200)
    y = rng.lognormal(1 + 1.5 * X[:, 0], 0.3 + 0.5 * X[:, 0])
    distribution = TransformedQuantileRegressor().fit(X, y).predict_distribution(grid[:, None])
    mean = distribution.mean()
    ways = {
        "Wrong: mean ± 1.96 std": mean[:, None] + distribution.std()[:, None] * [-1.96, 1.96],
        "Right: predict_interval": distribution.interval(0.95),
    }
    figure, axes = pyplot.subplots(1, 2, figsize=(9, 3.4), sharey=True, layout="constrained")
    for ax, (name, ends) in zip(axes, ways.items(), strict=True):
        ax.fill_between(grid, *ends.T, alpha=0.25, linewidth=0, label="95% interval")
        ax.plot(X, y, ".", color="black", markersize=1.5, alpha=0.3)
        ax.plot(grid, distribution.median(), label="median")
        ax.plot(grid, mean, "--", label="mean")
        ax.axhline(0, color="0.4", linewidth=0.8)
        ax.set(title=name, xlabel="x", ylim=(-15, 65))
    axes[0].legend(loc="upper left", fontsize="small")
    return figure


def diagnostics() -> Figure:
    model, (X, y) = (
        SQRRegressor(random_state=0).fit(*skewed_with_gap(4000, 0)),
        skewed_with_gap(1000, 1),
    )
    figure, axes = pyplot.subplots(1, 3, figsize=(12, 3.6), layout="constrained")
    plots.CalibrationDisplay.from_estimator(model, X, y, ax=axes[0])
    plots.CoverageDisplay.from_estimator(model, X, y, by=0, n_bins=4, ax=axes[1])
    plots.CertificateDisplay.from_estimator(model, 1.2 * X, ax=axes[2])
    return figure


def forecast() -> Figure:
    homes = datasets.r_table("ggplot2", "txhousing").query("year >= 2005")
    X = homes[["city"]].assign(month=pd.to_datetime(homes[["year", "month"]].assign(day=1)))
    past, future = homes["year"] < 2014, homes["year"] == 2014
    model = SQRForecaster(12, time_column="month", series_column="city", random_state=0)
    model.fit(X[past], homes["sales"][past])
    figure, ax = pyplot.subplots(figsize=(8, 3.4), layout="constrained")
    future &= homes["city"] == "Austin"
    plots.ForecastDisplay.from_estimator(model, X[future], homes["sales"][future], ax=ax)
    return figure


def main() -> None:
    FOLDER.mkdir(exist_ok=True)
    for draw in [both_uncertainties, crossing, log_target, diagnostics, forecast]:
        draw().savefig(FOLDER / f"{draw.__name__}.png", dpi=100)


if __name__ == "__main__":
    main()

"""Censored targets beside a Weibull model, and several targets beside a model for each."""

import time
import warnings

import numpy as np
import pandas as pd
import torch
from sklearn.model_selection import KFold

from benchmarks.common import datasets
from benchmarks.common.records import Records, parser, show
from benchmarks.common.scores import LEVELS, crps
from sqr_oc import SQRRegressor

# name: (time, event, columns that restate them or name the row)
SURVIVAL = {
    "rotterdam": ("rtime", "recur", ["pid", "dtime", "death"]),
    "flchain": ("futime", "death", ["chapter"]),
}


def ours(X: pd.DataFrame, y: np.ndarray, event: np.ndarray, X_test: pd.DataFrame, at: np.ndarray):
    model = SQRRegressor(target_bounds=(0, None), random_state=0).fit(X, y, censored=~event)
    return model.predict_distribution(X_test).sf(at[None])


def weibull(
    X: pd.DataFrame, y: np.ndarray, event: np.ndarray, X_test: pd.DataFrame, at: np.ndarray
):
    from lifelines import WeibullAFTFitter

    both = pd.DataFrame(datasets.prepare(pd.concat([X, X_test]))).add_prefix("x")
    both = (both - both.mean()) / both.std()
    model = WeibullAFTFitter(penalizer=0.001)
    model.fit(both[: len(X)].assign(time=y, event=event), "time", "event")
    return model.predict_survival_function(both[len(X) :], times=at).to_numpy().T


def survival(table: str, method: str) -> dict[str, float]:
    """The Brier score, weighted for censoring, over times up to the 80% quantile of follow-up."""
    from lifelines import KaplanMeierFitter

    duration, flag, dropped = SURVIVAL[table]
    X = datasets.r_table("survival", table).drop(columns=dropped)
    y, event = X.pop(duration).to_numpy(float) + 0.5, X.pop(flag).to_numpy() == 1
    at, found = np.linspace(0, np.quantile(y, 0.8), 21)[1:], np.empty((len(y), 20))
    for train, test in KFold(5, shuffle=True, random_state=0).split(X):
        fit = {"sqr_oc": ours, "weibull": weibull}[method]
        found[test] = fit(X.iloc[train], y[train], event[train], X.iloc[test], at)
    watched = KaplanMeierFitter().fit(y, ~event).survival_function_at_times
    alive, failed = y[:, None] > at, (y[:, None] <= at) & event[:, None]
    weights = (
        alive / watched(at).to_numpy() + failed / watched(y - 1e-6).to_numpy().clip(1e-9)[:, None]
    )
    observed = KaplanMeierFitter().fit(y, event).survival_function_at_times(at).to_numpy()
    return {
        "brier": np.mean(weights * (alive - found) ** 2),
        "gap to Kaplan-Meier": np.abs(found.mean(axis=0) - observed).max(),
    }


def five_targets(table: str) -> tuple[pd.DataFrame, np.ndarray]:
    if table == "generated":
        rng = np.random.default_rng(0)
        x = rng.normal(size=(8, 8000))
        centres = [
            x[0] + np.sin(2 * x[1]),
            x[2] * x[3],
            abs(x[4]) + x[0],
            np.tanh(2 * x[5]),
            x[6] - x[7],
        ]
        return pd.DataFrame(x.T), np.transpose(centres) + rng.normal(size=(8000, 5))
    source, names = {
        "ames": (
            "modeldata/ames",
            ["Sale_Price", "Gr_Liv_Area", "Lot_Area", "First_Flr_SF", "Latitude"],
        ),
        "weather": ("nycflights13/weather", ["temp", "dewp", "humid", "pressure", "wind_speed"]),
    }[table]
    frame = datasets.r_table(*source.split("/")).dropna(subset=names)
    frame = frame.drop(columns="time_hour", errors="ignore").sample(frac=1, random_state=0)[:8000]
    return frame.drop(columns=names), frame[names].to_numpy(float)


def several(table: str) -> dict[str, float]:
    X, Y = five_targets(table)
    n, start = 3 * len(Y) // 4, time.perf_counter()
    together = SQRRegressor(random_state=0).fit(X[:n], Y[:n])
    middle = time.perf_counter()
    apart = [SQRRegressor(random_state=0).fit(X[:n], y) for y in Y[:n].T]
    seconds = (middle - start) / (time.perf_counter() - middle)
    joint = together.predict(X[n:], LEVELS)
    ratios = [
        crps(y, joint[:, j]) / crps(y, model.predict(X[n:], LEVELS))
        for j, (model, y) in enumerate(zip(apart, Y[n:].T, strict=True))
    ]
    box = together.predict_interval(X[n:], 0.9, joint=True)
    inside = ((box[..., 0] <= Y[n:]) & (box[..., 1] >= Y[n:])).all(axis=1)
    return {"time": seconds, "crps": np.exp(np.log(ratios).mean()), "box": inside.mean()}


def main() -> None:
    options = parser(__doc__)
    parts = ["survival", "several"]
    options.add_argument("--parts", nargs="+", choices=parts, default=parts)
    args = options.parse_args()
    torch.set_num_threads(args.threads)
    warnings.simplefilter("ignore")
    if "survival" in args.parts:
        records = Records(args.results / "survival.jsonl")
        for table in SURVIVAL:
            for method in ["sqr_oc", "weibull"]:
                records.run(survival, table=table, method=method)
        show("Five folds", records.frame().set_index(["table", "method"]))
    if "several" in args.parts:
        SQRRegressor(max_iter=1, effort="fast").fit(
            np.eye(9), np.arange(9)
        )  # imports are not part of a fit
        records = Records(args.results / "several.jsonl")
        for table in ["generated", "ames", "weather"]:
            records.run(several, table=table)
        show("One fit over five separate ones", records.frame().set_index("table"))


if __name__ == "__main__":
    main()

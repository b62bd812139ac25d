"""How good are hourly and daily forecasts beside those of Chronos-2, a pretrained model?

Each method forecasts from the same origins, a horizon apart. Ours is fitted once, and then updated.
"""

import time
import warnings
from collections.abc import Callable

import numpy as np
import pandas as pd
import torch

from benchmarks.common.datasets import r_table
from benchmarks.common.records import Records, parser, show
from sqr_oc import SQRForecaster

LEVELS, ORIGINS, CONTEXT = np.arange(1, 10) / 10, 20, 2048
Forecast = Callable[[pd.DataFrame, pd.DataFrame], np.ndarray]


def counted(events: pd.DataFrame, series: str, times: pd.Series, step: str) -> pd.DataFrame:
    counts = pd.crosstab(times.rename("time"), events[series].rename("series"))
    return counts.asfreq(step, fill_value=0).melt(value_name="y", ignore_index=False).reset_index()


def demand() -> pd.DataFrame:
    table = r_table("fpp2", "elecdemand").rename(columns={"Demand": "y"})
    table.index = pd.date_range("2014", periods=len(table), freq="30min", name="time")
    return table.resample("h").mean().reset_index().assign(series="Victoria")


def births() -> pd.DataFrame:
    table = r_table("mosaicData", "BirthsSSA").query("year >= 2007")
    return pd.DataFrame(
        {"series": "US", "time": pd.to_datetime(table["date"]), "y": table["births"]}
    )


def riders() -> pd.DataFrame:
    table = r_table("modeldata", "Chicago").tail(1800)
    return pd.DataFrame(
        {"series": "Clark", "time": pd.to_datetime(table["date"]), "y": table["ridership"]}
    )


def departures(step: str) -> pd.DataFrame:
    flights = r_table("nycflights13", "flights").dropna(subset="dep_time")
    times = pd.to_datetime(flights[["year", "month", "day", "hour"]]).dt.floor(step)
    return counted(flights, "origin", times, step)


def visits() -> pd.DataFrame:
    y = r_table("fpp2", "hyndsight")["value"]
    return pd.DataFrame(
        {"series": "blog", "time": pd.date_range("2014-04-30", periods=len(y)), "y": y}
    )


# Each table's loader and horizon.
TABLES = {
    "hourly electricity demand": (demand, 24),
    "hourly departures": (lambda: departures("h"), 48),
    "daily departures": (lambda: departures("D"), 7),
    "daily births": (births, 28),
    "daily riders": (riders, 14),
    "daily page views": (visits, 7),
}


def ours(horizon: int) -> Forecast:
    model = SQRForecaster(horizon, time_column="time", series_column="series", random_state=0)
    ends: list[pd.Timestamp] = []

    def forecast(past: pd.DataFrame, future: pd.DataFrame) -> np.ndarray:
        new = past[past["time"] > ends[-1]] if ends else past
        (model.update if ends else model.fit)(new.drop(columns="y"), new["y"])
        ends.append(past["time"].max())
        return model.predict(future, LEVELS)

    return forecast


def chronos(horizon: int) -> Forecast:
    from chronos import Chronos2Pipeline

    model = Chronos2Pipeline.from_pretrained("amazon/chronos-2")

    def forecast(past: pd.DataFrame, future: pd.DataFrame) -> np.ndarray:
        found = model.predict_df(
            past.groupby("series").tail(CONTEXT),
            future if future.shape[1] > 2 else None,
            id_column="series",
            timestamp_column="time",
            target="y",
            prediction_length=horizon,
            quantile_levels=LEVELS.tolist(),
        )
        return future[["series", "time"]].merge(found)[[*map(str, LEVELS)]].to_numpy()

    return forecast


METHODS = {"sqr_oc": ours, "Chronos-2": chronos}


def measure(table: str, method: str) -> dict[str, float]:
    load, horizon = TABLES[table]
    rows = load().astype({"y": float}).sort_values(["series", "time"])
    steps, forecast = rows.groupby("series").cumcount(ascending=False), METHODS[method](horizon)
    start, errors = time.process_time(), []
    for left in range(ORIGINS * horizon, 0, -horizon):
        future = rows[steps.between(left - horizon, left - 1)]
        quantiles = np.sort(forecast(rows[steps >= left], future.drop(columns="y")))
        errors.append(future[["y"]].to_numpy() - quantiles)
    found = np.concatenate(errors)
    return {
        "loss": np.maximum(LEVELS * found, (LEVELS - 1) * found).mean(),
        "coverage": np.mean(found[:, 0] * found[:, -1] <= 0),
        "seconds": time.process_time() - start,
    }


def main() -> None:
    args = parser(__doc__).parse_args()
    torch.set_num_threads(args.threads)
    warnings.simplefilter("ignore")
    records = Records(args.results / "planning.jsonl")
    for table in TABLES:
        for method in METHODS:
            records.run(measure, table=table, method=method)
    found = records.frame().pivot_table(["loss", "coverage", "seconds"], "table", "method")
    show("Pinball loss, and coverage at 80%", found)
    ratios = found["loss", "sqr_oc"] / found["loss", "Chronos-2"]
    show(f"Our loss over Chronos-2's: {np.exp(np.log(ratios).mean()):.3f} in all", ratios)


if __name__ == "__main__":
    main()

"""Real tables whose rows come in groups or in time order."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from benchmarks.common.datasets import r_table

_MOST_ROWS = 12_000


class Source(NamedTuple):
    table: str  # "R package/table", or a file in the data folder
    target: str
    key: str  # the column of groups, or of times
    dropped: tuple[str, ...] = ()  # columns that restate the target or name the row


GROUPED = {
    "report": {
        "workers": Source("wooldridge/wagepan", "lwage", "nr"),
        "schools": Source("nlme/MathAchieve", "MathAch", "School"),
        "pupils": Source("mlmRev/egsingle", "math", "childid"),
        "pigs": Source("geepack/dietox", "Weight", "Pig", ("Feed",)),
        "firms": Source("plm/EmplUK", "emp", "firm"),
        "colleges": Source("causaldata/scorecard", "earnings_med", "unitid", ("inst_name",)),
        "countries": Source("gapminder/gapminder", "lifeExp", "country"),
    },
    "tuning": {
        "exams": Source("mlmRev/Exam", "normexam", "school", ("student",)),
        "chicks": Source("datasets/ChickWeight", "weight", "Chick"),
        "cows": Source("nlme/Milk", "protein", "Cow"),
        "states": Source("Ecdat/Cigar", "sales", "state"),
        "routes": Source("wooldridge/airfare", "lfare", "id", ("fare",)),
        "counties": Source("Ecdat/Crime", "crmrte", "county"),
        "sleep": Source("lme4/sleepstudy", "Reaction", "Subject"),
    },
}
ORDERED = {
    "report": {
        "bikes": Source("bike_sharing.csv", "count", "datetime", ("casual", "registered")),
        "ridership": Source("modeldata/Chicago", "ridership", "date"),
        "texas_homes": Source("ggplot2/txhousing", "median", "date", ("volume",)),
        "wind": Source("nycflights13/weather", "wind_speed", "time_hour", ("wind_gust",)),
        "life_expectancy": Source("gapminder/gapminder", "lifeExp", "year"),
        "storms": Source("dplyr/storms", "pressure", "year", ("name",)),
    },
    "tuning": {
        "cigarettes": Source("Ecdat/Cigar", "sales", "year"),
        "computers": Source("Ecdat/Computers", "price", "trend"),
        "hotel": Source("modeldata/hotel_rates", "avg_price_per_room", "arrival_date"),
        "unemployment": Source("ggplot2/economics", "uempmed", "date"),
        "births": Source("mosaicData/Births", "births", "date"),
        "crime": Source("AER/Guns", "violent", "year"),
        "wages": Source("Ecdat/Males", "wage", "year", ("nr",)),
        "production": Source("Ecdat/Produc", "unemp", "year"),
        "weather": Source(
            "mosaicData/Weather", "avg_temp", "date", ("high_temp", "low_temp", "precip")
        ),
        "stocks": Source("ISLR/Weekly", "Volume", "Year", ("Direction",)),
        "investment": Source("AER/Grunfeld", "invest", "year"),
    },
}


def load(source: Source, data_dir: Path, *, ordered: bool) -> tuple[pd.DataFrame, np.ndarray]:
    """The frame, with its key among the columns, and the target. A long table is cut short."""
    if source.table.endswith(".csv"):
        frame = pd.read_csv(data_dir / source.table)
    else:
        frame = r_table(*source.table.split("/"))
    frame = frame.drop(columns=list(source.dropped)).dropna(subset=source.target)
    if ordered and not pd.api.types.is_numeric_dtype(frame[source.key]):
        frame[source.key] = pd.to_datetime(frame[source.key])
    if len(frame) > _MOST_ROWS and ordered:
        frame = frame.sample(_MOST_ROWS, random_state=0).sort_index()
    elif len(frame) > _MOST_ROWS:
        frame = frame.sort_values(source.key, kind="stable")[:_MOST_ROWS]
    frame = frame.reset_index(drop=True)
    return frame.drop(columns=source.target), frame[source.target].to_numpy(float)

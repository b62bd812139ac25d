"""Dates, amounts and text as people type them, against the clean values."""

import numpy as np
import pandas as pd
import pytest

from sqr_oc import predict_record, report
from tests.data.test_frames import read
from tests.helpers import quick

pytestmark = pytest.mark.usefixtures("few_relus")
MOMENTS = pd.Series(pd.date_range("2021-02-03 04:05", periods=200, freq="3187min"), name="when")


@pytest.mark.parametrize(
    "form",
    [
        "%H:%M %d/%m/%Y",
        "%I:%M %p %m-%d-%Y",
        "%d %m %Y %H:%M:%S",
        "%Y.%m.%d. %H:%M",
        "%d-%b-%y %H:%M",
        "%B %d, %Y at %I:%M%p",
        "%a, %d %b %Y %H:%M:%S",
        "%Y年%m月%d日 %H:%M",
        "%m/%d/%Y %H:%M:%S.%f",
    ],
)
def test_a_column_has_one_format(form):
    text = MOMENTS.dt.strftime(form).to_frame()
    columns, cells = read(text)
    np.testing.assert_array_equal(cells, read(MOMENTS.to_frame())[1])
    np.testing.assert_array_equal(columns.read(text[:1]), cells[:1])  # which alone is in doubt


@pytest.mark.parametrize(
    ("zone", "hours"),
    [
        ("GMT+0200", 2),
        ("GMT+0200 (Central European Summer Time)", 2),
        ("UTC-05:00", -5),
        ("GMT+2", 2),
        ("+05:30", 5.5),
        ("GMT", 0),
    ],
)
def test_an_offset_has_its_own_sign(zone, hours):
    instants = (MOMENTS - pd.Timedelta(hours=hours)).dt.tz_localize("UTC").to_frame()
    columns, cells = read(instants)
    text = MOMENTS.dt.strftime(f"%a %b %d %Y %H:%M:%S {zone}").to_frame()
    np.testing.assert_array_equal(columns.read(text), cells)


def test_a_zone_of_dateutil_keeps_its_summer_time():
    found, expected = (
        read(MOMENTS.dt.tz_localize("UTC").dt.tz_convert(zone).to_frame())[1]
        for zone in ("dateutil/Europe/Paris", "Europe/Paris")
    )
    np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize(("first", "last"), [(1925, 1999), (1950, 2010), (2015, 2045)])
def test_years_of_two_digits_are_one_run(first, last):
    dates = pd.Series(pd.date_range(f"{first}", f"{last}", freq="97D"), name="born")
    text = dates.dt.strftime("%m/%d/%y").to_frame()
    np.testing.assert_array_equal(read(text)[1], read(dates.to_frame())[1])
    model = quick(max_iter=1).fit(text, np.arange(len(dates)))
    np.testing.assert_allclose(model.predict(text[:2]), model.predict(dates[:2].to_frame()))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (MOMENTS[MOMENTS.dt.day < 13].dt.strftime("%H:%M %d %m %Y"), "04:05 03 02 2021.*the day"),
        (pd.date_range("1921", "2020", freq="97D").strftime("%d %b %y"), "01 Jan 21.*in full"),
        ([*MOMENTS.dt.strftime("%d/%m/%Y"), "12/25/2021"], "12/25/2021.*order of day"),
        ([*MOMENTS.dt.strftime("%d/%m/%Y"), "31/02/2021"], "31/02/2021.*cannot be read"),
    ],
)
def test_a_date_without_one_reading_is_quoted(text, message):
    with pytest.raises(ValueError, match=message):
        read(pd.DataFrame({"when": text}))


UNITS = ["{:g}%", "{:.1f} %", "${:.2f}", "{:g} €", "{:.2f} kg", "{:g}g", "R$ {:.2f}", "{:g} m²"]


@pytest.mark.parametrize("n_values", [3, 60])
@pytest.mark.parametrize("form", [*UNITS, "{:.1f}°C", "{:g} months", "{:g} sq ft"])
def test_numbers_with_one_unit_are_numbers(form, n_values):
    values = np.resize(5.0 * np.arange(1, n_values + 1), 120)
    columns, cells = read(pd.DataFrame({"a": [None, *map(form.format, values)]}))
    np.testing.assert_array_equal(cells[:, 0], [np.nan, *values])
    assert columns.read(pd.DataFrame({"a": [form.format(-72.5)]})) == -72.5


def test_an_amount_in_another_unit_is_refused():
    shares = np.resize([5, 10, 15, 20], 80)
    model = quick().fit(pd.DataFrame({"off": [f"{share}%" for share in shares]}), shares)
    assert model.columns_ == {"off": "number (in %)"}
    for cell in (0.15, "15 kg"):
        with pytest.raises(ValueError, match=r"'off' held amounts such as '12.5%'"):
            predict_record(model, {"off": cell})
    with pytest.raises(ValueError, match="'price' holds numbers as text"):
        read(pd.DataFrame({"price": ["$500", "$1,000", "$2,500"]}))


THAI = ["ดี", "เสีย", "บ้าน", "รถ", "น้ำ", "ไฟ", "ประตู", "หน้าต่าง", "หลังคา", "พื้น"]
WORDS = ["good", "broken", "house", "car", "water", "lamp", "door", "window", "roof", "floor"]


@pytest.mark.parametrize(
    ("words", "joint"), [(THAI, ""), (WORDS, "|"), (WORDS, "<br>"), (WORDS, "_"), (WORDS, "")]
)
def test_no_column_with_signal_is_dropped(words, joint):
    rng = np.random.default_rng(0)
    broken = rng.integers(2, size=700)
    notes = [joint.join(rng.permutation([words[i], *rng.choice(words[2:], 4)])) for i in broken]
    X, y = pd.DataFrame({"note": notes}), broken + rng.normal(0, 0.1, 700)
    assert quick().fit(X[:500], y[:500]).score(X[500:], y[500:]) > 0.85


def test_serial_numbers_and_random_ids_are_no_text():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"serial": [f"INV-{i}" for i in range(500)], "x": rng.random(500)})
    X["id"] = [rng.bytes(8).hex() for _ in range(500)]
    found = quick(max_iter=1).fit(X, np.arange(500)).columns_
    assert not any(kind.startswith("text") for kind in found.values())


def test_half_an_emoji_is_harmless(tmp_path):
    rng = np.random.default_rng(0)
    notes = [" ".join(rng.choice(WORDS, 7)) + " \ud83d" * (i % 2) for i in range(200)]
    X = pd.DataFrame({"note": notes, "mood": ["ok", "cut \ud83d"] * 100}, dtype=object)
    model = quick(max_iter=1).fit(X, rng.normal(size=200), groups=[*X["note"]])
    report(model, X, rng.normal(size=200)).save(tmp_path / "page.html")
    assert "cut ?" in (tmp_path / "page.html").read_text()

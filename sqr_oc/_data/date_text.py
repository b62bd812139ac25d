"""Dates and times of day that come as text. dateutil reads them; this finds the one reading."""

import datetime
import re
from contextlib import suppress

from dateutil import parser, tz

Moment = datetime.datetime | datetime.time

_ORDERS = {"mdy": (False, False), "dmy": (True, False), "ymd": (False, True)}  # day or year first
# A field that a text lacks comes from the default, so two defaults show which fields it has.
_DEFAULTS = datetime.datetime(4, 1, 1), datetime.datetime(8, 3, 1)
_SAMPLE, _MOST, _LONGEST = 40, 0.8, 60


def spell_dates(texts: list[str], few: int) -> bool:
    """Whether most of these distinct cells are dates. A `few` must all show their year in full."""
    sample = texts[:: len(texts) // _SAMPLE + 1]
    dated = [text for text in sample if _readings(text)]
    if len(texts) <= few:
        return len(dated) == len(sample) and all(re.search(r"\d{4}", text) for text in dated)
    return len(dated) >= _MOST * len(sample)


def read_dates(
    name: str, texts: list[str], order: str | None
) -> tuple[dict[str, Moment], str | None]:
    """Each text's date, and the order of day, month and year if it is given or shown."""
    possible, readings = {order} if order else set(_ORDERS), {}
    for text in texts:
        found = readings[text] = _readings(text, possible)
        if not found:
            clash = " in the order of day and month that the others have" * bool(_readings(text))
            raise ValueError(
                f"Column {name} should hold dates, but {text!r} cannot be read as one{clash}. "
                "Correct the cell, as to '2024-03-04', or leave it empty. If these are labels, "
                "list the column in categorical_features."
            )
        possible &= set(found)
    dates = {}
    for text, found in readings.items():
        dates[text], *others = {found[one] for one in possible}
        if others:
            raise ValueError(
                f"Column {name} has dates such as {text!r}, and no cell shows which number is the "
                "day. Convert it, as with pandas.to_datetime(column, format='%d/%m/%Y'). If these "
                "are labels, list the column in categorical_features."
            )
    return dates, possible.pop() if len(possible) == 1 else None


def _readings(text: str, orders: set[str] | None = None) -> dict[str, Moment]:
    """The date under each order that suits the text."""
    text, wanted = text.strip(), orders or set(_ORDERS)
    numbers = [int(digits) for digits in re.findall(r"\d{1,9}", text)[:3]]
    if len(text) > _LONGEST or not numbers or re.fullmatch(r"[-+]?\d*[.,]?\d*", text):
        return {}
    with suppress(ValueError):
        return dict.fromkeys(wanted, datetime.datetime.fromisoformat(text))
    if short := re.fullmatch(r"([a-z]{3,9})\W(\d\d)", text, re.IGNORECASE):
        # In "Mar-19" the number is a year or a day, unless it is too large for a day.
        month, number = short[1], int(short[2])
        spelled = {"ymd": f"{month} {number + (2000 if number < 69 else 1900)}"}
        spelled |= {"mdy": f"{month} {number} 2000"} if 1 <= number <= 31 else {}
        moments = {key: _parse(spelled[key], "mdy") for key in wanted & set(spelled)}
        return {key: one for key, one in moments.items() if one}
    if not re.match(r"\D*\d\d?([-/]|\. ?)\d\d?\1\d\d", text):
        moment = _parse(text, "mdy")  # a month's name or a leading year leaves no doubt
        return {} if moment is None else dict.fromkeys(wanted, moment)
    found: dict[str, Moment] = {}
    for order in wanted:
        # dateutil takes an order as a hint only, so this checks that it was followed.
        if isinstance(moment := _parse(text, order), datetime.datetime):
            fields = {"d": moment.day, "m": moment.month, "y": moment.year % 100}
            if [fields[letter] for letter in order] == [number % 100 for number in numbers]:
                found[order] = moment
    return {key: one for key, one in found.items() if key != "ymd" or numbers[-1] < 100}


def _parse(text: str, order: str) -> Moment | None:
    """None unless the text has a year and a month, or is a time of day."""
    if quarter := re.fullmatch(r"(?=.*(\d{4}))[-/ \d]*q([1-4])[-/ \d]*", text, re.IGNORECASE):
        text = f"{quarter[1]}-{3 * int(quarter[2]) - 2}"
    text = text.translate(str.maketrans("年月日", "-- "))
    options = dict(zip(("dayfirst", "yearfirst"), _ORDERS[order], strict=True))
    try:
        one, other = (parser.parse(text, default=d, tzinfos=_zone, **options) for d in _DEFAULTS)
    except (ValueError, ArithmeticError):
        return None
    if (one.date(), other.date()) == tuple(d.date() for d in _DEFAULTS):
        return one.time() if ":" in text else None
    # Two bare numbers, as in "10-45", are a range or a code unless one is a year in full.
    bare = re.fullmatch(r"\d{1,3}\W+\d{1,3}", text)
    return one if one == other and 1500 < one.year < 2300 and not bare else None


def _zone(name: str | None, offset: int | None) -> datetime.tzinfo | None:
    if offset is None and name:
        raise ValueError(f"{name} is the short name of several time zones.")
    return None if offset is None else tz.tzoffset(None, offset)

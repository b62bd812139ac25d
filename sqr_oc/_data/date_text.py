"""Dates and times of day that come as text.

A column has one order of day, month and year. With a cell's own marks that makes a format, by which
`strptime` reads the cell strictly. ISO 8601 is always read.
"""

import datetime
import re
from contextlib import suppress
from functools import lru_cache

import numpy as np

Moment = datetime.datetime | datetime.time

_ORDERS = ("mdy", "dmy", "ymd")
_SAMPLE, _MOST, _LONGEST = 40, 0.8, 80
# Years of two digits are one run, which ends by this year, and must leave so many of a century out.
_LAST_YEAR, _LEAST_GAP = 2049, 10

_MONTHS = "january february march april may june july august september october november december"
_DAYS = "monday tuesday wednesday thursday friday saturday sunday"
_WORDS = {word: word for word in ("at", "on", "of", "t", *"年月日")}
for _names, _code in ((_MONTHS, "%B"), (_DAYS, "%A")):
    _WORDS |= dict.fromkeys(_names.split(), _code)
    _WORDS |= {name[:3]: _code.lower() for name in _names.split()}

# Spellings that `strptime` lacks, and what it reads in their place.
_RESPELLINGS = [
    (r"(?<=\d)(st|nd|rd|th)\b|(?<=[-+]\d{4}) \(.*\)$|(?<=:\d\d\.\d{6})\d+", ""),
    (r"\bsept\b", "sep"),
    (r"\b([ap])\.m\.", r"\1m"),
    (r"(?:gmt|utc) ?([-+])(\d)(?!\d)", r"utc\g<1>0\2"),
    (r"(?:gmt|utc) ?([-+]\d\d)(?::?(\d\d))?", lambda found: found[1] + (found[2] or "00")),
    (r"gmt|utc|(?<=\d)z$", "+0000"),
    (r"^(?=.*(\d{4}))[-/ \d]*q([1-4])[-/ \d]*$", lambda q: f"{q[1]}-{3 * int(q[2]) - 2}"),
]
_CLOCK = re.compile(r"00?(?=:00| ?[ap]m)(:00)?(:00)?([.,]0+)?( ?[ap]m)?(?:( ?)[-+]00:?00(?!0))?")


def spell_dates(texts: list[str], few: int) -> bool:
    """Whether most of these distinct cells are dates. A `few` must all show their year in full."""
    sample = texts[:: len(texts) // _SAMPLE + 1]
    dated = [text for text in sample if _readings(text, _ORDERS)]
    if len(texts) <= few:
        return len(dated) == len(sample) and all(re.search(r"\d{4}", text) for text in dated)
    return len(dated) >= _MOST * len(sample)


def read_dates(
    name: str, texts: list[str], order: str | None, near: float = np.nan
) -> tuple[dict[str, Moment], str | None]:
    """Each text's date, and the order of day, month and year if it is given or shown.

    A year of two digits is taken within fifty of the year `near`, if that is known.
    """
    possible: tuple[str, ...] = (order,) if order else _ORDERS
    readings = {}
    for text in texts:
        found = readings[text] = _readings(text, possible)
        if not found:
            clash = " in the order of day and month that the others have"
            raise ValueError(
                f"Column {name} should hold dates, but {text!r} cannot be read as one"
                f"{clash * bool(_readings(text, _ORDERS))}. Correct the cell, as to '2024-03-04', "
                "or leave it empty. If these are labels, list the column in categorical_features."
            )
        possible = tuple(found)
    dates, short = {}, {}
    for text, found in readings.items():
        (dates[text], is_short), *others = {found[one] for one in possible}
        if others:
            raise ValueError(
                f"Column {name} has dates such as {text!r}, and no cell shows which number is the "
                "day. Convert it, as with pandas.to_datetime(column, format='%d/%m/%Y'). If these "
                "are labels, list the column in categorical_features."
            )
        if is_short:
            short[text] = dates[text]
    dates |= _in_their_century(name, short, near) if short else {}
    return dates, possible[0] if len(possible) == 1 else None


def _in_their_century(name: str, dates: dict, near: float) -> dict[str, Moment]:
    if np.isnan(near):
        years = np.unique([date.year % 100 for date in dates.values()])
        gaps = np.diff(years, append=years[0] + 100)
        if gaps.max() < _LEAST_GAP:
            raise ValueError(
                f"Column {name} has years of two digits, as in {next(iter(dates))!r}, that span "
                "about a century, so theirs is in doubt. Write the years in full."
            )
        last = _LAST_YEAR - (_LAST_YEAR - int(years[gaps.argmax()])) % 100
    else:
        last = int(near) + 50
    return {text: one.replace(last - (last - one.year) % 100) for text, one in dates.items()}


def _readings(text: str, orders: tuple[str, ...]) -> dict[str, tuple[Moment, bool]]:
    """The date under each order that suits the text, and whether its year has two digits."""
    text = text.strip()
    if len(text) > _LONGEST or re.fullmatch(r"[-+]?\d*[.,]?\d*|\D*", text):
        return {}
    with suppress(ValueError):
        return dict.fromkeys(orders, (datetime.datetime.fromisoformat(text), False))
    text = " ".join(text.lower().split())
    if re.search("[a-z]|:.*[.]", text):
        for pattern, replacement in _RESPELLINGS:
            text = re.sub(pattern, replacement, text)  # type: ignore[call-overload]
    found: dict[str, tuple[Moment, bool]] = {}
    for order in orders:
        if form := _format(re.sub(r"\d", "0", text), order):
            with suppress(ValueError, re.error):
                if "%y" in form.lower():
                    moment = datetime.datetime.strptime(text, form)
                    if 1500 < moment.year < 2300:
                        found[order] = moment, "%y" in form
                else:
                    moment = datetime.datetime.strptime(f"2000 {text}", f"%Y {form}")
                    found[order] = moment if "%d" in form else moment.time(), False
    return found


@lru_cache(1024)
def _format(shape: str, order: str) -> str | None:
    """That of a cell in lower case with 0 for each digit. It has a year and a month, or a time."""
    if "%" in shape:
        return None
    clock = _CLOCK.search(shape)
    parts = re.split(r"(0+|[^\W\d]+|\0)", shape.replace(clock[0], "\0", 1) if clock else shape)
    words = [_WORDS.get(part) for part in parts if part.isalpha()]
    sizes = [len(part) for part in parts if part.isdigit()]
    named = sum(word in ("%b", "%B") for word in words)
    if None in words or (fields := _fields(sizes, named, order)) is None:
        return None
    if not (sizes or (clock and clock[1] and not words)):
        return None
    codes = iter(fields)
    form = "".join(next(codes) if part.isdigit() else _WORDS.get(part, part) for part in parts)
    if not clock:
        return form
    minutes, seconds, fraction, half, space = clock.groups()
    time = ["%I" if half else "%H", minutes and ":%M", seconds and ":%S"]
    time += [fraction and f"{fraction[0]}%f", half and f"{half[:-2]}%p"]
    time += [space is not None and f"{space}%z"]
    return form.replace("\0", "".join(filter(None, time)))


def _fields(sizes: list[int], named: int, order: str) -> list[str] | None:
    """The directives for numbers with so many digits, beside a `named` month or none."""
    if not sizes:
        return []
    if named and len(sizes) == 1:  # in "Mar-19" the number is a year or a day
        letters = "y" if sizes[0] == 4 or order == "ymd" else "d" if order == "mdy" else ""
    elif named or len(sizes) == 2:
        other = "d" if named else "m"
        letters = f"y{other}" if sizes[0] == 4 else f"{other}y" if named or sizes[1] == 4 else ""
    else:
        letters = "ymd" if sizes[0] == 4 else order
    if len(letters) != len(sizes) or named > 1:
        return None
    codes = {"y4": "%Y", "y2": "%y", "m1": "%m", "m2": "%m", "d1": "%d", "d2": "%d"}
    found = [codes.get(f"{letter}{size}", "") for letter, size in zip(letters, sizes, strict=True)]
    return found if all(found) else None

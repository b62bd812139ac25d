"""Read amounts typed as text, such as "70%", and refuse those with no single reading.

A number with a comma is never parsed: "1,234" has two readings.
"""

import re
import unicodedata
from collections import Counter

_FEWEST = 3  # two values are as well served by two labels
_AMOUNT = re.compile(r"([-+]?)([^-+\d.,(<>~≈]*)([-+]?[\d.,]*\d)([^-+\d]*[23]?)")

_SAMPLE, _MOST, _FEW_UNITS = 300, 0.8, 6
_NUMBER = re.compile(
    r"[-+−(<>~≈ ]*(?P<before>[A-Z]{3} |(?:kr|Rs|Fr)\.? ?|[A-Z]{0,2}¤ ?|)[-+−]?"  # noqa: RUF001
    r"(?P<digits>\d{1,3}(?:[., '’]\d{2,3})*[., '’]\d{3}(?:[.,]\d+)?|\d*[.,]\d+|\d+)"  # noqa: RUF001
    r"(?:[eE][-+]?\d+)?(?P<unit> ?[^\d(),.+-][^\d]{0,11}?[23]?|)[-)]?"
)
# Units that can follow a whole number with no space. Other letters there make a code, as in "12B".
_JOINED = re.compile(r"[%¤°'\"‰+].*|[kKM]|[kmμ]?[gmlsW]|cm|km/h|kWh?|[KMGT]B|lbs?|oz|ft|min|h|m2")
# What `date_text` leaves: a month in another language, a zone's short name, a length of time.
_DATE = re.compile(
    r"(?:\w+\W+)?\d\d?\W+(?:de )?[^\W\d]{3,10}\W+(?:de )?[12]\d{3}"
    r"|(?:.*\d.{0,7}\s\+?)?\d{1,3}:[0-5]\d(?::[0-5]\d\S*)?(?: [A-Z]{2,5})?"
)


def refuse_disguised(name: str, texts: list[str]) -> None:
    """Raise if most of these distinct cells are numbers or dates as people write them."""
    sample = texts[:: len(texts) // _SAMPLE + 1]
    plain = {_plain(text): text for text in sample if len(text) < 60}
    dates = [text for form, text in plain.items() if _DATE.fullmatch(form)]
    found = {text: match for form, text in plain.items() if (match := _NUMBER.fullmatch(form))}
    numbers = [text for text, match in found.items() if _is_measured(match)]
    units = Counter(found[text]["unit"].strip().lower() for text in numbers)
    if len(dates) >= _MOST * len(sample):
        what, cells, fix = "dates or times", dates, "pandas.to_datetime(column, format=...)"
    elif sum(count for _, count in units.most_common(_FEW_UNITS)) >= _MOST * len(sample):
        what, fix = "numbers", "read_csv(decimal=..., thousands=...), or by removing the symbols"
        cells = sorted(numbers, key=str.isdigit)
    else:
        return
    raise ValueError(
        f"Column {name} holds {what} as text, such as {cells[:3]}. Convert it, as with {fix}. "
        "If these are labels, list the column in categorical_features."
    )


def is_amount(text: str) -> bool:
    """Whether a cell is a number as people write one, and no code."""
    match = _NUMBER.fullmatch(_plain(text))
    return bool(match and _is_measured(match))


def _plain(text: str) -> str:
    """With one sign for every currency, and one kind of space."""
    text = " ".join(unicodedata.normalize("NFKC", text).split())
    return "".join("¤" if unicodedata.category(letter) == "Sc" else letter for letter in text)


def _is_measured(match: re.Match[str]) -> bool:
    digits, unit = match["digits"], match["unit"]
    if re.match(r"0\d", digits) or (match["before"][:3].isalpha() and digits.isdigit()):
        return False  # "007" and "INV 12" are codes
    if re.fullmatch(r"\d{3} \d\d(\d.*)?", digits) and not (unit or "," in digits):
        return False  # a postcode or a telephone number
    if re.match(r" [A-Z][a-z]+ [A-Z]", unit):
        return False  # an address
    return not (unit and digits.isdigit()) or unit[0] == " " or bool(_JOINED.fullmatch(unit))


def unit_of(name: str, texts: list[str]) -> str | None:
    """The unit that all these distinct cells have, with {} for the number, if they have one."""
    if len(texts) < _FEWEST or not _parts(texts[0])[0]:
        return None
    units, numbers = zip(*map(_parts, texts), strict=True)
    if len(set(units)) > 1 or units[0] == "{}" or not all(map(is_amount, texts[:300])):
        return None
    decimals = {len(number.partition(".")[2]) for number in numbers} - {0}
    if decimals == {3} or any("," in number or number.count(".") > 1 for number in numbers):
        refuse_disguised(name, texts)  # "1.234 €" and "$1,234" each have two readings
        return None
    return units[0]


def amount_of(text: str, unit: str) -> float | None:
    """The number in a cell that has this unit, or else None."""
    found, number = _parts(text)
    return float(number) if found == unit and re.fullmatch(r"[-+]?\d*\.?\d+", number) else None


def _parts(text: str) -> tuple[str | None, str]:
    text = unicodedata.normalize("NFKC", text).replace("\N{MINUS SIGN}", "-")
    if not (found := _AMOUNT.fullmatch(text.strip())):
        return None, ""
    return f"{found[2].strip()}{{}}{found[4].strip()}", found[1] + found[3]

"""Numbers that come as text with one unit, such as "70%", "$5" or "3.5 kg"."""

import re
import unicodedata

from sqr_oc._data.disguises import is_amount, refuse_disguised

_FEWEST = 3  # two values are as well served by two labels
_AMOUNT = re.compile(r"([-+]?)([^-+\d.,(<>~≈]*)([-+]?[\d.,]*\d)([^-+\d]*[23]?)")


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

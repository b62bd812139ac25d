"""Reads the files of earlier formats. Nothing else knows of them.

Files of formats 1 and 2 name private classes, whose modules are importable again once this package
is. Format 1 is brought to the shape of format 2, and that to today's parts. Format 3 holds tagged
parts, which are migrated, or kept here if no new model has them.
"""

from typing import Any

from sqr_oc._legacy import forecasts, format_1, format_2, format_3, gaussian_process  # noqa: F401
from sqr_oc._persistence import READERS


def _read(owner: Any, state: dict[str, Any]) -> dict[str, Any]:
    return format_2.upgrade(owner, format_1.upgrade(state))


READERS.append(_read)

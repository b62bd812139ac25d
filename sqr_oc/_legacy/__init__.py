"""Reads the files of formats 1 and 2, which name private classes. Nothing else knows of them.

Importing this package makes the modules that those files name importable again. Format 1 is
brought to the shape of format 2, and that to today's parts.
"""

from typing import Any

from sqr_oc._legacy import format_1, format_2
from sqr_oc._persistence import READERS


def _read(owner: Any, state: dict[str, Any]) -> dict[str, Any]:
    return format_2.upgrade(owner, format_1.upgrade(state))


READERS.append(_read)

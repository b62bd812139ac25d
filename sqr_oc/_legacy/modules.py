"""Stand-ins for the modules and classes that old files name."""

import sys
from collections.abc import Callable
from functools import cache
from types import ModuleType
from typing import Any


class Old:
    """The fields of an object whose class is gone. Its own class has that one's name."""

    def __init__(self, **fields: Any) -> None:
        vars(self).update(fields)


@cache
def old(name: str) -> Any:
    """The stand-in for a class."""
    return type(name, (Old,), {})


def restore(module: str, find: Callable[[str], Any] = old) -> None:
    """Make a module of the package importable, with the classes that `find` gives."""

    def attribute(name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return find(name)

    stub = sys.modules[f"sqr_oc.{module}"] = ModuleType(f"sqr_oc.{module}")
    vars(stub).update(__getattr__=attribute, __path__=[])

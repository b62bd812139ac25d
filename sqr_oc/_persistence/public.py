"""The classes that a saved file names, and the version of its format."""

import dataclasses
from collections.abc import Callable
from typing import Any

from sqr_oc._persistence.trees import Class, Fields, check_fields, from_tree, to_tree
from sqr_oc.exceptions import FormatVersionError

FORMAT_VERSION = 4
# What reads the states of earlier formats, which hold objects and not trees. `_legacy` adds it.
READERS: list[Callable[[Any, Fields], Fields]] = []


def public(module: str) -> Callable[[Class], Class]:
    """Have a class saved under the module from which users import it."""

    def rename(cls: Class) -> Class:
        cls.__module__ = module
        return cls

    return rename


def dump_state(state: Fields) -> Fields:
    """A public object's attributes, with the parts in them as trees."""
    version = state.get("format_version_", FORMAT_VERSION)
    private = {name: value for name, value in state.items() if name.startswith("_")}
    return state | to_tree(private) | {"_format": version}


def load_state(owner: Any, state: Fields) -> Fields:
    """A public object's attributes, from a state of any format."""
    state = dict(state)
    version = state.pop("_format", None)
    if not isinstance(version, int):
        [read] = READERS
        return read(owner, state)
    if version > FORMAT_VERSION:
        raise FormatVersionError(
            f"This model was saved in format version {version}, but this release of sqr_oc reads "
            f"up to version {FORMAT_VERSION}. Upgrade sqr_oc to load it."
        )
    if "format_version_" in state:  # its parts are migrated, and will be saved as today's
        state["format_version_"] = FORMAT_VERSION
    return state | from_tree({name: one for name, one in state.items() if name.startswith("_")})


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class Saved:
    """A public dataclass that users may save on its own."""

    def __getstate__(self) -> Fields:
        return dump_state(vars(self))

    def __setstate__(self, state: Fields) -> None:
        state = load_state(self, state)
        expected = {one.name for one in dataclasses.fields(self)}
        check_fields(type(self).__name__, set(state), expected)
        vars(self).update(state)

"""A *part* is a dataclass that is saved as `{"tag": ..., "version": ..., "fields": {...}}`.

Its tag never changes. Its class may be renamed or moved freely. A change to its fields needs a
migration, which raises its version.
"""

import dataclasses
from collections.abc import Callable
from importlib import import_module
from typing import Any, Literal, NamedTuple, TypeVar

from sqr_oc.exceptions import FormatVersionError

Class = TypeVar("Class", bound=type)
Fields = dict[str, Any]


# What a part's own fields keep of the training rows, by default. `docs/saving.md` has the rule.
Keeps = Literal[
    "nothing",  # settings, other parts, or answers for rows that are being predicted
    "aggregates",  # sums over three rows or more, or what was fitted to all of them
    "labels",  # values that three rows or more share
    "masked",  # what was made from `_support.masking`'s stand-ins, or with its noise
    "predictions",  # no more than the model's own answers show
    "rows",  # rows as they are
]


class Registration(NamedTuple):
    """A part's class, and what turns the fields of each earlier version into the next one's."""

    cls: type
    keeps: Keeps
    migrations: list[Callable[[Fields], Fields]]

    @property
    def version(self) -> int:
        """Versions count from 1."""
        return len(self.migrations) + 1


PARTS: dict[str, Registration] = {}
_TAGS: dict[type, str] = {}
# The parts whose modules are loaded only when a file needs them, because they import torch.
_LAZY = dict.fromkeys(
    ["module_featurizer", "classifier_featurizer"], "sqr_oc._certificates.activations"
)


def saved_as(tag: str, *, keeps: Keeps) -> Callable[[Class], Class]:
    """Register a dataclass under its stable name, with what it `keeps` of the training rows."""

    def register(cls: Class) -> Class:
        if tag in PARTS and PARTS[tag].cls.__qualname__ != cls.__qualname__:
            raise ValueError(f"The tag {tag!r} belongs to {PARTS[tag].cls.__name__}.")
        PARTS[tag] = Registration(cls, keeps, [])
        _TAGS[cls] = tag
        return cls

    return register


def migrates(tag: str) -> Callable[[Callable[[Fields], Fields]], None]:
    """Register what turns the fields of a part's last version into those of the next."""

    def register(migration: Callable[[Fields], Fields]) -> None:
        PARTS[tag].migrations.append(migration)

    return register


def to_tree(value: Any) -> Any:
    """The value with every part in it as a tree. Arrays and other objects are not copied."""

    def convert(value: Any, recurse: Callable[[Any], Any]) -> Any:
        if (tag := _TAGS.get(type(value))) is None:
            return None
        fields = {one.name: recurse(getattr(value, one.name)) for one in dataclasses.fields(value)}
        return {"tag": tag, "version": PARTS[tag].version, "fields": fields}

    return rewrite(value, convert)


def from_tree(value: Any) -> Any:
    """The inverse of `to_tree`."""

    def convert(value: Any, recurse: Callable[[Any], Any]) -> Any:
        if type(value) is not dict or value.keys() != {"tag", "version", "fields"}:
            return None
        return _build(value["tag"], value["version"], recurse(value["fields"]))

    return rewrite(value, convert)


def rewrite(root: Any, convert: Callable[[Any, Callable[[Any], Any]], Any]) -> Any:
    """Replace, within any lists, tuples and dicts, each value for which `convert` gives one.

    What was shared stays shared.
    """
    done: dict[int, tuple[Any, Any]] = {}

    def recurse(value: Any) -> Any:
        if value is None or isinstance(value, str | int | float):
            return value
        if id(value) not in done:
            found = convert(value, recurse)
            if found is None and type(value) is dict:
                found = {key: recurse(item) for key, item in value.items()}
            elif found is None:
                found = type(value)(map(recurse, value)) if type(value) in (list, tuple) else value
            done[id(value)] = value, found
        return done[id(value)][1]

    return recurse(root)


def check_fields(owner: str, found: set[str], expected: set[str]) -> None:
    """Refuse a saved state that would load only in part."""
    problems = [
        f"{what} field(s) {sorted(names)}"
        for what, names in [("unknown", found - expected), ("missing", expected - found)]
        if names
    ]
    if problems:
        raise FormatVersionError(
            f"The saved {owner} has {' and '.join(problems)}. The file is damaged, or comes from "
            "an unreleased version of sqr_oc. Load it with the version that saved it, or refit."
        )


def registered(tag: str) -> Registration | None:
    """The part with this tag, if there is one."""
    if tag in _LAZY:
        import_module(_LAZY[tag])
    return PARTS.get(tag)


def _build(tag: str, version: int, fields: Fields) -> Any:
    if not registered(tag) or not 1 <= version <= PARTS[tag].version:
        raise FormatVersionError(
            f"The saved model holds version {version} of a part named {tag!r}, which this release "
            "of sqr_oc does not know. Upgrade sqr_oc to load it."
        )
    cls, _, migrations = PARTS[tag]
    for migrate in migrations[version - 1 :]:
        fields = migrate(fields)
    check_fields(repr(tag), set(fields), {one.name for one in dataclasses.fields(cls)})
    return cls(**fields)

"""Fitted state as plain, tagged and versioned trees, so that no file names a private class."""

from sqr_oc._persistence.public import (
    FORMAT_VERSION,
    READERS,
    Saved,
    dump_state,
    load_state,
    public,
)
from sqr_oc._persistence.trees import (
    PARTS,
    check_fields,
    from_tree,
    migrates,
    registered,
    rewrite,
    saved_as,
    to_tree,
)

__all__ = [
    "FORMAT_VERSION",
    "PARTS",
    "READERS",
    "Saved",
    "check_fields",
    "dump_state",
    "from_tree",
    "load_state",
    "migrates",
    "public",
    "registered",
    "rewrite",
    "saved_as",
    "to_tree",
]

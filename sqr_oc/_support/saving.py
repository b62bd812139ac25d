"""What is saved of an object, and how an older state is brought up to date."""

from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import Any

State = dict[str, Any]
# For each class that is saved on its own, what updates a state of any age. `_legacy` fills this.
UPGRADES: dict[type, Callable[[State], State]] = {}


def upgraded(kind: type, state: State) -> State:
    """A saved state of this class, in today's form."""
    return UPGRADES[kind](state)


@dataclass
class SavesFieldsOnly:
    """Leaves each `cached_property` out of a saved model, to be worked out again on use."""

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

"""Dataclasses that keep results of their fields, and save only the fields."""

from dataclasses import dataclass, fields
from typing import Any


@dataclass
class SavesFieldsOnly:
    """Leaves each `cached_property` out of a saved model, to be worked out again on use."""

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

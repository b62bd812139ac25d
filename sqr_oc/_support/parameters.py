"""Rules for constructor parameters, with errors that say what is allowed."""

import math
from collections.abc import Callable
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np


class Rule(NamedTuple):
    """A test of a value, and the words that finish "must be ..."."""

    accepts: Callable[[Any], Any]
    wording: str

    def check(self, name: str, value: Any) -> None:
        """Raise unless the value passes."""
        if not self.accepts(value):
            raise ValueError(f"{name} must be {self.wording}; got {value!r}.")

    def or_else(self, *options: str | None) -> "Rule":
        """This rule, or one of these constants."""
        other = one_of(*options)
        return Rule(
            lambda value: other.accepts(value) or self.accepts(value),
            f"{self.wording}, or {other.wording}",
        )


def one_of(*options: str | None) -> Rule:
    """One of these constants."""
    return Rule(
        lambda value: isinstance(value, str | None) and value in options,
        " or ".join(map(repr, options)),
    )


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)


def _is_count(value: Any) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool) and int(value) >= 1


def _are_sizes(value: Any) -> bool:
    sizes = value if isinstance(value, list | tuple | np.ndarray) else [value]
    return 0 < len(sizes) <= 100 and all(_is_count(size) and size <= 4096 for size in sizes)


COUNT = Rule(_is_count, "a whole number of at least 1")
SIZES = Rule(
    _are_sizes, "positive whole numbers, such as (64, 64): at most 100 layers of 4,096 units"
)
MEMBERS = Rule(lambda n: _is_count(n) and n <= 1000, "a whole number from 1 to the limit of 1,000")
POSITIVE = Rule(lambda value: _is_number(value) and value > 0, "a number above 0")
NON_NEGATIVE = Rule(lambda value: _is_number(value) and value >= 0, "a number of at least 0")
RATE = Rule(lambda value: _is_number(value) and 0 < value < 1, "strictly between 0 and 1")
SHARE = Rule(lambda value: _is_number(value) and 0 <= value < 1, "at least 0 and below 1")
COLUMN = Rule(
    lambda value: isinstance(value, str | Integral) and not isinstance(value, bool),
    "a name or position",
)
FLAG = Rule(lambda value: isinstance(value, bool | np.bool_), "True or False")
VERBOSITY = Rule(lambda value: isinstance(value, Integral | np.bool_), "True, False or an integer")


def draw_seed(random_state: Any) -> int:
    """A seed from `random_state`. None takes fresh entropy and leaves NumPy's own state alone."""
    if isinstance(random_state, np.random.RandomState):
        return int(random_state.randint(2**31 - 1))
    try:
        return int(np.random.default_rng(random_state).integers(2**31 - 1))
    except (TypeError, ValueError) as error:
        raise ValueError(
            "random_state must be None, a non-negative integer or a NumPy generator; "
            f"got {random_state!r}."
        ) from error

"""What every estimator shares: a format version, an all-or-nothing fit, and reading tables."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, ClassVar, Self, TypeVar, cast

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags
from sklearn.utils.validation import validate_data

from sqr_oc._data.columns import Columns
from sqr_oc._data.frames import as_table, warn_of_order
from sqr_oc._data.record import Record
from sqr_oc._features.rows import Inputs
from sqr_oc._persistence import FORMAT_VERSION, check_fields, dump_state, load_state
from sqr_oc._support.parameters import Rule

Method = TypeVar("Method", bound=Callable[..., Any])


def all_or_nothing(method: Method) -> Method:
    """Run a fitting method on a shallow copy, and adopt its state only if it finishes.

    The method must replace fitted attributes, never change them in place.
    """

    names = list(inspect.signature(method).parameters)[1:]

    @functools.wraps(method)
    def guarded(self: "Estimator", *args: Any, **kwargs: Any) -> "Estimator":
        working: Estimator = object.__new__(type(self))
        working.__dict__ = dict(vars(self))
        for name, rule in working._rules().items():
            rule.check(name, getattr(working, name))
        given = dict(zip(names, args, strict=False)) | kwargs
        warn_of_order(given.get("X"), {k: v for k, v in given.items() if "_val" not in k})
        warn_of_order(given.get("X_val"), {"y_val": given.get("y_val")})
        method(working, *args, **kwargs)
        working.format_version_ = FORMAT_VERSION
        self.__dict__ = working.__dict__
        return self

    return cast(Method, guarded)


class Estimator(BaseEstimator):
    """The base of all estimators in the package."""

    # The attributes without which a saved, fitted estimator is refused.
    _STATE: ClassVar[tuple[str, ...]] = ()

    format_version_: int

    def __getstate__(self) -> dict[str, Any]:
        return dump_state(super().__getstate__())

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = load_state(self, state)
        if "format_version_" in state:
            check_fields(type(self).__name__, set(state) & set(self._STATE), set(self._STATE))
        # A saved estimator lacks the parameters that were added after it.
        parameters = inspect.signature(type(self)).parameters.values()
        defaults = {p.name: p.default for p in parameters if p.default is not p.empty}
        super().__setstate__(defaults | state)

    def __sklearn_is_fitted__(self) -> bool:
        return "format_version_" in self.__dict__

    @property
    def columns_(self) -> dict[str | int, str]:
        """How each column was read, by its name or position."""
        return self._check_fitted()._columns().descriptions()

    def _columns(self) -> Columns:
        raise AttributeError(f"A {type(self).__name__} reads no table, and has no columns_.")

    def _rules(self) -> dict[str, Rule]:
        """What each constructor parameter may be."""
        return {}

    def _check_fitted(self) -> Self:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")
        return self

    def _learn_columns(self, X: Any, time_column: Any) -> Columns:
        """Learn the columns of a result of `as_table`, and scikit-learn's record of them."""
        names = ("categorical_features", "text_features", "exposure_column")
        columns = Columns.of(X, time_column, *(getattr(self, name, None) for name in names))
        validate_data(self, X, skip_check_array=True)
        return columns

    def _read_cells(self, X: Any, columns: Columns) -> np.ndarray:
        """The cells of X, which must have the columns that `fit` saw."""
        if isinstance(X, Inputs):
            return X.cells
        if isinstance(X, Record):
            return X.cells(columns)
        X = as_table(X)
        self._check_columns(X, columns)
        return columns.read(X)

    def _check_columns(self, X: Any, columns: Columns) -> None:
        # scikit-learn's check takes longer than predicting a row, so plain arrays skip it.
        if not isinstance(X, np.ndarray) or columns.names or X.shape[1] != len(columns):
            try:
                validate_data(self, X, reset=False, skip_check_array=True)
            except ValueError as error:
                expected = columns.names or f"{len(columns)} in all"
                raise ValueError(
                    f"{error}\nPass the columns that the model was fitted on, in order: {expected}."
                ) from None
            columns.check_names(X)


def reading_tables(tags: Tags, reads: bool = True) -> Tags:
    """These tags, marked to say whether X may hold NaN, text and categories, or be sparse."""
    tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.categorical = reads
    tags.input_tags.sparse = reads
    return tags

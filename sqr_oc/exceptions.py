"""The errors and warnings that a program may want to catch by name."""

__all__ = [
    "CalibrationWarning",
    "CollapsedCertificatesWarning",
    "DependentRowsWarning",
    "DivergenceError",
    "FormatVersionError",
    "TargetOverflowWarning",
    "UndefinedValueError",
]


class CalibrationWarning(UserWarning):
    """A level lies further out than the calibration rows support, so its answer is unproved.

    Examples
    --------
    >>> import warnings
    >>> from sqr_oc.exceptions import CalibrationWarning
    >>> warnings.simplefilter("error", CalibrationWarning)
    """


class CollapsedCertificatesWarning(UserWarning):
    """The certificates cannot tell rows apart, or are copies of one another.

    Examples
    --------
    >>> import warnings
    >>> from sqr_oc.exceptions import CollapsedCertificatesWarning
    >>> warnings.simplefilter("error", CollapsedCertificatesWarning)
    """


class DependentRowsWarning(UserWarning):
    """Errors run in row order and no column says why, so the intervals are wider than need be.

    Examples
    --------
    >>> import warnings
    >>> from sqr_oc.exceptions import DependentRowsWarning
    >>> warnings.simplefilter("ignore", DependentRowsWarning)
    """


class TargetOverflowWarning(RuntimeWarning):
    """A value in the target's original units is too large for a float and became infinite.

    Examples
    --------
    >>> import warnings
    >>> from sqr_oc.exceptions import TargetOverflowWarning
    >>> warnings.simplefilter("error", TargetOverflowWarning)
    """


class DivergenceError(RuntimeError):
    """Training ran away instead of settling.

    Examples
    --------
    >>> from sqr_oc.exceptions import DivergenceError
    >>> issubclass(DivergenceError, RuntimeError)
    True
    """


class FormatVersionError(ValueError):
    """A saved model comes from a newer release than the one installed, or is not whole.

    Examples
    --------
    >>> from sqr_oc.exceptions import FormatVersionError
    >>> issubclass(FormatVersionError, ValueError)
    True
    """


class UndefinedValueError(ValueError):
    """A quantile or moment does not exist under the target's transformer.

    Examples
    --------
    >>> from sqr_oc.exceptions import UndefinedValueError
    >>> issubclass(UndefinedValueError, ValueError)
    True
    """

"""The errors and warnings that a program may want to catch by name."""

__all__ = [
    "CalibrationWarning",
    "CollapsedCertificatesWarning",
    "DivergenceError",
    "FormatVersionError",
    "TargetOverflowWarning",
    "UndefinedValueError",
]


class CalibrationWarning(UserWarning):
    """A level lies further out than the calibration rows support, so its answer is unproved."""


class CollapsedCertificatesWarning(UserWarning):
    """The certificates cannot tell rows apart, or are copies of one another."""


class TargetOverflowWarning(RuntimeWarning):
    """A value in the target's original units is too large for a float and became infinite."""


class DivergenceError(RuntimeError):
    """Training ran away instead of settling."""


class FormatVersionError(ValueError):
    """A saved model comes from a newer release than the one installed."""


class UndefinedValueError(ValueError):
    """A quantile or moment does not exist under the target's transformer."""

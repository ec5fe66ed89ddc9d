"""The library's errors, and the quoting of values in their messages."""

import reprlib
from types import ModuleType

from tensorfill._imports import import_module


class TensorfillError(Exception):
    """The base of every error that tensorfill defines.

    Examples
    --------
    >>> issubclass(tensorfill.ShapeError, tensorfill.TensorfillError)
    True
    """

    __module__ = "tensorfill"


class FillValueError(TensorfillError, ValueError):
    """A value cannot be stored in the dtype under the chosen `cast`.

    Examples
    --------
    >>> tensorfill.scalar(300, "uint8")
    Traceback (most recent call last):
    tensorfill.FillValueError: fill_value 300 is outside uint8 [0, 255]; cast='saturate' clamps it
    """

    __module__ = "tensorfill"


class ShapeError(TensorfillError, ValueError):
    """A size, an offset, an axis or a layout option is wrong.

    Examples
    --------
    >>> tensorfill.full((2, -1), 0)
    Traceback (most recent call last):
    tensorfill.ShapeError: shape (2, -1) has the size -1; sizes are zero or more
    """

    __module__ = "tensorfill"


class TargetError(TensorfillError, ValueError):
    """The target cannot be written.

    Examples
    --------
    >>> tensorfill.fill(b"abc", 0)
    Traceback (most recent call last):
    tensorfill.TargetError: the target is read-only; fill a copy, or use full_like
    """

    __module__ = "tensorfill"


class UnsupportedError(TensorfillError, TypeError):
    """No kernel exists for this kind of tensor, dtype or operation.

    Examples
    --------
    >>> tensorfill.fill([1, 2], 0)
    Traceback (most recent call last):
    tensorfill.UnsupportedError: a list is not a tensor; ...
    """

    __module__ = "tensorfill"


class DeviceError(TensorfillError, RuntimeError):
    """A device is missing, or cannot be used in this way.

    Examples
    --------
    >>> tensorfill.full(3, 0, device="abacus")
    Traceback (most recent call last):
    tensorfill.DeviceError: device 'abacus' is unknown; ...
    """

    __module__ = "tensorfill"


_quoter = reprlib.Repr()
_quoter.maxstring = _quoter.maxother = _quoter.maxlong = 60
_quoter.maxlevel = 3
_quoter.maxtuple = 8


def quote(value: object) -> str:
    """Return a repr that stays short and quick, however large the value."""
    numerator, denominator = getattr(value, "numerator", 0), getattr(value, "denominator", 1)
    if isinstance(numerator, int) and isinstance(denominator, int):
        bits = max(numerator.bit_length(), denominator.bit_length())
        if bits > 256:
            return f"<{type(value).__name__} of {bits} bits>"
    try:
        return _quoter.repr(value)
    except ValueError:  # A container holds an int with too many digits to print.
        return f"<{type(value).__name__}>"


def a_type(value: object) -> str:
    """Return the name of the value's type with its article, as in "an int" or "a list"."""
    name = type(value).__name__
    starts_with_vowel_sound = name.lower().lstrip("_").startswith(("a", "e", "i", "o", "un", "nd"))
    return f"{'an' if starts_with_vowel_sound else 'a'} {name}"


def import_optional(module: str, install: str, error: type[TensorfillError]) -> ModuleType:
    """Import a module that tensorfill does not require, or raise `error` saying what to install."""
    try:
        return import_module(module)
    except ImportError as cause:
        raise error(f"{module} cannot be imported ({cause}); install {install}") from cause

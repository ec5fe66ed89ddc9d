"""The library's errors, and the quoting of values in their messages."""

import reprlib
from collections.abc import Collection, Hashable
from types import ModuleType
from typing import Any, NamedTuple, TypeVar

from tensorfill._imports import import_module

# A field's name, after those of the mappings that it is nested in.
FieldPath = tuple[Hashable, ...]


def path_text(path: FieldPath) -> str:
    return repr(path[0]) + "".join(f"[{name!r}]" for name in path[1:])


class Where(NamedTuple):
    """The part of the input that an error is about. It is the subject of the error's sentence."""

    name: str = ""  # An argument's name, or what `item` counts, such as "item" or "row".
    item: tuple[int, ...] = ()  # The item's number, and then the indices of lists inside it.
    position: tuple[int, ...] = ()  # Of an element, in the item or the argument.
    element: str = ""  # That element, quoted.
    field: FieldPath = ()  # In a collator, where items are samples.

    def __str__(self) -> str:
        name, item, position, element, field = self
        inside = "".join(f"[{index}]" for index in item[1:])
        if not item:
            subject = f"{name}{list(position) if position else ''} {element}".strip()
            return f"field {path_text(field)}: {subject}".strip() if field else subject
        spot = f"position {position[0] if len(position) == 1 else list(position)}"
        if field:
            subject = f"at {spot}, {element}" if position else element or "it"
            return f"sample {item[0]}, field {path_text(field)}{inside}: {subject}"
        subject = f"{name} {item[0]}{inside}" + (f", {spot}" if position else "")
        return f"{subject}: {element}" if element else subject


class Advice(NamedTuple):
    """One way out of an error. A call that lacks `option` gives `otherwise` in its place."""

    text: str
    option: str = ""
    setting: str = ""  # If given, the advice reads "option='setting' text".
    otherwise: str = ""

    def __str__(self) -> str:
        return f"{self.option}={self.setting!r} {self.text}" if self.setting else self.text


NOWHERE = Where()


class TensorfillError(Exception):
    """The base of every error that tensorfill defines.

    Attributes
    ----------
    where : named tuple
        The input at fault, where that is known: the argument's `name`, the number of the `item`
        with any indices inside it, an element's `position`, and a sample's `field`.
    reason : str
        What is wrong with it.
    advice : tuple
        The ways out. Each has its `text`, and the `option` of the call that it needs, if any.

    Examples
    --------
    >>> try:
    ...     tensorfill.pad_batch([[1], [2, 300]], dtype="uint8")
    ... except tensorfill.TensorfillError as error:
    ...     print(error.where.item, error.where.position, error.reason)
    (1,) (1,) is outside uint8 [0, 255]
    """

    __module__ = "tensorfill"

    def __init__(self, reason: object = "", *advice: Advice | str, where: Where = NOWHERE) -> None:
        self.where, self.reason = where, str(reason)
        self.advice: tuple[Advice, ...] = ()
        advise(self, *advice)

    def __reduce__(self) -> tuple[Any, ...]:
        # Plain tuples, so that a pickle names no private class.
        fields = {"where": tuple(self.where), "advice": tuple(map(tuple, self.advice))}
        return type(self), self.args, vars(self) | fields

    def __setstate__(self, state: Any) -> None:
        vars(self).update(state, where=Where(*state["where"]))
        self.advice = tuple(Advice(*each) for each in state["advice"])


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
    """A size, an offset, an axis or an option is wrong.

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
    tensorfill.TargetError: the target is read-only; pass copy=True for a filled copy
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


Error = TypeVar("Error", bound=TensorfillError)
Choice = TypeVar("Choice", bound=str)


def advise(error: Error, *advice: Advice | str) -> Error:
    """Replace the error's advice. This is the one place that writes a message from the fields."""
    error.advice = tuple(each if isinstance(each, Advice) else Advice(each) for each in advice)
    sentence = f"{error.where} {error.reason}".lstrip()
    cures = ", or ".join(map(str, error.advice))
    error.args = (f"{sentence}; {cures}" if cures else sentence,)
    return error


def about(error: Error, where: Where) -> Error:
    """Give the error its subject. One that it has already becomes part of the reason."""
    error.where, error.reason = where, f"{error.where} {error.reason}".lstrip()
    return advise(error, *error.advice)


def in_field(error: Error, path: FieldPath) -> Error:
    """Say which field of the samples was being collated."""
    error.where = error.where._replace(field=path)
    return advise(error, *error.advice)


def keep_advice_for(error: Error, options: Collection[str]) -> Error:
    """Replace or drop the advice that needs an option which is not among these."""
    kept = (x if not x.option or x.option in options else x.otherwise for x in error.advice)
    return advise(error, *filter(None, kept))


def read_choice(
    given: object, name: str, choices: Collection[Choice], error: type[TensorfillError] = ShapeError
) -> Choice:
    """Return the choice that `given` spells."""
    for each in choices if isinstance(given, str) else ():
        if each == given:
            return each
    raise error(f"is {quote(given)}", f"give one of {', '.join(choices)}", where=Where(name))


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

"""Real values for integer dtypes."""

import operator
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Literal

import numpy as np

from tensorfill._errors import FillValueError, Where, about, quote
from tensorfill._imports import is_instance
from tensorfill._values.exact import Real, from_code, to_exact
from tensorfill._values.formats import FLOAT32, IntegerFormat
from tensorfill._values.rounding import nearest_code
from tensorfill._values.symbols import Scaled


def _round_to_float32(real: Real) -> Real:
    if not real.numerator:
        return real
    code = min(nearest_code(real, FLOAT32)[0], FLOAT32.infinity_code)
    return from_code(code, FLOAT32)._replace(negative=real.negative)


def _as_float32(value: Any, name: str) -> Real:
    try:
        if is_instance(value, "numpy.ma:MaskedArray") and value.mask.any():
            raise FillValueError("is masked", "give a number")
        is_tensor = hasattr(type(value), "item") and not isinstance(value, np.generic)
        if is_tensor and np.prod(value.shape) == 1:
            value = value.item()
        if getattr(value, "shape", ()):
            raise FillValueError(
                "is not one number", "for a scale per channel, list Quantized values"
            )
        real, imaginary = to_exact(value)
    except FillValueError as error:
        about(error, Where(f"Quantized's {name}", element=quote(value)))
        raise
    if real.special == "nan" or not imaginary.is_zero:
        raise FillValueError(f"Quantized's {name} {quote(value)} must be a real number")
    return _round_to_float32(real)


@dataclass(frozen=True)
class Quantized(Scaled):
    """A real fill value for a quantized integer dtype.

    The stored integer is `value / scale` in float32, rounded, plus `zero_point`, and clamped to the
    dtype's range.

    Parameters
    ----------
    value : number or array_like
        The real value. It is checked when it is used: NaN, or a dtype that is not an integer, is
        then a `FillValueError`.
    scale : number
        The distance between two neighbouring integers' real values.
    zero_point : int, default 0
        The integer that stands for zero.
    ties : {"even", "away"}, default "even"
        How halves are rounded. "away" rounds them away from zero, as Arm Compute Library does.

    Raises
    ------
    FillValueError
        If `scale` is not one positive, finite float32, `zero_point` is not an integer, or `ties` is
        unknown.

    Examples
    --------
    >>> tensorfill.scalar(tensorfill.Quantized(1.25, scale=0.5, zero_point=128), "uint8")
    np.uint8(130)
    """

    __module__ = "tensorfill"

    value: Any
    _: KW_ONLY
    scale: Any
    zero_point: int = 0
    ties: Literal["even", "away"] = "even"

    def __post_init__(self) -> None:
        scale = _as_float32(self.scale, "scale")
        if scale.negative or not scale.numerator:
            raise FillValueError(f"scale {quote(self.scale)} must be a positive, finite float32")
        try:
            operator.index(self.zero_point)
        except TypeError:
            raise FillValueError(
                f"zero_point {quote(self.zero_point)} must be an integer"
            ) from None
        if self.ties not in ("even", "away"):
            raise FillValueError(f"ties is {quote(self.ties)}", "it must be 'even' or 'away'")

    def _with_value(self, value: Any) -> "Quantized":
        return replace(self, value=value)

    def _level(self, format: IntegerFormat) -> int:
        value, scale = _as_float32(self.value, "value"), _as_float32(self.scale, "scale")
        ratio = _round_to_float32(
            value._replace(
                numerator=value.numerator * scale.denominator,
                denominator=value.denominator * scale.numerator,
            )
        )
        if ratio.special:
            return format.low if ratio.negative else format.high
        whole, rest = divmod(ratio.numerator, ratio.denominator)
        breaks_tie_up = self.ties == "away" or whole % 2 == 1
        whole += 2 * rest > ratio.denominator or (2 * rest == ratio.denominator and breaks_tie_up)
        level = (-whole if ratio.negative else whole) + operator.index(self.zero_point)
        return min(max(level, format.low), format.high)

"""Arrays whose elements mean more than their bytes: a unit, a mask or a gradient.

Kernels copy bytes, so they would drop that meaning in silence. These checks go by the attributes
that such arrays have in every library, and not by a list of libraries.
"""

import sys
from functools import lru_cache
from typing import Any

import numpy as np

from tensorfill._errors import UnsupportedError, a_type, quote
from tensorfill._imports import is_instance

_UNITS = ("unit", "units")
_GRADIENTS = {"requires_grad": True, "trainable": True, "stop_gradient": False}
_SIGNS = frozenset([*_UNITS, *_GRADIENTS, "mask", "__tf_tensor__"])


@lru_cache(maxsize=256)
def _signs_of_type(kind: type) -> frozenset[str]:
    return frozenset(name for name in _SIGNS if hasattr(kind, name))


def _signs(x: Any) -> frozenset[str]:
    """Names that `__getattr__` makes up do not count: they are labels, or a record's fields."""
    kind: type = type(x)
    own = getattr(x, "__dict__", ()) if kind.__dictoffset__ else ()
    signs = _signs_of_type(kind)
    return signs if _SIGNS.isdisjoint(own) else signs | _SIGNS.intersection(own)


def _is_on_a_tape(x: Any) -> bool:
    """TensorFlow marks no tensor, and has no public way to ask whether a tape is recording."""
    if not (is_instance(x, "tensorflow:Tensor") or is_instance(x, "tensorflow:Variable")):
        return False
    tapes = sys.modules.get("tensorflow.python.eager.record")
    is_recording = getattr(tapes, "could_possibly_record", lambda: True)
    return bool((x.dtype.is_floating or x.dtype.is_complex) and is_recording())


def lost_gradient(x: Any) -> UnsupportedError:
    return UnsupportedError(
        f"{a_type(x)} has a gradient, which this call cannot keep",
        "detach it first",
        "keep to one tensor of its framework, and a result of that framework",
    )


def check_no_gradient(x: Any) -> None:
    marks = (getattr(x, name, None) is _GRADIENTS[name] for name in _GRADIENTS.keys() & _signs(x))
    if any(marks) or _is_on_a_tape(x):
        raise lost_gradient(x)


def check_plain(x: Any, is_read: bool = False) -> None:
    """Raise if `x` has a unit or a gradient, or if it `is_read` and its mask hides an element."""
    if not (signs := _signs(x)):
        return
    check_no_gradient(x)
    for name in signs.intersection(_UNITS):
        unit = getattr(x, name, None)
        is_time = getattr(getattr(x, "dtype", None), "kind", "") in ("m", "M")  # Its dtype has it.
        if not (unit is None or is_time):
            raise UnsupportedError(
                f"{a_type(x)} has the unit {quote(str(unit))}, which tensorfill would drop",
                "pass its bare numbers, and give the result its unit",
            )
    mask = getattr(x, "mask", None) if is_read and "mask" in signs else None
    is_array = not (mask is None or callable(mask) or isinstance(mask, bool))
    if is_array and np.frombuffer(np.asarray(mask).tobytes(), np.uint8).any():
        raise UnsupportedError("masked elements have no value to copy", "pass x.filled(...)")

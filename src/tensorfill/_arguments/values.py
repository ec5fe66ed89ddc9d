"""Reading a fill value and a dtype, either of which may be a framework's own."""

import math
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np

from tensorfill import _native
from tensorfill._dispatch.fast_paths import enabled
from tensorfill._dispatch.kind import Kind
from tensorfill._dispatch.owner import Owner
from tensorfill._dispatch.select import (
    asks_for_its_kind,
    find_owner,
    kind_of_dtype,
    read_data,
    read_tensor,
)
from tensorfill._errors import (
    FillValueError,
    ShapeError,
    UnsupportedError,
    Where,
)
from tensorfill._geometry.shapes import is_concrete
from tensorfill._types import Array, Cast, DType, Operand, Shape, Tensor
from tensorfill._values import conversion
from tensorfill._values.dtypes import as_dtype
from tensorfill._values.losses import holds_all_of
from tensorfill._values.rounding import check_cast
from tensorfill._values.symbols import Limit

_MAX_CACHED_LENGTH = 64
_MAX_CACHED_BYTES = 256


def read_value(
    value: Any,
    dtype: DType | None,
    cast: Cast,
    name: str = "fill_value",
    owner: Owner | None = None,
    shape: Shape | None = None,
) -> Operand:
    """The value as a NumPy array of `dtype`: 0-d for one element, and perhaps the caller's memory.

    A tensor of `owner` that is traced or needs a gradient stays a tensor. `shape` is what the
    value must broadcast to, so that a huge one is refused before it is read.
    """
    if type(value) is Limit or (type(value) is str and len(value) <= _MAX_CACHED_LENGTH):
        is_small = dtype is None or (dtype.itemsize <= _MAX_CACHED_BYTES and not dtype.hasobject)
        if is_small and type(cast) is str:
            return _encode_name(value, dtype, cast, name)
    elif "read" in enabled and (encoded := _native.try_value(value, dtype, cast)) is not None:
        return encoded
    if isinstance(owner, Kind) and _is_live(value, owner):
        return _read_live_value(value, dtype, cast, name, owner)
    if not (dtype is not None and dtype.hasobject) and asks_for_its_kind(value):
        # No framework differentiates an integer, so such a result loses no gradient.
        read = read_tensor if dtype is not None and dtype.kind in "biu" else read_data
        return read_value(read(value), dtype, cast, name, None, shape)
    limit = shape if shape is None or is_concrete(shape) else None
    return conversion.encode(value, dtype, cast, read_data, name, shape=limit)


@lru_cache(maxsize=256)
def _encode_name(value: Limit | str, dtype: DType | None, cast: Cast, name: str) -> Array:
    """LOWEST and "-inf" recur, and exact arithmetic takes tens of microseconds."""
    encoded = conversion.encode(value, dtype, cast, read_data, name).copy()
    encoded.flags.writeable = False
    return encoded


def _is_live(value: Any, kind: Kind) -> bool:
    """Whether the value is, or is a flat list with, a tensor that must not go through the host."""
    parts = value if type(value) in (list, tuple) else (value,)
    return any(find_owner(part) is kind and kind.tracing.is_live(part) for part in parts)


def _read_live_value(value: Any, dtype: DType | None, cast: Cast, name: str, kind: Kind) -> Operand:
    check_cast(cast)
    if type(value) in (list, tuple):
        first = next(part for part in value if _is_live(part, kind))
        device, dtype = kind.device(first), dtype or kind.dtype(first)
        parts = [
            kind.tracing.operand(read_value(each, dtype, cast, name, kind), device)
            for each in value
        ]
        if len({kind.shape(part) for part in parts}) > 1:
            raise ShapeError("is not rectangular: its parts differ in shape", where=Where(name))
        value = kind.tracing.concat([part[None, ...] for part in parts], 0)
    elif dtype is not None and kind.dtype(value) != dtype:
        shape = kind.shape(value)
        value = convert_tensor(
            kind, value, dtype, lambda array: read_value(array, dtype, cast, name).reshape(shape)
        )
    is_one_element = all(type(size) is int and size == 1 for size in kind.shape(value))
    return value[(0,) * value.ndim] if value.ndim and is_one_element else value


def convert_tensor(
    kind: Kind, x: Tensor, dtype: DType, convert: Callable[[Array], Array]
) -> Tensor:
    """`x` in another dtype, with its gradient. `convert` applies the cast rules on the host."""
    tracing, source = kind.tracing, kind.dtype(x)
    if tracing.has_operators and (holds_all_of(dtype, source) or math.prod(kind.shape(x)) == 0):
        return tracing.astype(x, dtype)
    if tracing.is_traced(x):
        raise UnsupportedError(
            f"a traced tensor of {source} has no values yet, so it cannot be checked that {dtype} "
            "holds them",
            f"convert it to {dtype} first",
        )
    # A framework's own casts neither check nor round once, so this goes through the host.
    return tracing.with_gradient_of(
        x, kind.backend.upload(convert(kind.to_numpy(x)), kind.device(x))
    )


def check_pad_value(fill_value: Any, dtype: DType | None) -> None:
    if fill_value is None and (dtype is None or not dtype.hasobject):
        raise FillValueError(
            "the pad value is unset (None)",
            "pass one. A tokenizer without a pad token, such as GPT-2's, usually pads with its "
            "eos_token_id",
        )


def dtype_of_operand(value: Operand, owner: Owner) -> DType:
    return value.dtype if isinstance(value, np.ndarray) else owner.dtype(value)


def read_any_dtype(spelling: Any) -> DType:
    """From NumPy's spellings or a framework's own dtype."""
    if (kind := kind_of_dtype(spelling)) is not None:
        return kind.read_dtype(spelling)
    return _dtype_named(spelling) if type(spelling) in (str, type) else as_dtype(spelling)


_dtype_named = lru_cache(maxsize=64)(as_dtype)


def read_dtype(spelling: Any) -> DType:
    """The dtype of single elements."""
    dtype = read_any_dtype(spelling)
    if dtype.shape:
        raise UnsupportedError(f"{dtype} has axes of its own", f"give {dtype.base} as the dtype")
    return dtype

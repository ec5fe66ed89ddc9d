"""Reading the tensors that a call only reads: inputs and masks."""

from typing import Any

import numpy as np

from tensorfill._dispatch.kind import Kind
from tensorfill._dispatch.select import (
    find_owner,
    host,
    opened,
    read_data,
)
from tensorfill._errors import (
    TensorfillError,
    UnsupportedError,
    Where,
    a_type,
)
from tensorfill._types import Array, DType, Shape, Tensor
from tensorfill._values import conversion
from tensorfill._values.dtypes import is_integer
from tensorfill._values.inference import choose_dtype
from tensorfill._values.nested import read_nested


def as_tensor(x: Any, name: str) -> Any:
    """A tensor or a container that can be read again. Nested sequences give a NumPy array."""
    if find_owner(x) is not None:
        return opened(x)
    found = read_nested(x, read_data, Where(name))
    dtype = choose_dtype([found]) or np.dtype(float)
    if dtype.kind == "O" and not found.shape:
        raise UnsupportedError(f"{name} is {a_type(x)}", "give a tensor or a list")
    return conversion.convert(found, dtype, "checked", read_data, conversion.in_argument(name))


def read_input(x: Any, name: str) -> tuple[Kind, Tensor]:
    """A tensor that will only be read, and its kind.

    A container is asked for its array now. Its own code, which could resize another argument, has
    then run before any pointer is taken.
    """
    if isinstance(owner := find_owner(x), Kind):
        return owner, x
    return host().kind, as_tensor(x, name) if owner is None else owner.host_view(x)


def check_mask_dtype(dtype: DType, shape: Shape, name: str, error: type[TensorfillError]) -> None:
    if not (dtype == np.bool or is_integer(dtype) or 0 in shape):
        raise error(f"is of {dtype}", f"give booleans, such as `{name} != 0`", where=Where(name))


def as_booleans(mask: Array, name: str, error: type[TensorfillError]) -> Array:
    """From booleans, or integers that are all 0 or 1."""
    check_mask_dtype(mask.dtype, mask.shape, name, error)
    if mask.dtype == np.bool or mask.size == 0:
        return mask.astype(bool, copy=False)
    if mask.min() < 0 or mask.max() > 1:
        position = tuple(np.argwhere((mask != 0) & (mask != 1))[0].tolist())
        raise error(
            f"is {mask[position]}, an integer other than 0 and 1",
            f"give booleans, such as `{name} != 0`",
            where=Where(name, position=position),
        )
    return np.asarray(mask != 0)

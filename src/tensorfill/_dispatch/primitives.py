"""The names of the primitives, and how a call of one reaches the kernel that is in force.

A primitive is a method of `Backend`. Where a user's kernel or a list of dtypes has a say, an
attribute of the back end's instance shadows that method, so callers never look anything up.
"""

from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple

import numpy as np

from tensorfill._dispatch.backend import Backend
from tensorfill._errors import UnsupportedError
from tensorfill._types import DType
from tensorfill._values.dtypes import family_of
from tensorfill._values.inference import is_open

# For each primitive, the position of the argument that shows the dtype.
PRIMITIVES = {
    "allocate": 1,
    "fill": 1,
    "copy": 1,
    "masked_fill": 1,
    "fill_spans": 1,
    "fill_at": 1,
    "full": 1,
    "upload": 0,
    "pad": 2,
    "pad_edges": 0,
    "pad_batch": 2,
    "mask": 3,
    "positions": 1,
}


class Override(NamedTuple):
    """A kernel from `register_kernel`."""

    function: Callable[..., Any]
    dtypes: Sequence[DType] | None

    def takes(self, dtype: DType) -> bool:
        return self.dtypes is None or any(
            each.kind == dtype.kind and each.type is dtype.type if is_open(each) else each == dtype
            for each in self.dtypes
        )


def bind(
    backend: Backend,
    primitive: str,
    overrides: Sequence[Override],
    families: Collection[str] | None,
    refusal: Callable[[], UnsupportedError] | None,
) -> None:
    """Make `backend.<primitive>` run the newest override that takes the dtype, or else the method.

    `families` are the dtypes that the method takes. With a `refusal`, the method is not to run.
    """
    vars(backend).pop(primitive, None)
    method, position = getattr(backend, primitive), PRIMITIVES[primitive]
    if not overrides and families is None and refusal is None:
        return

    def run(*arguments: Any) -> Any:
        dtype = _dtype_of(backend, arguments[position])
        for override in reversed(overrides):
            if override.takes(dtype):
                return override.function(*arguments)
        if refusal is not None:
            raise refusal()
        check_dtype(primitive, backend.name, dtype, families)
        return method(*arguments)

    setattr(backend, primitive, run)


def check_dtype(action: str, name: str, dtype: DType, families: Collection[str] | None) -> None:
    if families is not None and family_of(dtype) not in families:
        raise UnsupportedError(
            f"{action} on {name} does not take {dtype}", f"it takes {', '.join(families)}"
        )


def _dtype_of(backend: Backend, argument: Any) -> DType:
    if isinstance(argument, np.dtype):
        return argument
    return argument.dtype if isinstance(argument, np.ndarray) else backend.dtype(argument)

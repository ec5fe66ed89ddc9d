"""Whose kernels run a call, and on what memory. No other module decides that.

The CPU's kernels are the fastest, so they take every tensor that is ordinary host memory, as a
NumPy view, whichever framework owns it. They cannot keep a gradient or a trace, so an operand that
has one sends the call to the tensor's own back end.
"""

from typing import Any

import numpy as np

from tensorfill._dispatch.kind import Kind
from tensorfill._dispatch.owner import Owner
from tensorfill._dispatch.registry import load_kind
from tensorfill._dispatch.select import host
from tensorfill._types import Tensor


def route(owner: Owner, is_host_memory: bool, *operands: Any) -> Kind:
    """The kind whose kernels run. `operands` are the values and indices of the call, as read."""
    for each in operands:
        is_host_memory = is_host_memory and isinstance(each, np.ndarray)
    if is_host_memory:
        return host().kind
    assert isinstance(owner, Kind)  # A container is always host memory, and takes nothing live.
    return owner


def route_input(owner: Owner, x: Tensor, *operands: Any) -> tuple[Kind, Tensor]:
    """Whose kernels read `x`, and `x` as they see it."""
    view = owner.host_view(x)
    kind = route(owner, view is not None, *operands)
    return kind, x if kind is owner else view


def route_target(owner: Owner, x: Tensor, *operands: Any) -> tuple[Kind, Tensor]:
    """Whose kernels write `x`, and `x` as they see it."""
    view = owner.host_target(x)
    if view is not None and type(view) is not np.ndarray:
        return load_kind("numpy.ma"), view  # A masked array's mask must be written with it.
    kind = route(owner, view is not None, *operands)
    return kind, x if kind is owner else view

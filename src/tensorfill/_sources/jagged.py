"""Torch's jagged tensors, which hold their rows as flat values and offsets."""

import numpy as np

from tensorfill._dispatch.items import Runs
from tensorfill._dispatch.select import owner_of
from tensorfill._types import Tensor


def jagged_runs(x: Tensor) -> Runs | None:
    """The rows of a jagged tensor, or None for any other tensor."""
    if not (getattr(x, "is_nested", False) and hasattr(x, "offsets")):
        return None
    to_numpy = owner_of(x).to_numpy
    axis = next(at for at, size in enumerate(x.shape[1:]) if not isinstance(size, int))
    offsets = to_numpy(x.offsets()).astype(np.int64)
    starts, lengths = offsets[:-1], x.lengths()
    return Runs(
        x.values(), starts, offsets[1:] if lengths is None else starts + to_numpy(lengths), axis
    )

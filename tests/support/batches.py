"""Random batches, and the NumPy twin of pad_batch."""

from typing import NamedTuple

import numpy as np
from hypothesis import strategies as st


class Case(NamedTuple):
    items: list
    options: dict


@st.composite
def cases(draw, first_axis_only=False):
    rank = draw(st.integers(1, 3))
    axes = (
        [0]
        if first_axis_only
        else draw(st.lists(st.integers(0, rank - 1), min_size=1, unique=True))
    )
    fixed = [draw(st.integers(1, 3)) for _ in range(rank)]
    items, used = [], 1
    for _ in range(draw(st.integers(1, 5))):
        shape = [draw(st.integers(0, 7)) if axis in axes else fixed[axis] for axis in range(rank)]
        items.append(np.arange(used, used + np.prod(shape), dtype=np.int64).reshape(shape))
        used += items[-1].size

    def per_axis(strategy):
        return tuple(draw(strategy) for _ in axes)

    size = st.one_of(st.none(), st.none(), st.integers(0, 9))
    options = {
        "axis": tuple(axis - rank * draw(st.booleans()) for axis in axes),
        "side": per_axis(st.sampled_from(["right", "left", "center"])),
        "length": per_axis(size),
        "max_length": per_axis(size),
        "multiple_of": per_axis(st.sampled_from([1, 1, 4])),
    }
    if len(axes) == 1 and draw(st.booleans()):
        options = {name: value for name, (value,) in options.items()}
    return Case(items, options | {"too_long": draw(st.sampled_from(["keep_start", "keep_end"]))})


def twin(items, value, *, too_long, **options):
    """The padded values, and the part of each item that is kept."""
    rules = zip(
        *(each if isinstance(each, tuple) else (each,) for each in options.values()), strict=True
    )
    kept, padded = list(items), list(items)
    for axis, side, length, max_length, multiple_of in rules:
        limit = min(
            n for n in (length, max_length, max(i.shape[axis] for i in items)) if n is not None
        )
        size = -(-limit // multiple_of) * multiple_of if length is None else length
        for index, item in enumerate(items):
            count = min(item.shape[axis], limit)
            indices = np.arange(count) + (item.shape[axis] - count) * (too_long == "keep_end")
            widths = [(0, 0)] * item.ndim
            before = {"right": 0, "left": size - count, "center": (size - count) // 2}[side]
            widths[axis] = (before, size - count - before)
            kept[index] = kept[index].take(indices, axis)
            padded[index] = np.pad(padded[index].take(indices, axis), widths, constant_values=value)
    return np.stack(padded), kept

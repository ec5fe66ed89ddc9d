"""A fill as a few rectangles of equal texels. Drivers clear those faster than a shader draws."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from tensorfill._geometry.texture_layout import CHANNELS, Layout, Size, as_matrices, divide_up
from tensorfill._types import Shape

# With an odd row count each matrix needs rectangles of its own. For more, one draw is quicker.
_MAX_BATCHES = 8

# A lane is one of a texel's four channels. True means that it holds an element of the tensor.
Lanes = tuple[bool, ...]


class Rectangle(NamedTuple):
    box: tuple[int, int, int, int]  # x, y, width and height.
    lanes: Lanes


def _first(count: int) -> Lanes:
    return tuple(lane < count for lane in range(4))


def _packed_runs(batches: int, rows: int, columns: int) -> list[tuple[int, Lanes]] | None:
    """Return the packed texels in order, as (count, used lanes), or None if that takes too many.

    The half-empty blocks at the right edge of an odd column count are left to the caller.
    """
    across, top = divide_up(columns, 2), (True, columns > 1)
    whole, half = top + top, (*top, False, False)
    if rows % 2 == 0 or rows == 1:
        return [(batches * divide_up(rows, 2) * across, half if rows == 1 else whole)]
    if batches > _MAX_BATCHES:
        return None
    return [(rows // 2 * across, whole), (across, half)] * batches


def _boxes(start: int, stop: int, width: int) -> Iterator[tuple[int, int, int, int]]:
    """Yield at most three boxes that cover texels `start` to `stop`, counted row by row."""
    while start < stop:
        y, x = divmod(start, width)
        across = min(width - x, stop - start)
        down = (stop - start) // width if across == width else 1
        yield x, y, across, down
        start += across * down


def rectangles(shape: Shape, layout: Layout, size: Size) -> list[Rectangle] | None:
    """Return rectangles that cover the texture once, or None if that would take too many."""
    (width, height), matrices = size, as_matrices(shape)
    has_edge = False
    runs: list[tuple[int, Lanes]] | None
    if layout == "packed" and 0 not in shape:
        runs = _packed_runs(*matrices)
        # Half blocks line up only where the texture's rows are the tensor's.
        has_edge = matrices.columns % 2 == 1 and matrices.columns > 1
        if runs is None or (has_edge and width != divide_up(matrices.columns, 2)):
            return None
    else:
        whole, rest = divmod(math.prod(shape), CHANNELS[layout])
        runs = [(whole, _first(4)), (int(rest > 0), _first(rest))]

    found, start = [], 0
    for count, lanes in runs:
        for x, y, across, down in _boxes(start, start + count, width):
            found.append(Rectangle((x, y, across - has_edge, down), lanes))
            if has_edge:
                found.append(Rectangle((width - 1, y, 1, down), (True, False, lanes[2], False)))
        start += count
    return found + [Rectangle(box, _first(0)) for box in _boxes(start, width * height, width)]

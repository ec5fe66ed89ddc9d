"""Cutting a strided fill into kernel launches: which kernel, how wide a store, and what tiles.

A walk is a list of axes along which the target, the value and the mask move together. A run is a
stretch of contiguous target bytes, and a cell is the 1 to 16 bytes of one store. A tile is the
rectangle of a walk that a work group writes at a time. A small value travels in the kernel's
arguments as a repeated pattern, whose period is the value's size.

Nothing here touches a device. tiles.cl reads the Walk struct that `_launches` packs.
"""

import itertools
import math
import struct
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from tensorfill import _native
from tensorfill._backends.opencl.geometry import Geometry
from tensorfill._backends.opencl.programs import Style
from tensorfill._values.dtypes import live_spans

# A value of up to this size is passed in the kernel's arguments, and a larger one in a buffer.
PATTERN_BYTES = 64
WIDEST_CELL = 16
# A pattern must hold a whole cell from any point of its first period.
_MAX_PERIOD = PATTERN_BYTES - WIDEST_CELL
_OUTER_AXES = 6
# With more tiles than this each group takes several, so that the global size fits in 32 bits.
_MAX_GROUPS = 1 << 22
# Streaming stores slow shorter rows down, for a row's ends share cache lines with its neighbours.
_MIN_STREAMED_RUN = 1024
_MIN_SERIAL_ROW = 8
_FIRST_CACHE_BYTES = 16 << 10

Steps = tuple[int, int, int]


class Axis(NamedTuple):
    """A number of steps, and how many bytes a step moves in the target, the value and the mask."""

    size: int
    target: int
    value: int
    mask: int


_NO_AXIS = Axis(1, 0, 0, 0)


class Launch(NamedTuple):
    kernel: str
    global_size: tuple[int]
    walk: bytes


class _Tiles(NamedTuple):
    """A walk cut into tiles. Each tile is `height` steps along `y` by `width` steps along `x`."""

    x: Axis
    y: Axis
    outer: list[Axis]  # Each index of these remaining axes has tiles of its own.
    # This is the product of the sizes of the outer axes whose strides are smaller than that of `y`.
    # The kernel steps through those before `y`, so that it writes memory in order.
    between: int
    width: int
    height: int
    lanes: int  # This many work items of a group share a row.


def as_pattern(value: bytes) -> bytes:
    """Repeat `value` to the size of the kernels' pattern argument."""
    return (value * PATTERN_BYTES)[:PATTERN_BYTES]


@lru_cache(maxsize=1024)
def plan_launches(
    style: Style,
    target: Geometry,
    source: Geometry,
    mask: Geometry | None,
    alignment: int,
    period: int,
    keeps_gaps: bool,
    streaming_threshold: int,
) -> tuple[Launch, ...]:
    """Return the launches that write `source` over `target` where `mask` selects.

    `source` and `mask` broadcast to `target`, and `alignment` divides the buffers' addresses.
    `period` is the size of a value that is passed as a pattern, and 0 for one in a buffer.
    With `keeps_gaps`, the bytes between a record's fields are not written.
    """
    if not target.nbytes:
        return ()
    shape, streams = target.shape, target.nbytes >= streaming_threshold
    mask_strides = (0,) * len(shape) if mask is None else mask.broadcast(shape).strides
    axes = list(
        zip(shape, target.strides, source.broadcast(shape).strides, mask_strides, strict=True)
    )
    return tuple(
        Launch(kernel, (min(count, _MAX_GROUPS) * style.group_size,), walk)
        for start, stop in (
            live_spans(target.dtype) if keeps_gaps else [(0, target.dtype.itemsize)]
        )
        if stop > start
        for kernel, count, walk in _plan_walk(
            style,
            [(stop - start, 1, 1, 0), *axes],
            (target.offset + start, source.offset + start, 0 if mask is None else mask.offset),
            alignment,
            period,
            mask is not None,
            streams,
        )
    )


def _plan_walk(
    style: Style,
    axes: list[tuple[int, int, int, int]],
    start: Steps,
    alignment: int,
    period: int,
    is_masked: bool,
    streams: bool,
) -> Iterator[tuple[str, int, bytes]]:
    """Yield each launch's kernel, tile count and packed walk. One axis is an item's bytes."""
    shift, simplified = _native.simplify_walk(axes)
    start = start[0] + shift[0], start[1] + shift[1], start[2] + shift[2]
    walk = [Axis(*axis) for axis in simplified]
    run = walk.pop(0).size if walk and walk[0][1:] == (1, 1, 0) else 1
    value_run = run
    if run == period <= _MAX_PERIOD and not any(axis.value for axis in walk):
        if walk and walk[0][1:] == (period, 0, 0):
            run *= walk.pop(0).size
        if run >= style.min_run and not is_masked:
            tiles = _tile_runs(style, Axis(run, 1, 0, 0), walk, period)
            return _launches(
                "fill_runs", tiles, start, period, streams and run >= _MIN_STREAMED_RUN
            )

    steps = [step for axis in walk for step in (axis.target, axis.value)]
    cell = math.gcd(WIDEST_CELL, alignment, run, start[0], start[1], *steps)
    if run > value_run and cell % period == 0:  # Every cell holds the same whole periods.
        inner = [Axis(run // cell, cell, 0, 0)]
    else:
        cell = math.gcd(cell, value_run)
        inner = [Axis(value_run // cell, cell, cell, 0), Axis(run // value_run, value_run, 0, 0)]
    tiles = _tile_cells(style, [axis for axis in inner if axis.size > 1] + walk)
    return _launches(f"fill_cells_{cell}", tiles, start, 1, streams=False)


def _round_up(size: int, multiple: int) -> int:
    return -(-size // multiple) * multiple


def _lanes(style: Style, stores: int) -> int:
    """Return how many work items should share a row that takes `stores` stores."""
    return min(style.group_size, 1 << (stores - 1).bit_length())


def _cycle(period: int, lanes: int) -> int:
    """Return after how many stores along a row a work item needs the same pattern bytes again."""
    return period // math.gcd(period, lanes * WIDEST_CELL)


def _choose_rows(axes: list[Axis], wanted: int) -> tuple[Axis, list[Axis], int]:
    """Return the `y`, `outer` and `between` of a tiling whose tiles should have `wanted` rows.

    `y` is the innermost axis that is that long, or else the longest.
    """
    if not axes:
        return _NO_AXIS, [], 1
    at = max(range(len(axes)), key=lambda index: min(axes[index].size, wanted))
    return axes[at], axes[:at] + axes[at + 1 :], math.prod(axis.size for axis in axes[:at])


def _tile_runs(style: Style, run: Axis, axes: list[Axis], period: int) -> _Tiles:
    # Each work item gets about four stores, so that few are idle at a row's unaligned end.
    lanes = _lanes(style, max(run.size // (4 * WIDEST_CELL), 8))
    # Each tile starts at the start of the pattern, and as far into a cache line as the row does.
    width = style.tile_bytes * (_cycle(period, lanes) if lanes > 1 else 1)
    width = _round_up(width, math.lcm(period, 64, lanes * WIDEST_CELL))
    height = _round_up(max(style.tile_bytes // run.size, 1), style.group_size // lanes)
    return _Tiles(run, *_choose_rows(axes, height), width, height, lanes)


def _tile_cells(style: Style, axes: list[Axis]) -> _Tiles:
    x = axes[0] if axes else _NO_AXIS
    lanes = _lanes(style, x.size)
    height = _round_up(max(style.tile_cells // x.size, 1), style.group_size // lanes)
    y, outer, between = _choose_rows(axes[1:], height)
    if style.group_size == 1 and x.size < min(y.size, _MIN_SERIAL_ROW):
        # A lone work item is quicker in a few long passes over a tile that stays in its cache.
        width = style.tile_cells if x.size == 1 else max(_FIRST_CACHE_BYTES // y.target, 64)
        return _Tiles(y, x, outer, 1, _round_up(width, 64), x.size, 1)
    return _Tiles(x, y, outer, between, style.tile_cells, height, lanes)


def _launches(
    kernel: str, tiles: _Tiles, start: Steps, period: int, streams: bool
) -> Iterator[tuple[str, int, bytes]]:
    """Yield the launches. If the kernel takes too few axes, the shortest are looped over here."""
    looped = []
    if len(tiles.outer) > _OUTER_AXES:
        by_size = sorted(tiles.outer, reverse=True)
        tiles, looped = (
            tiles._replace(outer=by_size[:_OUTER_AXES], between=1),
            by_size[_OUTER_AXES:],
        )
    across, down = -(-tiles.x.size // tiles.width), -(-tiles.y.size // tiles.height)
    count = across * down * math.prod(axis.size for axis in tiles.outer)
    fields = (
        *(*tiles.x, *tiles.y),
        *(tiles.width, tiles.height, across, tiles.between, down),
        *(tiles.lanes.bit_length() - 1, period, _cycle(period, tiles.lanes), streams),
        *itertools.chain(*tiles.outer, *[_NO_AXIS] * (_OUTER_AXES - len(tiles.outer))),
    )
    for indices in itertools.product(*(range(axis.size) for axis in looped)):
        target, value, mask = start
        for index, axis in zip(indices, looped, strict=True):
            target += index * axis.target
            value += index * axis.value
            mask += index * axis.mask
        yield (
            kernel,
            count,
            struct.pack(f"<{4 + len(fields)}q", count, target, value, mask, *fields),
        )

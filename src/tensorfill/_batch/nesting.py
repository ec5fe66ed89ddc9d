"""Reading items that are ragged inside, as their innermost sequences and the lists above those."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from tensorfill import _native
from tensorfill._batch.options import PadOptions
from tensorfill._batch.ragged import Ragged
from tensorfill._batch.reading import BatchItems
from tensorfill._dispatch.items import Runs
from tensorfill._dispatch.select import backend_of, find_backend
from tensorfill._errors import TensorfillError
from tensorfill._geometry.placement import starts_of
from tensorfill._types import Array, DType, Shape, Tensor

_LISTS = {list, tuple}


class NestedItems(NamedTuple):
    leaves: BatchItems  # The innermost sequences of all items, in order.
    # For each ragged axis, the size of every list along it. The first has one size for each item.
    levels: list[Array]

    @property
    def template(self) -> Any:
        return self.leaves.template


def reshaped(x: Tensor, shape: Shape) -> Tensor:
    """A view where the tensor's type has one, and otherwise a copy."""
    if hasattr(x, "reshape"):
        return x.reshape(shape)
    backend = backend_of(x)
    return backend.upload(backend.to_numpy(x).reshape(shape).copy(), backend.device(x))


def renumbered(error: TensorfillError, levels: list[Array], numbers: Any = None) -> TensorfillError:
    """Return an error that names inner lists as `item 2[0]`, where it counted them as items.

    `levels` are those above these lists, and `numbers` picks the lists that were counted.
    """

    def name(match: re.Match[str]) -> str:
        index, path = int(match[1] if numbers is None else numbers[int(match[1])]), ""
        for sizes in reversed(levels):
            ends = np.cumsum(sizes)
            parent = int(np.searchsorted(ends, index, "right"))
            index, path = parent, f"[{index - ends[parent] + sizes[parent]}]{path}"
        return f"item {index}{path}"

    return type(error)(re.sub(r"\bitem (\d+)", name, str(error)))


def read_items(
    items: Any, dtype: DType | None, options: PadOptions, always_nested: bool = False
) -> BatchItems | NestedItems:
    """Return NestedItems if the items are ragged inside, and otherwise BatchItems.

    They may be so only if the axes are the leading ones, and there are several.
    """
    depth = len(options.axes)
    if depth == 1 or sorted([each.axis for each in options.axes]) != list(range(depth)):
        return BatchItems(items, dtype)
    if isinstance(items, Ragged):
        # Axes that the values have too are those of the last level's sequences, as for one level.
        rank = len(backend_of(items.values).shape(items.values))
        is_deep = len(items.offsets) > 1 and depth > rank
        found = _from_offsets(items.values, items.offsets[-depth:], depth) if is_deep else None
        return found or BatchItems(items, dtype)
    backend = find_backend(items)
    if backend is not None and (flat := backend._levels(items, depth)) is not None:
        found = _from_offsets(*flat, depth)
    else:
        items = items if type(items) in _LISTS else BatchItems._open(items)
        found = _from_lists(items, dtype, depth, always_nested)
    # Rectangular items need no second placement, unless they are lists of tensors that only their
    # own back end can read.
    if found and (always_nested or found.leaves.backend or _is_ragged_inside(found.levels)):
        return found
    return BatchItems(items, dtype)


def _is_ragged_inside(levels: list[Array]) -> bool:
    counts = levels[0]  # How many lists each item has at the next level.
    # Mostly the first item shows it.
    if len(set(levels[1][: counts[0] if len(counts) else 0].tolist())) > 1:
        return True
    # An empty list above the last level hides how many axes its item has.
    if not all(sizes.all() for sizes in levels[1:-1]):
        return True
    for sizes in levels[1:]:
        counts = counts[counts > 0]
        first_sizes = sizes[starts_of(counts)]
        if (sizes != first_sizes.repeat(counts)).any():
            return True
        counts = counts * first_sizes
    return False


def _from_offsets(values: Tensor, given: Sequence[Array], depth: int) -> NestedItems | None:
    offsets, shape = list(given), backend_of(values).shape(values)
    if len(offsets) + len(shape) - 1 < depth:
        return None
    while len(offsets) < depth:  # An axis of the values is a level whose lists are all alike.
        offsets.append(np.arange(shape[0] + 1, dtype=np.int64) * shape[1])
        values = reshaped(values, shape := (shape[0] * shape[1], *shape[2:]))
    leaves = BatchItems([Runs(values, offsets[-1][:-1], offsets[-1][1:])])
    return NestedItems(leaves, [np.diff(each) for each in offsets])


def _may_be_ragged(item: Any) -> bool:
    if isinstance(item, np.ndarray):
        return bool(item.dtype.hasobject)
    backend = find_backend(item)
    return type(item) is not Runs and (backend is None or not backend._has_own_result_type)


def parts_of(value: Any) -> Sequence[Any] | None:
    """What lies along the first axis of a list or tensor, or None if there is no such axis."""
    if isinstance(value, str | bytes | bytearray | np.generic):
        return None
    if (backend := find_backend(value)) is None:
        return list(value) if isinstance(value, Sequence) else None
    return list(backend._rows(value)) if getattr(value, "ndim", 1) else None


def _from_lists(
    items: Sequence[Any], dtype: DType | None, depth: int, always_nested: bool
) -> NestedItems | None:
    """None for items that are tensors, or too shallow. The reader of plain items judges those."""
    if (
        not items
        or type(items[0]) is Runs
        or not (always_nested or any(map(_may_be_ragged, items)))
    ):
        return None
    parts: Sequence[Any] = items
    levels = []
    for _ in range(depth - 1):
        if (joined := _native.try_join_lists(parts)) is None:
            joined = _native.try_join_lists(list(map(parts_of, parts)))
        if joined is None:
            return None
        parts, sizes = joined
        levels.append(sizes)
    if parts and type(parts[0]) not in _LISTS and parts_of(parts[0]) is None:
        return None
    try:
        leaves = BatchItems(parts, dtype)
    except TensorfillError as error:
        raise renumbered(error, levels) from None
    if leaves.largest is None or leaves.traced_shapes:
        return None
    return NestedItems(leaves, [*levels, leaves.extents(0)])

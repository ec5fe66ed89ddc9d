"""Finding the levels of items that are ragged inside, such as documents of sentences."""

from collections.abc import Iterable, Sequence
from itertools import chain, repeat
from typing import Any

import numpy as np

from tensorfill import _native
from tensorfill._batch.items import Items
from tensorfill._batch.options import PadOptions
from tensorfill._batch.reading import levels_of, open_collection, read_flat_items
from tensorfill._batch.tensors import reshaped
from tensorfill._dispatch.fast_paths import enabled
from tensorfill._dispatch.items import Runs
from tensorfill._dispatch.kind import Kind
from tensorfill._dispatch.owner import Source
from tensorfill._dispatch.select import find_owner, opened, owner_of
from tensorfill._errors import ShapeError
from tensorfill._geometry.limits import MAX_LISTS
from tensorfill._geometry.placement import starts_of
from tensorfill._types import Array, DType, Tensor

_LISTS = {list, tuple}
_LISTS_AND_ARRAYS = {list, tuple, np.ndarray}
_SAMPLED_LISTS = 16


def read_items(
    given: Any, dtype: DType | None, options: PadOptions, always_nested: bool = False
) -> Items:
    """Read the items of a padded batch. Rectangular ones get levels only with `always_nested`."""
    if not options.has_columns or (depth := options.nesting_depth()) == 1:
        return read_flat_items(given, dtype)
    if carried := levels_of(given):
        values, offsets = carried
        found = _from_offsets(values, offsets[-depth:], depth) if len(offsets) > 1 else None
        return found or read_flat_items(given, dtype)
    given = opened(given)  # What is not ragged inside is read a second time.
    if isinstance(owner := find_owner(given), Source) and (flat := owner.levels(given, depth)):
        found = _from_offsets(*flat, depth)
    else:
        given = given if type(given) in _LISTS else open_collection(given)
        if not set(map(type, given)) <= _LISTS_AND_ARRAYS:
            given = list(map(opened, given))
        found = _from_lists(given, dtype, depth, always_nested)
    # Lists of live tensors cannot be stacked on the host, so they keep their levels if even too.
    if found and (always_nested or found.holder or _is_ragged_inside(found)):
        return found
    return read_flat_items(given, dtype)


def _is_ragged_inside(items: Items) -> bool:
    counts, *inner = *items.levels, items.extents(0)
    # Mostly the first item shows it.
    if len(set(inner[0][: counts[0] if len(counts) else 0].tolist())) > 1:
        return True
    # An empty list above the last level hides how many axes its item has.
    if not all(sizes.all() for sizes in inner[:-1]):
        return True
    for sizes in inner:
        counts = counts[counts > 0]
        first_sizes = sizes[starts_of(counts)]
        if (sizes != first_sizes.repeat(counts)).any():
            return True
        counts = counts * first_sizes
    return False


def _from_offsets(values: Tensor, given: Sequence[Array], depth: int) -> Items | None:
    offsets, shape = list(given), owner_of(values).shape(values)
    if len(offsets) + len(shape) - 1 < depth:
        return None
    while len(offsets) < depth:  # An axis of the values is a level whose lists are all alike.
        offsets.append(np.arange(shape[0] + 1, dtype=np.int64) * shape[1])
        values = reshaped(values, shape := (shape[0] * shape[1], *shape[2:]))
    runs = Runs(values, offsets[-1][:-1], offsets[-1][1:])
    return read_flat_items([runs], None, tuple(map(np.diff, offsets[:-1])))


def _may_be_ragged(item: Any) -> bool:
    if isinstance(item, np.ndarray):
        return bool(item.dtype.hasobject)
    return not isinstance(find_owner(item), Kind)


def _parts_of(value: Any) -> Sequence[Any] | None:
    """What lies along the first axis of a list or tensor, or None if there is no such axis."""
    if isinstance(value, str | bytes | bytearray | np.generic):
        return None
    if (owner := find_owner(value)) is None:
        return list(value) if isinstance(value, Sequence) else None
    if isinstance(owner, Source) and owner.columns(value) is not None:  # A table is a matrix here.
        return list(owner.to_numpy(value))
    return list(owner.rows(value)) if getattr(value, "ndim", 1) else None


def _next_level(lists: Sequence[Any]) -> tuple[list[Any], Array] | None:
    """The lists' parts end to end, and how many each has. None if one is not a list."""
    if "read" in enabled and (joined := _native.try_join_lists(lists)) is not None:
        return joined
    parts = [found for each in lists if (found := _parts_of(each)) is not None]
    if len(parts) < len(lists):
        return None
    return list(chain.from_iterable(parts)), np.fromiter(map(len, parts), np.int64, len(parts))


def _seem_repeated(lists: Sequence[Any]) -> bool:
    """Only lists that appear more than once can describe more than memory already holds."""
    sample = lists[:: len(lists) // _SAMPLED_LISTS + 1]
    return len(set(map(id, sample))) < len(sample)


def _check_list_count(lists: Sequence[Any], depth: int) -> None:
    """Raise if too many lists lie `depth` levels down. A repeated list is visited only once."""
    level: Iterable[tuple[Any, int]] = zip(lists, repeat(1))
    for _ in range(depth):
        distinct: dict[int, tuple[Any, int]] = {}
        for each, times in level:
            if isinstance(each, list | tuple):
                distinct[id(each)] = each, times + distinct.get(id(each), (each, 0))[1]
        if sum(len(each) * times for each, times in distinct.values()) > MAX_LISTS:
            raise ShapeError(
                f"the items have more than {MAX_LISTS:,} inner lists, or contain themselves",
                "make smaller batches",
            )
        level = ((part, times) for each, times in distinct.values() for part in each)


def _from_lists(
    given: Sequence[Any], dtype: DType | None, depth: int, always_nested: bool
) -> Items | None:
    """None for items that are tensors, or too shallow. The reader of flat items judges those."""
    if not given or type(given[0]) is Runs:
        return None
    if not (always_nested or any(map(_may_be_ragged, given))):
        return None
    parts, levels = given, []
    for below in reversed(range(1, depth)):
        if _seem_repeated(parts):
            _check_list_count(parts, below)
        if (joined := _next_level(parts)) is None:
            return None
        parts, sizes = joined
        levels.append(sizes)
    if parts and type(parts[0]) not in _LISTS and _parts_of(parts[0]) is None:
        return None
    items = read_flat_items(parts, dtype, tuple(levels))
    return None if items.largest is None or items.symbolic else items

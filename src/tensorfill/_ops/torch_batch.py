"""pad_batch for items that autograd follows or that live on a torch device."""

from typing import Any

import numpy as np

from tensorfill import _native
from tensorfill._backends.torch import gradients, tensors
from tensorfill._backends.torch.pad import Joined, join_items, join_runs
from tensorfill._geometry.batch_layout import BatchLayout, PadOptions, gaps_between
from tensorfill._interop import read_tensor
from tensorfill._interop.base import Destination
from tensorfill._interop.torch import ON_CPU, TorchDestination, deliver
from tensorfill._native import ItemTable
from tensorfill._ops.batch import Batch
from tensorfill._ops.batch_elements import converted_item, name_element
from tensorfill._ops.batch_items import BatchItems, shapes_of
from tensorfill._registry import KERNELS, find_kernel
from tensorfill._types import Array, Cast, DType, Shape
from tensorfill._values import conversion


def _join(
    source: BatchItems, layout: BatchLayout, shapes: Array, value: Array, cast: Cast
) -> list[Joined]:
    """One tensor for each dtype. Host items among the rest are cut here, and `shapes` updated."""
    if source.torch_runs is not None:
        return [join_runs(*source.torch_runs, np.arange(len(shapes)))]
    if source.are_alike:
        return [join_items(list(source.torch_items.values()), np.arange(len(shapes)), shapes)]
    devices = dict.fromkeys(item.device for item in source.torch_items.values())
    device = next((each for each in devices if each.type != "cpu"), next(iter(devices)))
    by_dtype: dict[Any, dict[int, Any]] = {}
    for index in range(len(shapes)):
        if not source.table.shape(index):
            continue
        item = source.torch_items.get(index)
        if item is None:
            item = tensors.from_host(converted_item(source, index, layout, value.dtype, cast))
            shapes[index] = item.shape
        moved = item if item.device == device else item.to(device)
        by_dtype.setdefault(item.dtype, {})[index] = moved
    return [
        join_items(list(group.values()), np.array(list(group)), shapes[list(group)])
        for group in by_dtype.values()
    ]


def _are_whole_rows(table: ItemTable, plan: tuple[Any, ...], value: Array) -> bool:
    """Whether alike items go in end to end, unchanged. `plan` is a BatchLayout or its fields."""
    (axis, limit, _, _), *more_rules = plan[1]
    _, _, _, largest, (dtype,), _ = table.summary()
    return not (axis or more_rules or value.ndim) and limit == largest[0] and value.dtype == dtype


def pad_alike_tensors(
    items: list[Any],
    table: ItemTable,
    number: Any,
    dtype: DType | None,
    options: PadOptions,
    destination: Destination,
    cast: Cast,
) -> Batch | None:
    """A whole call with a plain number, for a table from from_alike_tensors. None declines it."""
    if not isinstance(destination, TorchDestination):
        return None
    chosen = tensors.numpy_dtype(items[0]) if dtype is None else dtype
    value = _native.common_value(number, chosen, cast)
    plan = _native.common_layout(table, options)
    if value is None or plan is None or not _are_whole_rows(table, plan, value):
        return None
    shape, rules = plan
    if _native.common_shape(shape, value.itemsize) is None:
        return None
    columns = table.lengths(rules)
    lengths = columns.ravel().tolist()
    gaps = gaps_between(lengths, shape[1], rules[0][2])
    if table.has_placeholders() or not gradients.can_attach():
        result = KERNELS["pad_rows", "torch"](items, gaps, shape, value)
    else:
        staged = ON_CPU.stage(shape, value.dtype)
        KERNELS["pad_batch", "cpu"](staged, table, BatchLayout._make(plan), value, cast)
        result = gradients.attach(ON_CPU.publish(staged), items, lengths, gaps)
    return Batch(destination.move(result), columns, plan, options.has_columns, destination)


def _pad(source: BatchItems, layout: BatchLayout, value: Array, cast: Cast) -> Any:
    if source.are_alike and _are_whole_rows(source.table, layout, value):
        lengths = source.table.lengths(layout.rules).ravel().tolist()
        gaps = gaps_between(lengths, layout.shape[1], layout.rules[0].side)
        items = list(source.torch_items.values())
        return find_kernel("pad_rows", "torch", value.dtype)(items, gaps, layout.shape, value)
    shapes = shapes_of(source.table, len(layout.shape) - 1)

    def convert(batch: Array, shifts: Array) -> Array:
        def name(position: Shape, quoted: str) -> str:
            return name_element(position[0], position[1:] + shifts[position[0]], quoted)

        return conversion.convert(batch, value.dtype, cast, read_tensor, name)

    kernel = find_kernel("pad_batch", "torch", value.dtype)
    return kernel(_join(source, layout, shapes, value, cast), shapes, layout, value, convert)


def pad_with_torch(
    source: BatchItems,
    layout: BatchLayout,
    value: Array,
    cast: Cast,
    destination: Destination,
    out: Any,
) -> Any:
    result = _pad(source, layout, value, cast)
    if out is not None:
        return deliver(result, out)
    if isinstance(destination, TorchDestination):
        return destination.move(result)
    return destination.publish(tensors.to_host(result).copy())
